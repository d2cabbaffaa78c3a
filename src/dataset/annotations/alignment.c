#include "dataset/annotations/alignment.h"

#include "order/split.h"
#include "steps/annotations/follower.h"

/* Where a column comes from, and what it has been through. */
typedef struct lineage {
    fl_role role;
    int64_t moves;  /* The steps that may have moved its pixels or its coordinates. */
    int64_t drops;  /* The transforms that may have dropped some of its objects. */
    bool maps_back; /* True if it only reports where an image went. */
    bool flips_without_pairs;
} lineage;

/* ---- Tracing a column down to its source */

/* Returns the input that the step's result `column` continues, or NULL if the result is new. */
static const char *pass_step(const fl_dataset *node, const char *column, lineage *found) {
    const fl_follower *follower = fl_follower_of(node->step);
    const char *input =
        fl_strings_view(&node->reads).count > 0 ? fl_strings_view(&node->reads).items[0] : NULL;
    if (follower) {
        found->maps_back = follower->kind >= FL_REPORT_ORIGINAL_SIZE;
        found->moves += follower->moves;
        found->drops += follower->drops_boxes;
        found->flips_without_pairs |= follower->flips_without_pairs;
        return found->maps_back ? NULL : input;
    }
    if (node->traits.stores_rows || node->step->class->has_row)
        return column;
    found->moves += node->traits.moves_pixels;
    return node->step->class->bind_type || node->traits.runs_chain_of ||
                   node->traits.expands_compact_form
               ? input
               : NULL;
}

static fl_role role_in_source(const fl_source *source, const char *column) {
    for (const fl_column_role *each = source->class->roles; each && each->name; each++)
        if (strcmp(each->name, column) == 0)
            return each->role;
    return FL_NO_ROLE;
}

static lineage trace(const fl_dataset *node, int64_t leaf, const char *column) {
    lineage found = {0};
    while (column && node->child_count > 0 && fl_schema_find(&node->schema, column) >= 0) {
        int64_t written = fl_strings_find(&node->writes, column);
        if (node->kind == FL_NODE_PROJECT)
            column = fl_strings_view(&node->reads).items[written];
        else if (node->kind == FL_NODE_STEP && written >= 0)
            column = pass_step(node, column, &found);
        int64_t child =
            node->first_leaf ? fl_find_start(node->first_leaf, node->child_count, leaf) : 0;
        leaf -= node->first_leaf ? node->first_leaf[child] : 0;
        node = node->children[child];
    }
    if (column && node->child_count == 0)
        found.role = role_in_source(node->source, column);
    return found;
}

/* ---- Comparing the delivered columns */

/* Returns a delivered image or column of boxes that `own` has not kept up with. Returns NULL if
 * `own` goes with any of them, since a row may hold several views. */
static const char *find_lost_leader(const fl_delivery *self, fl_role leader, lineage own) {
    const char *lost = NULL;
    for (int i = 0; i < fl_schema_count(self->columns); i++) {
        const char *name = fl_schema_name(self->columns, i);
        lineage other = trace(self->dataset, self->leaf, name);
        if (leader == FL_ROLE_IMAGE && other.maps_back)
            return NULL;
        if (other.role != leader)
            continue;
        if (leader == FL_ROLE_IMAGE ? other.moves <= own.moves : other.drops == own.drops)
            return NULL;
        lost = name;
    }
    return lost;
}

fl_status fl_check_alignment(const fl_delivery *delivery, fl_vector *warning, fl_error *error) {
    static const char *const keywords[] = {[FL_ROLE_BOXES] = "boxes",
                                           [FL_ROLE_KEYPOINTS] = "keypoints",
                                           [FL_ROLE_MASKS] = "mask",
                                           [FL_ROLE_LABELS] = "labels"};
    for (int i = 0; delivery->source->class->roles && i < fl_schema_count(delivery->columns); i++) {
        const char *name = fl_schema_name(delivery->columns, i);
        lineage own = trace(delivery->dataset, delivery->leaf, name);
        if (!keywords[own.role])
            continue;
        const char *boxes = find_lost_leader(delivery, FL_ROLE_BOXES, own);
        if (boxes)
            return FL_REFUSE(error,
                             "steps drop entries of \"%s\", so column \"%s\" would no longer match "
                             "them; name it in that transform's %s=, or drop the column",
                             boxes, name, keywords[own.role]);
        const char *image =
            own.role == FL_ROLE_LABELS ? NULL : find_lost_leader(delivery, FL_ROLE_IMAGE, own);
        if (image && warning->size == 0)
            fl_vector_print(warning,
                            "steps move the pixels of \"%s\", but column \"%s\" does not follow "
                            "them; name it in that transform's %s=, or drop the column",
                            image, name, keywords[own.role]);
        if (own.role == FL_ROLE_KEYPOINTS && own.flips_without_pairs && warning->size == 0)
            fl_vector_print(warning,
                            "a flip turns the left keypoints of \"%s\" into right ones; pass "
                            "flip_pairs, which is [(i, i + 1) for i in range(1, 17, 2)] for COCO's "
                            "people, or flip_pairs=[] if the keypoints have no sides",
                            name);
    }
    return FL_OK;
}
