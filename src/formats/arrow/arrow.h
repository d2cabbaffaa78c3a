/* Reads rows from Arrow record batches that arrive through the C data interface. The batches stay
 * where they are, and only the rows that are asked for are copied. Their producer is in this
 * process and is trusted, so offsets and indexes are not validated. */
#pragma once

#include "column/numbers.h"
#include "formats/arrow/interface.h"
#include "formats/arrow/tensor.h"

enum { FL_ARROW_DEEPEST = 8 };

/* How the values at the bottom of a column are stored. */
typedef enum fl_arrow_layout {
    FL_ARROW_NULLS, /* Arrow's null type, which has no buffers */
    FL_ARROW_BITS,  /* booleans, one to a bit */
    FL_ARROW_NUMBERS,
    FL_ARROW_DECIMALS,
    FL_ARROW_FIXED_STRINGS, /* byte strings of one width */
    FL_ARROW_STRINGS,       /* offsets into a buffer of bytes */
    FL_ARROW_VIEWS,         /* string views of 16 bytes each */
} fl_arrow_layout;

/* One step on the path from a record batch down to a column's values. */
typedef struct fl_arrow_level {
    enum { FL_ARROW_FIELD, FL_ARROW_LIST, FL_ARROW_FIXED_LIST } kind;
    /* For a field, its index in its struct. For a list, the bytes in each offset. For a fixed list,
     * the number of items. */
    int64_t number;
} fl_arrow_level;

/* Describes how to find and decode one column in any record batch of a schema. */
typedef struct fl_arrow_column {
    fl_type type;
    int depth; /* the number of `levels` in use */
    fl_arrow_level levels[FL_ARROW_DEEPEST];
    bool has_dictionary;
    fl_dtype index_dtype; /* the dtype of the dictionary's indexes */
    fl_arrow_layout layout;
    int64_t width;              /* the bytes in a value or, for FL_ARROW_STRINGS, in an offset */
    int scale;                  /* the digits after the point, for FL_ARROW_DECIMALS */
    fl_axis_order axis_order;   /* how a tensor's dimensions are stored */
    struct fl_arrow_tree *tree; /* NULL unless it is read as a nested column; see nested.h */
    bool is_only_nested;        /* true if it can be read only through its tree */
} fl_arrow_column;

/* Appends a name and an fl_arrow_column for each field of `schema`. The fields of a struct become
 * separate columns with dotted names. A field that cannot be read is left out with a warning. The
 * caller must free `names`, `columns` and each column's tree, even on failure. */
FL_CHECKED fl_status fl_arrow_find_columns(const struct ArrowSchema *schema, fl_strings *names,
                                           fl_vector *columns, fl_error *error);
/* Returns true if the column may have a null in this record batch. Only null counts are
 * examined. */
bool fl_arrow_has_nulls(const fl_arrow_column *column, const struct ArrowArray *batch);

/* Returns the items in one row of a column of flat lists. A null list has none. */
int64_t fl_arrow_list_length(const fl_arrow_column *column, const struct ArrowArray *batch,
                             int64_t row);
/* Copies row rows[i] of batches[i] to slot tile.items[i] of `out`. The tile has at most FL_TILE
 * slots. A tensor's numbers stay in their stored order, until fl_tensor_reorder is called. */
FL_CHECKED fl_status fl_arrow_copy(const fl_arrow_column *column,
                                   const struct ArrowArray *const *batches, const int64_t *rows,
                                   fl_column *out, fl_slots tile, fl_error *error);
