#include "engine/pacing.h"

#include "base/machine.h"
#include "base/numbers.h"
#include "io/storage.h"
#include "plan/row_cost.h"

/* A heavy row takes a core about a millisecond, so each reader per engine thread hides about a
 * millisecond of latency. */
enum { READERS_PER_THREAD = 16, MIN_READERS = 32, MAX_READERS = 256 };
enum { REMOTE_READERS_PER_THREAD = 48 };

/* A step needs about this much to work on one heavy row. */
#define MIN_WORKING_MEMORY FL_MIB
/* A larger value may not use the budget's overflow, so that a batch of huge rows is an error. */
#define LARGEST_SMALL_VALUE FL_MIB
/* The results of a call in a worker process should stay in the CPU's cache until they are read. */
#define BYTES_IN_CALL (4 * FL_MIB)
#define BYTES_IN_BUNDLE FL_MIB
#define BYTES_IN_STASH (4 * FL_MIB)

/* The admitted runs that keep a thread busy: one running, and the others being read or waiting. */
enum { RUNS_PER_THREAD = 4 };

/* The memory that uneven arrays of two or more dimensions take cannot be foreseen. */
static bool has_uneven_arrays(const fl_plan *plan) {
    for (int i = 0; i < fl_plan_variable_count(plan); i++) {
        const fl_variable *variable = fl_plan_variable(plan, i);
        if (variable->used && !variable->dense && variable->type.ndim >= 2)
            return true;
    }
    return false;
}

/* Returns how many batches to keep in flight if they are small. A few even out their timing. Many
 * threads need more, so that each has full bundles to work on. */
static int64_t small_batches_wanted(const fl_plan *plan, int64_t threads, int64_t batch_rows) {
    int64_t rows = threads * RUNS_PER_THREAD * FL_MOST_ROWS_IN_BUNDLE;
    int64_t for_bundles = fl_min(fl_divide_up(rows, batch_rows), threads);
    return has_uneven_arrays(plan) ? 4 : fl_max(4, for_bundles);
}

/* Returns enough batches that the next one's reads are in flight while this one is decoded. */
static int64_t batches_wanted(const fl_pacing *pacing, const fl_plan *plan, int64_t batch_rows) {
    int64_t runs = pacing->runs - (plan->most_ranges > 0 ? 0 : pacing->readers);
    int64_t to_cover_reads = fl_divide_up(runs, batch_rows) + 1;
    int64_t if_small = small_batches_wanted(plan, pacing->threads, batch_rows);
    return fl_max(to_cover_reads, fl_min(if_small, 128 * FL_MIB / pacing->batch_bytes));
}

/* Bundles must be small enough that there are several for each thread. A lone batch needs
 * even more of them, since threads stand idle while its last bundles are finished. */
static void pace_bundles(fl_pacing *pacing, int64_t batch_rows) {
    int64_t runs = RUNS_PER_THREAD * pacing->threads;
    int64_t rows =
        pacing->batches > 1 ? fl_size_product(pacing->batches, batch_rows) : batch_rows / 4;
    pacing->bundle = (fl_bundle_limits){
        .rows = fl_clamp(rows / runs, 1, FL_MOST_ROWS_IN_BUNDLE),
        .bytes = fl_min(pacing->read_ahead / pacing->runs, BYTES_IN_BUNDLE),
    };
    pacing->stash_bytes = fl_min(pacing->read_ahead / runs, BYTES_IN_STASH);
}

/* Returns the most threads that the steps' own executors have on any one route. */
static int64_t count_step_threads(const fl_plan *plan) {
    int64_t most = 0;
    for (int64_t leaf = 0; leaf < plan->dataset->leaves; leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        int64_t step_threads = 0;
        for (int i = 0; i < fl_route_length(route); i++) {
            int executor = fl_route_operation(route, i)->executor;
            step_threads +=
                executor == FL_ENGINE_THREADS ? 0 : fl_plan_executor(plan, executor)->threads;
        }
        most = fl_max(most, step_threads);
    }
    return most;
}

/* A call needs enough rows that its fixed cost, such as taking an interpreter's lock, is a small
 * part of it. A call in a worker process costs more, so it gets more rows if they are small. */
static fl_call_size choose_call_size(const fl_plan *plan, int64_t threads) {
    enum { ROWS_IN_CALL = 16, LIGHT_ROWS_IN_CALL = 256, CALLS_FOR_THREAD = 4 };
    if (!plan->workers)
        return (fl_call_size){CALLS_FOR_THREAD * threads, ROWS_IN_CALL};
    bool is_light = true;
    for (int64_t leaf = 0; leaf < plan->dataset->leaves; leaf++)
        is_light &= !fl_plan_route(plan, leaf)->is_heavy;
    for (int i = 0; i < fl_plan_variable_count(plan); i++)
        is_light &= fl_plan_variable(plan, i)->dense || fl_plan_variable(plan, i)->type.ndim < 2;
    int64_t rows_that_fit = BYTES_IN_CALL / fl_max(fl_plan_row_costs(plan).likely, 1);
    if (is_light)
        return (fl_call_size){plan->workers->count, fl_clamp(rows_that_fit, 1, LIGHT_ROWS_IN_CALL)};
    return (fl_call_size){CALLS_FOR_THREAD * fl_max(threads, plan->workers->count),
                          fl_clamp(rows_that_fit, 1, ROWS_IN_CALL)};
}

