#include "formats/parquet/schema.h"

#include <stdlib.h>
#include <string.h>

#include "base/input_limits.h"
#include "base/numbers.h"

/* ConvertedType is the annotation that LogicalType replaced. */
static void read_converted_type(int64_t type, fl_schema_element *out) {
    static const fl_meaning meanings[] = {FL_MEANS_STRING,    FL_MEANS_MAP,      FL_MEANS_MAP,
                                          FL_MEANS_LIST,      FL_MEANS_ENUM,     FL_MEANS_DECIMAL,
                                          FL_MEANS_DATE,      FL_MEANS_TIME,     FL_MEANS_TIME,
                                          FL_MEANS_TIMESTAMP, FL_MEANS_TIMESTAMP};
    enum { FIRST_TIME = 7, FIRST_UNSIGNED = 11, FIRST_SIGNED = 15, CONVERTED_JSON = 19 };
    if (type >= 0 && type < FIRST_UNSIGNED) {
        out->meaning = meanings[type];
        out->time_unit = type < FIRST_TIME ? 0 : 1 + (type - FIRST_TIME) % 2;
    } else if (type >= FIRST_UNSIGNED && type < CONVERTED_JSON) {
        out->meaning = FL_MEANS_INTEGER;
        out->bits = 8 << (type - FIRST_UNSIGNED) % 4;
        out->is_signed = type >= FIRST_SIGNED;
    } else if (type == CONVERTED_JSON) {
        out->meaning = FL_MEANS_JSON;
    }
}

static void read_logical_type(fl_thrift *in, fl_schema_element *out) {
    for (fl_thrift_field member = {0};
         fl_thrift_next(in, &member) && fl_thrift_enter(in, member);) {
        fl_meaning kind = out->meaning = (fl_meaning)member.id;
        for (fl_thrift_field field = {0}; fl_thrift_next(in, &field);) {
            if (kind == FL_MEANS_DECIMAL && field.id == 1) {
                out->scale = fl_thrift_integer(in, field);
            } else if (kind == FL_MEANS_INTEGER && field.id <= 2) {
                *(field.id == 1 ? &out->bits : &out->is_signed) = fl_thrift_integer(in, field);
            } else if ((kind == FL_MEANS_TIME || kind == FL_MEANS_TIMESTAMP) && field.id == 2 &&
                       fl_thrift_enter(in, field)) {
                for (fl_thrift_field unit = {0}; fl_thrift_next(in, &unit);
                     fl_thrift_skip(in, unit))
                    out->time_unit = fl_clamp(unit.id, 0, 3);
            } else {
                fl_thrift_skip(in, field);
            }
        }
    }
}

static fl_schema_element read_element(fl_thrift *in) {
    fl_schema_element out = {.name = {(const uint8_t *)"", 0}, .physical = FL_NO_PHYSICAL_TYPE};
    for (fl_thrift_field field = {0}; fl_thrift_next(in, &field);) {
        switch (field.id) {
        case 1: out.physical = fl_thrift_integer(in, field); break;
        case 2: out.fixed_length = fl_thrift_integer(in, field); break;
        case 3: out.repetition = fl_thrift_integer(in, field); break;
        case 4: out.name = fl_thrift_bytes(in, field); break;
        case 5: out.children = fl_thrift_integer(in, field); break;
        case 6: read_converted_type(fl_thrift_integer(in, field), &out); break;
        case 7: out.scale = fl_thrift_integer(in, field); break;
        case 10:
            if (fl_thrift_enter(in, field))
                read_logical_type(in, &out);
            break;
        default: fl_thrift_skip(in, field);
        }
    }
    return out;
}

static fl_dtype integer_dtype(const fl_schema_element *leaf) {
    bool is_unsigned = leaf->meaning == FL_MEANS_INTEGER && !leaf->is_signed;
    if (leaf->physical == FL_PHYSICAL_INT64)
        return is_unsigned ? FL_UINT64 : FL_INT64;
    if (leaf->meaning == FL_MEANS_INTEGER && leaf->bits == 8)
        return is_unsigned ? FL_UINT8 : FL_INT8;
    if (leaf->meaning == FL_MEANS_INTEGER && leaf->bits == 16)
        return is_unsigned ? FL_UINT16 : FL_INT16;
    return is_unsigned ? FL_UINT32 : FL_INT32;
}

