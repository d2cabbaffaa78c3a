/* Builds and runs the image pipelines that the subcommands share. */
#include <stdlib.h>
#include <string.h>

#include "cli.h"

fl_status add_step(fl_dataset **dataset, const char *name, const char *arguments, fl_error *error) {
    fl_step *step, *settled = NULL;
    TRY(fl_step_create(name, arguments, &step, error));
    fl_dataset *before = *dataset;
    fl_status status = fl_step_settle(step, before, "image", NULL, &settled, error);
    if (status == FL_OK)
        status = fl_dataset_transform(before, "image", settled, NULL, dataset, error);
    fl_step_release(settled);
    fl_step_release(step);
    if (status == FL_OK)
        fl_dataset_release(before);
    return status;
}

typedef struct step_list {
    fl_step *items[3];
    size_t count;
} step_list;

static fl_status list_step(step_list *steps, const char *name, const char *arguments,
                           fl_error *error) {
    TRY(fl_step_create(name, arguments, &steps->items[steps->count], error));
    steps->count++;
    return FL_OK;
}

static fl_status list_sized_step(step_list *steps, const char *name, int64_t size,
                                 fl_error *error) {
    char arguments[64];
    snprintf(arguments, sizeof arguments, "{\"size\": %lld}", (long long)size);
    return list_step(steps, name, arguments, error);
}

static fl_status list_geometry(step_list *steps, const settings *given, fl_error *error) {
    const char *usual = reads_annotations(given) ? "letterbox" : "train";
    const char *kind = given->transform ? given->transform : usual;
    if (strcmp(kind, "letterbox") == 0)
        return list_sized_step(steps, "Letterbox", given->size, error);
    if (strcmp(kind, "train") == 0) {
        TRY(list_sized_step(steps, "RandomResizedCrop", given->size, error));
        return list_step(steps, "RandomHorizontalFlip", NULL, error);
    }
    TRY(list_sized_step(steps, "Resize", given->size * 256 / 224, error));
    return list_sized_step(steps, "CenterCrop", given->size, error);
}

/* Returns the column's name as JSON if the dataset has the column, and otherwise null. */
static json_t *name_if_present(const fl_dataset *dataset, const char *name) {
    for (int i = 0; i < fl_dataset_column_count(dataset); i++)
        if (strcmp(fl_dataset_field(dataset, i).name, name) == 0)
            return json_string(name);
    return json_null();
}

static fl_status apply_steps(fl_dataset *dataset, const step_list *steps, fl_dataset **out,
                             fl_error *error) {
    json_t *columns = json_pack("{s:o, s:o, s:o, s:[]}", "boxes", name_if_present(dataset, "boxes"),
                                "keypoints", name_if_present(dataset, "keypoints"), "mask",
                                name_if_present(dataset, "masks"), "flip_pairs");
    char *json = json_dumps(columns, 0);
    json_decref(columns);
    if (!json)
        return fail(error, FL_ERROR_MEMORY, "out of memory");
    fl_status status = fl_dataset_transform_annotated(dataset, "image", steps->items, steps->count,
                                                      json, out, error);
    free(json);
    return status;
}

fl_status add_transform(fl_dataset *dataset, const settings *given, const char *last_step,
                        const char *last_arguments, fl_dataset **out, fl_error *error) {
    step_list steps = {0};
    fl_status status = list_geometry(&steps, given, error);
    if (status == FL_OK)
        status = list_step(&steps, last_step, last_arguments, error);
    if (status == FL_OK)
        status = apply_steps(dataset, &steps, out, error);
    for (size_t i = 0; i < steps.count; i++)
        fl_step_release(steps.items[i]);
    return status;
}

fl_status next_batch(fl_loader *loader, fl_iterator *iterator, fl_batch **out, fl_error *error) {
    fl_status status;
    do {
        status = fl_iterator_next(iterator, 500, out, error);
        for (fl_error warning; fl_loader_next_warning(loader, &warning);)
            print_message("warning", warning.message);
    } while (status == FL_PENDING);
    return status;
}

fl_array value_of(const fl_batch *batch, const char *column, int64_t row) {
    fl_array value;
    return fl_batch_value(batch, fl_batch_find(batch, column), row, &value) ? value : (fl_array){0};
}

char *copy_path(const fl_batch *batch, int64_t row) {
    fl_array path = value_of(batch, "path", row);
    return path.data ? strndup(path.data, path.size) : NULL;
}
