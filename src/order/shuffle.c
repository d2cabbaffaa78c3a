#include "order/shuffle.h"

#include <stdlib.h>

#include "base/hash.h"
#include "order/split.h"

/* These keep the uses of one seed apart. */
enum { FOR_EPOCH = 1, FOR_OWNERSHIP, FOR_ROWS, FOR_PIECES, FOR_WINDOWS, FOR_PASSES, FOR_DRAWS };

static void add_piece(fl_arrangement *arrangement, fl_span piece) {
    int64_t index = arrangement->piece_count++;
    arrangement->piece_rows[index] = piece.start;
    arrangement->piece_starts[index + 1] = arrangement->piece_starts[index] + piece.length;
}

static uint64_t key_of_pass(uint64_t key, uint64_t pass) {
    return pass == 0 ? key : fl_hash(fl_hash(key, FOR_PASSES), pass);
}

uint64_t fl_arrangement_draw_key(const fl_arrangement *arrangement, uint64_t pass) {
    return key_of_pass(fl_hash(arrangement->key, FOR_DRAWS), pass);
}

/* The block's rows, or the draws that fall on them. */
static fl_span block_span(const fl_arrangement *arrangement, const fl_outline *tip, int64_t block) {
    int64_t ends[2];
    memcpy(ends, (const int64_t *)tip->block_starts.data + block, sizeof ends);
    for (int i = 0; tip->draws && i < 2; i++)
        ends[i] = fl_draws_before(tip->draws, ends[i], fl_arrangement_draw_key(arrangement, 0));
    return (fl_span){ends[0], ends[1] - ends[0]};
}

/* Deals the shuffled blocks out in order, cutting one where a share ends. A local shuffle deals the
 * same way every epoch, so it then shuffles the pieces within each share. */
static void deal_blocks(fl_arrangement *arrangement, const fl_outline *tip, fl_span *hand) {
    fl_permutation blocks = fl_permutation_make(fl_outline_blocks(tip), arrangement->all_rows.key);
    int64_t dealt = 0;
    fl_span rest = {0, 0};
    for (int64_t lane = 0; lane < arrangement->lanes; lane++) {
        int64_t count = 0;
        for (int64_t wanted = fl_split_part(arrangement->rows, arrangement->lanes, lane).length;
             wanted > 0; wanted -= hand[count++].length) {
            while (rest.length == 0)
                rest = block_span(arrangement, tip, fl_permute(&blocks, dealt++));
            hand[count] = (fl_span){rest.start, fl_min(rest.length, wanted)};
            rest = (fl_span){rest.start + hand[count].length, rest.length - hand[count].length};
        }
        uint64_t key = fl_hash(fl_hash(arrangement->key, FOR_PIECES), (uint64_t)lane);
        fl_permutation pieces = fl_permutation_make(count, key);
        bool is_local = arrangement->shuffle == FL_SHUFFLE_LOCAL;
        for (int64_t i = 0; i < count; i++)
            add_piece(arrangement, hand[is_local ? fl_permute(&pieces, i) : i]);
    }
}

fl_status fl_arrangement_init(fl_arrangement *arrangement, const fl_outline *tip,
                              const fl_shuffling *how, fl_error *error) {
    uint64_t key = fl_hash(fl_hash(how->seed, FOR_EPOCH), (uint64_t)how->epoch);
    uint64_t deal_key = how->shuffle == FL_SHUFFLE_LOCAL ? fl_hash(how->seed, FOR_OWNERSHIP)
                                                         : fl_hash(key, FOR_ROWS);
    *arrangement = (fl_arrangement){
        .shuffle = how->shuffle,
        .rows = tip->whole_rows,
        .lanes = how->lanes,
        .window = tip->whole_rows,
        .key = key,
        .all_rows = fl_permutation_make(tip->whole_rows, deal_key),
    };
    if (fl_outline_blocks(tip) == 0 || !fl_shuffle_has_lanes(how->shuffle))
        return FL_OK;

    arrangement->window = fl_outline_window(tip, how->window);
    size_t most_pieces = (size_t)(fl_outline_blocks(tip) + how->lanes);
    arrangement->piece_starts = calloc(most_pieces + 1, sizeof(int64_t));
    arrangement->piece_rows = calloc(most_pieces, sizeof(int64_t));
    fl_span *hand = calloc(most_pieces, sizeof *hand);
    bool allocated = arrangement->piece_starts && arrangement->piece_rows && hand;
    if (allocated)
        deal_blocks(arrangement, tip, hand);
    free(hand);
    return allocated ? FL_OK : FL_OUT_OF_MEMORY(error);
}

void fl_arrangement_free(fl_arrangement *arrangement) {
    free(arrangement->piece_starts);
    free(arrangement->piece_rows);
}

/* The place among all shares. A share's windows are equally long, so that the last one mixes as
 * well as the first. Later passes keep the deal, but start from anywhere in the share. */
static int64_t shuffle_in_share(const fl_arrangement *arrangement, uint64_t pass,
                                int64_t position) {
    int64_t lanes = arrangement->lanes, offset = position / lanes;
    fl_span share = fl_split_part(arrangement->rows, lanes, position % lanes);
    int64_t windows = fl_divide_up(share.length, arrangement->window);
    fl_span window =
        fl_split_part(share.length, windows, fl_split_owner(share.length, windows, offset));
    uint64_t key = key_of_pass(fl_hash(arrangement->key, FOR_WINDOWS), pass);
    fl_permutation within =
        fl_permutation_make(window.length, fl_hash(key, (uint64_t)(share.start + window.start)));
    offset = window.start + fl_permute(&within, offset - window.start);
    if (pass > 0)
        offset = (offset + (int64_t)(key % (uint64_t)share.length)) % share.length;
    return share.start + offset;
}

int64_t fl_arrangement_row(const fl_arrangement *arrangement, uint64_t pass, int64_t position) {
    if (arrangement->shuffle == FL_SHUFFLE_NONE)
        return position;
    if (arrangement->piece_starts) {
        int64_t place = shuffle_in_share(arrangement, pass, position);
        int64_t piece = fl_find_start(arrangement->piece_starts, arrangement->piece_count, place);
        return arrangement->piece_rows[piece] + place - arrangement->piece_starts[piece];
    }
    if (arrangement->shuffle == FL_SHUFFLE_LOCAL)
        return fl_permute(&arrangement->all_rows, shuffle_in_share(arrangement, pass, position));
    fl_permutation all_rows = arrangement->all_rows;
    all_rows.key = key_of_pass(all_rows.key, pass);
    return fl_permute(&all_rows, position);
}
