#include "loader/bottleneck.h"

#include "engine/collate.h"

/* The trainer is the bottleneck if it spends less than this share of its time waiting. */
#define NEGLIGIBLE_WAIT 0.05

/* With this many columns, wrapping the arrays costs more than the rest of a hand-over. */
enum { MANY_COLUMNS = 16 };

static const fl_bottleneck storage = {
    "storage", "The bottleneck is storage: move the files to faster or nearer storage, or raise "
               "threads, which also keeps more reads in flight."};
static const fl_bottleneck python = {
    "python", "The bottleneck is Python: use built-in steps or map_batches, or raise concurrency "
              "if the function releases the GIL."};
static const fl_bottleneck memory = {
    "decode", "The bottleneck is decode, held back by memory: raise memory_limit or lower "
              "batch_size."};

/* Returns true if some operation does heavy work on a file's bytes. */
static bool decodes_files(const fl_plan *plan) {
    for (int64_t leaf = 0; leaf < fl_plan_route_count(plan); leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        for (int i = 0; i < fl_route_length(route); i++) {
            const fl_operation *operation = fl_route_operation(route, i);
            if (!operation->traits->is_heavy || operation->inputs.count == 0)
                continue;
            int input = fl_plan_bound(plan, operation->inputs, 0);
            if (fl_plan_variable(plan, input)->type.dtype == FL_BYTES)
                return true;
        }
    }
    return false;
}

static const char *advise_on_workers(const fl_stats_view *view) {
#define MORE_CPUS "The bottleneck is decode: give this rank more CPUs and threads, or "
    const fl_totals *totals = &view->stats->totals;
    if (totals->times[FL_STAGE_TRANSFORM] > totals->times[FL_STAGE_DECODE])
        return MORE_CPUS "use cheaper steps, which take longer than decoding the data does.";
    if (totals->counters[FL_FRAMES_DECODED] > 0)
        return MORE_CPUS "store the videos with smaller frames or more key frames.";
    if (decodes_files(view->plan))
        return MORE_CPUS "store smaller images.";
    return MORE_CPUS "raise batch_size, or pass columns to load only those that you use.";
#undef MORE_CPUS
}

/* Returns true if some column of the batches becomes a list, with an object for each row. */
static bool hands_over_lists(const fl_plan *plan) {
    for (int i = 0; i < fl_batch_field_count(plan); i++) {
        fl_type type = fl_batch_field_at(plan, i).type;
        if (!fl_type_is_fixed(&type) && !type.even_within_batch)
            return true;
    }
    return false;
}

static const char *advise_on_hand_over(const fl_plan *plan) {
#define HAND_OVER "The bottleneck is handing batches over, in the trainer's own thread: "
    if (hands_over_lists(plan))
        return HAND_OVER "text, bytes, objects and uneven arrays cost time for each row, so pass "
                         "columns to leave them out, or turn them into numbers of one shape.";
    if (fl_batch_field_count(plan) >= MANY_COLUMNS)
        return HAND_OVER "each column costs time, so join columns with Concatenator, or raise "
                         "batch_size.";
    return HAND_OVER "each batch has a fixed cost, so raise batch_size.";
#undef HAND_OVER
}

static fl_cause worst_cause(const fl_engine_report *engine) {
    fl_cause worst = FL_CAUSE_WORKERS;
    for (fl_cause cause = 0; cause < FL_CAUSE_COUNT; cause++)
        if (engine->blame[cause] > engine->blame[worst])
            worst = cause;
    return worst;
}

fl_bottleneck fl_bottleneck_find(const fl_stats_view *view) {
    const fl_stats *stats = view->stats;
    if (stats->batches == 0)
        return (fl_bottleneck){"none", "No batch has been handed over yet."};
    /* The first batch is always waited for. */
    int64_t wait = stats->total_wait - stats->first_wait;
    if ((double)wait < NEGLIGIBLE_WAIT * (double)(stats->elapsed - stats->first_wait))
        return (fl_bottleneck){"trainer",
                               "The bottleneck is the trainer: batches are ready when it asks, so "
                               "nothing in the loader needs to change."};
    int64_t hand_over = stats->total_hand_over - stats->first_hand_over;
    if (2 * hand_over > wait) {
        /* A hand-over needs the GIL, so it is slow while the user's functions hold that. */
        return stats->totals.times[FL_STAGE_CALLBACK] > hand_over
                   ? python
                   : (fl_bottleneck){"hand_over", advise_on_hand_over(view->plan)};
    }
    switch (worst_cause(&view->engine)) {
    case FL_CAUSE_STORAGE: return storage;
    case FL_CAUSE_STEP_EXECUTOR: return python;
    case FL_CAUSE_MEMORY: return memory;
    default: return (fl_bottleneck){"decode", advise_on_workers(view)};
    }
}
