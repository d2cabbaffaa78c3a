#include "dataset/blocks/leaf_survey.h"

#include <math.h>
#include <stdlib.h>

/* Rows are regrouped only if that saves more than a tenth of the reads. */
#define TOLERATED_READS 1.1
/* A leaf is thin if its stored blocks have this many times its rows. */
#define THIN 1.5
/* Data this small is cheap to read in any order, provided that it also fits in one window. */
#define TRIVIAL_BYTES FL_MIB
/* The first and the last leaf of a family are usually within this many standard deviations. */
enum { DEVIATIONS_APART = 4 };
/* A family that does not keep in step as a whole has to leave room for this many teams. */
enum { TEAMS_IN_ROOM = 3 };

/* ---- One leaf */

typedef struct block_use {
    int64_t rows;    /* the leaf's rows in this block */
    int64_t read_at; /* how many blocks had been read when this one last was */
} block_use;

/* Returns how many of a leaf's rows come before an id. With draws, that is for a typical epoch. */
static int64_t rows_before(const fl_shuffle_tree *leaf, int64_t id) {
    return leaf->draws ? fl_draws_before(leaf->draws, id, 0) : id;
}

/* Goes through the stretches in order, as a loader without a shuffle would. */
static void count_uses(fl_shuffle_tree *leaf, const fl_block_map *map, block_use *uses) {
    const int64_t *starts = map->stretches.starts.data;
    const int64_t *numbers = map->stretches.block_numbers.data;
    const fl_stored_block *blocks = map->blocks.data;
    fl_leaf_storage *storage = &leaf->storage;
    double read_by_stretch = 0;
    for (int64_t i = 0, done = 0, reads = 0; i < fl_stretch_count(&map->stretches); i++) {
        int64_t rows = rows_before(leaf, starts[i + 1]) - done, stored = blocks[numbers[i]].rows;
        if (rows == 0)
            continue;
        block_use *use = &uses[numbers[i]];
        int64_t cost = stored > 0 ? stored : rows;
        /* Draws are shuffled even without a shuffle, so their stretches do not come in order. */
        if (use->rows == 0 || stored == 0 || leaf->draws ||
            reads - use->read_at >= FL_MOST_BLOCKS_IN_WINDOW) {
            storage->rows_read_unshuffled += (double)cost;
            use->read_at = reads += stored > 0;
        }
        storage->blocks += use->rows == 0;
        storage->rows += use->rows == 0 || stored == 0 ? cost : 0;
        read_by_stretch += (double)cost;
        use->rows += rows;
        done += rows;
    }
    storage->is_choice = map->is_taken || leaf->draws;
    storage->is_scattered =
        map->is_taken &&
        read_by_stretch > TOLERATED_READS * (double)fl_max(storage->rows, leaf->whole_rows);
}

fl_status fl_leaf_survey_take(fl_leaf_survey *survey, const fl_block_map *map, fl_error *error) {
    int64_t count = fl_block_map_blocks(map);
    block_use *uses = calloc((size_t)count, sizeof *uses);
    if (!uses)
        return FL_OUT_OF_MEMORY(error);
    count_uses(survey->leaf, map, uses);
    survey->files = map->files;
    survey->sources = map->sources;
    survey->source_blocks = count;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t stored = ((const fl_stored_block *)map->blocks.data)[i].rows;
        survey->source_rows += stored > 0 ? stored : uses[i].rows;
        double excess = (double)uses[i].rows / (double)survey->leaf->whole_rows - 1 / (double)count;
        squares += excess * excess;
    }
    survey->drift = sqrt(squares) / 2;
    free(uses);
    return FL_OK;
}

/* ---- Families */

typedef struct family {
    fl_leaf_survey *members;
    int64_t size;
} family;

static int compare_surveys(const void *first, const void *second) {
    const fl_leaf_survey *a = first, *b = second;
    if (a->files != b->files)
        return a->files < b->files ? -1 : 1;
    if (a->pace != b->pace)
        return a->pace < b->pace ? -1 : 1;
    return a->leaf->number < b->leaf->number ? -1 : 1;
}

