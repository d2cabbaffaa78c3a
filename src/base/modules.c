#include "base/modules.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HIGHEST_RELEASE = 40 };

static char folder[PATH_MAX];

/* The folder is resolved at load time, because this library's path may be relative and the program
 * may change directory later. */
__attribute__((constructor)) static void find_folder(void) {
    Dl_info self;
    if (dladdr(folder, &self) && realpath(self.dli_fname, folder))
        *strrchr(folder, '/') = '\0';
}

/* Returns the module's table. Otherwise returns NULL, and sets `cause`. */
static const void *start_module(const char *path, const char **cause) {
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const void *(*start)(const char *version) = NULL;
    if (module)
        *(void **)&start = dlsym(module, "fl_module_start");
    *cause = start ? "its module is from another version of Feedline" : dlerror();
    return start ? start(FL_VERSION) : NULL;
}

/* Puts a release before the newer ones that are already listed. */
static void list_release(fl_module_failure *failure, int release) {
    char newer[sizeof failure->releases];
    memcpy(newer, failure->releases, sizeof newer);
    const char *separator = !*newer ? "" : strchr(newer, ' ') ? ", " : " or ";
    snprintf(failure->releases, sizeof failure->releases, "%d%s%.48s", release, separator, newer);
}

const void *fl_module_load(const char *name, const char *library, fl_module_failure *failure) {
    *failure = (fl_module_failure){0};
    for (int release = HIGHEST_RELEASE; release > 0; release--) {
        char path[PATH_MAX + 64];
        snprintf(path, sizeof path, "%s/libfeedline_%s_%d.so", folder, name, release);
        if (access(path, F_OK) != 0)
            continue;
        const char *cause;
        const void *table = start_module(path, &cause);
        if (table)
            return table;
        list_release(failure, release);
        /* Most releases are simply not installed. Any other cause tells the user more. */
        bool is_absent = strncmp(cause, library, strlen(library)) == 0;
        if (!is_absent || !*failure->cause)
            snprintf(failure->cause, sizeof failure->cause, "%s", cause);
    }
    return NULL;
}
