#include "dataset/time_units.h"

#include "base/numbers.h"
#include "steps/general/convert_time.h"

static const fl_type *type_in(const fl_dataset *dataset, const char *name) {
    return fl_schema_type(&dataset->schema, fl_schema_find(&dataset->schema, name));
}

static fl_status convert_child(fl_dataset *node, int64_t index, const char *name, fl_time_unit unit,
                               fl_dtype dtype, fl_error *error) {
    fl_dataset *child = node->children[index], *converted;
    fl_step *step;
    FL_TRY(fl_convert_time_step_create(type_in(child, name)->time.unit, unit, dtype, &step, error));
    fl_status status = fl_dataset_apply(child, step, (fl_names){&name, 1}, name, &converted, error);
    fl_step_release(step);
    FL_TRY(status);
    node->children[index] = converted;
    node->depth = fl_max(node->depth, converted->depth + 1);
    fl_dataset_release(child);
    return FL_OK;
}

fl_status fl_node_share_time(fl_dataset *node, const char *name, fl_time *out, fl_error *error) {
    fl_common_time common = {0};
    bool has_int64 = false;
    for (int64_t i = 0; i < node->child_count; i++) {
        const fl_type *type = type_in(node->children[i], name);
        if (!fl_common_time_add(&common, type->time))
            return FL_REFUSE(error,
                             "column \"%s\" is %s in dataset %lld but %s%s before it; store them "
                             "alike or drop the column",
                             name, fl_time_label(type->time).text, (long long)i,
                             fl_time_label(common.time).text, fl_common_time_remark(&common));
        has_int64 |= type->time.kind != FL_NOT_TIME && type->dtype == FL_INT64;
    }
    for (int64_t i = 0; i < node->child_count; i++) {
        const fl_type *type = type_in(node->children[i], name);
        fl_dtype dtype = has_int64 && type->dtype == FL_INT32 ? FL_INT64 : type->dtype;
        if (type->time.kind != FL_NOT_TIME &&
            (type->time.unit != common.time.unit || type->dtype != dtype))
            FL_TRY(convert_child(node, i, name, common.time.unit, dtype, error));
    }
    *out = common.time;
    return FL_OK;
}
