#include "loader/stats.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/numbers.h"
#include "loader/bottleneck.h"

enum { ROWS_IN_REPORT = 5 };

static const char *const stage_names[FL_STAGE_COUNT] = {"read", "decode", "transform", "python"};

/* Each power of two has sixteen buckets, so a percentile is right to within 3%. */
static int bucket_of(int64_t wait) {
    if (wait < 16)
        return (int)fl_max(wait, 0);
    int top = 63 - __builtin_clzll((uint64_t)wait);
    return (top - 3) * 16 + (int)(wait >> (top - 4) & 15);
}

static int64_t middle_of(int bucket) {
    return bucket < 16 ? bucket
                       : (INT64_C(33) + INT64_C(2) * (bucket % 16)) << (bucket / 16 - 1) >> 1;
}

static void list_bad_row(fl_stats *stats, const fl_error *failure) {
    size_t count = FL_VECTOR_COUNT(&stats->bad_rows, int64_t);
    for (size_t i = 0; i < count; i++)
        if (((const int64_t *)stats->bad_rows.data)[i] == failure->row)
            return;
    fl_vector message = {0};
    fl_vector_add_printable(&message, failure->message);
    if (count < FL_MAX_LISTED_ROWS && !message.failed &&
        fl_strings_add(&stats->bad_row_messages, message.data, NULL) == FL_OK)
        fl_vector_add(&stats->bad_rows, &failure->row, sizeof failure->row);
    fl_vector_free(&message);
}

static void count_latest_wait(fl_stats *stats, int64_t wait) {
    if (stats->batches == 1)
        stats->first_wait = wait;
    stats->latest_wait = wait;
    stats->total_wait += wait;
    stats->longest_wait = fl_max(stats->longest_wait, wait);
    stats->waits[bucket_of(wait)]++;
}

void fl_stats_add_hand_over(fl_stats *stats, int64_t time) {
    stats->elapsed += time;
    stats->total_hand_over += time;
    if (stats->batches == 1)
        stats->first_hand_over += time;
    /* The latest wait is taken back, and counted again at its full length. */
    stats->total_wait -= stats->latest_wait;
    stats->waits[bucket_of(stats->latest_wait)]--;
    count_latest_wait(stats, stats->latest_wait + time);
}

void fl_stats_add(fl_stats *stats, const fl_job *job, int64_t wait, int64_t elapsed) {
    stats->batches++;
    stats->elapsed += elapsed;
    count_latest_wait(stats, wait);
    fl_totals_add(&stats->totals, &job->totals);
    int64_t rows = fl_epoch_real_rows(job->epoch, job->step);
    stats->rows += rows;
    for (int64_t slot = 0; job->has_replacements && slot < rows; slot++) {
        const fl_error *cause = fl_job_replacement(job, slot);
        if (!cause)
            continue;
        stats->rows_replaced++;
        list_bad_row(stats, cause);
    }
}

void fl_stats_free(fl_stats *stats) {
    fl_vector_free(&stats->bad_rows);
    fl_strings_free(&stats->bad_row_messages);
}

static double seconds(int64_t time) { return (double)time / FL_SECOND; }

static double per_second(const fl_stats *stats, double amount) {
    return stats->elapsed > 0 ? amount / seconds(stats->elapsed) : 0;
}

static double mib_per_second(const fl_stats *stats) {
    return per_second(stats, (double)stats->totals.counters[FL_BYTES_READ] / FL_MIB);
}

static double wait_percentile(const fl_stats *stats, int64_t percent) {
    int64_t left = fl_divide_up(stats->batches * percent, 100);
    int bucket = 0;
    while ((left -= stats->waits[bucket]) > 0)
        bucket++;
    return seconds(fl_min(middle_of(bucket), stats->longest_wait));
}

