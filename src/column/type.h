/* What one row of a column is, and the named columns of a dataset. */
#pragma once

#include "base/serial.h"
#include "kernels/cast.h"

typedef enum fl_layout {
    FL_LAYOUT_UNKNOWN, /* not made by an image step */
    FL_LAYOUT_CHANNELS_FIRST,
    FL_LAYOUT_CHANNELS_LAST,
} fl_layout;

typedef struct fl_type {
    fl_dtype dtype;
    int ndim;
    int64_t shape[FL_MAX_DIMS]; /* FL_UNEVEN where rows differ */
    fl_layout layout;
    bool even_within_batch; /* uneven, yet the rows of one batch agree, as padded tokens do */
    bool nullable; /* a row of a fixed shape can be missing, and so can an item of a list */
} fl_type;

static inline bool fl_is_channel_count(int64_t length) {
    return length == 1 || length == 3 || length == 4;
}

/* Which dimension is the channels, if the type could be an image or a clip; else -1. */
int fl_channel_axis(const fl_type *type);
/* Numbers of one shape in every row. */
bool fl_type_is_fixed(const fl_type *type);
/* The bytes in an array of this shape, at most FL_HUGE_SIZE. */
int64_t fl_shape_bytes(fl_dtype dtype, int ndim, const int64_t *shape);
/* "float32 (3, 224, 224)", "uint8 (3, ?, ?)", "text" */
fl_label fl_format_type(fl_dtype dtype, int ndim, const int64_t *shape);
/* False if `name` is not the name of a type of number. */
static inline fl_dtype fl_dtype_for_both(fl_dtype a, fl_dtype b) {
    if (a == b)
        return a;
    return fl_dtype_is_float(a) || fl_dtype_is_float(b) ? FL_FLOAT64 : FL_INT64;
}

bool fl_dtype_parse(const char *name, fl_dtype *out);

static inline fl_label fl_type_label(const fl_type *type) {
    return fl_format_type(type->dtype, type->ndim, type->shape);
}

/* Start from a zeroed one. */
typedef struct fl_schema {
    fl_strings names;
    fl_vector types;
} fl_schema;

static inline int fl_schema_count(const fl_schema *schema) {
    return (int)FL_VECTOR_COUNT(&schema->types, fl_type);
}

static inline const char *fl_schema_name(const fl_schema *schema, int column) {
    return fl_strings_view(&schema->names).items[column];
}

static inline fl_type *fl_schema_type(const fl_schema *schema, int column) {
    return (fl_type *)schema->types.data + column;
}

/* The column with this name, or -1. */
int fl_schema_find(const fl_schema *schema, const char *name);
/* The same, with an error that lists the columns. */
FL_CHECKED fl_status fl_schema_require(const fl_schema *schema, const char *name, int *column,
                                       fl_error *error);
/* Refuses a name that is taken. */
FL_CHECKED fl_status fl_schema_add(fl_schema *schema, const char *name, const fl_type *type,
                                   fl_error *error);
FL_CHECKED fl_status fl_schema_add_all(fl_schema *schema, const fl_schema *more, fl_error *error);
void fl_schema_free(fl_schema *schema);

void fl_schema_write(const fl_schema *schema, fl_vector *out);
FL_CHECKED fl_status fl_schema_read(fl_reader *in, fl_schema *schema, fl_error *error);

/* Sets the error that lists the columns that there are. */
void fl_no_such_column(const char *name, fl_names columns, fl_error *error);
#define FL_NO_SUCH_COLUMN(...) (fl_no_such_column(__VA_ARGS__), FL_ERROR_COLUMN)