static bool has_barrier(const fl_plan *plan) {
    for (int64_t leaf = 0; leaf < plan->dataset->leaves; leaf++)
        for (int i = 0; i < fl_route_length(fl_plan_route(plan, leaf)); i++)
            if (fl_route_operation(fl_plan_route(plan, leaf), i)->barrier != FL_NONE)
                return true;
    return false;
}

/* Returns how many batches it takes to keep the steps' own threads, or the workers, busy. */
static int64_t batches_for_executors(const fl_plan *plan, fl_call_size size, int64_t batch_rows) {
    const fl_workers *workers = plan->workers;
    if (!workers)
        return count_step_threads(plan) + (plan->last_executor != FL_NONE) + 1;
    if (fl_workers_make_batches(workers))
        return workers->threads;
    if (has_barrier(plan) || plan->last_executor != FL_NONE)
        return workers->count + 2;
    return fl_divide_up(workers->threads * fl_rows_in_call(size, batch_rows), batch_rows) + 1;
}

static void pace_blocks(fl_pacing *pacing, const fl_plan *plan, const fl_order *order,
                        int64_t spare) {
    bool scattered = false;
    for (int64_t leaf = 0; leaf < plan->dataset->leaves; leaf++)
        scattered |= fl_plan_route(plan, leaf)->scattered;
    fl_windowing windowing = fl_order_windowing(order, NULL);
    fl_block_counts counts = fl_shuffle_tree_count_blocks(windowing.tree, windowing.window, 1);
    int64_t window = counts.rows_in_window;
    /* A scan by id has no tree of blocks, so only the dataset can say whether it jumps about. */
    bool returns_to_blocks = window > 0 ? counts.is_scattered : plan->dataset->scatters;
    int64_t working =
        32 * FL_MIB + 16 * FL_MIB * pacing->threads + (scattered ? pacing->read_ahead : 0);
    int64_t in_flight = pacing->batches * order->batch_size;
    pacing->blocks = (fl_block_policy){
        .memory = fl_max(spare - working, spare / 2),
        .patience = fl_max(window, windowing.tree->patience) + in_flight,
        .rows_come_once = !plan->dataset->repeats,
        .keeps_all = scattered || returns_to_blocks ||
                     (order->rows <= window * order->world_size &&
                      (order->world_size == 1 || order->shuffle != FL_SHUFFLE_WINDOW)),
    };
    pacing->look_ahead = scattered ? 0 : fl_divide_up(window, order->batch_size);
}

/* A shuffle finishes with all the blocks of a window at about the same time. Returns the bytes that
 * are freed then, and that the blocks of a later window will soon need. */
static int64_t bytes_in_turnover(const fl_pacing *pacing, const fl_plan *plan,
                                 const fl_order *order) {
    int64_t row_bytes = 0;
    for (int64_t leaf = 0; leaf < plan->dataset->leaves; leaf++)
        row_bytes = fl_max(row_bytes, fl_plan_route(plan, leaf)->row_bytes);
    int64_t rows = fl_size_product(pacing->look_ahead, order->batch_size);
    return fl_min(fl_size_product(rows, row_bytes), pacing->blocks.memory);
}

/* The buffers of every batch in flight may be idle at once, and so may those of the two batches
 * that a trainer sometimes holds. */
static int64_t bytes_of_idle_batches(const fl_pacing *pacing, int64_t batch_bytes) {
    return fl_size_product(pacing->batches + 2, batch_bytes);
}

static int64_t bytes_of_batch(const fl_plan *plan, int64_t rows, int64_t row_cost) {
    return fl_size_product(rows, row_cost + fl_route_maker_row_cost(plan));
}

/* Returns the lowest memory limit that is accepted. The three needs are not added up, because a
 * batch's text may lie inside its blocks. The number of threads plays no part, so a limit that is
 * accepted on one machine is accepted on all. */
static int64_t least_memory(const fl_plan *plan, int64_t rows, fl_row_costs row,
                            fl_block_costs blocks) {
    int64_t columns = bytes_of_batch(plan, rows, row.columns);
    int64_t row_bytes = plan->most_ranges > 0 ? plan->dataset->row_bytes : 0;
    int64_t for_work = columns + row_bytes + blocks.largest + MIN_WORKING_MEMORY;
    int64_t for_blocks = columns + blocks.of_row;
    int64_t for_contents = bytes_of_batch(plan, rows, row.sure);
    return fl_max(for_work, fl_max(for_blocks, for_contents));
}