static bool can_be_decimal(int64_t physical) {
    return physical == FL_PHYSICAL_INT32 || physical == FL_PHYSICAL_INT64 ||
           physical >= FL_PHYSICAL_BYTES;
}

static fl_dtype dtype_of(const fl_schema_element *leaf) {
    fl_meaning kind = leaf->meaning;
    if (kind == FL_MEANS_DECIMAL && can_be_decimal(leaf->physical))
        return leaf->scale == 0 ? FL_INT64 : FL_FLOAT64;
    switch (leaf->physical) {
    case FL_PHYSICAL_BOOLEAN: return FL_BOOL;
    case FL_PHYSICAL_INT96: return FL_INT64;
    case FL_PHYSICAL_FLOAT: return FL_FLOAT32;
    case FL_PHYSICAL_DOUBLE: return FL_FLOAT64;
    case FL_PHYSICAL_BYTES:
        return kind == FL_MEANS_STRING || kind == FL_MEANS_ENUM || kind == FL_MEANS_JSON ? FL_TEXT
                                                                                         : FL_BYTES;
    case FL_PHYSICAL_FIXED_BYTES:
        return kind == FL_MEANS_FLOAT16 && leaf->fixed_length == 2 ? FL_FLOAT16 : FL_BYTES;
    default: return integer_dtype(leaf);
    }
}

static fl_time time_of(const fl_schema_element *leaf) {
    bool is_integer = leaf->physical == FL_PHYSICAL_INT32 || leaf->physical == FL_PHYSICAL_INT64;
    if (leaf->physical == FL_PHYSICAL_INT96)
        return (fl_time){FL_INSTANT, FL_MICROSECONDS};
    if (is_integer && leaf->meaning == FL_MEANS_DATE)
        return (fl_time){FL_INSTANT, FL_DAYS};
    if (is_integer && (leaf->meaning == FL_MEANS_TIME || leaf->meaning == FL_MEANS_TIMESTAMP) &&
        leaf->time_unit > 0)
        return (fl_time){leaf->meaning == FL_MEANS_TIME ? FL_DURATION : FL_INSTANT,
                         (fl_time_unit)(FL_SECONDS + leaf->time_unit)};
    return (fl_time){0};
}

bool fl_parquet_leaf_is_sound(const fl_parquet_leaf *leaf) {
    /* The dtype must be one that some logical type would give to this physical type. */
    static const fl_meaning meanings[] = {FL_MEANS_PLAIN, FL_MEANS_STRING, FL_MEANS_INTEGER,
                                          FL_MEANS_FLOAT16};
    bool reachable = false;
    for (size_t i = 0; i < FL_COUNT(meanings) * 6; i++) {
        fl_schema_element candidate = {.physical = leaf->physical,
                                       .fixed_length = leaf->fixed_length,
                                       .meaning =
                                           leaf->scale >= 0 ? FL_MEANS_DECIMAL : meanings[i / 6],
                                       .scale = leaf->scale,
                                       .bits = 8 << i % 3,
                                       .is_signed = i % 2 == 0};
        reachable |= (int32_t)dtype_of(&candidate) == leaf->dtype;
    }
    return reachable && leaf->physical >= 0 && leaf->physical <= FL_PHYSICAL_FIXED_BYTES &&
           (leaf->scale < 0 || can_be_decimal(leaf->physical)) && leaf->scale <= 300 &&
           leaf->lists >= 0 && leaf->lists <= leaf->item_level && leaf->fixed_length >= 0 &&
           leaf->item_level >= 0 && leaf->item_level <= leaf->present_level &&
           leaf->present_level <= FL_MOST_NESTING;
}

/* What a node of the schema inherits from the nodes above it. */
typedef struct ancestry {
    size_t name_length;
    int depth, level, item_level, lists;
    bool in_map;
    int unnamed; /* how many nodes below are a list's wrappers, which add nothing to the name */
} ancestry;

typedef struct walker {
    const fl_schema_element *next, *end;
    fl_vector name;
    fl_parquet_footer *footer;
    bool has_lists;
} walker;

