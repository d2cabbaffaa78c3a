#include "dataset/time_units.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "steps/general/convert_time.h"

/* The columns of one child that need the same conversion, and so share a step. */
typedef struct conversion {
    fl_time_unit from, to;
    fl_dtype dtype;
    fl_strings columns;
} conversion;

static const fl_type *type_in(const fl_dataset *dataset, const char *name) {
    return fl_schema_type(&dataset->schema, fl_schema_find(&dataset->schema, name));
}

/* Sets the unit of one of the node's columns, and whether any child has its times as int64. */
static fl_status find_unit(fl_dataset *node, int column, bool *has_int64, fl_error *error) {
    const char *name = fl_schema_name(&node->schema, column);
    fl_common_time common = {0};
    for (int64_t i = 0; i < node->child_count; i++) {
        const fl_type *type = type_in(node->children[i], name);
        if (!fl_common_time_add(&common, type->time))
            return FL_REFUSE(error,
                             "column \"%s\" is %s in dataset %lld but %s%s before it; store them "
                             "alike or drop the column",
                             name, fl_time_label(type->time).text, (long long)i,
                             fl_time_label(common.time).text, fl_common_time_remark(&common));
        *has_int64 |= type->time.kind != FL_NOT_TIME && type->dtype == FL_INT64;
    }
    fl_schema_type(&node->schema, column)->time = common.time;
    return FL_OK;
}

static fl_status add_conversion(fl_vector *conversions, conversion wanted, const char *name,
                                fl_error *error) {
    size_t count = FL_VECTOR_COUNT(conversions, conversion), i = 0;
    for (const conversion *known = conversions->data; i < count; i++)
        if (known[i].from == wanted.from && known[i].to == wanted.to &&
            known[i].dtype == wanted.dtype)
            break;
    if (i == count)
        fl_vector_add(conversions, &wanted, sizeof wanted);
    FL_TRY(fl_vector_check(conversions, error));
    return fl_strings_add(&((conversion *)conversions->data)[i].columns, name, error);
}

static fl_status list_conversions(const fl_dataset *node, const fl_dataset *child,
                                  const bool *has_int64, fl_vector *conversions, fl_error *error) {
    for (int column = 0; column < fl_schema_count(&node->schema); column++) {
        const char *name = fl_schema_name(&node->schema, column);
        const fl_type *type = type_in(child, name);
        conversion wanted = {.from = type->time.unit,
                             .to = fl_schema_type(&node->schema, column)->time.unit,
                             .dtype = has_int64[column] && type->dtype == FL_INT32 ? FL_INT64
                                                                                   : type->dtype};
        if (type->time.kind != FL_NOT_TIME &&
            (wanted.from != wanted.to || wanted.dtype != type->dtype))
            FL_TRY(add_conversion(conversions, wanted, name, error));
    }
    return FL_OK;
}

static fl_status apply_conversion(fl_dataset *node, int64_t index, const conversion *wanted,
                                  fl_error *error) {
    fl_dataset *child = node->children[index], *converted;
    fl_step *step;
    FL_TRY(fl_convert_time_step_create(wanted->from, wanted->to, wanted->dtype, &step, error));
    fl_status status =
        fl_dataset_apply(child, step, fl_strings_view(&wanted->columns), NULL, &converted, error);
    fl_step_release(step);
    FL_TRY(status);
    node->children[index] = converted;
    node->depth = fl_max(node->depth, converted->depth + 1);
    fl_dataset_release(child);
    return FL_OK;
}

static fl_status convert_child(fl_dataset *node, int64_t index, const bool *has_int64,
                               fl_error *error) {
    fl_vector conversions = {0};
    fl_status status =
        list_conversions(node, node->children[index], has_int64, &conversions, error);
    for (size_t i = 0; i < FL_VECTOR_COUNT(&conversions, conversion); i++) {
        conversion *wanted = (conversion *)conversions.data + i;
        if (status == FL_OK)
            status = apply_conversion(node, index, wanted, error);
        fl_strings_free(&wanted->columns);
    }
    fl_vector_free(&conversions);
    return status;
}

fl_status fl_node_share_times(fl_dataset *node, fl_error *error) {
    int columns = fl_schema_count(&node->schema);
    bool *has_int64 = calloc((size_t)columns + 1, sizeof *has_int64);
    fl_status status = has_int64 ? FL_OK : FL_OUT_OF_MEMORY(error);
    for (int column = 0; status == FL_OK && column < columns; column++)
        status = find_unit(node, column, &has_int64[column], error);
    for (int64_t i = 0; status == FL_OK && i < node->child_count; i++)
        status = convert_child(node, i, has_int64, error);
    free(has_int64);
    return status;
}
