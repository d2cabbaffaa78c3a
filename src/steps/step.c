#include "steps/step.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static const fl_step_class *const classes[] = {
    &fl_cache_class,
    &fl_callback_class,
    &fl_cast_class,
    &fl_center_crop_class,
    &fl_channels_last_class,
    &fl_color_jitter_class,
    &fl_decode_image_class,
    &fl_decode_video_class,
    &fl_download_class,
    &fl_gaussian_blur_class,
    &fl_horizontal_flip_class,
    &fl_mask_follower_class,
    &fl_mask_start_class,
    &fl_normalize_class,
    &fl_pad_class,
    &fl_rand_augment_class,
    &fl_random_affine_class,
    &fl_random_apply_class,
    &fl_random_crop_class,
    &fl_random_erasing_class,
    &fl_random_grayscale_class,
    &fl_random_resized_crop_class,
    &fl_random_rotation_class,
    &fl_random_solarize_class,
    &fl_read_clip_class,
    &fl_resize_class,
    &fl_tag_class,
    &fl_trivial_augment_class,
    &fl_values_class,
    &fl_vertical_flip_class,
};

static const fl_step_class *find_class(const char *name) {
    for (size_t i = 0; i < FL_COUNT(classes); i++)
        if (strcmp(classes[i]->name, name) == 0)
            return classes[i];
    return NULL;
}

void *fl_step_allocate(const fl_step_class *class) {
    fl_step *step = calloc(1, class->size);
    if (step)
        *step = (fl_step){class, .is_random = class->is_random};
    return step;
}

fl_step *fl_step_retain(fl_step *step) {
    fl_reference_add(&step->references);
    return step;
}

void fl_step_release(fl_step *step) {
    if (!step || !fl_reference_drop(&step->references))
        return;
    if (step->class->destroy)
        step->class->destroy(step);
    fl_schema_free(&step->results);
    fl_strings_free(&step->classes);
    free(step->arguments);
    free(step);
}

fl_status fl_step_publish(fl_step *step, fl_status status, fl_step **out) {
    if (status == FL_OK)
        *out = step;
    else
        fl_step_release(step);
    return status;
}

static fl_status configure(fl_step *step, const char *json, fl_error *error) {
    fl_arguments arguments;
    FL_TRY(fl_arguments_open(&arguments, json, &step->arguments, error));
    fl_status status =
        step->class->configure ? step->class->configure(step, &arguments, error) : FL_OK;
    return fl_arguments_close(&arguments, status, error);
}

fl_status fl_step_create(const char *name, const char *arguments, fl_step **out, fl_error *error) {
    const fl_step_class *class = find_class(name);
    if (!class || !class->bind) {
        fl_error_set(error, FL_ERROR_ARGUMENT, "there is no step \"%s\"; the steps are:", name);
        for (size_t i = 0; i < FL_COUNT(classes); i++)
            if (classes[i]->bind)
                fl_error_append(error, " %s", classes[i]->name);
        return FL_ERROR_ARGUMENT;
    }
    fl_step *step = fl_step_allocate(class);
    if (!step)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = configure(step, arguments ? arguments : "{}", error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", name);
    return fl_step_publish(step, status, out);
}

void fl_step_save(const fl_step *step, bool portable, fl_vector *out) {
    fl_write_text(out, step->class->name);
    if (step->class->save)
        step->class->save(step, portable, out);
    else
        fl_write_text(out, step->arguments);
}

fl_status fl_step_load(fl_reader *in, fl_step **out, fl_error *error) {
    const fl_step_class *class = find_class(fl_read_text(in));
    if (!class)
        return fl_fitted_load(in, out, error);
    return class->load ? class->load(in, out, error)
                       : fl_step_create(class->name, fl_read_text(in), out, error);
}
