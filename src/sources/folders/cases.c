#include "sources/folders/cases.h"

#include <stdlib.h>
#include <string.h>

#include "base/threads/cancel_scope.h"
#include "io/path.h"

void fl_cases_add(fl_cases *cases, const char *folder, const char *name) {
    if (cases->count++ > 0)
        return;
    char *path = fl_path_join(folder, name);
    strncat(cases->example, path ? path : name, sizeof cases->example - 1);
    free(path);
}

void fl_cases_move(fl_cases *cases, fl_cases *from) {
    if (cases->count == 0)
        *cases = *from;
    else
        cases->count += from->count;
    *from = (fl_cases){0};
}

void fl_cases_warn(const fl_cases *cases, const char *what, const char *why) {
    if (cases->count > 0)
        fl_warn("%s (%lld in all, such as %s): %s", what, (long long)cases->count, cases->example,
                why);
}
