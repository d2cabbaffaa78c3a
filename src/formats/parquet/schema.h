/* Reads the two descriptions of columns that a Parquet footer can have: Parquet's own schema, and
 * the Arrow schema that Arrow's writers add. */
#pragma once

#include "formats/parquet/parquet.h"
#include "formats/parquet/thrift.h"

enum { FL_REQUIRED, FL_OPTIONAL, FL_REPEATED };
enum { FL_NO_PHYSICAL_TYPE = -1 };

/* The members of Parquet's LogicalType union that matter here, by Thrift field id. */
typedef enum fl_meaning {
    FL_MEANS_PLAIN = 0,
    FL_MEANS_STRING = 1,
    FL_MEANS_MAP = 2,
    FL_MEANS_LIST = 3,
    FL_MEANS_ENUM = 4,
    FL_MEANS_DECIMAL = 5,
    FL_MEANS_DATE = 6,
    FL_MEANS_TIME = 7,
    FL_MEANS_TIMESTAMP = 8,
    FL_MEANS_INTEGER = 10,
    FL_MEANS_ALWAYS_NULL = 11,
    FL_MEANS_JSON = 12,
    FL_MEANS_FLOAT16 = 15,
} fl_meaning;

typedef struct fl_schema_element {
    fl_bytes name;
    int64_t physical, fixed_length, repetition, children;
    fl_meaning meaning;
    int64_t scale, time_unit, bits, is_signed;
} fl_schema_element;

static inline bool fl_element_is_leaf(const fl_schema_element *element) {
    return element->children <= 0 && element->physical != FL_NO_PHYSICAL_TYPE;
}

/* A list is normally a group, a repeated group and an item. In older files the repeated node is
 * itself the item, and this then returns true. */
bool fl_is_item_of_list(const fl_schema_element *list, const fl_schema_element *repeated);

/* Reads `count` schema elements, and appends a name and a column to `footer` for each leaf. Damaged
 * Thrift is reported through in->failed, which the caller must check. */
FL_CHECKED fl_status fl_parquet_read_schema(fl_thrift *in, int64_t count, fl_parquet_footer *footer,
                                            fl_error *error);

/* Appends the nested columns to a footer that has its leaves. The elements follow `root`. */
FL_CHECKED fl_status fl_parquet_find_nested(const fl_schema_element *root,
                                            fl_parquet_footer *footer, fl_error *error);

/* Gives the footer's columns the fixed shapes and the units of time that the Arrow schema records.
 * `encoded` is that schema in base64. A column stays a list if its shape is absent or is in a form
 * that is not understood. */
FL_CHECKED fl_status fl_parquet_apply_arrow_schema(fl_bytes encoded, fl_parquet_footer *footer,
                                                   fl_error *error);