/* Sorts the surveys by their files and then from slowest to fastest, and sets `family_size`. */
static void sort_into_families(fl_tree_survey survey) {
    qsort(survey.leaves, (size_t)survey.count, sizeof *survey.leaves, compare_surveys);
    for (int64_t first = 0, end = 0; first < survey.count; first = end) {
        bool has_choice = false;
        for (; end < survey.count && survey.leaves[end].files == survey.leaves[first].files; end++)
            has_choice |= survey.leaves[end].leaf->storage.is_choice;
        for (int64_t i = first; i < end; i++)
            survey.leaves[i].family_size = has_choice ? end - first : 1;
    }
}

/* Returns the family that starts at survey number `first`. */
static family family_at(fl_tree_survey survey, int64_t first) {
    return (family){survey.leaves + first, survey.leaves[first].family_size};
}

/* Returns about how many blocks a member gets ahead of a slower one in an epoch. Returns infinity
 * if the two cannot share reads at all. */
static double lead_over(const fl_leaf_survey *member, const fl_leaf_survey *slower) {
    if (member->leaf->draws || member->sources != slower->sources)
        return INFINITY;
    /* Each leaf begins a second pass at a place of its own. */
    double lead = member->pace - fmin(slower->pace, 1);
    lead += DEVIATIONS_APART * fmax(member->drift, slower->drift);
    return lead * (double)member->source_blocks;
}

/* Returns about how many blocks lie between the first member of a family and the last. */
static double spread_of(family one) {
    double spread = one.size > 1 ? 0 : INFINITY;
    for (int64_t i = 0; i < one.size; i++)
        spread = fmax(spread, lead_over(&one.members[i], one.members));
    return spread;
}

/* Returns how many stored blocks of each family fit in a window's bytes. */
static double blocks_that_fit(fl_tree_survey survey) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < survey.count; i += family_at(survey, i).size) {
        const fl_leaf_storage *storage = &survey.leaves[i].leaf->storage;
        int64_t block_rows = fl_divide_up(storage->rows, storage->blocks);
        bytes = fl_min(bytes + fl_size_product(block_rows, storage->row_bytes), FL_HUGE_SIZE);
    }
    return (double)fl_blocks_in_window(bytes);
}

/* Returns how many stored blocks each family gets in a revised tree's window. */
static double room_for_each_family(fl_tree_survey survey) {
    double families = 0;
    for (int64_t i = 0; i < survey.count; i += family_at(survey, i).size)
        families++;
    return fmin(blocks_that_fit(survey),
                fmax(FL_MOST_BLOCKS_IN_WINDOW / families, FL_FEWEST_BLOCKS_THAT_MIX));
}

/* Cuts a family into teams whose members stay less than `reach` blocks apart. A team reads each
 * block once. */
static void share_reads(family one, double reach) {
    for (int64_t first = 0, end = 0; first < one.size; first = end) {
        const fl_leaf_survey *slowest = &one.members[first];
        double rows = 0;
        do
            rows += (double)one.members[end++].leaf->storage.rows;
        while (end < one.size && !slowest->leaf->draws &&
               lead_over(&one.members[end], slowest) < reach);
        for (int64_t i = first; i < end; i++)
            one.members[i].leaf->storage.shared_reads =
                fmax(1 - (double)slowest->source_rows / rows, 0);
    }
}

void fl_tree_survey_find_families(fl_tree_survey survey) {
    sort_into_families(survey);
    double room = room_for_each_family(survey);
    for (int64_t i = 0; i < survey.count; i += family_at(survey, i).size) {
        family one = family_at(survey, i);
        share_reads(one, spread_of(one) < room ? room : room / TEAMS_IN_ROOM);
    }
}

static bool is_trivial(fl_tree_survey survey) {
    int64_t blocks = 0, bytes = 0;
    for (int64_t i = 0; i < survey.count && bytes <= TRIVIAL_BYTES; i++) {
        const fl_leaf_storage *storage = &survey.leaves[i].leaf->storage;
        blocks += storage->blocks;
        bytes += fl_size_product(storage->rows, storage->row_bytes);
    }
    return blocks <= FL_MOST_BLOCKS_IN_WINDOW && bytes <= TRIVIAL_BYTES;
}

