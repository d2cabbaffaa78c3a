/* feedline inspect: prints a dataset's rows, columns and classes, and how its CSV files
 * are read. */
#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum { CLASSES_SHOWN = 10, FILES_SHOWN = 5, ROWS_AT_ONCE = 65536 };

static fl_status count_labels(fl_dataset *labels, int64_t *counts, fl_error *error) {
    fl_iterator *iterator;
    TRY(fl_dataset_scan(labels, 0, fl_dataset_rows(labels), ROWS_AT_ONCE, NULL, &iterator, error));
    fl_status status;
    for (fl_batch *batch; (status = fl_iterator_next(iterator, -1, &batch, error)) == FL_OK;) {
        fl_array label;
        for (int64_t row = 0; fl_batch_value(batch, 0, row, &label); row++)
            for (size_t i = 0; label.data && i < label.size / sizeof(int64_t); i++)
                if (((const uint64_t *)label.data)[i] < fl_dataset_classes(labels).count)
                    counts[((const int64_t *)label.data)[i]]++;
        fl_batch_release(batch);
    }
    fl_iterator_release(iterator);
    return status == FL_END ? FL_OK : status;
}

/* Counts each class's rows or, if the rows have annotations, its objects. */
static fl_status count_classes(fl_dataset *dataset, bool has_objects, int64_t *counts,
                               fl_error *error) {
    const char *column = has_objects ? "labels" : "label";
    if (fl_dataset_classes(dataset).count == 0 ||
        !(has_objects || has_column(dataset, column, FL_INT64)))
        return FL_OK;
    fl_dataset *labels;
    TRY(fl_dataset_select(dataset, (fl_names){&column, 1}, &labels, error));
    fl_status status = count_labels(labels, counts, error);
    fl_dataset_release(labels);
    return status;
}

static json_t *describe(const fl_dataset *dataset, bool has_objects, const int64_t *counts) {
    json_t *schema = json_object(), *classes = json_array(), *class_rows = json_array();
    for (int i = 0; i < fl_dataset_column_count(dataset); i++) {
        fl_field field = fl_dataset_field(dataset, i);
        json_t *shape = json_array();
        for (int axis = 0; axis < field.ndim; axis++)
            json_array_append_new(shape, field.shape[axis] == FL_UNEVEN
                                             ? json_null()
                                             : json_integer(field.shape[axis]));
        json_object_set_new(
            schema, field.name,
            json_pack("{s:s, s:o}", "dtype", fl_dtype_name(field.dtype), "shape", shape));
    }
    fl_names names = fl_dataset_classes(dataset);
    for (size_t i = 0; i < names.count; i++) {
        json_array_append_new(classes, json_text(names.items[i]));
        json_array_append_new(class_rows, json_integer(counts[i]));
    }
    return json_pack("{s:I, s:o, s:o, s:o}", "rows", (json_int_t)fl_dataset_rows(dataset), "schema",
                     schema, "classes", classes, has_objects ? "class_objects" : "class_rows",
                     class_rows);
}

static void print_summary(const fl_dataset *dataset, bool has_objects, const int64_t *counts) {
    printf("%lld rows\n\nColumns\n", (long long)fl_dataset_rows(dataset));
    for (int i = 0; i < fl_dataset_column_count(dataset); i++) {
        fl_field field = fl_dataset_field(dataset, i);
        fputs("  ", stdout);
        print_text(stdout, field.name);
        printf("%*s %s", strlen(field.name) < 8 ? 8 - (int)strlen(field.name) : 0, "",
               fl_dtype_name(field.dtype));
        for (int axis = 0; axis < field.ndim; axis++)
            printf(field.shape[axis] == FL_UNEVEN ? "[?]" : "[%lld]", (long long)field.shape[axis]);
        putchar('\n');
    }
    fl_names classes = fl_dataset_classes(dataset);
    if (classes.count == 0) {
        puts("\nNo classes");
        return;
    }
    printf("\n%zu classes\n  label %8s  name\n", classes.count, has_objects ? "objects" : "rows");
    for (size_t i = 0; i < classes.count && i < CLASSES_SHOWN; i++) {
        printf("  %5zu %8lld  ", i, (long long)counts[i]);
        print_text(stdout, classes.items[i]);
        putchar('\n');
    }
    if (classes.count > CLASSES_SHOWN)
        printf("  and %zu more; --json lists them all\n", classes.count - CLASSES_SHOWN);
}

static void print_layout(const json_t *file) {
    const char *delimiter = json_string_value(json_object_get(file, "delimiter"));
    fputs("  ", stdout);
    print_text(stdout, json_string_value(json_object_get(file, "path")));
    printf("\n    encoding=\"%s\", delimiter=\"",
           json_string_value(json_object_get(file, "encoding")));
    print_text(stdout, *delimiter == '\t' ? "\\t" : delimiter);
    printf("\", decimal=\"%s\", header=%s, skip_rows=%lld%s\n",
           json_string_value(json_object_get(file, "decimal")),
           json_is_true(json_object_get(file, "header")) ? "True" : "False",
           (long long)json_integer_value(json_object_get(file, "skip_rows")),
           *json_string_value(json_object_get(file, "escape")) == '"' ? "" : ", escape=\"\\\\\"");
}

static void print_layouts(const json_t *files) {
    size_t count = json_array_size(files);
    if (count > 0)
        puts("\nRead as");
    for (size_t i = 0; i < count && i < FILES_SHOWN; i++)
        print_layout(json_array_get(files, i));
    if (count > FILES_SHOWN)
        printf("  and %zu more; --json lists them all\n", count - FILES_SHOWN);
}

fl_status run_inspect(fl_dataset *dataset, const settings *given, fl_error *error) {
    char *text;
    TRY(fl_dataset_csv_dialects(dataset, &text, error));
    json_t *files = json_loads(text, 0, NULL);
    fl_free(text);
    int64_t *counts = calloc(fl_dataset_classes(dataset).count + 1, sizeof *counts);
    fl_status status = FL_ERROR_MEMORY;
    if (counts && files)
        status = count_classes(dataset, reads_annotations(given), counts, error);
    else
        fail(error, status, "out of memory");
    if (status == FL_OK && given->json) {
        json_t *description = describe(dataset, reads_annotations(given), counts);
        if (json_array_size(files) > 0)
            json_object_set(description, "files", files);
        status = print_json(description, error);
    } else if (status == FL_OK) {
        print_summary(dataset, reads_annotations(given), counts);
        print_layouts(files);
    }
    json_decref(files);
    free(counts);
    return status;
}
