#include "passes/learn_padding.h"

#include <stdlib.h>

#include "base/hash.h"
#include "column/batch.h"

enum { RIGHT, LEFT, SIDES };

/* A guess that one result is padded on one side, and what the samples say of that guess. */
typedef struct theory {
    bool is_refuted, has_evidence;
    fl_filler filler;
} theory;

typedef struct probe {
    fl_callback_step *step;
    const fl_batch *rows;
    const int64_t *numbers;
    theory (*theories)[SIDES]; /* Indexed by result, and then by side. */
} probe;

/* The function may change its inputs, so each call gets a copy. */
static fl_status copy_rows(const fl_batch *from, int64_t first, fl_batch *to, fl_error *error) {
    to->kind = FL_BATCH_FINISHED;
    for (int i = 0; i < fl_batch_column_count(from); i++) {
        const fl_column *original = fl_batch_column(from, i);
        fl_column copy;
        FL_TRY(fl_column_init(&copy, &original->type, to->rows, original->dense, NULL, error));
        FL_TRY(fl_batch_adopt(to, fl_batch_name(from, i), &copy, error));
        for (int64_t row = 0; row < to->rows; row++)
            FL_TRY(fl_column_copy_row(fl_batch_column(to, i), row, original, first + row, error));
    }
    return FL_OK;
}

/* The caller must release `*output` even after a failure. */
static fl_status call(const probe *self, int64_t first, int64_t count, fl_batch **output,
                      fl_error *error) {
    uint64_t keys[FL_MOST_ROWS_IN_PROBE];
    for (int64_t i = 0; i < count; i++)
        keys[i] = fl_hash(0, (uint64_t)self->numbers[first + i]);
    fl_batch *input;
    FL_TRY(fl_batch_create(count, output, error));
    FL_TRY(fl_batch_create(count, &input, error));
    fl_call call = {.input = input, .output = *output, .rows = self->numbers + first, .keys = keys};
    fl_status status = copy_rows(self->rows, first, input, error);
    if (status == FL_OK)
        status = fl_callback_invoke(self->step, NULL, &call, &(int64_t){0}, error);
    fl_batch_release(input);
    return status;
}

/* Returns false unless the function gave the row as an array of the result's dtype and rank. */
static bool find_row(const fl_schema *results, int result, const fl_batch *output, int64_t row,
                     fl_array *out) {
    const fl_type *type = fl_schema_type(results, result);
    return fl_batch_value(output, fl_batch_find(output, fl_schema_name(results, result)), row,
                          out) &&
           out->data && out->dtype == type->dtype && out->ndim == type->ndim;
}

static bool fits_inside(const fl_array *inner, const fl_array *outer) {
    for (int axis = 0; axis < inner->ndim; axis++)
        if (inner->shape[axis] > outer->shape[axis])
            return false;
    return true;
}

/* `room` has the size of `among`. */
static void test_theory(theory *self, int side, const fl_array *alone, const fl_array *among,
                        uint8_t *room) {
    size_t item_size = (size_t)fl_dtype_size(among->dtype);
    if (!self->has_evidence) {
        const uint8_t *corner =
            (uint8_t *)among->data + (side == LEFT ? 0 : among->size - item_size);
        memcpy(self->filler.item, corner, item_size);
        self->filler.comes_first = side == LEFT;
        self->has_evidence = true;
    }
    fl_pad_array(room, among->ndim, among->shape, alone, (int64_t)item_size, &self->filler);
    self->is_refuted |= memcmp(room, among->data, among->size) != 0;
}

static fl_status compare(const probe *self, int result, const fl_batch *of_row,
                         const fl_batch *of_all, int64_t row, fl_error *error) {
    const fl_schema *results = &self->step->results;
    fl_array alone, among;
    /* An empty row's dtype means nothing, and a row of the full size has no padding to show. */
    if (!fl_schema_type(results, result)->even_within_batch ||
        !find_row(results, result, of_row, 0, &alone) ||
        !find_row(results, result, of_all, row, &among) || !fits_inside(&alone, &among) ||
        alone.size == among.size)
        return FL_OK;
    uint8_t *room = malloc(among.size);
    if (!room)
        return FL_OUT_OF_MEMORY(error);
    for (int side = 0; side < SIDES; side++)
        test_theory(&self->theories[result][side], side, &alone, &among, room);
    free(room);
    return FL_OK;
}

static fl_status try_each_row(const probe *self, const fl_batch *of_all, fl_error *error) {
    fl_status status = FL_OK;
    for (int64_t row = 0; row < self->rows->rows && status == FL_OK; row++) {
        fl_batch *of_row = NULL;
        status = call(self, row, 1, &of_row, error);
        for (int i = 0; i < fl_schema_count(&self->step->results) && status == FL_OK; i++)
            status = compare(self, i, of_row, of_all, row, error);
        fl_batch_release(of_row);
    }
    return status;
}

static bool holds(const theory *self) { return self->has_evidence && !self->is_refuted; }

/* Rows that consist of the padding's own value suit both sides. They follow the other results. */
static void conclude(const probe *self) {
    fl_schema *results = &self->step->results;
    int usual = RIGHT;
    for (int i = 0; i < fl_schema_count(results); i++)
        if (holds(&self->theories[i][LEFT]) && !holds(&self->theories[i][RIGHT]))
            usual = LEFT;
    for (int i = 0; i < fl_schema_count(results); i++) {
        const theory *best = &self->theories[i][holds(&self->theories[i][usual]) ? usual : !usual];
        fl_schema_type(results, i)->has_filler = holds(best);
        fl_schema_type(results, i)->filler = best->filler;
    }
}

fl_status fl_learn_padding(fl_callback_step *step, const fl_batch *rows, const int64_t *numbers,
                           fl_error *error) {
    probe self = {.step = step, .rows = rows, .numbers = numbers};
    self.theories = calloc((size_t)fl_schema_count(&step->results), sizeof *self.theories);
    if (!self.theories)
        return FL_OUT_OF_MEMORY(error);
    fl_batch *of_all = NULL;
    fl_status status = call(&self, 0, rows->rows, &of_all, error);
    if (status == FL_OK)
        status = try_each_row(&self, of_all, error);
    if (status == FL_OK)
        conclude(&self);
    fl_batch_release(of_all);
    free(self.theories);
    return status == FL_ERROR_CANCELLED || status == FL_ERROR_MEMORY ? status : FL_OK;
}
