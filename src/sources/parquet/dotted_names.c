#include "sources/parquet/dotted_names.h"

#include <stdlib.h>
#include <string.h>

int fl_list_outer_lengths(const char *name, size_t lengths[FL_MOST_NESTING]) {
    int count = 0;
    for (const char *dot = strchr(name, '.'); dot && count < FL_MOST_NESTING;
         dot = strchr(dot + 1, '.'))
        lengths[count++] = (size_t)(dot - name);
    return count;
}

/* Notes that the name at `index` is a field of the struct that its first `length` bytes name. */
static fl_status add_field(fl_dotted_names *list, const char *name, size_t length, size_t index,
                           fl_error *error) {
    int64_t known = fl_strings_find_part(&list->structs, name, length);
    if (known >= 0) {
        ((fl_name_span *)list->spans.data)[known].end = index + 1;
        return FL_OK;
    }
    fl_vector_add(&list->spans, &(fl_name_span){index, index + 1}, sizeof(fl_name_span));
    FL_TRY(fl_vector_check(&list->spans, error));
    char *outer = strndup(name, length);
    fl_status status =
        outer ? fl_strings_add(&list->structs, outer, error) : FL_OUT_OF_MEMORY(error);
    free(outer);
    return status;
}

fl_status fl_dotted_names_add(fl_dotted_names *list, const char *name, fl_error *error) {
    size_t index = fl_strings_view(&list->names).count;
    if (fl_strings_find(&list->names, name) >= 0)
        FL_TRY(fl_strings_add(&list->repeated, name, error));
    size_t lengths[FL_MOST_NESTING];
    for (int i = 0, count = fl_list_outer_lengths(name, lengths); i < count; i++)
        FL_TRY(add_field(list, name, lengths[i], index, error));
    return fl_strings_add(&list->names, name, error);
}

fl_name_span fl_dotted_names_fields(const fl_dotted_names *list, const char *name, size_t length) {
    int64_t known = fl_strings_find_part(&list->structs, name, length);
    return known < 0 ? (fl_name_span){0} : ((const fl_name_span *)list->spans.data)[known];
}

void fl_dotted_names_free(fl_dotted_names *list) {
    fl_strings_free(&list->names);
    fl_strings_free(&list->repeated);
    fl_strings_free(&list->structs);
    fl_vector_free(&list->spans);
}
