#include "order/sequence.h"

#include <stdlib.h>

#include "base/hash.h"
#include "order/split.h"

static fl_status arrange(fl_sequence *sequence, const fl_shuffle_tree *tree, fl_shuffling how,
                         fl_error *error) {
    /* Draws come out sorted by row, which no user of resampling expects, so always shuffle them. */
    if (tree->draws && how.shuffle == FL_SHUFFLE_NONE)
        how.shuffle = fl_shuffle_tree_blocks(tree) > 0 ? FL_SHUFFLE_WINDOW : FL_SHUFFLE_GLOBAL;
    fl_sequenced *item = &sequence->items[tree->number];
    if (!tree->parts)
        return fl_arrangement_init(&item->arrangement, tree, &how, error);
    uint64_t seed = fl_hash_text(how.seed, "parts");
    /* The schedule varies between epochs, so that a rank's slice of a batch does not always come
     * from the same sources. A local shuffle keeps one schedule, because the schedule can decide
     * which rows a rank has. */
    bool varies = how.shuffle == FL_SHUFFLE_GLOBAL || how.shuffle == FL_SHUFFLE_WINDOW;
    uint64_t key = varies ? fl_hash(~seed, (uint64_t)how.epoch) : 0;
    FL_TRY(tree->phases
               ? fl_timetable_create(tree->phases, (fl_span){0, tree->whole_rows}, how.lanes, key,
                                     &item->timetable, error)
               : fl_schedule_create(tree->portions, how.lanes, key, &item->schedule, error));
    for (int64_t i = 0, first_lane = how.first_lane; i < tree->portions.sources; i++) {
        how.seed = fl_hash(seed, (uint64_t)i);
        if (item->schedule)
            how.first_lane = fl_schedule_source_lane(item->schedule, i, first_lane);
        FL_TRY(arrange(sequence, &tree->parts[i], how, error));
    }
    return FL_OK;
}

fl_status fl_sequence_init(fl_sequence *sequence, const fl_shuffle_tree *tree,
                           const fl_shuffling *how, fl_error *error) {
    int64_t count = fl_shuffle_tree_count(tree);
    fl_sequenced *items = calloc((size_t)count, sizeof *items);
    if (!items)
        return FL_OUT_OF_MEMORY(error);
    uint64_t key = fl_hash(fl_hash_text(how->seed, "steps"), (uint64_t)how->epoch);
    *sequence = (fl_sequence){.tree = tree,
                              .shuffle = how->shuffle,
                              .lanes = how->lanes,
                              .key = key,
                              .count = count,
                              .items = items};
    fl_shuffling at_root = *how;
    at_root.common_seed = fl_hash_text(how->seed, "blocks");
    return arrange(sequence, tree, at_root, error);
}

void fl_sequence_free(fl_sequence *sequence) {
    for (int64_t i = 0; i < sequence->count; i++) {
        fl_arrangement_free(&sequence->items[i].arrangement);
        fl_schedule_destroy(sequence->items[i].schedule);
        fl_timetable_destroy(sequence->items[i].timetable);
    }
    free(sequence->items);
}

/* One node of the shuffle tree, visited on the way from the root to the leaves. */
typedef struct visit {
    fl_receiver receiver;
    const fl_sequence *sequence;
    const fl_shuffle_tree *tree;
    uint64_t pass; /* which pass through this node, counted over all the mixes above it */
    fl_pick *picks;
} visit;

static int64_t ungrouped(const fl_shuffle_tree *leaf, int64_t place) {
    return leaf->grouped_rows ? leaf->grouped_rows[place] : place;
}

static void pick_from_leaf(const visit *at, fl_position_run positions) {
    const fl_shuffle_tree *leaf = at->tree;
    const fl_arrangement *arrangement = &at->sequence->items[leaf->number].arrangement;
    int64_t rows[FL_LONGEST_POSITION_RUN];
    fl_arrangement_rows(arrangement, at->pass, positions, rows);
    if (leaf->draws) {
        uint64_t key = fl_arrangement_draw_key(arrangement, at->pass);
        for (int64_t i = 0; i < positions.count; i++)
            at->picks[positions.slots[i]] =
                (fl_pick){leaf->first_id + ungrouped(leaf, fl_draws_row(leaf->draws, rows[i], key)),
                          fl_hash(~key, (uint64_t)rows[i])};
        return;
    }
    for (int64_t i = 0; leaf->grouped_rows && i < positions.count; i++)
        rows[i] = leaf->grouped_rows[rows[i]];
    uint64_t key = at->pass == 0 ? at->sequence->key : fl_hash(~at->sequence->key, at->pass);
    uint64_t deal = fl_arrangement_deal(arrangement, at->pass);
    for (int64_t i = 0, first_id = leaf->first_id; i < positions.count; i++)
        at->picks[positions.slots[i]] =
            (fl_pick){first_id + rows[i], fl_hash(key, (uint64_t)(first_id + rows[i])), deal};
}

