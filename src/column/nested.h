/* A nested value is a row that is neither one array nor one string, such as a list of structs, a
 * map, or lists of numbers whose lengths differ. It is a single run of bytes that describes itself,
 * so code that only moves rows can treat it as it treats a byte string. feedline.h has the public
 * function that reads it, fl_nested_next.
 *
 * A column of dtype FL_NESTED holds only such values. A column whose type has `may_be_nested` holds
 * them in the rows that its own dtype cannot express. Either way, fl_column_get gives such a row
 * the dtype FL_NESTED and no dimensions.
 *
 * The items follow each other in the order in which JSON would write them. Each begins with a byte
 * that has its fl_item_kind in the high four bits and its dtype in the low four. Next comes a
 * uint32 count, except in a null or a number. Last come the bytes of a string or of numbers.
 * Nothing is aligned. Saved datasets hold these bytes. */
#pragma once

#include "column/column.h"

/* Writes one nested value at a time. A zeroed builder is ready for use. Failures are sticky, so
 * only the call that takes the value needs a check. The builder keeps its memory between values.
 *
 *     fl_open_item list = fl_nested_begin(&builder, FL_ITEM_LIST);
 *     fl_open_item message = fl_nested_begin(&builder, FL_ITEM_STRUCT);
 *     fl_nested_add_string(&builder, FL_TEXT, fl_bytes_of("role"));
 *     fl_nested_add_string(&builder, FL_TEXT, fl_bytes_of("user"));
 *     fl_nested_end(&builder, message);
 *     fl_nested_end(&builder, list);
 *     status = fl_nested_store(&builder, NULL, column, slot, error);
 *     fl_nested_builder_free(&builder); */
typedef struct fl_nested_builder {
    fl_vector bytes;
    int64_t items; /* how many the innermost open container has so far */
    int depth;     /* how many containers are open */
    bool is_too_deep, is_too_large;
} fl_nested_builder;

/* A container that has been begun. Its fields are private. */
typedef struct fl_open_item {
    size_t offset;
    int64_t outer_items;
} fl_open_item;

/* A change of numbers to another dtype and unit. Equal units leave times alone. */
typedef struct fl_number_change {
    fl_dtype dtype;
    fl_time_unit from, to;
} fl_number_change;

/* Begins a list, a struct or a map. In a struct, add each field's name as text and then its value.
 * In a map, add each key and then its value. */
fl_open_item fl_nested_begin(fl_nested_builder *builder, fl_item_kind kind);
void fl_nested_end(fl_nested_builder *builder, fl_open_item container);
void fl_nested_add_null(fl_nested_builder *builder);
void fl_nested_add_number(fl_nested_builder *builder, fl_dtype dtype, const void *number);
/* Adds a whole list of numbers, which is smaller and faster than adding each to a list. */
void fl_nested_add_numbers(fl_nested_builder *builder, fl_dtype dtype, const void *numbers,
                           int64_t count);
/* `dtype` is FL_TEXT or FL_BYTES. */
void fl_nested_add_string(fl_nested_builder *builder, fl_dtype dtype, fl_bytes string);
/* Adds a number or a list of numbers, after changing them. `numbers` may have any alignment. */
FL_CHECKED fl_status fl_nested_add_changed(fl_nested_builder *builder, fl_item numbers,
                                           fl_number_change change, fl_error *error);
/* Moves `*offset` past the whole value that begins there, and adds a copy of that value to
 * `builder` unless it is NULL. */
void fl_nested_pass_value(const fl_array *value, size_t *offset, fl_nested_builder *builder);
/* Adds an array of numbers in C order, as lists of lists. */
void fl_nested_add_array(fl_nested_builder *builder, const fl_array *array);

/* Returns true once the value is lost, so that a caller can stop early. */
static inline bool fl_nested_has_failed(const fl_nested_builder *builder) {
    return builder->bytes.failed || builder->is_too_deep || builder->is_too_large;
}

/* Ends the value, and readies the builder for the next. `out` is valid until the builder is used
 * again. Fails if memory ran out, or if the value is over the limit on nesting or on a row's size.
 */
FL_CHECKED fl_status fl_nested_finish(fl_nested_builder *builder, fl_array *out, fl_error *error);
/* Finishes the value and writes it to a row. A lone null makes the row null.
 *
 * In a column of numbers, the row becomes one array if its lists agree in length and hold no nulls.
 * A null float does not prevent that, and becomes NaN. An empty list does not show the lengths of
 * the lists inside it, so those are taken from the column's type or else from `usual_shape`, which
 * may be NULL. In a column of lists of strings, the row becomes such a list. Any other row stays
 * nested, or is refused if the column cannot hold it. */
FL_CHECKED fl_status fl_nested_store(fl_nested_builder *builder, const int64_t *usual_shape,
                                     fl_column *column, int64_t row, fl_error *error);
void fl_nested_builder_free(fl_nested_builder *builder);

/* Stores a copy of a nested value whose numbers have been cast, and brought to another unit. */
FL_CHECKED fl_status fl_nested_convert(const fl_array *value, fl_number_change change,
                                       fl_column *column, int64_t row, fl_error *error);

/* Returns the type of `lists` lists, one inside the other, whose lengths may differ and whose
 * innermost items have the dtype and time of `item`. */
fl_type fl_type_of_lists(fl_type item, int lists);
/* Returns true if the bytes are exactly one well-formed value. */
bool fl_nested_is_sound(const fl_array *value);
/* Sets the error for a nested row that has reached something that needs an array. */
void fl_refuse_ragged(const fl_type *type, fl_error *error);
