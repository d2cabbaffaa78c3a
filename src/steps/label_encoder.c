/* Each label becomes its place among the classes. Whole numbers are matched by their digits. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "base/numbers.h"
#include "steps/step.h"

typedef struct label_encoder {
    fl_step base;
    size_t mask;
    int64_t *table; /* open addressing; a class's number plus one, or 0 */
} label_encoder;

static int64_t *find_slot(const label_encoder *self, fl_bytes label) {
    fl_names classes = fl_strings_view(&self->base.classes);
    size_t at = fl_hash_bytes(0, label.data, label.size) & self->mask;
    while (self->table[at] && !fl_bytes_are(label, classes.items[self->table[at] - 1]))
        at = (at + 1) & self->mask;
    return &self->table[at];
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    label_encoder *self = (label_encoder *)step;
    FL_TRY(fl_argument_labels(arguments, "classes", &step->classes, error));
    fl_names classes = fl_strings_view(&step->classes);
    while (self->mask < 2 * classes.count)
        self->mask = 2 * self->mask + 1;
    self->table = calloc(self->mask + 1, sizeof *self->table);
    if (!self->table)
        return FL_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < classes.count; i++) {
        const char *name = classes.items[i];
        int64_t *slot = find_slot(self, (fl_bytes){(const uint8_t *)name, strlen(name)});
        if (*slot)
            return FL_FAIL(error, FL_ERROR_ARGUMENT, "the class \"%s\" is named twice", name);
        *slot = (int64_t)i + 1;
    }
    return FL_OK;
}

static void destroy(fl_step *step) { free(((label_encoder *)step)->table); }

static fl_status bind(const fl_step *step, fl_type *type, fl_error *error) {
    FL_TRY(fl_check_label_type(type, error));
    *type = (fl_type){.dtype = FL_INT64};
    return FL_OK;
}

fl_status fl_check_label_type(const fl_type *type, fl_error *error) {
    if (type->ndim > 0 || !(type->dtype == FL_TEXT || type->dtype <= FL_INT64))
        return FL_FAIL(error, FL_ERROR_ARGUMENT, "labels must be text or whole numbers, not %s",
                       fl_type_label(type).text);
    return FL_OK;
}

static fl_status encode(const label_encoder *self, const fl_array *value, int64_t *out,
                        fl_error *error) {
    if (!value->data)
        return FL_FAIL(error, FL_ERROR_DATA, "LabelEncoder: the label is missing");
    fl_bytes label = {value->data, value->size};
    char digits[24];
    int64_t number;
    if (value->dtype != FL_TEXT &&
        fl_cast(&number, FL_INT64, value->data, value->dtype, 1, true) == 1)
        label = (fl_bytes){(uint8_t *)digits,
                           (size_t)snprintf(digits, sizeof digits, "%" PRId64, number)};
    *out = *find_slot(self, label) - 1;
    if (*out < 0)
        return FL_FAIL(error, FL_ERROR_DATA, "LabelEncoder: \"%.*s\" is not one of its classes",
                       (int)fl_min((int64_t)label.size, 200), (const char *)label.data);
    return FL_OK;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    for (; work->done < work->count; work->done++) {
        int64_t slot = work->slots[work->done];
        fl_array value = fl_column_get(work->inputs[0], slot);
        FL_TRY(encode((const label_encoder *)step, &value, fl_column_slot(work->outputs[0], slot),
                      error));
    }
    return FL_OK;
}

const fl_step_class fl_label_encoder_class = {
    .name = "LabelEncoder",
    .size = sizeof(label_encoder),
    .takes_nulls = true,
    .run = run,
    .configure = configure,
    .bind = bind,
    .destroy = destroy,
};
