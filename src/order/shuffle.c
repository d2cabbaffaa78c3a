#include "order/shuffle.h"

#include <stdlib.h>

#include "base/hash.h"
#include "order/split.h"

/* These keep the uses of one seed apart. */
enum { FOR_EPOCH = 1, FOR_OWNERSHIP, FOR_ROWS, FOR_PIECES, FOR_WINDOWS };

static void add_piece(fl_arrangement *arrangement, fl_span piece) {
    int64_t index = arrangement->piece_count++;
    arrangement->piece_rows[index] = piece.start;
    arrangement->piece_starts[index + 1] = arrangement->piece_starts[index] + piece.length;
}

/* Deals the shuffled blocks out in order, cutting one where a share ends, and shuffles the pieces
 * within each share. A local shuffle deals the same way every epoch. */
static void deal_blocks(fl_arrangement *arrangement, const fl_order *order, uint64_t deal_key,
                        fl_span *hand) {
    fl_permutation blocks = fl_permutation_make(order->block_count, deal_key);
    int64_t dealt = 0;
    fl_span rest = {0, 0};
    for (int64_t share = 0; share < arrangement->shares; share++) {
        int64_t count = 0;
        for (int64_t wanted = fl_split_part(order->rows, arrangement->shares, share).length;
             wanted > 0; wanted -= hand[count++].length) {
            if (rest.length == 0) {
                const int64_t *starts = order->block_starts + fl_permute(&blocks, dealt++);
                rest = (fl_span){starts[0], starts[1] - starts[0]};
            }
            hand[count] = (fl_span){rest.start, fl_min(rest.length, wanted)};
            rest = (fl_span){rest.start + hand[count].length, rest.length - hand[count].length};
        }
        uint64_t key = fl_hash(fl_hash(arrangement->key, FOR_PIECES), (uint64_t)share);
        fl_permutation pieces = fl_permutation_make(count, key);
        for (int64_t i = 0; i < count; i++)
            add_piece(arrangement, hand[fl_permute(&pieces, i)]);
    }
}

fl_status fl_arrangement_init(fl_arrangement *arrangement, const fl_order *order, int64_t epoch,
                              int64_t shares, fl_error *error) {
    uint64_t key = fl_hash(fl_hash(order->seed, FOR_EPOCH), (uint64_t)epoch);
    uint64_t deal_key = order->shuffle == FL_SHUFFLE_LOCAL ? fl_hash(order->seed, FOR_OWNERSHIP)
                                                           : fl_hash(key, FOR_ROWS);
    *arrangement = (fl_arrangement){
        .shuffle = order->shuffle,
        .rows = order->rows,
        .shares = shares,
        .window = order->block_starts ? order->window : order->rows,
        .key = key,
        .all_rows = fl_permutation_make(order->rows, deal_key),
    };
    if (!order->block_starts || !fl_order_has_stints(order))
        return FL_OK;

    size_t most_pieces = (size_t)(order->block_count + shares);
    arrangement->piece_starts = calloc(most_pieces + 1, sizeof(int64_t));
    arrangement->piece_rows = calloc(most_pieces, sizeof(int64_t));
    fl_span *hand = calloc(most_pieces, sizeof *hand);
    bool allocated = arrangement->piece_starts && arrangement->piece_rows && hand;
    if (allocated)
        deal_blocks(arrangement, order, deal_key, hand);
    free(hand);
    return allocated ? FL_OK : FL_OUT_OF_MEMORY(error);
}

void fl_arrangement_free(fl_arrangement *arrangement) {
    free(arrangement->piece_starts);
    free(arrangement->piece_rows);
}

/* A share's windows are equally long, so that the last one mixes as well as the first. */
static int64_t shuffle_in_window(const fl_arrangement *arrangement, int64_t position) {
    int64_t owner = fl_split_owner(arrangement->rows, arrangement->shares, position);
    fl_span share = fl_split_part(arrangement->rows, arrangement->shares, owner);
    int64_t windows = fl_divide_up(share.length, arrangement->window);
    fl_span window = fl_split_part(share.length, windows,
                                   fl_split_owner(share.length, windows, position - share.start));
    int64_t start = share.start + window.start;
    uint64_t key = fl_hash(fl_hash(arrangement->key, FOR_WINDOWS), (uint64_t)start);
    fl_permutation within = fl_permutation_make(window.length, key);
    return start + fl_permute(&within, position - start);
}

int64_t fl_arrangement_row(const fl_arrangement *arrangement, int64_t position) {
    if (arrangement->shuffle == FL_SHUFFLE_NONE)
        return position;
    if (arrangement->piece_starts || arrangement->shuffle == FL_SHUFFLE_LOCAL)
        position = shuffle_in_window(arrangement, position);
    if (!arrangement->piece_starts)
        return fl_permute(&arrangement->all_rows, position);
    int64_t piece = fl_find_start(arrangement->piece_starts, arrangement->piece_count, position);
    return arrangement->piece_rows[piece] + position - arrangement->piece_starts[piece];
}
