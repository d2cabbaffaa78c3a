#include "order/shuffle.h"

#include <stdlib.h>

#include "base/hash.h"
#include "order/split.h"

/* Salts that keep the different uses of one seed independent. */
enum {
    FOR_EPOCH = 1,
    FOR_OWNERSHIP,
    FOR_ROWS,
    FOR_PIECES,
    FOR_WINDOWS,
    FOR_PASSES,
    FOR_DRAWS,
    FOR_SOURCES
};

static uint64_t key_of_pass(uint64_t key, uint64_t pass) {
    return pass == 0 ? key : fl_hash(fl_hash(key, FOR_PASSES), pass);
}

uint64_t fl_arrangement_draw_key(const fl_arrangement *arrangement, uint64_t pass) {
    return key_of_pass(fl_hash(arrangement->key, FOR_DRAWS), pass);
}

uint64_t fl_arrangement_deal(const fl_arrangement *arrangement, uint64_t pass) {
    return arrangement->shuffle == FL_SHUFFLE_NONE
               ? 0
               : key_of_pass(fl_hash(arrangement->key, FOR_SOURCES), pass);
}

/* Returns the block's first row or, if the leaf has draws, the first draw that falls in the
 * block. */
static int64_t block_start(const fl_arrangement *arrangement, const fl_shuffle_tree *leaf,
                           int64_t block) {
    int64_t row = ((const int64_t *)leaf->block_starts.data)[block];
    return leaf->draws ? fl_draws_before(leaf->draws, row, fl_arrangement_draw_key(arrangement, 0))
                       : row;
}

/* A view of the piece arrays while the pieces are being dealt. `lengths` lies in piece_starts, and
 * a running sum turns the lengths into starts at the end. */
typedef struct deck {
    int64_t *rows, *lengths;
} deck;

static deck deck_from(const fl_arrangement *arrangement, int64_t first) {
    return (deck){arrangement->piece_rows + first, arrangement->piece_starts + first + 1};
}

static void shuffle_deck(deck cards, int64_t count, uint64_t key) {
    fl_random random = {key};
    for (int64_t i = 1; i < count; i++) {
        int64_t other = fl_random_below(&random, i + 1);
        fl_span card = {cards.rows[i], cards.lengths[i]};
        cards.rows[i] = cards.rows[other];
        cards.lengths[i] = cards.lengths[other];
        cards.rows[other] = card.start;
        cards.lengths[other] = card.length;
    }
}

typedef struct keyed_card {
    uint64_t key;
    fl_span rows;
} keyed_card;

static int compare_cards(const void *first, const void *second) {
    const keyed_card *a = first, *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->rows.start > b->rows.start) - (a->rows.start < b->rows.start);
}

/* Shuffles by sorting on the blocks' keys. For a given `key`, two blocks therefore come in the same
 * order in every deck that has them both. */
static fl_status shuffle_by_block_keys(deck cards, int64_t count, uint64_t key,
                                       const fl_shuffle_tree *leaf, fl_error *error) {
    keyed_card *keyed = calloc((size_t)count + 1, sizeof *keyed);
    if (!keyed)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < count; i++) {
        int64_t block =
            fl_find_start(leaf->block_starts.data, fl_shuffle_tree_blocks(leaf), cards.rows[i]);
        keyed[i] =
            (keyed_card){fl_hash(key, leaf->block_keys[block]), {cards.rows[i], cards.lengths[i]}};
    }
    qsort(keyed, (size_t)count, sizeof *keyed, compare_cards);
    for (int64_t i = 0; i < count; i++) {
        cards.rows[i] = keyed[i].rows.start;
        cards.lengths[i] = keyed[i].rows.length;
    }
    free(keyed);
    return FL_OK;
}

static fl_status shuffle_blocks(deck cards, int64_t count, uint64_t key,
                                const fl_shuffle_tree *leaf, fl_error *error) {
    if (leaf->block_keys)
        return shuffle_by_block_keys(cards, count, key, leaf, error);
    shuffle_deck(cards, count, key);
    return FL_OK;
}

static uint64_t key_of_epoch(uint64_t seed, const fl_shuffling *how) {
    return fl_hash(fl_hash(seed, FOR_EPOCH), (uint64_t)how->epoch);
}

