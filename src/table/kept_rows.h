/* The form in which rows lie in an item log (io/cache/item_log.h). An item is what one input row
 * gave, which may be any number of rows. Every read is checked against a checksum that also covers
 * the log's name and the row's number, so bytes that were meant for another row are never accepted.
 *
 * A row's small values are read together. A large value is read only if its column is wanted, and
 * straight into its slot. */
#pragma once

#include "column/column.h"
#include "io/cache/item_log.h"

/* Goes into a log's name. Change it whenever the form does. */
#define FL_KEPT_ROWS_FORMAT "kept rows 4"

/* Row number `part` of an item. */
typedef struct fl_kept_row {
    int64_t item, part;
} fl_kept_row;

/* Adds an item to the draft. Its rows are the slots in `rows` of the schema's `columns`. */
FL_CHECKED fl_status fl_kept_rows_write(fl_item_draft *draft, fl_cache_key name, int64_t item,
                                        const fl_schema *schema, fl_column *const *columns,
                                        fl_span rows, fl_error *error);

/* Set `name`, `schema`, and either `file` or `draft`. Free `scratch` afterwards. */
typedef struct fl_kept_reader {
    fl_cache_key name;
    const fl_schema *schema;
    int file;                   /* The log's data. */
    const fl_item_draft *draft; /* If this is not NULL, it is read in place of the file. */
    fl_vector scratch;
} fl_kept_reader;

/* Reads a row of the item at `place` into a slot of those `columns` that are not NULL. Returns
 * FL_DECLINED if the row is damaged or cannot be read. */
FL_CHECKED fl_status fl_kept_rows_read(fl_kept_reader *reader, fl_kept_row row, fl_item_place place,
                                       fl_column *const *columns, int64_t slot, fl_error *error);

/* Some items of a list of whole numbers, in an item that has one row. */
typedef struct fl_kept_slice {
    int64_t item, list_length;
    fl_span items;
    int64_t *out;
} fl_kept_slice;

/* Reads a slice of one column, without making the whole list. Returns false if the row is damaged,
 * or if its record does not hold a list of the expected length that is free of nulls. */
bool fl_kept_rows_read_slice(fl_kept_reader *reader, fl_item_place place, int column,
                             const fl_kept_slice *slice);

/* Adds a value to a hash. A large value that has not been read has no data, and its `checksum`
 * stands for the data. */
uint64_t fl_kept_value_hash(uint64_t hash, const fl_array *array, uint64_t checksum);
/* Gives a hash of all the item's values. Returns false if the item is damaged. */
bool fl_kept_rows_digest(fl_kept_reader *reader, int64_t item, fl_item_place place,
                         uint64_t *digest);
