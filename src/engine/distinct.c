/* The values that a column of labels has. */
#include <jansson.h>
#include <stdlib.h>

#include "engine/survey.h"

/* `seen` is a JSON object, as a hash table from a value's text to the value. */
static fl_status note_value(void *seen, int64_t row, const fl_array *value, fl_error *error) {
    if (!value->data)
        return FL_OK;
    fl_vector key = {0};
    int64_t number = 0;
    if (value->dtype == FL_TEXT)
        fl_vector_add(&key, value->data, value->size);
    else if (fl_cast(&number, FL_INT64, value->data, value->dtype, 1, true) == 1)
        fl_vector_print(&key, "%lld", (long long)number);
    bool noted = key.data && strlen(key.data) == key.size &&
                 (json_object_get(seen, key.data) ||
                  json_object_set_new(seen, key.data,
                                      value->dtype == FL_TEXT ? json_string(key.data)
                                                              : json_integer(number)) == 0);
    fl_vector_free(&key);
    return noted ? FL_OK
                 : FL_FAIL(error, FL_ERROR_DATA,
                           "row %lld: a label must be UTF-8 text or fit in int64", (long long)row);
}

static int compare_values(const void *first, const void *second) {
    const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
    if (json_is_string(a))
        return strcmp(json_string_value(a), json_string_value(b));
    return (json_integer_value(a) > json_integer_value(b)) -
           (json_integer_value(a) < json_integer_value(b));
}

static char *write_sorted(json_t *seen) {
    size_t count = 0;
    json_t **values = (json_t **)calloc(json_object_size(seen) + 1, sizeof(json_t *));
    json_t *list = json_array();
    bool complete = values && list;
    for (void *item = json_object_iter(seen); complete && item;
         item = json_object_iter_next(seen, item))
        values[count++] = json_object_iter_value(item);
    if (complete)
        qsort((void *)values, count, sizeof(json_t *), compare_values);
    for (size_t i = 0; complete && i < count; i++)
        complete = json_array_append(list, values[i]) == 0;
    char *text = complete ? json_dumps(list, JSON_COMPACT) : NULL;
    json_decref(list);
    free((void *)values);
    return text;
}

fl_status fl_dataset_distinct(fl_dataset *dataset, const char *column, const fl_monitor *monitor,
                              char **json, fl_error *error) {
    int index;
    FL_TRY(fl_schema_require(&dataset->schema, column, &index, error));
    FL_TRY(fl_check_label_type(fl_schema_type(&dataset->schema, index), error));
    json_t *seen = json_object();
    if (!seen)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_survey(dataset, column, monitor, note_value, seen, error);
    char *text = status == FL_OK ? write_sorted(seen) : NULL;
    json_decref(seen);
    if (text)
        *json = text;
    return status == FL_OK && !text ? FL_OUT_OF_MEMORY(error) : status;
}