/* Returns the key that decides which rows a lane has. */
static uint64_t key_of_deal(uint64_t seed, const fl_shuffling *how) {
    return how->shuffle == FL_SHUFFLE_LOCAL ? fl_hash(seed, FOR_OWNERSHIP)
                                            : fl_hash(key_of_epoch(seed, how), FOR_ROWS);
}

/* Shuffles the blocks and deals them out to the lanes in order, cutting a block where a share ends.
 * A local shuffle deals the same way in every epoch, so it then shuffles the pieces within each
 * share. */
static fl_status deal_blocks(fl_arrangement *arrangement, const fl_shuffle_tree *leaf,
                             const fl_shuffling *how, fl_error *error) {
    uint64_t seed = leaf->block_keys ? how->common_seed : how->seed;
    int64_t lanes = arrangement->lanes, count = 0;
    /* The blocks and the pieces share the arrays, with the blocks `lanes` entries ahead. Each lane
     * adds at most one piece, so every block is read before it is overwritten. */
    deck blocks = deck_from(arrangement, lanes), pieces = deck_from(arrangement, 0);
    for (int64_t i = 0; i < fl_shuffle_tree_blocks(leaf); i++) {
        blocks.rows[i] = block_start(arrangement, leaf, i);
        blocks.lengths[i] = block_start(arrangement, leaf, i + 1) - blocks.rows[i];
    }
    FL_TRY(
        shuffle_blocks(blocks, fl_shuffle_tree_blocks(leaf), key_of_deal(seed, how), leaf, error));

    fl_span rest = {0, 0};
    for (int64_t turn = 0; turn < lanes; turn++) {
        int64_t lane = (arrangement->first_lane + turn) % lanes;
        int64_t first = count, wanted = fl_split_part(arrangement->rows, lanes, lane).length;
        for (; wanted > 0; count++) {
            while (rest.length == 0)
                rest = (fl_span){*blocks.rows++, *blocks.lengths++};
            int64_t length = pieces.lengths[count] = fl_min(rest.length, wanted);
            pieces.rows[count] = rest.start;
            rest = (fl_span){rest.start + length, rest.length - length};
            wanted -= length;
        }
        uint64_t key = fl_hash(fl_hash(key_of_epoch(seed, how), FOR_PIECES), (uint64_t)turn);
        if (arrangement->shuffle == FL_SHUFFLE_LOCAL)
            FL_TRY(shuffle_blocks(deck_from(arrangement, first), count - first, key, leaf, error));
    }
    arrangement->piece_count = count;
    arrangement->piece_starts[0] = 0;
    for (int64_t i = 0; i < count; i++)
        arrangement->piece_starts[i + 1] += arrangement->piece_starts[i];
    return FL_OK;
}

fl_status fl_arrangement_init(fl_arrangement *arrangement, const fl_shuffle_tree *leaf,
                              const fl_shuffling *how, fl_error *error) {
    *arrangement = (fl_arrangement){
        .shuffle = how->shuffle,
        .rows = leaf->whole_rows,
        .lanes = how->lanes,
        .window = leaf->whole_rows,
        .key = key_of_epoch(how->seed, how),
        .all_rows = fl_permutation_make(leaf->whole_rows, key_of_deal(how->seed, how)),
        .first_lane = leaf->block_keys ? how->first_lane : 0,
    };
    if (how->shuffle == FL_SHUFFLE_GLOBAL)
        arrangement->all_rows.table = fl_permutation_tabulate(&arrangement->all_rows);
    if (fl_shuffle_tree_blocks(leaf) == 0 || !fl_shuffle_has_lanes(how->shuffle))
        return FL_OK;

    arrangement->window = fl_shuffle_tree_window(leaf, how->window);
    size_t most_pieces = (size_t)(fl_shuffle_tree_blocks(leaf) + how->lanes);
    arrangement->piece_starts = reallocarray(NULL, most_pieces + 1, sizeof(int64_t));
    arrangement->piece_rows = reallocarray(NULL, most_pieces, sizeof(int64_t));
    if (!arrangement->piece_starts || !arrangement->piece_rows)
        return FL_OUT_OF_MEMORY(error);
    return deal_blocks(arrangement, leaf, how, error);
}

