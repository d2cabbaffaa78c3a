#include "steps/step.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

#define FL_STEP_CLASS(type, name) extern const struct type name;
#include "steps/list.h"
#undef FL_STEP_CLASS

/* Every type of class begins with an fl_step_class. */
static const fl_step_class *const classes[] = {
#define FL_STEP_CLASS(type, name) (const fl_step_class *)&(name),
#include "steps/list.h" // NOLINT(readability-duplicate-include)
#undef FL_STEP_CLASS
};

const fl_step_class *fl_step_class_at(size_t index) {
    return index < FL_COUNT(classes) ? classes[index] : NULL;
}

bool fl_step_class_is_in(const fl_step_class *class, const char *family) {
    return family && class->family && strcmp(class->family, family) == 0;
}

static const fl_step_class *find_class(const char *name) {
    for (size_t i = 0; i < FL_COUNT(classes); i++)
        if (strcmp(classes[i]->name, name) == 0)
            return classes[i];
    return NULL;
}

void *fl_step_allocate(const fl_step_class *class) {
    fl_step *step = calloc(1, class->size);
    if (step)
        *step = (fl_step){.class = class, .traits = class->traits};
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
    if (!class || !class->bind_type) {
        fl_error_set(error, FL_ERROR_ARGUMENT, "there is no step \"%s\"; the steps are:", name);
        for (size_t i = 0; i < FL_COUNT(classes); i++)
            if (classes[i]->bind_type)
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

fl_status fl_bind_one_column(const fl_step *step, const fl_bind_context *context,
                             fl_schema *results, fl_step_traits *traits, fl_error *error) {
    if (fl_schema_count(context->inputs) != 1)
        return FL_REFUSE(error, "%s takes one column", step->class->name);
    fl_type type = *fl_schema_type(context->inputs, 0);
    fl_status status = step->class->bind_type(step, &type, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "%s on column \"%s\"", step->class->name,
                        fl_schema_name(context->inputs, 0));
        return status;
    }
    return fl_schema_add(results, context->into, &type, error);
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
        return FL_DAMAGED_DATASET(error);
    return class->load ? class->load(in, out, error)
                       : fl_step_create(class->name, fl_read_text(in), out, error);
}
