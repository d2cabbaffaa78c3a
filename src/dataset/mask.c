/* transform(mask=): each image step is added for the image, and then repeated for the mask. */
#include "steps/image/mask.h"
#include "dataset/dataset.h"

/* Replaces the dataset with one that ends in `step`, or leaves it alone on failure. It releases
 * `step` in either case. */
static fl_status add_mask_step(fl_dataset **dataset, fl_step *step, fl_names reads,
                               fl_error *error) {
    fl_dataset *before = *dataset;
    fl_status status = fl_dataset_apply(before, step, reads, NULL, dataset, error);
    fl_step_release(step);
    if (status == FL_OK)
        fl_dataset_release(before);
    return status;
}

/* Adds `step` for the image, and a follower that repeats it on the mask. The follower must come
 * directly after the step, so that it gets the same random numbers. */
static fl_status add_to_both(fl_dataset **dataset, const char *column, const char *mask,
                             fl_step *step, uint8_t fill, fl_error *error) {
    const char *name = step->class->name;
    const fl_image_step_class *class = fl_image_class_of(step);
    if (!class || class->masks == FL_MASK_IS_REFUSED)
        return FL_REFUSE(error, "put %s in a transform before the one with the mask", name);
    fl_dataset *before = *dataset;
    FL_TRY(fl_dataset_transform(before, column, step, NULL, dataset, error));
    fl_dataset_release(before);
    const fl_schema *schema = &(*dataset)->schema;
    fl_image_type image;
    bool has_floats = fl_image_type_of(fl_schema_type(schema, fl_schema_find(schema, column)),
                                       &image, NULL) != FL_OK;
    if (has_floats || class->masks == FL_MASK_STAYS)
        return FL_OK;
    fl_step *follower;
    FL_TRY(fl_mask_follower_create(step, image.channels, fill, &follower, error));
    return add_mask_step(dataset, follower, (fl_names){&mask, 1}, error);
}

fl_status fl_dataset_transform_with_mask(fl_dataset *dataset, const char *column, const char *mask,
                                         fl_step *const *steps, size_t count, int64_t fill,
                                         fl_dataset **out, fl_error *error) {
    if (fill < 0 || fill > UINT8_MAX)
        return FL_REFUSE(error, "mask_fill must be from 0 to 255, not %lld", (long long)fill);
    if (strcmp(column, mask) == 0)
        return FL_REFUSE(error, "\"%s\" cannot be its own mask", mask);
    fl_dataset *result = fl_dataset_retain(dataset);
    fl_step *start;
    fl_status status = fl_dataset_unwrap_struct(&result, column, error);
    if (status == FL_OK)
        status = fl_dataset_unwrap_struct(&result, mask, error);
    if (status == FL_OK)
        status = fl_mask_start_create(&start, error);
    if (status == FL_OK)
        status =
            add_mask_step(&result, start, (fl_names){(const char *[]){mask, column}, 2}, error);
    for (size_t i = 0; i < count && status == FL_OK; i++)
        status = add_to_both(&result, column, mask, steps[i], (uint8_t)fill, error);
    if (status == FL_OK)
        *out = result;
    else
        fl_dataset_release(result);
    return status;
}
