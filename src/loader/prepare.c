/* The work that a loader does before its first batch, and the warnings that depend on its ranks. */
#include "base/numbers.h"
#include "dataset/delivery.h"
#include "loader/loader.h"
#include "loader/read_estimate.h"
#include "order/buckets/steps.h"

enum { MOST_TIMES_USEFUL_BYTES = 3 };

static fl_block_counts count_blocks(const fl_order *order) {
    fl_windowing windowing = fl_order_windowing(order, NULL);
    return fl_shuffle_tree_count_blocks(windowing.tree, windowing.window, order->world_size);
}

static void warn_of_small_window(fl_loader *loader, const fl_order *order) {
    fl_block_counts counts = count_blocks(order);
    if (!fl_shuffle_has_lanes(order->shuffle) ||
        counts.blocks_in_window >= fl_min(FL_FEWEST_BLOCKS_THAT_MIX, counts.blocks))
        return;
    fl_vector *warning = fl_loader_warn(loader, FL_WARNING_SMALL_WINDOW);
    if (warning)
        fl_vector_print(warning,
                        "the shuffle window holds only %lld of the data's %lld blocks, so batches "
                        "will be poorly mixed if the data is sorted; pass shuffle=\"global\" or "
                        "write the data in smaller blocks",
                        (long long)counts.blocks_in_window, (long long)counts.blocks);
}

static bool keeps_rows_to_itself(const fl_plan *plan) {
    for (int64_t leaf = 0; leaf < plan->dataset->leaves; leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        for (int i = 0; i < fl_route_length(route); i++) {
            const fl_operation *operation = fl_route_operation(route, i);
            if (fl_operation_step(operation)->class->has_row &&
                !operation->traits->shares_kept_rows)
                return true;
        }
    }
    return false;
}

static void warn_of_cache_misses(fl_loader *loader, const fl_order *order) {
    bool rows_move = order->shuffle == FL_SHUFFLE_GLOBAL || order->shuffle == FL_SHUFFLE_WINDOW;
    fl_vector *warning =
        rows_move && order->world_size > 1 && keeps_rows_to_itself(loader->settings.job.plan)
            ? fl_loader_warn(loader, FL_WARNING_CACHE_MISSES)
            : NULL;
    if (warning)
        fl_vector_print(warning,
                        "each of the %lld ranks has a cache of its own and gets other rows in each "
                        "epoch, so each will make and keep them all; %s",
                        (long long)order->world_size,
                        order->bucketing.buckets ? "give cache() a key" : "pass shuffle=\"local\"");
}

fl_status fl_loader_share_out(fl_loader *loader, const fl_ranks *ranks, fl_rank_share *share,
                              fl_error *error) {
    fl_order *order = &share->order;
    *order = loader->order;
    order->rank = ranks->rank;
    order->world_size = ranks->world_size;
    if (order->bucketing.buckets)
        FL_TRY(fl_bucketing_plan(order, error));
    else if (order->tail == FL_TAIL_DROP && order->rows < order->world_size * order->batch_size)
        return FL_REFUSE(
            error,
            "drop_last=True would drop all %lld rows, since one step takes %lld; lower "
            "batch_size or pass pad_last=True instead",
            (long long)order->rows, (long long)(order->world_size * order->batch_size));
    warn_of_small_window(loader, order);
    warn_of_cache_misses(loader, order);
    FL_TRY(fl_pacing_choose(&loader->options, loader->settings.job.plan, order, ranks->on_machine,
                            &share->pacing, error));
    share->steps = 0;
    return order->bucketing.buckets ? FL_OK : fl_order_steps(order, &share->steps, error);
}

/* Returns a round memory limit that holds a window of this size. The next window's blocks start to
 * arrive before the last of this one's have gone, so there must be room for half as much again. */
static int64_t limit_for_window(const fl_loader *loader, int64_t window_bytes) {
    int64_t bytes = window_bytes + window_bytes / 2;
    fl_loader_options options = loader->options;
    fl_pacing pacing = loader->settings.pacing;
    while (pacing.blocks.memory < bytes && pacing.memory < FL_HUGE_SIZE / 2) {
        options.memory_limit = fl_round_up(pacing.memory + pacing.memory / 8, FL_MIB);
        if (fl_pacing_choose(&options, loader->settings.job.plan, &loader->order,
                             loader->ranks.on_machine, &pacing, NULL) != FL_OK)
            break;
    }
    return pacing.memory;
}

static void warn_of_large_window(fl_loader *loader) {
    const fl_order *order = &loader->order;
    const fl_plan *plan = loader->settings.job.plan;
    int64_t row_bytes = 0;
    for (int64_t leaf = 0; leaf < plan->dataset->leaves; leaf++)
        row_bytes = fl_max(row_bytes, fl_plan_route(plan, leaf)->row_bytes);
    int64_t bytes = fl_size_product(count_blocks(order).stored_rows_in_window, row_bytes);
    fl_vector *warning =
        fl_shuffle_has_lanes(order->shuffle) && bytes > loader->settings.pacing.blocks.memory
            ? fl_loader_warn(loader, FL_WARNING_SLOW_SHUFFLE)
            : NULL;
    if (warning)
        fl_vector_print(warning,
                        "the shuffle window takes %s, but memory_limit leaves %s for it, so blocks "
                        "will be read many times over; raise memory_limit to \"%lldMiB\", or call "
                        "materialize() on the dataset",
                        fl_format_size(bytes).text,
                        fl_format_size(loader->settings.pacing.blocks.memory).text,
                        (long long)(limit_for_window(loader, bytes) / FL_MIB));
}

