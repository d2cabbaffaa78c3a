/* A growable array of bytes, used for arrays of unknown length, strings and serialised data.
 * Appending takes amortised constant time and may move the data. The memory counts against no
 * budget.
 *
 * A zeroed fl_vector is empty and ready for use. After an allocation fails, later additions are
 * ignored, so a series of additions needs only one fl_vector_check at its end. */
#pragma once

#include "base/error.h"

typedef struct fl_vector {
    void *data;            /* NULL at first; each addition puts a zero byte after the data */
    size_t size, capacity; /* in bytes */
    bool failed;           /* true once an allocation has failed */
} fl_vector;

/* Appends `size` uninitialised bytes and returns their address, or NULL if the vector has
 * failed. */
void *fl_vector_extend(fl_vector *vector, size_t size);
void fl_vector_add(fl_vector *vector, const void *bytes, size_t size);
void fl_vector_print(fl_vector *vector, const char *format, ...) FL_PRINTF(2, 3);
/* Frees the spare capacity. Call this once the vector is complete. */
void fl_vector_trim(fl_vector *vector);
/* Frees the data, and leaves the vector empty and ready for reuse. */
void fl_vector_free(fl_vector *vector);

static inline FL_CHECKED fl_status fl_vector_check(const fl_vector *vector, fl_error *error) {
    return vector->failed ? FL_OUT_OF_MEMORY(error) : FL_OK;
}

#define FL_VECTOR_COUNT(vector, type) ((vector)->size / sizeof(type))
