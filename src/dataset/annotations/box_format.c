/* A column's type does not say what its boxes' numbers mean, so this traces the column down the
 * dataset's tree to the transform that last wrote it. */
#include "dataset/annotations/request.h"

enum { UNKNOWN_FORMAT = -1 };

static int trace(const fl_dataset *node, const char *column);

static int trace_step(const fl_dataset *node, const char *column) {
    if (fl_strings_find(&node->writes, column) < 0)
        return trace(node->children[0], column);
    const fl_follower *follower = fl_follower_of(node->step);
    if (follower)
        return follower->kind == FL_FOLLOW_BOXES ? (int)follower->box_format : FL_XYXY;
    fl_names reads = fl_strings_view(&node->reads);
    if (node->step->class->bind_type)
        return trace(node->children[0], reads.items[0]);
    /* A cache keeps the format. Any other step may have changed it. */
    int below = trace(node->children[0], column);
    bool keeps_rows = node->traits.stores_rows || node->step->class->has_row;
    return keeps_rows || below == FL_XYXY ? below : UNKNOWN_FORMAT;
}

static int trace(const fl_dataset *node, const char *column) {
    if (node->child_count == 0 || fl_schema_find(&node->schema, column) < 0)
        return FL_XYXY;
    if (node->kind == FL_NODE_STEP)
        return trace_step(node, column);
    if (node->kind == FL_NODE_PROJECT)
        column = fl_strings_view(&node->reads).items[fl_strings_find(&node->writes, column)];
    int format = trace(node->children[0], column);
    for (int64_t i = 1; i < node->child_count; i++)
        if (trace(node->children[i], column) != format)
            return UNKNOWN_FORMAT;
    return format;
}

fl_status fl_dataset_box_format(const fl_dataset *dataset, const char *column, fl_box_format *out,
                                fl_error *error) {
    int format = trace(dataset, column);
    if (format == UNKNOWN_FORMAT)
        return FL_REFUSE(error,
                         "the boxes in column \"%s\" had a format other than XYXY, and have since "
                         "been rewritten or joined with others; say which format they now have, "
                         "with box_format=",
                         column);
    *out = (fl_box_format)format;
    return FL_OK;
}