static void warn_of_wasted_reads(fl_loader *loader) {
    const fl_job_settings *job = &loader->settings.job;
    const fl_block_policy *blocks = &loader->settings.pacing.blocks;
    fl_read_estimate bytes = fl_loader_estimate_reads(job->plan, &loader->order);
    bool reads_only_once = !job->maker->follows_routes ||
                           (blocks->keeps_all && bytes.stored <= (double)blocks->memory);
    if (reads_only_once || !bytes.has_choice || bytes.read < (double)FL_MIB ||
        bytes.read <= MOST_TIMES_USEFUL_BYTES * bytes.useful)
        return;
    fl_vector *warning = fl_loader_warn(loader, FL_WARNING_WASTED_READS);
    if (warning)
        fl_vector_print(
            warning,
            "the chosen rows are spread over blocks that must be read whole, so each "
            "epoch will read up to %.1f times the bytes that it uses; call materialize() "
            "on the chosen rows to store them together",
            bytes.read / bytes.useful);
}

static void warn_of_scattered_rows(fl_loader *loader, const fl_route *route) {
    bool has_buckets = loader->order.bucketing.buckets != NULL;
    fl_vector *warning = fl_loader_warn(loader, FL_WARNING_SLOW_SHUFFLE);
    if (warning)
        fl_vector_print(warning,
                        "%s this data needs %s of it in memory, or it reads a block for each row; "
                        "%s or raise memory_limit",
                        has_buckets ? "bucket_by on" : "a global shuffle of",
                        fl_format_size(route->resident_bytes).text,
                        has_buckets ? "call materialize() on the dataset"
                                    : "pass shuffle=\"window\"");
}

/* Returns true if the loader's order keeps the rows of each block together. */
static bool follows_blocks(const fl_order *order) {
    return fl_shuffle_has_lanes(order->shuffle) && !count_blocks(order).is_scattered;
}

static fl_status warm_up(const fl_loader *loader, const fl_route *route, fl_error *error) {
    if (route->source->class->warm_up)
        FL_TRY(route->source->class->warm_up(route->source, error));
    /* Actors run the steps themselves, and one batch is not worth preparing for. */
    fl_workers *workers = loader->settings.job.plan->workers;
    if (fl_workers_make_batches(workers) || loader->order.rows <= loader->order.batch_size)
        return FL_OK;
    if (route->source->class->make_rows)
        FL_TRY(route->source->class->make_rows(route->source, loader->order.rows, workers, error));
    for (int i = 0; i < fl_route_length(route); i++) {
        const fl_step *step = fl_operation_step(fl_route_operation(route, i));
        if (step->class->warm_up)
            FL_TRY(step->class->warm_up(step, loader->order.rows, workers, error));
    }
    return FL_OK;
}

static fl_status check_delivery(fl_loader *loader, fl_error *error) {
    const fl_plan *plan = loader->settings.job.plan;
    fl_vector text = {0};
    fl_status status = FL_OK;
    for (int64_t leaf = 0; leaf < plan->dataset->leaves && status == FL_OK; leaf++) {
        fl_delivery delivery = {plan->dataset, leaf, fl_plan_route(plan, leaf)->source,
                                &plan->outputs};
        status = fl_delivery_check(&delivery, &text, error);
    }
    fl_vector *warning = text.size > 0 ? fl_loader_warn(loader, FL_WARNING_DELIVERY) : NULL;
    if (warning)
        fl_vector_print(warning, "%s", (const char *)text.data);
    fl_vector_free(&text);
    return status;
}

fl_status fl_loader_prepare(fl_loader *loader, fl_error *error) {
    const fl_plan *plan = loader->settings.job.plan;
    const fl_pacing *pacing = &loader->settings.pacing;
    FL_TRY(check_delivery(loader, error));
    for (int64_t leaf = 0; leaf < plan->dataset->leaves; leaf++)
        FL_TRY(warm_up(loader, fl_plan_route(plan, leaf), error));
    FL_TRY(fl_loader_choose_table_maker(loader, error));
    warn_of_wasted_reads(loader);
    warn_of_large_window(loader);
    bool needs_all_blocks = !follows_blocks(&loader->order);
    for (int64_t leaf = 0;
         loader->settings.job.maker->follows_routes && leaf < plan->dataset->leaves; leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        const fl_source *source = route->source;
        if (!route->scattered)
            continue;
        if (needs_all_blocks && route->resident_bytes > pacing->blocks.memory)
            warn_of_scattered_rows(loader, route);
        int64_t threads = fl_clamp(pacing->memory / fl_max(route->largest_block, 1), 1,
                                   source->is_remote ? 16 : pacing->threads + 1);
        for (int i = 0; source->class->prepare && i < route->ranges; i++)
            FL_TRY(source->class->prepare(source, route->read_columns[i], threads, pacing->memory,
                                          error));
    }
    return FL_OK;
}
