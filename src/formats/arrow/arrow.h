/* Reads Arrow's arrays where they lie. Their producer is in this process, and is trusted. */
#pragma once

#include "column/numbers.h"
#include "formats/arrow/interface.h"

enum { FL_ARROW_DEEPEST = 8 };

typedef enum fl_arrow_layout {
    FL_ARROW_NULLS,
    FL_ARROW_BITS,
    FL_ARROW_NUMBERS,
    FL_ARROW_DECIMALS,
    FL_ARROW_FIXED_STRINGS,
    FL_ARROW_STRINGS,
    FL_ARROW_VIEWS,
} fl_arrow_layout;

/* One step down from a record batch towards a column's values. */
typedef struct fl_arrow_level {
    enum { FL_ARROW_FIELD, FL_ARROW_LIST, FL_ARROW_FIXED_LIST } kind;
    int64_t number; /* the field's; the bytes in an offset; or the items in a list */
} fl_arrow_level;

typedef struct fl_arrow_column {
    fl_type type;
    int depth;
    fl_arrow_level levels[FL_ARROW_DEEPEST];
    bool has_dictionary;
    fl_dtype index_dtype;
    fl_arrow_layout layout;
    int64_t width; /* of a value, or of a string's offset */
    int scale;     /* of decimals */
} fl_arrow_column;

/* Adds a column for each field, and for each field of a struct. One that cannot be read is left out
 * with a warning. */
FL_CHECKED fl_status fl_arrow_find_columns(const struct ArrowSchema *schema, fl_strings *names,
                                           fl_vector *columns, fl_error *error);
bool fl_arrow_has_nulls(const fl_arrow_column *column, const struct ArrowArray *batch);

/* Copies a tile of rows, each from its own record batch. */
FL_CHECKED fl_status fl_arrow_copy(const fl_arrow_column *column,
                                   const struct ArrowArray *const *batches, const int64_t *rows,
                                   fl_column *out, fl_slots tile, fl_error *error);