static json_t *list_bad_rows(const fl_stats *stats) {
    json_t *list = json_array();
    for (size_t i = 0; i < FL_VECTOR_COUNT(&stats->bad_rows, int64_t); i++) {
        json_t *item =
            json_pack("{s:I, s:s}", "row", (json_int_t)((int64_t *)stats->bad_rows.data)[i],
                      "error", fl_strings_view(&stats->bad_row_messages).items[i]);
        if (json_array_append_new(list, item) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* What one dataset of a phased mix has given. */
typedef struct source_use {
    int64_t rows;
    double epochs;
} source_use;

/* Lists a source_use for each dataset, if the loader's dataset is a phased mix. */
static fl_status list_source_uses(const fl_stats_view *view, fl_vector *uses, fl_error *error) {
    const fl_order *order = fl_epoch_order(view->epoch);
    if (!fl_order_can_be_lengthened(order))
        return FL_OK;
    int64_t count = order->tree->portions.sources, *given = calloc((size_t)count, sizeof *given);
    if (!given)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_epoch_count_sources(view->epoch, view->steps, given, error);
    for (int64_t i = 0; i < count; i++) {
        source_use use = {given[i],
                          (double)given[i] / (double)fl_max(order->tree->parts[i].rows, 1)};
        fl_vector_add(uses, &use, sizeof use);
    }
    free(given);
    return status == FL_OK ? fl_vector_check(uses, error) : status;
}

static json_t *list_sources(const fl_vector *uses) {
    json_t *list = json_array();
    for (size_t i = 0; i < FL_VECTOR_COUNT(uses, source_use); i++) {
        const source_use *use = (const source_use *)uses->data + i;
        json_t *item =
            json_pack("{s:I, s:f}", "rows", (json_int_t)use->rows, "epochs", use->epochs);
        if (json_array_append_new(list, item) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

static char *write_json(const fl_stats_view *view, const fl_vector *uses) {
    const fl_stats *stats = view->stats;
    const int64_t *times = stats->totals.times;
    const fl_workers *workers = view->plan->workers;
    fl_bottleneck bottleneck = fl_bottleneck_find(view);
    // clang-format off
    json_t *root = json_pack(
        "{s:I, s:I, s:I, s:I, s:{s:I, s:I}, s:f, s:f, s:f, s:f, s:{s:f, s:f, s:f, s:f},"
        " s:f, s:{s:f, s:f, s:f, s:f}, s:f, s:{s:i, s:i, s:I}, s:I, s:I, s:I, s:I, s:I, s:I, s:o,"
        " s:o, s:s, s:s}",
        "batches", (json_int_t)stats->batches,
        "rows", (json_int_t)stats->rows,
        "bytes_read", (json_int_t)stats->totals.counters[FL_BYTES_READ],
        "frames_decoded", (json_int_t)stats->totals.counters[FL_FRAMES_DECODED],
        "jpeg_indexes",
            "found", (json_int_t)stats->totals.counters[FL_JPEG_INDEXES_FOUND],
            "built", (json_int_t)stats->totals.counters[FL_JPEG_INDEXES_BUILT],
        "seconds", seconds(stats->elapsed),
        "rows_per_second", per_second(stats, (double)stats->rows),
        "bytes_per_second", per_second(stats, (double)stats->totals.counters[FL_BYTES_READ]),
        "first_batch_seconds", seconds(stats->first_wait),
        "wait_seconds",
            "p50", wait_percentile(stats, 50),
            "p95", wait_percentile(stats, 95),
            "max", seconds(stats->longest_wait),
            "total", seconds(stats->total_wait),
        "hand_over_seconds", seconds(stats->total_hand_over),
        "stage_seconds",
            stage_names[FL_STAGE_READ], seconds(times[FL_STAGE_READ]),
            stage_names[FL_STAGE_DECODE], seconds(times[FL_STAGE_DECODE]),
            stage_names[FL_STAGE_TRANSFORM], seconds(times[FL_STAGE_TRANSFORM]),
            stage_names[FL_STAGE_CALLBACK], seconds(times[FL_STAGE_CALLBACK]),
        "gil_share", fl_lock_share(stats),
        "workers",
            "count", workers ? workers->count : 0,
            "up", workers ? atomic_load(&workers->up) : 0,
            "needed", (json_int_t)bottleneck.workers_needed,
        "threads", (json_int_t)view->pacing->threads,
        "prefetch", (json_int_t)view->pacing->batches,
        "memory_bytes", (json_int_t)view->engine.memory,
        "peak_memory_bytes", (json_int_t)view->engine.peak_memory,
        "memory_limit_bytes", (json_int_t)view->pacing->memory,
        "rows_replaced", (json_int_t)stats->rows_replaced,
        "bad_rows", list_bad_rows(stats),
        "sources", list_sources(uses),
        "bottleneck", bottleneck.name,
        "advice", bottleneck.advice);
    // clang-format on
    char *text = fl_json_write(root, JSON_REAL_PRECISION(9));
    json_decref(root);
    return text;
}

static void write_report(const fl_stats_view *view, const fl_vector *uses, fl_vector *out) {
    const fl_stats *stats = view->stats;
    fl_vector_print(out, "Delivered    %lld rows in %lld batches, in %.2f s\n",
                    (long long)stats->rows, (long long)stats->batches, seconds(stats->elapsed));
    fl_vector_print(out, "Throughput   %.0f rows/s, %.1f MiB/s read\n",
                    per_second(stats, (double)stats->rows), mib_per_second(stats));
    fl_vector_print(out, "First batch  %.3f s\n", seconds(stats->first_wait));
    fl_vector_print(out, "Wait         p50 %.1f ms, p95 %.1f ms, max %.1f ms, total %.2f s\n",
                    1e3 * wait_percentile(stats, 50), 1e3 * wait_percentile(stats, 95),
                    1e3 * seconds(stats->longest_wait), seconds(stats->total_wait));
    fl_vector_print(out, "Hand-over    %.2f s of that wait\n", seconds(stats->total_hand_over));
    fl_vector_print(out, "Per row     ");
    for (int stage = 0; stage < FL_STAGE_COUNT; stage++)
        fl_vector_print(out, "%s %s %.3f ms", stage > 0 ? "," : "", stage_names[stage],
                        1e3 * seconds(stats->totals.times[stage]) / (double)fl_max(stats->rows, 1));
    fl_vector_print(out, "\nMemory       peak %s of %s, with threads=%lld and prefetch=%lld\n",
                    fl_format_size(view->engine.peak_memory).text,
                    fl_format_size(view->pacing->memory).text, (long long)view->pacing->threads,
                    (long long)view->pacing->batches);
    const fl_workers *workers = view->plan->workers;
    if (workers)
        fl_vector_print(out, "Workers      %d of the %d %s up\n", atomic_load(&workers->up),
                        workers->count, workers->class->name);
    for (size_t i = 0; i < FL_VECTOR_COUNT(uses, source_use); i++) {
        const source_use *use = (const source_use *)uses->data + i;
        fl_vector_print(out, "Source %-5zu %lld rows on all ranks so far, %.3g epochs\n", i,
                        (long long)use->rows, use->epochs);
    }
    fl_vector_print(out, "Replaced     %lld rows\n", (long long)stats->rows_replaced);
    fl_names messages = fl_strings_view(&stats->bad_row_messages);
    for (size_t i = 0; i < messages.count && i < ROWS_IN_REPORT; i++)
        fl_vector_print(out, "             %s\n", messages.items[i]);
    if (messages.count > ROWS_IN_REPORT)
        fl_vector_print(out, "             and more, under bad_rows\n");
    fl_vector_print(out, "%s", fl_bottleneck_find(view).advice);
}

fl_status fl_stats_write(const fl_stats_view *view, char **json, char **report, fl_error *error) {
    fl_vector uses = {0}, text = {0};
    char *data = list_source_uses(view, &uses, error) == FL_OK ? write_json(view, &uses) : NULL;
    if (report)
        write_report(view, &uses, &text);
    fl_vector_free(&uses);
    if (!data || text.failed) {
        free(data);
        fl_vector_free(&text);
        return FL_OUT_OF_MEMORY(error);
    }
    *json = data;
    if (report)
        *report = text.data;
    return FL_OK;
}
