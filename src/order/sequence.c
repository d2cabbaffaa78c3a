#include "order/sequence.h"

#include <stdlib.h>

#include "base/hash.h"
#include "order/split.h"

static fl_status arrange(fl_sequence *sequence, const fl_outline *outline, fl_shuffling how,
                         fl_error *error) {
    /* Draws come sorted, which nobody who asks for them expects. */
    if (outline->draws && how.shuffle == FL_SHUFFLE_NONE)
        how.shuffle = fl_outline_blocks(outline) > 0 ? FL_SHUFFLE_WINDOW : FL_SHUFFLE_GLOBAL;
    fl_sequenced *item = &sequence->items[outline->number];
    if (!outline->parts)
        return fl_arrangement_init(&item->arrangement, outline, &how, error);
    uint64_t seed = fl_hash_text(how.seed, "parts");
    /* With a new pattern in each epoch, a rank's slice of it is not always the same sources. A
     * local shuffle keeps one, since the pattern can decide which rows a rank has. */
    bool varies = how.shuffle == FL_SHUFFLE_GLOBAL || how.shuffle == FL_SHUFFLE_WINDOW;
    FL_TRY(fl_schedule_create(outline->portions, how.lanes,
                              varies ? fl_hash(~seed, (uint64_t)how.epoch) : 0, &item->schedule,
                              error));
    for (int64_t i = 0; i < outline->portions.sources; i++) {
        how.seed = fl_hash(seed, (uint64_t)i);
        FL_TRY(arrange(sequence, &outline->parts[i], how, error));
    }
    return FL_OK;
}

fl_status fl_sequence_init(fl_sequence *sequence, const fl_outline *outline,
                           const fl_shuffling *how, fl_error *error) {
    int64_t count = fl_outline_count(outline);
    fl_sequenced *items = calloc((size_t)count, sizeof *items);
    if (!items)
        return FL_OUT_OF_MEMORY(error);
    uint64_t key = fl_hash(fl_hash_text(how->seed, "steps"), (uint64_t)how->epoch);
    *sequence = (fl_sequence){outline, how->shuffle, how->lanes, key, count, items};
    return arrange(sequence, outline, *how, error);
}

void fl_sequence_free(fl_sequence *sequence) {
    for (int64_t i = 0; i < sequence->count; i++) {
        fl_arrangement_free(&sequence->items[i].arrangement);
        fl_schedule_destroy(sequence->items[i].schedule);
    }
    free(sequence->items);
}

/* An outline, on the way down from the whole to its tips. */
typedef struct visit {
    fl_receiver receiver;
    const fl_sequence *sequence;
    const fl_outline *outline;
    uint64_t pass; /* counted over all the mixes above */
    fl_pick *picks;
} visit;

static void pick_from_tip(const visit *at, fl_streak streak) {
    const fl_outline *tip = at->outline;
    const fl_arrangement *arrangement = &at->sequence->items[tip->number].arrangement;
    int64_t rows[FL_LONGEST_STREAK];
    fl_arrangement_rows(arrangement, at->pass, streak, rows);
    if (tip->draws) {
        uint64_t key = fl_arrangement_draw_key(arrangement, at->pass);
        for (int64_t i = 0; i < streak.count; i++)
            at->picks[streak.slots[i]] =
                (fl_pick){tip->first_id + fl_draws_row(tip->draws, rows[i], key),
                          fl_hash(~key, (uint64_t)rows[i])};
        return;
    }
    uint64_t key = at->pass == 0 ? at->sequence->key : fl_hash(~at->sequence->key, at->pass);
    for (int64_t i = 0, first_id = tip->first_id; i < streak.count; i++)
        at->picks[streak.slots[i]] =
            (fl_pick){first_id + rows[i], fl_hash(key, (uint64_t)(first_id + rows[i]))};
}

static void pick_from(const visit *at, fl_streak streak);

static void enter_part(const fl_receiver *receiver, int64_t source, fl_streak streak) {
    const visit *above = (const visit *)receiver;
    visit at = *above;
    at.outline = &above->outline->parts[source];
    int64_t count = above->outline->portions.counts[source], rows = at.outline->rows;
    if (count <= rows) {
        pick_from(&at, streak);
        return;
    }
    while (streak.count > 0) {
        int64_t pass = streak.position / rows, lanes = at.sequence->lanes;
        fl_streak in_pass =
            fl_streak_cut(&streak, fl_divide_up((pass + 1) * rows - streak.position, lanes), lanes);
        in_pass.position -= pass * rows;
        at.pass = above->pass * (uint64_t)fl_divide_up(count, rows) + (uint64_t)pass;
        pick_from(&at, in_pass);
    }
}

static void pick_part_by_part(const visit *at, fl_streak streak) {
    const fl_outline *outline = at->outline;
    while (streak.count > 0) {
        int64_t part =
            fl_find_start(outline->part_starts, outline->portions.sources, streak.position);
        int64_t offset = streak.position - outline->part_starts[part];
        fl_streak in_part = fl_streak_cut(&streak, outline->parts[part].rows - offset, 1);
        in_part.position = offset;
        enter_part(&at->receiver, part, in_part);
    }
}

static void pick_from(const visit *at, fl_streak streak) {
    if (!at->outline->parts)
        pick_from_tip(at, streak);
    else if (!fl_sequence_takes_turns(at->sequence, at->outline))
        pick_part_by_part(at, streak);
    else
        fl_schedule_deal(at->sequence->items[at->outline->number].schedule, streak, &at->receiver);
}

void fl_sequence_pick(const fl_sequence *sequence, fl_streak streak, fl_pick *picks) {
    pick_from(&(visit){{enter_part}, sequence, sequence->outline, 0, picks}, streak);
}

void fl_sequence_pick_part(const fl_sequence *sequence, int64_t part, fl_streak streak,
                           fl_pick *picks) {
    visit whole = {{enter_part}, sequence, sequence->outline, 0, picks};
    enter_part(&whole.receiver, part, streak);
}

fl_pick fl_sequence_substitute(const fl_sequence *sequence, fl_pick bad) {
    const fl_outline *tip = fl_outline_find(sequence->outline, bad.id);
    fl_random random = {fl_hash_text(bad.key, "substitute")};
    int64_t row = fl_random_below(&random, tip->whole_rows);
    /* Mostly from the block that is at hand, but that may be bad throughout. */
    bool stays = sequence->shuffle != FL_SHUFFLE_GLOBAL && fl_outline_blocks(tip) > 0 &&
                 fl_random_below(&random, 8) > 0;
    if (tip->draws) {
        row = fl_draws_row(tip->draws, row, fl_random_bits(&random));
    } else if (stays) {
        const int64_t *starts = tip->block_starts.data;
        starts += fl_find_start(starts, fl_outline_blocks(tip), bad.id - tip->first_id);
        row = starts[0] + fl_random_below(&random, starts[1] - starts[0]);
    }
    return (fl_pick){tip->first_id + row, fl_random_bits(&random)};
}
