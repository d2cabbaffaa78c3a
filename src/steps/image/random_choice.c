/* Applies one of several choices to each row. A choice is a list of steps, which may be empty. */
#include <stdlib.h>

#include "base/json.h"
#include "steps/image/inner_steps.h"

typedef struct choice {
    fl_inner_steps steps;
    double threshold; /* The sum of the weights of this choice and of those before it. */
} choice;

typedef struct random_choice {
    fl_step base;
    size_t count;
    choice *choices;
} random_choice;

static fl_status create_choices(random_choice *self, const json_t *lists, fl_error *error) {
    if (json_array_size(lists) == 0)
        return FL_REFUSE(error, "transforms must be a list of steps, or of lists of steps");
    self->choices = calloc(json_array_size(lists), sizeof *self->choices);
    if (!self->choices)
        return FL_OUT_OF_MEMORY(error);
    self->count = json_array_size(lists);
    for (size_t i = 0; i < self->count; i++)
        FL_TRY(fl_inner_steps_init(&self->choices[i].steps, json_array_get(lists, i), &self->base,
                                   error));
    return FL_OK;
}

/* Without weights, the choices are equally likely. */
static fl_status set_thresholds(random_choice *self, const fl_vector *weights, fl_error *error) {
    size_t count = FL_VECTOR_COUNT(weights, double);
    if (count > 0 && count != self->count)
        return FL_REFUSE(error, "p has %zu weights, for %zu transforms", count, self->count);
    double sum = 0;
    for (size_t i = 0; i < self->count; i++) {
        sum += count > 0 ? ((const double *)weights->data)[i] : 1;
        self->choices[i].threshold = sum;
    }
    return sum > 0 ? FL_OK : FL_REFUSE(error, "p must have a weight that is over 0");
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a weight from 0 up for each of transforms", FL_OPTIONAL, 0,
                                        1e100, false};
    random_choice *self = (random_choice *)step;
    FL_TRY(create_choices(self, json_object_get(arguments->remaining, "transforms"), error));
    json_object_del(arguments->remaining, "transforms");
    fl_vector weights = {0};
    fl_status status = fl_argument_many_numbers(arguments, "p", &rule, &weights, error);
    if (status == FL_OK)
        status = set_thresholds(self, &weights, error);
    fl_vector_free(&weights);
    return status;
}

static void destroy(fl_step *step) {
    random_choice *self = (random_choice *)step;
    for (size_t i = 0; i < self->count; i++)
        fl_inner_steps_free(&self->choices[i].steps);
    free(self->choices);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const random_choice *self = (const random_choice *)step;
    FL_TRY(fl_bind_any_pixels(step, type, error));
    fl_type given = *type;
    FL_TRY(fl_inner_steps_bind(&self->choices[0].steps, type, error));
    for (size_t i = 1; i < self->count; i++) {
        fl_type alternative = given;
        FL_TRY(fl_inner_steps_bind(&self->choices[i].steps, &alternative, error));
        fl_type_allow_alternative(type, &alternative);
    }
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_choice *self = (const random_choice *)step;
    const choice *chosen = self->choices, *last = self->choices + self->count - 1;
    double drawn = fl_random_between(random, 0, last->threshold);
    while (chosen < last && drawn >= chosen->threshold)
        chosen++;
    return fl_inner_steps_fold(&chosen->steps, canvas, random, error);
}

const fl_image_step_class fl_random_choice_class = {
    FL_IMAGE_STEP("RandomChoice", random_choice),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = bind_type,
    .base.destroy = destroy,
    .fold = fold,
};
