/* Builds and runs the image pipelines that the subcommands share. */
#include <string.h>

#include "cli.h"

fl_status add_step(fl_dataset **dataset, const char *name, const char *arguments, fl_error *error) {
    fl_step *step;
    TRY(fl_step_create(name, arguments, &step, error));
    fl_dataset *before = *dataset;
    fl_status status = fl_dataset_transform(before, "image", step, NULL, dataset, error);
    fl_step_release(step);
    if (status == FL_OK)
        fl_dataset_release(before);
    return status;
}

static fl_status add_sized_step(fl_dataset **dataset, const char *name, int64_t size,
                                fl_error *error) {
    char arguments[64];
    snprintf(arguments, sizeof arguments, "{\"size\": %lld}", (long long)size);
    return add_step(dataset, name, arguments, error);
}

static fl_status add_geometry(fl_dataset **dataset, const settings *given, fl_error *error) {
    if (strcmp(given->transform, "train") == 0) {
        TRY(add_sized_step(dataset, "RandomResizedCrop", given->size, error));
        return add_step(dataset, "RandomHorizontalFlip", NULL, error);
    }
    TRY(add_sized_step(dataset, "Resize", given->size * 256 / 224, error));
    return add_sized_step(dataset, "CenterCrop", given->size, error);
}

fl_status add_transform(fl_dataset *dataset, const settings *given, const char *last_step,
                        const char *last_arguments, fl_dataset **out, fl_error *error) {
    fl_dataset *result = fl_dataset_retain(dataset);
    fl_status status = add_geometry(&result, given, error);
    if (status == FL_OK)
        status = add_step(&result, last_step, last_arguments, error);
    if (status == FL_OK)
        *out = result;
    else
        fl_dataset_release(result);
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

char *copy_path(const fl_batch *batch, int64_t row) {
    fl_array path;
    return fl_batch_value(batch, fl_batch_find(batch, "path"), row, &path) && path.data
               ? strndup(path.data, path.size)
               : NULL;
}