static void pick_from(const visit *at, fl_position_run positions);

/* Numbers a pass through a part, so that no two passes in an epoch have the same order. */
static uint64_t number_pass(const visit *above, int64_t source, int64_t pass) {
    const fl_shuffle_tree *tree = above->tree;
    int64_t most_rows = tree->phases ? tree->whole_rows : tree->portions.counts[source];
    return above->pass * (uint64_t)fl_divide_up(most_rows, tree->parts[source].rows) +
           (uint64_t)pass;
}

static void enter_part(const fl_receiver *receiver, int64_t source, fl_position_run positions) {
    const visit *above = (const visit *)receiver;
    visit at = *above;
    at.tree = &above->tree->parts[source];
    int64_t rows = at.tree->rows;
    if (!above->tree->phases && above->tree->portions.counts[source] <= rows) {
        pick_from(&at, positions);
        return;
    }
    while (positions.count > 0) {
        int64_t pass = positions.position / rows, lanes = at.sequence->lanes;
        fl_position_run in_pass = fl_position_run_cut(
            &positions, fl_divide_up((pass + 1) * rows - positions.position, lanes), lanes);
        in_pass.position -= pass * rows;
        at.pass = number_pass(above, source, pass);
        pick_from(&at, in_pass);
    }
}

static void pick_part_by_part(const visit *at, fl_position_run positions) {
    const fl_shuffle_tree *tree = at->tree;
    while (positions.count > 0) {
        int64_t part = fl_find_start(tree->part_starts, tree->portions.sources, positions.position);
        int64_t offset = positions.position - tree->part_starts[part];
        fl_position_run in_part =
            fl_position_run_cut(&positions, tree->parts[part].rows - offset, 1);
        in_part.position = offset;
        enter_part(&at->receiver, part, in_part);
    }
}

static void pick_from(const visit *at, fl_position_run positions) {
    const fl_sequenced *item = &at->sequence->items[at->tree->number];
    if (!at->tree->parts)
        pick_from_leaf(at, positions);
    else if (item->timetable)
        fl_timetable_deal(item->timetable, positions, &at->receiver);
    else if (!fl_sequence_takes_turns(at->sequence, at->tree))
        pick_part_by_part(at, positions);
    else
        fl_schedule_deal(item->schedule, positions, &at->receiver);
}

static visit visit_root(const fl_sequence *sequence, fl_pick *picks) {
    return (visit){
        .receiver = {enter_part}, .sequence = sequence, .tree = sequence->tree, .picks = picks};
}

void fl_sequence_pick(const fl_sequence *sequence, fl_position_run positions, fl_pick *picks) {
    visit root = visit_root(sequence, picks);
    pick_from(&root, positions);
}

void fl_sequence_pick_part(const fl_sequence *sequence, int64_t part, fl_position_run positions,
                           fl_pick *picks) {
    visit root = visit_root(sequence, picks);
    enter_part(&root.receiver, part, positions);
}

/* Returns the block that has a row. If the rows are grouped, each block must be searched. */
static int64_t find_block(const fl_shuffle_tree *leaf, int64_t row) {
    const int64_t *starts = leaf->block_starts.data;
    if (!leaf->grouped_rows)
        return fl_find_start(starts, fl_shuffle_tree_blocks(leaf), row);
    for (int64_t block = 0;; block++) {
        const int64_t *rows = leaf->grouped_rows + starts[block];
        if (rows[fl_find_start(rows, starts[block + 1] - starts[block], row)] == row)
            return block;
    }
}

fl_substitute fl_sequence_substitute(const fl_sequence *sequence, fl_pick bad) {
    const fl_shuffle_tree *leaf = fl_shuffle_tree_find(sequence->tree, bad.id);
    fl_random random = {fl_hash_text(bad.key, "substitute")};
    int64_t row = fl_random_below(&random, leaf->whole_rows);
    /* Seven times in eight, choose from the bad row's block, which is already loaded. Otherwise
     * choose from the whole leaf, because the entire block may be bad. */
    bool stays = sequence->shuffle != FL_SHUFFLE_GLOBAL && fl_shuffle_tree_blocks(leaf) > 0 &&
                 fl_random_below(&random, 8) > 0;
    if (leaf->draws) {
        row = fl_draws_row(leaf->draws, row, fl_random_bits(&random));
    } else if (stays) {
        const int64_t *starts = leaf->block_starts.data;
        starts += find_block(leaf, bad.id - leaf->first_id);
        row = starts[0] + fl_random_below(&random, starts[1] - starts[0]);
    }
    return (fl_substitute){
        .pick = {leaf->first_id + ungrouped(leaf, row), fl_random_bits(&random)},
        .is_fair_sample = leaf->draws || !stays || fl_shuffle_tree_blocks(leaf) == 1,
    };
}