void fl_arrangement_free(fl_arrangement *arrangement) {
    free((void *)arrangement->all_rows.table);
    free(arrangement->piece_starts);
    free(arrangement->piece_rows);
}

/* Shuffles the leading positions of a run that lie in one window, and returns how many there are.
 * Each gets a place, which is an offset into all the shares laid end to end. A share's windows are
 * equally long, so that the last window mixes as well as the first. Later passes keep the same
 * shares, but start at a random point in the share. */
static int64_t shuffle_in_window(const fl_arrangement *arrangement, uint64_t pass,
                                 fl_position_run positions, int64_t *places) {
    int64_t lanes = arrangement->lanes, offset = positions.position / lanes;
    fl_span share = fl_split_part(arrangement->rows, lanes, positions.position % lanes);
    int64_t windows = fl_divide_up(share.length, arrangement->window);
    fl_span window =
        fl_split_part(share.length, windows, fl_split_owner(share.length, windows, offset));
    int64_t count = fl_min(positions.count, window.start + window.length - offset);
    for (int64_t i = 0; i < count; i++)
        places[i] = offset - window.start + i;
    uint64_t key = key_of_pass(fl_hash(arrangement->key, FOR_WINDOWS), pass);
    fl_permutation within =
        fl_permutation_make(window.length, fl_hash(key, (uint64_t)(share.start + window.start)));
    fl_permute_all(&within, places, count);
    int64_t shift = window.start + (pass > 0 ? (int64_t)(key % (uint64_t)share.length) : 0);
    /* The shares are laid out from the first lane's on. */
    share.start -= fl_split_part(arrangement->rows, lanes, arrangement->first_lane).start;
    share.start += share.start < 0 ? arrangement->rows : 0;
    for (int64_t i = 0; i < count; i++)
        places[i] += share.start + shift - (places[i] + shift < share.length ? 0 : share.length);
    return count;
}

/* Replaces each place with its row. The places are close together, so the range of pieces to search
 * is narrowed once for all of them. */
static void look_up_pieces(const fl_arrangement *arrangement, int64_t *places, int64_t count) {
    int64_t lowest = INT64_MAX, highest = 0;
    for (int64_t i = 0; i < count; i++) {
        lowest = fl_min(lowest, places[i]);
        highest = fl_max(highest, places[i]);
    }
    const int64_t *starts = arrangement->piece_starts;
    int64_t first = fl_find_start(starts, arrangement->piece_count, lowest);
    int64_t pieces = fl_find_start(starts, arrangement->piece_count, highest) + 1 - first;
    for (int64_t i = 0; i < count; i++) {
        int64_t piece = first + fl_find_start(starts + first, pieces, places[i]);
        places[i] += arrangement->piece_rows[piece] - starts[piece];
    }
}

void fl_arrangement_rows(const fl_arrangement *arrangement, uint64_t pass,
                         fl_position_run positions, int64_t *rows) {
    int64_t count = positions.count, lanes = arrangement->lanes;
    fl_permutation all_rows = arrangement->all_rows;
    if (arrangement->piece_starts || arrangement->shuffle == FL_SHUFFLE_LOCAL) {
        while (positions.count > 0)
            fl_position_run_cut(
                &positions,
                shuffle_in_window(arrangement, pass, positions, rows + count - positions.count),
                lanes);
    } else if (arrangement->shuffle == FL_SHUFFLE_NONE) {
        int64_t share = fl_split_part(arrangement->rows, lanes, positions.position % lanes).start;
        for (int64_t i = 0; i < count; i++)
            rows[i] = share + positions.position / lanes + i;
    } else {
        for (int64_t i = 0; i < count; i++)
            rows[i] = positions.position + i * lanes;
        all_rows.key = key_of_pass(all_rows.key, pass);
        all_rows.table = pass == 0 ? all_rows.table : NULL;
    }
    if (arrangement->piece_starts)
        look_up_pieces(arrangement, rows, count);
    else if (arrangement->shuffle != FL_SHUFFLE_NONE)
        fl_permute_all(&all_rows, rows, count);
}
