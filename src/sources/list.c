/* Finds a source class in the list: by the name in a saved dataset, by a format's name, or by a
 * path's extension. */
#include "sources/list.h"

#include <string.h>
#include <strings.h>

#include "base/numbers.h"

#define ADDRESS(class) &(class),
#define ADDRESS_THEN(class, function) ADDRESS(class)
static const fl_source_class *const classes[] = {FL_SOURCE_LIST(ADDRESS, ADDRESS_THEN)};

static const fl_source_class *find_class(const char *name) {
    for (size_t i = 0; i < FL_COUNT(classes); i++)
        if (strcmp(classes[i]->name, name) == 0)
            return classes[i];
    return NULL;
}

fl_status fl_source_load(fl_reader *in, fl_source **out, fl_error *error) {
    const fl_source_class *class = find_class(fl_read_text(in));
    return class ? class->load(in, out, error) : FL_DAMAGED_DATASET(error);
}

const char *fl_format_name(int index) {
    for (size_t i = 0; i < FL_COUNT(classes) && index >= 0; i++)
        if (classes[i]->open && index-- == 0)
            return classes[i]->name;
    return NULL;
}

fl_status fl_format_find(const char *name, const fl_source_class **out, fl_error *error) {
    *out = name ? find_class(name) : NULL;
    if (*out && (*out)->open)
        return FL_OK;
    fl_error_set(error, FL_ERROR_ARGUMENT,
                 "there is no format \"%s\"; the formats are:", name ? name : "");
    for (int i = 0; fl_format_name(i); i++)
        fl_error_append(error, " %s", fl_format_name(i));
    return FL_ERROR_ARGUMENT;
}

/* The longest extension wins, so that ".tar.gz" is not taken for ".gz". Of two formats with the
 * same extension, the earlier in the list wins. */
static const fl_source_class *find_by_extension(const char *path) {
    size_t end = strncmp(path, "http", 4) == 0 ? strcspn(path, "?") : strlen(path);
    const fl_source_class *best = NULL;
    size_t longest = 0;
    for (size_t i = 0; i < FL_COUNT(classes); i++) {
        for (const char *const *extension = classes[i]->extensions; extension && *extension;
             extension++) {
            size_t length = strlen(*extension);
            if (length > longest && length <= end &&
                strncasecmp(path + end - length, *extension, length) == 0) {
                best = classes[i];
                longest = length;
            }
        }
    }
    return best;
}

/* Counts the formats that are tried before classes[place], for a path without a known extension. */
static int count_earlier_guesses(size_t place) {
    int own = classes[place]->guess_order, count = 0;
    for (size_t i = 0; i < FL_COUNT(classes); i++) {
        int other = classes[i]->guess_order;
        count += other > 0 && (other < own || (other == own && i < place));
    }
    return count;
}

const char *fl_format_guess(const char *path, int index) {
    const fl_source_class *named = find_by_extension(path);
    if (named)
        return index == 0 ? named->name : NULL;
    for (size_t i = 0; i < FL_COUNT(classes); i++)
        if (classes[i]->guess_order > 0 && count_earlier_guesses(i) == index)
            return classes[i]->name;
    return NULL;
}