static fl_status add_column(walker *self, const fl_schema_element *node, ancestry above,
                            fl_error *error) {
    bool is_decimal = node->meaning == FL_MEANS_DECIMAL && can_be_decimal(node->physical);
    fl_parquet_column column = {
        .leaf = {
            .physical = (int32_t)fl_clamp(node->physical, -1, INT32_MAX),
            .fixed_length = (int32_t)fl_clamp(node->fixed_length, 0, INT32_MAX),
            .dtype = (int32_t)dtype_of(node),
            .scale = is_decimal ? (int32_t)fl_clamp(node->scale, 0, INT32_MAX) : -1,
            .time_unit = node->physical == FL_PHYSICAL_INT96 ? 2 : (int32_t)node->time_unit,
            .is_typeless = node->meaning == FL_MEANS_ALWAYS_NULL,
            .present_level = above.level,
            .item_level = above.item_level,
        }};
    column.type = (fl_type){.dtype = (fl_dtype)column.leaf.dtype,
                            .ndim = above.lists > 0,
                            .shape = {above.lists > 0 ? FL_UNEVEN : 0},
                            .time = time_of(node)};
    column.lists = above.lists;
    column.is_only_nested = above.lists > !above.in_map;
    self->has_lists |= above.lists > 0;
    if (!fl_parquet_leaf_is_sound(&column.leaf) || (is_decimal && node->scale < 0) ||
        (above.in_map && above.lists == 0))
        column.refusal = "of an unknown type";
    fl_vector_add(&self->footer->columns, &column, sizeof column);
    FL_TRY(fl_vector_check(&self->footer->columns, error));
    FL_TRY(fl_vector_check(&self->name, error));
    return fl_strings_add(&self->footer->names, self->name.size > 0 ? self->name.data : "", error);
}

bool fl_is_item_of_list(const fl_schema_element *list, const fl_schema_element *repeated) {
    fl_bytes name = repeated->name;
    return repeated->children != 1 || fl_bytes_are(name, "array") ||
           (name.size == list->name.size + 6 &&
            memcmp(name.data + list->name.size, "_tuple", 6) == 0);
}

static fl_status walk(walker *self, ancestry above, fl_error *error) {
    if (self->next == self->end)
        return FL_BAD_PARQUET(error, "the schema is damaged");
    FL_TRY(fl_limit_check(FL_LIMIT_NESTING, ++above.depth, "the nesting of its columns", error));
    const fl_schema_element *node = self->next++;
    self->name.size = above.name_length;
    if (above.unnamed > 0)
        above.unnamed--;
    else if (!above.in_map)
        fl_vector_print(&self->name, "%s%.*s", above.name_length > 0 ? "." : "",
                        (int)node->name.size, (const char *)node->name.data);
    fl_vector_add(&self->name, "", 0);
    above.name_length = self->name.size;
    above.level += node->repetition != FL_REQUIRED;
    if (node->repetition == FL_REPEATED) {
        above.lists++;
        above.item_level = above.level;
    }
    if (fl_element_is_leaf(node))
        return add_column(self, node, above, error);
    above.in_map |= node->meaning == FL_MEANS_MAP;
    if (node->meaning == FL_MEANS_LIST && node->children == 1 && self->next < self->end &&
        self->next->repetition == FL_REPEATED)
        above.unnamed = fl_is_item_of_list(node, self->next) ? 1 : 2;
    for (int64_t i = 0; i < node->children; i++)
        FL_TRY(walk(self, above, error));
    return FL_OK;
}

fl_status fl_parquet_read_schema(fl_thrift *in, int64_t count, fl_parquet_footer *footer,
                                 fl_error *error) {
    fl_vector elements = {0};
    for (int64_t i = 0; i < count && !in->failed; i++) {
        fl_schema_element node = read_element(in);
        fl_vector_add(&elements, &node, sizeof node);
    }
    const fl_schema_element *root = elements.data;
    fl_status status = fl_vector_check(&elements, error);
    if (status == FL_OK && root && !in->failed) {
        walker self = {.next = root + 1, .end = root + count, .footer = footer};
        for (int64_t i = 0; i < root->children && status == FL_OK; i++)
            status = walk(&self, (ancestry){0}, error);
        fl_vector_free(&self.name);
        if (status == FL_OK && self.has_lists)
            status = fl_parquet_find_nested(root, footer, error);
    }
    fl_vector_free(&elements);
    return status;
}