/* The original window is sized by the chosen rows alone, so it holds too many blocks of a thin
 * leaf. */
static bool overfills_window(const fl_shuffle_tree *leaf, int64_t window, double room) {
    return leaf->storage.is_choice &&
           (double)leaf->storage.rows > THIN * (double)leaf->whole_rows &&
           (double)fl_shuffle_tree_blocks_held(leaf, window, 1) > THIN * room;
}

bool fl_tree_survey_calls_for_revision(fl_tree_survey survey, int64_t window) {
    if (is_trivial(survey))
        return false;
    double room = blocks_that_fit(survey);
    for (int64_t i = 0; i < survey.count; i++) {
        const fl_shuffle_tree *leaf = survey.leaves[i].leaf;
        if (survey.leaves[i].family_size > 1 || leaf->storage.is_scattered ||
            overfills_window(leaf, window, room))
            return true;
    }
    return false;
}

/* ---- The window of a revised tree */

/* A family's members divide its room equally. Members that keep in step can have more, since their
 * windows overlap: together they cover their spread and two windows. This returns the factor by
 * which every family can afford to widen its members' windows.
 *
 * The factor depends on whether the members have one source or several that opened the same files.
 * A state does not record that, so the factor may affect only the total, which a state does record.
 */
static double widening(fl_tree_survey survey, double room) {
    double factor = INFINITY;
    for (int64_t i = 0; i < survey.count; i += family_at(survey, i).size) {
        family one = family_at(survey, i);
        double blocks = (room - spread_of(one)) / 2;
        factor = fmin(factor, fmax(blocks / (room / (double)one.size), 1));
    }
    return factor;
}

/* Returns a member's part of the window, in rows, if its family has room for one block. */
static double rows_for_each_block(const fl_leaf_survey *member) {
    return (double)fl_shuffle_tree_block_rows(member->leaf) / (double)member->family_size;
}

static void settle_family(family one, fl_shuffle_tree *root, double total) {
    double spread = spread_of(one), held = 0, widest = 0;
    for (int64_t i = 0; i < one.size; i++) {
        fl_shuffle_tree *leaf = one.members[i].leaf;
        leaf->window_share = rows_for_each_block(&one.members[i]) / total;
        double blocks = (double)fl_shuffle_tree_blocks_held(leaf, root->window, 1);
        held += blocks;
        widest = fmax(widest, blocks);
        /* A block waits through its leaf's window, and then for the leaves that are behind. */
        blocks += leaf->storage.shared_reads > 0 ? fmin(spread, FL_MOST_BLOCKS_IN_WINDOW) : 0;
        double wait = blocks * (double)fl_shuffle_tree_block_rows(leaf) / leaf->share;
        if (leaf->share > 0)
            root->patience = fl_max(root->patience, (int64_t)fmin(wait, (double)root->rows));
    }
    double together = fmin(spread + 2 * widest, (double)one.members->source_blocks);
    for (int64_t i = 0; i < one.size; i++)
        one.members[i].leaf->storage.shared_memory =
            isfinite(spread) ? fmax(1 - together / held, 0) : 0;
    if (one.size == 1) {
        free(one.members->leaf->block_keys);
        one.members->leaf->block_keys = NULL;
    }
}

void fl_tree_survey_share_window(fl_tree_survey survey) {
    double room = room_for_each_family(survey), total = 0;
    for (int64_t i = 0; i < survey.count; i++)
        total += rows_for_each_block(&survey.leaves[i]);
    survey.root->window = (int64_t)fmin(ceil(total * room * widening(survey, room)), FL_HUGE_SIZE);
    for (int64_t i = 0; i < survey.count; i += family_at(survey, i).size)
        settle_family(family_at(survey, i), survey.root, total);
}

void fl_tree_survey_keep_apart(fl_tree_survey survey, bool is_revised) {
    for (int64_t i = 0; i < survey.count; i++)
        survey.leaves[i].family_size = 1;
    survey.root->window = is_revised ? (int64_t)room_for_each_family(survey) : 0;
    /* A leaf may be slow in one phase, and have no weight in the next. */
    survey.root->patience = survey.root->rows;
}
