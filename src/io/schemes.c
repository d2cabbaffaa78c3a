#include "io/schemes.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define CLASS_ADDRESS(name) &fl_##name##_store_class,
const fl_store_class *const fl_store_classes[] = {FL_STORE_CLASSES(CLASS_ADDRESS)};

enum { NO_CLASS = -1 };

static bool is_scheme(const char *url, size_t length, const char *scheme) {
    return scheme && strncasecmp(url, scheme, length) == 0 && scheme[length] == '\0';
}

/* Returns the index of the class that serves the scheme, or NO_CLASS. If the class names the
 * scheme, `spelling` is set to the form that resolved paths have. */
static int find_class(const char *url, size_t length, const char **spelling) {
    int fallback = NO_CLASS;
    for (int index = 0; index < FL_STORE_CLASS_COUNT; index++) {
        const fl_store_class *class = fl_store_classes[index];
        for (int i = 0; i < FL_MOST_SCHEMES && class->schemes[i]; i++) {
            if (is_scheme(url, length, class->schemes[i]) || is_scheme(url, length, class->alias)) {
                *spelling = class->schemes[i];
                return index;
            }
        }
        if (class->takes_other_schemes && length > 0)
            fallback = index;
    }
    return fallback;
}

int fl_store_index(const char *path) {
    if (path[0] == '/')
        return FL_STORE_INDEX_local;
    const char *spelling;
    int index = find_class(path, strcspn(path, ":"), &spelling);
    return index == NO_CLASS ? FL_STORE_INDEX_local : index;
}

fl_status fl_refuse_scheme(const char *url, fl_error *error) {
    const char *schemes[FL_STORE_CLASS_COUNT * FL_MOST_SCHEMES];
    int count = 0;
    for (int index = 0; index < FL_STORE_CLASS_COUNT; index++)
        for (int i = 0; i < FL_MOST_SCHEMES && fl_store_classes[index]->schemes[i]; i++)
            schemes[count++] = fl_store_classes[index]->schemes[i];
    fl_error_set(error, FL_ERROR_ARGUMENT, "%.*s:// paths cannot be read; only local ones",
                 (int)strcspn(url, ":"), url);
    for (int i = 0; i < count; i++)
        fl_error_append(error, "%s%s://", i + 1 < count ? ", " : " and ", schemes[i]);
    return FL_ERROR_ARGUMENT;
}

fl_status fl_scheme_resolve(const char *url, size_t length, fl_vector *resolved,
                            const fl_store_class **class, fl_error *error) {
    const char *spelling = NULL;
    int index = find_class(url, length, &spelling);
    if (index == NO_CLASS)
        return fl_refuse_scheme(url, error);
    *class = fl_store_classes[index];
    if (spelling)
        fl_vector_print(resolved, "%s", spelling);
    for (size_t i = 0; !spelling && i < length; i++)
        fl_vector_print(resolved, "%c", tolower((unsigned char)url[i]));
    return FL_OK;
}
