#include "order/sequence.h"

#include <stdlib.h>

#include "base/hash.h"
#include "order/split.h"

static fl_status arrange(fl_sequence *sequence, const fl_outline *outline, fl_shuffling how,
                         fl_error *error) {
    /* Draws come sorted, which nobody who asks for them expects. */
    if (outline->draws && how.shuffle == FL_SHUFFLE_NONE)
        how.shuffle = FL_SHUFFLE_GLOBAL;
    fl_sequenced *item = &sequence->items[outline->number];
    if (!outline->parts)
        return fl_arrangement_init(&item->arrangement, outline, &how, error);
    FL_TRY(fl_schedule_create(outline->portions, how.lanes, &item->schedule, error));
    uint64_t seed = fl_hash_text(how.seed, "parts");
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
    *sequence = (fl_sequence){outline, how->shuffle, key, count, items};
    return arrange(sequence, outline, *how, error);
}

void fl_sequence_free(fl_sequence *sequence) {
    for (int64_t i = 0; i < sequence->count; i++) {
        fl_arrangement_free(&sequence->items[i].arrangement);
        fl_schedule_destroy(sequence->items[i].schedule);
    }
    free(sequence->items);
}

typedef struct place {
    const fl_outline *outline;
    uint64_t pass; /* counted over all the mixes above */
    int64_t position;
} place;

static fl_turn next_turn(const fl_sequence *sequence, place at) {
    const fl_outline *outline = at.outline;
    if (!outline->part_starts || sequence->shuffle != FL_SHUFFLE_NONE)
        return fl_schedule_turn(sequence->items[outline->number].schedule, at.position);
    int64_t part = fl_find_start(outline->part_starts, outline->portions.sources, at.position);
    return (fl_turn){part, at.position - outline->part_starts[part]};
}

static place enter_part(place at, fl_turn turn) {
    const fl_outline *part = &at.outline->parts[turn.source];
    int64_t count = at.outline->portions.counts[turn.source];
    if (count <= part->rows)
        return (place){part, at.pass, turn.position};
    uint64_t passes_before = at.pass * (uint64_t)fl_divide_up(count, part->rows);
    return (place){part, passes_before + (uint64_t)(turn.position / part->rows),
                   turn.position % part->rows};
}

static fl_pick pick_from(const fl_sequence *sequence, place at) {
    while (at.outline->parts)
        at = enter_part(at, next_turn(sequence, at));
    const fl_outline *tip = at.outline;
    const fl_arrangement *arrangement = &sequence->items[tip->number].arrangement;
    int64_t row = fl_arrangement_row(arrangement, at.pass, at.position);
    if (tip->draws) {
        uint64_t key = fl_arrangement_draw_key(arrangement, at.pass);
        return (fl_pick){tip->first_id + fl_draws_row(tip->draws, row, key),
                         fl_hash(~key, (uint64_t)row)};
    }
    uint64_t key = fl_hash(sequence->key, (uint64_t)(tip->first_id + row));
    return (fl_pick){tip->first_id + row, at.pass == 0 ? key : fl_hash(key, at.pass)};
}

fl_pick fl_sequence_pick(const fl_sequence *sequence, int64_t position) {
    return pick_from(sequence, (place){sequence->outline, 0, position});
}

fl_pick fl_sequence_pick_turn(const fl_sequence *sequence, fl_turn turn) {
    return pick_from(sequence, enter_part((place){sequence->outline, 0, 0}, turn));
}

fl_pick fl_sequence_substitute(const fl_sequence *sequence, fl_pick bad) {
    const fl_outline *tip = fl_outline_find(sequence->outline, bad.id);
    fl_random random = {fl_hash_text(bad.key, "substitute")};
    int64_t row = fl_random_below(&random, tip->whole_rows);
    if (tip->draws)
        row = fl_draws_row(tip->draws, row, fl_random_bits(&random));
    return (fl_pick){tip->first_id + row, fl_random_bits(&random)};
}
