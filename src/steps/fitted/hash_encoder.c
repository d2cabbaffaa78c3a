/* HashEncoder replaces each value with the XXH64 of its key, with seed 0, modulo `buckets`. The key
 * of a string is its bytes, and that of a whole number is its decimal digits. A null has the key of
 * the empty string.
 *
 * Trained embeddings depend on these ids, so the rule must never change. A stored step names the
 * hash, so that a release which lacks a later hash refuses the step. */
#define XXH_INLINE_ALL /* A call into the library would cost as much as hashing a short key. */

#include <math.h>

#include "base/numbers.h"
#include "steps/fitted/ids.h"

#define HASH_NAME "xxh64"

typedef struct hash_encoder {
    fl_fitted base;
    uint64_t buckets;
} hash_encoder;

static inline int64_t id_of(const hash_encoder *self, fl_bytes key) {
    key = key.data ? key : fl_bytes_of("");
    return (int64_t)(XXH64(key.data, key.size, 0) % self->buckets);
}

static void hash_strings(const void *step, const fl_bytes *strings, int64_t count, int64_t *ids) {
    for (int64_t i = 0; i < count; i++)
        ids[i] = id_of(step, strings[i]);
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const char *const hashes[] = {HASH_NAME};
    hash_encoder *self = (hash_encoder *)step;
    const json_t *buckets = fl_argument_json(arguments, "buckets");
    if (json_integer_value(buckets) < 1)
        return FL_REFUSE(error, "buckets must be a whole number of 1 or more");
    self->buckets = (uint64_t)json_integer_value(buckets);
    step->traits.string_map = (fl_string_map){hash_strings, self};
    FL_TRY(fl_argument_choice(arguments, "hash", (fl_names){hashes, FL_COUNT(hashes)}, &(int){0},
                              error));
    return json_object_get(self->base.options, "hash")
               ? FL_OK
               : fl_entry_set(self->base.options, "hash", json_string(HASH_NAME), error);
}

static const char *objection(const fl_fitted *step, const fl_type *type) {
    return type->ndim <= 1 && type->dtype <= FL_BYTES
               ? NULL
               : "text, bytes or whole numbers, single or in lists";
}

static bool suits(const fl_fitted *step, const fl_type *type) { return type->dtype == FL_TEXT; }

static fl_status bind_column(const fl_fitted *step, const void *state, fl_type *type,
                             fl_error *error) {
    *type = fl_ids_type(type, false);
    return FL_OK;
}

static fl_status hash_key(const fl_fitted *step, const fl_column_work *work, fl_bytes key,
                          int64_t *id, fl_error *error) {
    *id = id_of((const hash_encoder *)step, key);
    return FL_OK;
}

/* Returns the size from which a float of this type may be another whole number, rounded. */
static double first_inexact(fl_dtype dtype) {
    switch (dtype) {
    case FL_BFLOAT16: return 0x1p8;
    case FL_FLOAT16: return 0x1p11;
    case FL_FLOAT32: return 0x1p24;
    default: return 0x1p53;
    }
}

/* pandas turns whole numbers into floats if one is missing, so floats are taken as long as they
 * still hold every digit. */
static fl_status hash_float(const fl_fitted *step, const fl_column_work *work, fl_bytes key,
                            int64_t *id, fl_error *error) {
    fl_dtype dtype = work->in->type.dtype;
    double value = key.data ? fl_number_in_hand(work) : 0;
    if (value != trunc(value))
        return FL_FAIL(error, FL_ERROR_DATA, "%.15g is not a whole number", value);
    if (fabs(value) >= first_inexact(dtype))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "%.17g is too large for %s to hold every digit; store the column as "
                       "integers or as text",
                       value, fl_dtype_name(dtype));
    return hash_key(step, work, key, id, error);
}

static fl_status run_column(const fl_fitted *step, fl_column_work *work, fl_error *error) {
    return fl_ids_run(step, work, fl_dtype_is_float(work->in->type.dtype) ? hash_float : hash_key,
                      error);
}

const fl_fitted_class fl_hash_encoder_class = {
    .base = {FL_COLUMNWISE_STEP("HashEncoder", hash_encoder), .configure = configure},
    .takes_lists = true,
    .objection = objection,
    .suits = suits,
    .bind_column = bind_column,
    .run_column = run_column,
};
