/* Types and schemas. An fl_type describes one row of a column. An fl_schema lists the names and
 * types of a dataset's columns. A type is a plain value that owns nothing; a schema owns its
 * memory. */
#pragma once

#include "base/serial.h"
#include "column/time_units.h"
#include "kernels/cast.h"
#include "kernels/padding/padding.h"

typedef enum fl_layout {
    FL_LAYOUT_UNKNOWN, /* the column was not made by an image step */
    FL_LAYOUT_CHANNELS_FIRST,
    FL_LAYOUT_CHANNELS_LAST,
} fl_layout;

enum { FL_MOST_CHANNELS = 65535 };

/* What the image steps must know of a column, besides its shape and its layout. */
typedef struct fl_pixel_facts {
    /* True if the channels are measurements and not colours, so that a fourth is not alpha. */
    bool is_raw;
    bool is_normalised; /* True for the result of Normalize, whose pixels no step may move. */
    /* For a function's result that was declared uneven, the channels that its sample rows would
     * have as images, and where those lie. The count is 0 if it is not known. */
    bool sampled_channels_last;
    uint16_t sampled_channels;
} fl_pixel_facts;

typedef struct fl_type {
    fl_dtype dtype;
    int ndim;                   /* 0 for a single number or string */
    int64_t shape[FL_MAX_DIMS]; /* FL_UNEVEN in a dimension whose length differs between rows */
    fl_layout layout;
    fl_pixel_facts pixels;
    /* True if the shape is uneven over the dataset, but the rows of any one batch agree. Padded
     * tokens are an example. */
    bool even_within_batch;
    /* True if a function of whole batches has padded the rows with `filler`. More of that padding
     * makes one array from rows of different calls. */
    bool has_filler;
    fl_filler filler;
    /* True if a row of fixed shape can be null, or if an item of a list can be. Rows of text, bytes
     * or uneven shape can be missing even when this is false. */
    bool nullable;
    /* True if a row may be a nested value instead of having this dtype and shape, as a list of
     * lists is when its lengths differ. In a fixed type it only records that the column was stored
     * as nested lists. See nested.h. */
    bool may_be_nested;
    /* For the dtype FL_NESTED, a hash of the units of the times inside a row, or 0 if there are
     * none. Columns whose hashes differ cannot be joined. */
    uint32_t inner_times;
    fl_time time; /* what the numbers count, if they are dates, timestamps or durations */
} fl_type;

static inline bool fl_is_channel_count(int64_t length) {
    return length == 1 || length == 3 || length == 4;
}

/* Returns the dimension that holds the channels, if the type could be an image or a clip. That
 * needs uint8, three or four dimensions, and 1, 3 or 4 channels. Otherwise returns -1. */
int fl_channel_axis(const fl_type *type);
/* Returns true if rows of three or more dimensions are (..., H, W, C) when they are read as images.
 * Unless the type records the answer, the channels are the first of those axes if it has 1, 3 or 4,
 * or else the last if it has. Any other number of channels is last only if that axis is the
 * shortest. */
bool fl_has_channels_last(const fl_type *type);
/* Returns true if the type is numeric and every row has the same shape. */
bool fl_type_is_fixed(const fl_type *type);

static inline bool fl_type_holds_nested(const fl_type *type) {
    return type->dtype == FL_NESTED || (type->may_be_nested && !fl_type_is_fixed(type));
}

/* Returns true for a column that release 0.1.0 may have left out. Such a column must not stop a
 * program that never names it. */
static inline bool fl_type_is_from_nesting(const fl_type *type) {
    return type->dtype == FL_NESTED || type->may_be_nested;
}

/* Returns `inner_times` with the next leaf of a nested column taken in. */
uint32_t fl_inner_times_add(uint32_t inner_times, fl_time leaf);
/* Returns the size in bytes of an array of this shape, saturating at FL_HUGE_SIZE. */
int64_t fl_shape_bytes(fl_dtype dtype, int ndim, const int64_t *shape);
/* Formats a type for a message: "float32 (3, 224, 224)", "uint8 (3, ?, ?)" or "text". */
fl_label fl_format_type(fl_dtype dtype, int ndim, const int64_t *shape);
/* Returns the dtype for a column that mixes numbers of dtypes `a` and `b`. */
static inline fl_dtype fl_dtype_for_both(fl_dtype a, fl_dtype b) {
    if (a == b)
        return a;
    return fl_dtype_is_float(a) || fl_dtype_is_float(b) ? FL_FLOAT64 : FL_INT64;
}

/* Looks up a numeric dtype by name. Returns false for any other name, including "text". */
bool fl_dtype_parse(const char *name, fl_dtype *out);

static inline fl_label fl_type_label(const fl_type *type) {
    return fl_format_type(type->dtype, type->ndim, type->shape);
}

/* Describes a column to a caller of the public API. The field borrows `name`. */
fl_field fl_field_of(const char *name, const fl_type *type);

/* A zeroed fl_schema is an empty schema. Looking a column up by name takes constant time. */
typedef struct fl_schema {
    fl_strings names;
    fl_vector types; /* an fl_type for each name */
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

/* Returns the index of the column with this name, or -1 if there is none. */
int fl_schema_find(const fl_schema *schema, const char *name);
/* Like fl_schema_find, but an unknown name fails with an error that lists the columns. */
FL_CHECKED fl_status fl_schema_require(const fl_schema *schema, const char *name, int *column,
                                       fl_error *error);
/* Appends a column, copying the name and the type. A name that is already in use is refused. */
FL_CHECKED fl_status fl_schema_add(fl_schema *schema, const char *name, const fl_type *type,
                                   fl_error *error);
FL_CHECKED fl_status fl_schema_add_all(fl_schema *schema, const fl_schema *more, fl_error *error);
void fl_schema_free(fl_schema *schema);

/* These save and load a schema in the encoding of base/serial.h. Reading appends to `schema`, which
 * the caller must free even on failure. */
void fl_schema_write(const fl_schema *schema, fl_vector *out);
FL_CHECKED fl_status fl_schema_read(fl_reader *in, fl_schema *schema, fl_error *error);

/* Sets an error that says there is no column `name`, and lists `columns`. The macro also evaluates
 * to the error's status. */
void fl_no_such_column(const char *name, fl_names columns, fl_error *error);
#define FL_NO_SUCH_COLUMN(...) (fl_no_such_column(__VA_ARGS__), FL_ERROR_COLUMN)
