#include "base/vector.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *fl_vector_extend(fl_vector *vector, size_t size) {
    if (vector->failed)
        return NULL;
    size_t needed = vector->size + size + 1;
    if (needed > vector->capacity) {
        size_t capacity = needed + needed / 2 + 64;
        void *data = realloc(vector->data, capacity);
        if (!data) {
            vector->failed = true;
            return NULL;
        }
        vector->data = data;
        vector->capacity = capacity;
    }
    char *end = (char *)vector->data + vector->size;
    end[size] = '\0';
    vector->size += size;
    return end;
}

void fl_vector_add(fl_vector *vector, const void *bytes, size_t size) {
    char *end = fl_vector_extend(vector, size);
    if (end && size > 0)
        memcpy(end, bytes, size);
}

void fl_vector_print(fl_vector *vector, const char *format, ...) {
    va_list values;
    va_start(values, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, values);
    va_end(values);
    char *end = fl_vector_extend(vector, size);
    if (!end)
        return;
    va_start(values, format);
    vsnprintf(end, size + 1, format, values);
    va_end(values);
}

void fl_vector_trim(fl_vector *vector) {
    void *data = vector->data ? realloc(vector->data, vector->size + 1) : NULL;
    if (data) {
        vector->data = data;
        vector->capacity = vector->size + 1;
    }
}

void fl_vector_free(fl_vector *vector) {
    free(vector->data);
    *vector = (fl_vector){0};
}
