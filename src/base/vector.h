/* Bytes that grow at the end: for arrays of unknown length, strings and serial forms.
 *
 * Start from a zeroed one. A failed allocation is remembered and later additions are ignored, so
 * that a run of additions needs one check. */
#pragma once

#include "base/error.h"

typedef struct fl_vector {
    void *data; /* followed by a zero byte */
    size_t size, capacity;
    bool failed;
} fl_vector;

/* Adds `size` bytes that are not set, and returns them; or NULL. */
void *fl_vector_extend(fl_vector *vector, size_t size);
void fl_vector_add(fl_vector *vector, const void *bytes, size_t size);
void fl_vector_print(fl_vector *vector, const char *format, ...) FL_PRINTF(2, 3);
/* Gives back the spare room, once the vector is complete. */
void fl_vector_trim(fl_vector *vector);
void fl_vector_free(fl_vector *vector);

static inline FL_CHECKED fl_status fl_vector_check(const fl_vector *vector, fl_error *error) {
    return vector->failed ? FL_OUT_OF_MEMORY(error) : FL_OK;
}

#define FL_VECTOR_COUNT(vector, type) ((vector)->size / sizeof(type))