fl_status fl_pacing_choose(const fl_loader_options *options, const fl_plan *plan,
                           const fl_order *order, int64_t ranks_on_machine, fl_pacing *out,
                           fl_error *error) {
    int64_t usual_memory = fl_machine_memory() / ranks_on_machine / 4;
    fl_pacing pacing = {
        .memory = options->memory_limit == FL_AUTO ? usual_memory : options->memory_limit,
        .threads =
            options->threads == FL_AUTO ? fl_machine_cpus(ranks_on_machine) : options->threads,
    };
    fl_row_costs row = fl_plan_row_costs(plan);
    fl_block_costs blocks = fl_plan_block_costs(plan);
    pacing.overflow_memory = usual_memory;
    pacing.largest_in_overflow = fl_max(LARGEST_SMALL_VALUE, blocks.largest);
    int64_t batch_rows = fl_order_most_rows(order);
    int64_t batch_bytes = bytes_of_batch(plan, batch_rows, row.likely);
    int64_t least = least_memory(plan, batch_rows, row, blocks);
    if (pacing.memory < least)
        return FL_REFUSE(
            error,
            "memory_limit is %s%s, but a batch of %lld rows%s needs at least %s; raise "
            "memory_limit or lower batch_size",
            fl_format_size(pacing.memory).text,
            options->memory_limit == FL_AUTO ? " by default" : "", (long long)batch_rows,
            blocks.largest > 0 ? ", with a block of the data," : "", fl_format_size(least).text);

    int64_t step_threads = plan->workers ? plan->workers->threads : count_step_threads(plan);
    pacing.call_size = choose_call_size(plan, pacing.threads);
    pacing.readers = fl_clamp(READERS_PER_THREAD * pacing.threads, MIN_READERS, MAX_READERS);
    if (plan->is_remote)
        pacing.readers = fl_min(REMOTE_READERS_PER_THREAD * (pacing.threads + 1),
                                fl_storage_most_remote_reads());
    pacing.runs = pacing.readers + RUNS_PER_THREAD * pacing.threads + 2 * step_threads;

    pacing.batch_bytes = batch_bytes;
    int64_t wanted = options->prefetch != FL_AUTO
                         ? options->prefetch
                         : fl_max(batches_wanted(&pacing, plan, batch_rows),
                                  batches_for_executors(plan, pacing.call_size, batch_rows));
    /* Two finished batches may be on their way to a device before they are handed over. */
    wanted += options->prefetch == FL_AUTO && options->defer_scaling ? 2 : 0;
    pacing.batches = fl_clamp(pacing.memory / 4 * 3 / batch_bytes, 1, wanted);
    int64_t spare = pacing.memory - pacing.batches * batch_bytes;
    pacing.read_ahead = fl_min(spare / 4, 512 * FL_MIB);
    pace_bundles(&pacing, batch_rows);
    pace_blocks(&pacing, plan, order, spare);
    pacing.blocks.rows_come_once &= !options->replace_bad_rows;
    pacing.idle_memory = bytes_of_idle_batches(&pacing, batch_bytes) +
                         fl_max(64 * FL_MIB, 16 * FL_MIB * pacing.threads) +
                         bytes_in_turnover(&pacing, plan, order);
    *out = pacing;
    return FL_OK;
}

int64_t fl_pacing_idle_memory(const fl_pacing *pacing, int64_t batch_bytes) {
    int64_t unforeseen = fl_max(batch_bytes - pacing->batch_bytes, 0);
    return pacing->idle_memory + bytes_of_idle_batches(pacing, unforeseen);
}

fl_pacing fl_pacing_tighten(const fl_pacing *pacing, int level) {
    fl_pacing tight = *pacing;
    int shift = level >= FL_ROW_BY_ROW ? 62 : 2 * level;
    tight.batches = fl_max(pacing->batches >> shift, 1);
    tight.runs = fl_max(pacing->runs >> shift, 1);
    tight.read_ahead = pacing->read_ahead >> shift;
    /* Blocks are the most expensive thing to lose, so their share shrinks slowly. */
    tight.blocks.memory =
        level >= FL_ROW_BY_ROW ? 1 : pacing->blocks.memory - level * (pacing->blocks.memory / 8);
    tight.look_ahead = level > 0 ? 0 : pacing->look_ahead;
    if (level > 0) {
        tight.bundle.rows = 1;
        tight.stash_bytes = 0;
    }
    /* A reused buffer may be larger than asked for, and whether a row fits must not be luck. */
    if (level >= FL_ROW_BY_ROW)
        tight.idle_memory = 0;
    return tight;
}
