#include "dataset/annotations/history.h"

#include "steps/annotations/follower.h"

/* Returns true if the test holds for this node or for any node that its rows come from. */
static bool any_node(const fl_dataset *node, bool (*test)(const fl_dataset *)) {
    if (test(node))
        return true;
    for (int64_t i = 0; i < node->child_count; i++)
        if (any_node(node->children[i], test))
            return true;
    return node->source && node->source->input && any_node(node->source->input, test);
}

/* ---- Formats */

enum { UNKNOWN_FORMAT = -1 };

static bool writes_other_format(const fl_dataset *node) {
    const fl_follower *follower = node->step ? fl_follower_of(node->step) : NULL;
    return follower && follower->kind == FL_FOLLOW_BOXES && follower->box_format != FL_XYXY;
}

/* A file or a function has made the column. A function may have copied it from any other column. */
static int format_of_new_column(const fl_dataset *node) {
    return any_node(node, writes_other_format) ? UNKNOWN_FORMAT : FL_XYXY;
}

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
    bool keeps_rows = node->traits.stores_rows || node->step->class->has_row;
    return keeps_rows ? trace(node->children[0], column) : format_of_new_column(node);
}

static int trace(const fl_dataset *node, const char *column) {
    if (node->child_count == 0 || fl_schema_find(&node->schema, column) < 0)
        return format_of_new_column(node);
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
        return FL_REFUSE(
            error,
            "a transform gave boxes a format other than XYXY, and column \"%s\" has "
            "since been rewritten or joined with other boxes; say which format they now have, "
            "with box_format=",
            column);
    *out = (fl_box_format)format;
    return FL_OK;
}

/* ---- Orientation */

static bool has_upright_annotations(const fl_dataset *node) {
    return node->source && node->source->class->roles;
}

fl_status fl_dataset_check_orientation(const fl_dataset *dataset, const fl_step *step,
                                       fl_error *error) {
    if (!step->traits.ignores_orientation || !any_node(dataset, has_upright_annotations))
        return FL_OK;
    return FL_REFUSE(error,
                     "%s(exif=False) would leave images as they are stored, but this dataset gives "
                     "its annotations in the upright image; leave out exif=False here. If COCO's "
                     "annotations were drawn on the stored pixels, pass it to read_coco",
                     step->class->name);
}
