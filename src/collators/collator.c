#include "collators/collator.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "feedline_front.h"

#define FL_COLLATOR_CLASS(name) extern const fl_collator_class name;
#include "collators/list.h"
#undef FL_COLLATOR_CLASS

static const fl_collator_class *const classes[] = {
#define FL_COLLATOR_CLASS(name) &(name),
#include "collators/list.h" // NOLINT(readability-duplicate-include)
#undef FL_COLLATOR_CLASS
};

static fl_status find_class(const char *name, const fl_collator_class **out, fl_error *error) {
    for (size_t i = 0; i < FL_COUNT(classes); i++) {
        *out = classes[i];
        if (strcmp(classes[i]->name, name) == 0)
            return FL_OK;
    }
    fl_error_set(error, FL_ERROR_ARGUMENT, "there is no collator \"%s\"; the collators are:", name);
    for (size_t i = 0; i < FL_COUNT(classes); i++)
        fl_error_append(error, " %s", classes[i]->name);
    return FL_ERROR_ARGUMENT;
}

static fl_status configure(fl_collator *self, const fl_collation *collation, fl_error *error) {
    self->column = strdup(collation->column);
    if (!self->column)
        return FL_OUT_OF_MEMORY(error);
    fl_arguments arguments;
    const char *json = collation->arguments ? collation->arguments : "{}";
    FL_TRY(fl_arguments_open(&arguments, json, &self->arguments, error));
    FL_TRY(fl_arguments_close(&arguments, self->class->configure(self, &arguments, error), error));
    return fl_vector_check(&self->companion, error);
}

fl_status fl_collator_create(const fl_collation *collation, fl_collator **out, fl_error *error) {
    if (!collation->column || !collation->collator)
        return FL_REFUSE(error, "a collation needs a column and a collator");
    const fl_collator_class *class;
    FL_TRY(find_class(collation->collator, &class, error));
    fl_collator *self = calloc(1, class->size);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->class = class;
    fl_status status = configure(self, collation, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "%s", class->name);
        fl_collator_destroy(self);
        return status;
    }
    *out = self;
    return FL_OK;
}

void fl_collator_destroy(fl_collator *collator) {
    free(collator->column);
    free(collator->arguments);
    fl_vector_free(&collator->companion);
    free(collator);
}

fl_status fl_collator_check(const char *name, const char *arguments, fl_error *error) {
    fl_collator *collator;
    FL_TRY(fl_collator_create(&(fl_collation){"", name, arguments}, &collator, error));
    fl_collator_destroy(collator);
    return FL_OK;
}

static fl_status check_type(const fl_type *type, fl_error *error) {
    if (fl_dtype_is_number(type->dtype) && type->ndim > 0)
        return FL_OK;
    const char *advice = "a single number for each row is already one array, so leave it out";
    if (!fl_dtype_is_number(type->dtype))
        advice = "turn it into numbers first, with an encoder, an image step or map()";
    return FL_REFUSE(error, "it needs arrays of numbers, not %s; %s", fl_type_label(type).text,
                     advice);
}

fl_status fl_collator_bind(fl_collator *collator, const fl_type *type, fl_error *error) {
    fl_status status = check_type(type, error);
    if (status == FL_OK)
        status = collator->class->bind(collator, type, error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s on column \"%s\"", collator->class->name, collator->column);
    return status;
}

static int64_t longest_along(const fl_column *rows, int axis) {
    int64_t longest = 0;
    for (int64_t slot = 0; slot < rows->rows; slot++)
        longest = fl_max(longest, fl_row_shape(rows, slot)[axis]);
    return longest;
}

static fl_status refuse_rows(fl_collator_work *work, int64_t first, int64_t second, int axis,
                             fl_error *error) {
    const fl_type *type = &work->rows->type;
    work->blamed_slots[0] = first;
    work->blamed_slots[1] = second;
    return FL_FAIL(error, FL_ERROR_DATA,
                   "they are %s and %s, which differ along axis %d; use Padded, with that axis "
                   "among its axes, or Jagged(pad=0)",
                   fl_format_type(type->dtype, type->ndim, fl_row_shape(work->rows, first)).text,
                   fl_format_type(type->dtype, type->ndim, fl_row_shape(work->rows, second)).text,
                   axis);
}

static fl_status find_shared_length(fl_collator_work *work, int axis, int64_t *out,
                                    fl_error *error) {
    const fl_column *rows = work->rows;
    int64_t first = 0;
    while (first < rows->rows && !fl_row_has_values(rows, first))
        first++;
    *out = first < rows->rows ? fl_row_shape(rows, first)[axis] : longest_along(rows, axis);
    for (int64_t slot = first; slot < rows->rows; slot++)
        if (fl_row_shape(rows, slot)[axis] != *out && fl_row_has_values(rows, slot))
            return refuse_rows(work, first, slot, axis, error);
    return FL_OK;
}

fl_status fl_collator_measure(fl_collator_work *work, fl_axes free_axes, int64_t shape[FL_MAX_DIMS],
                              fl_error *error) {
    const fl_type *type = &work->rows->type;
    for (int axis = 0; axis < type->ndim; axis++) {
        if (type->shape[axis] != FL_UNEVEN)
            shape[axis] = type->shape[axis];
        else if (fl_axes_have(free_axes, axis))
            shape[axis] = longest_along(work->rows, axis);
        else
            FL_TRY(find_shared_length(work, axis, &shape[axis], error));
    }
    return FL_OK;
}

fl_status fl_collator_allocate(const fl_collator_work *work, const fl_type *type, int64_t count,
                               const int64_t *shape, fl_column *out, fl_error *error) {
    fl_type fixed = *type;
    for (int axis = 0; axis < type->ndim; axis++)
        fixed.shape[axis] = shape[axis];
    return fl_column_init_output(out, &fixed, count, true, work->rows->budget,
                                 work->output_allocator, error);
}
