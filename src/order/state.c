#include "order/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/numbers.h"
#include "base/text.h"
#include "feedline_front.h"
#include "order/buckets/buckets.h"
#include "order/phased/past.h"

enum { ORIGINAL_VERSION = 1, REVISED_VERSION = 2, BUCKETED_VERSION = 3 };

static const char *const shuffle_names[] = {"none", "auto", "global", "window", "local"};

const char *fl_shuffle_name(fl_shuffle shuffle) { return shuffle_names[shuffle]; }

/* The seed and the hash are strings, because many JSON readers round numbers past 2^53. */
static fl_label format_seed(uint64_t seed) {
    fl_label label;
    snprintf(label.text, sizeof label.text, "%" PRIu64, seed);
    return label;
}

static fl_label format_hash(uint64_t hash) {
    fl_label label;
    snprintf(label.text, sizeof label.text, "%016" PRIx64, hash);
    return label;
}

static void write_world_spans(const fl_world_spans *spans, fl_vector *text) {
    for (int i = 0; i < spans->count; i++) {
        const fl_world_span *span = &spans->items[i];
        fl_vector_print(text, "%s[%" PRId64 ", %" PRId64, i > 0 ? ", " : "", span->world_size,
                        span->rows);
        if (span->longer_lanes > 0)
            fl_vector_print(text, ", %" PRId64, span->longer_lanes);
        fl_vector_print(text, "]");
    }
}

/* Writes a JSON object without its closing brace, so that the caller can add keys. */
static void write_keys(const fl_order *order, uint64_t data, const fl_position *position,
                       fl_vector *text) {
    fl_windowing windowing = fl_order_windowing(order, position);
    int version = windowing.tree == order->tree ? ORIGINAL_VERSION : REVISED_VERSION;
    const fl_buckets *buckets = order->bucketing.buckets;
    version = buckets ? BUCKETED_VERSION : version;
    fl_phased_past past = {.digests.data = data};
    if (order->tree->phases)
        past = fl_phased_past_at(order, position);
    fl_vector_print(text,
                    "{\"version\": %d, \"data\": \"%s\", \"rows\": %" PRId64
                    ", \"shuffle\": \"%s\", \"seed\": \"%s\", \"window\": %" PRId64
                    ", \"epoch\": %" PRId64 ", \"position\": %" PRId64 ", \"worlds\": [",
                    version, format_hash(past.digests.data).text, order->rows,
                    fl_shuffle_name(order->shuffle), format_seed(order->seed).text,
                    windowing.window, position->epoch, position->rows);
    write_world_spans(&position->world_spans, text);
    fl_bucket_spans_write(&position->bucket_spans, text);
    fl_vector_print(text, "]");
    if (buckets)
        fl_vector_print(text, ", \"buckets\": \"%s\"", format_hash(buckets->hash).text);
    if (order->tree->phases)
        fl_vector_print(text, ", \"weights\": \"%s\", \"digested\": %" PRId64,
                        format_hash(past.digests.weights).text, past.rows);
}

fl_status fl_state_write(const fl_order *order, uint64_t data, const fl_position *position,
                         char **json, fl_error *error) {
    fl_vector text = {0};
    if (position->is_end) {
        write_keys(order, data, &(fl_position){.epoch = position->epoch + 1}, &text);
        fl_vector_print(&text, ", \"ended\": ");
    }
    write_keys(order, data, position, &text);
    fl_vector_print(&text, position->is_end ? "}}" : "}");
    if (text.failed) {
        fl_vector_free(&text);
        return FL_OUT_OF_MEMORY(error);
    }
    *json = text.data;
    return FL_OK;
}

typedef struct saved_state {
    const char *data, *shuffle, *seed;
    const char *buckets; /* NULL if there are none. */
    const char *weights; /* NULL unless the state is a phased mix's. */
    json_int_t version, rows, window, epoch, position, digested;
    json_t *worlds;
} saved_state;

/* Returns -1 if the key is absent or is not an integer. No number in a valid state is negative. */
static json_int_t number_at(const json_t *root, const char *key) {
    const json_t *value = json_object_get(root, key);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static const char *text_at(const json_t *root, const char *key) {
    return json_string_value(json_object_get(root, key));
}

static fl_status unpack(json_t *root, saved_state *saved, fl_error *error) {
    json_int_t version = number_at(root, "version");
    if (version < 0)
        return FL_REFUSE(error, "this is not a loader's state: it has no version");
    if (version < ORIGINAL_VERSION || version > BUCKETED_VERSION)
        return FL_REFUSE(error,
                         "the state has format version %lld, and Feedline " FL_VERSION
                         " reads versions %d to %d; upgrade Feedline",
                         version, ORIGINAL_VERSION, BUCKETED_VERSION);
    *saved = (saved_state){
        .version = version,
        .data = text_at(root, "data"),
        .shuffle = text_at(root, "shuffle"),
        .seed = text_at(root, "seed"),
        .buckets = text_at(root, "buckets"),
        .weights = text_at(root, "weights"),
        .digested = number_at(root, "digested"),
        .rows = number_at(root, "rows"),
        .window = number_at(root, "window"),
        .epoch = number_at(root, "epoch"),
        .position = number_at(root, "position"),
        .worlds = json_object_get(root, "worlds"),
    };
    if (!saved->data || !saved->shuffle || !saved->seed || saved->rows < 0 || saved->window < 0 ||
        !saved->worlds)
        return FL_REFUSE(
            error, "the state is damaged: it needs data, rows, shuffle, seed, window and worlds");
    return FL_OK;
}

static fl_status match_past(const saved_state *saved, const fl_order *order, fl_error *error) {
    if (!saved->weights || !order->tree->phases)
        return FL_REFUSE(error, "the state is from other data: only %s is a mix with rows=",
                         saved->weights ? "that" : "this");
    if (saved->digested < fl_max(saved->position, 1))
        return FL_DAMAGED_POSITION(error);
    bool has_begun = saved->position > 0 || saved->epoch > 0;
    if (saved->buckets && has_begun && saved->rows != order->rows)
        return FL_REFUSE(error,
                         "the state was saved with bucket_by, so its mix cannot be lengthened or "
                         "shortened without repeating rows; keep rows=%lld",
                         saved->rows);
    fl_phase_digests digests = {strtoull(saved->weights, NULL, 16),
                                strtoull(saved->data, NULL, 16)};
    return fl_phased_past_match((fl_phased_past){saved->digested, digests}, order, error);
}

static fl_status match_data(const saved_state *saved, uint64_t data, const fl_order *order,
                            fl_error *error) {
    if (saved->weights || order->tree->phases)
        return match_past(saved, order, error);
    if (saved->rows != order->rows)
        return FL_REFUSE(error,
                         "the state is from other data: that had %lld rows, and this has %lld",
                         saved->rows, (long long)order->rows);
    if (strcmp(saved->data, format_hash(data).text) != 0)
        return FL_REFUSE(error,
                         "the state is from other data: it has as many rows, but the names or "
                         "sizes of the files differ, or which rows were taken, their order or "
                         "their weights");
    return FL_OK;
}

/* At the start of an epoch, the buckets may change. */
static fl_status match_buckets(const saved_state *saved, const fl_buckets *buckets,
                               fl_error *error) {
    const char *advice = "or go to the start of an epoch with set_epoch";
    if (saved->position == 0 || (!saved->buckets && !buckets))
        return FL_OK;
    if (!saved->buckets || !buckets)
        return FL_REFUSE(error,
                         "the state is from part way through an epoch %s bucket_by, and this "
                         "loader has %s; finish that epoch in the same way, %s",
                         buckets ? "without" : "with", buckets ? "it" : "none", advice);
    if (strcmp(saved->buckets, format_hash(buckets->hash).text) != 0)
        return FL_REFUSE(error,
                         "the state is from other buckets: bucket_by named another column, or that "
                         "column's shapes or values have changed; undo the change, %s",
                         advice);
    return FL_OK;
}

static fl_status match_order(const saved_state *saved, bool any_shuffle, fl_order *order,
                             fl_error *error) {
    int64_t shuffle =
        fl_names_find((fl_names){shuffle_names, FL_COUNT(shuffle_names)}, saved->shuffle);
    if (any_shuffle && (shuffle == FL_SHUFFLE_GLOBAL || shuffle == FL_SHUFFLE_WINDOW))
        order->shuffle = (fl_shuffle)shuffle;
    if (shuffle != order->shuffle)
        return FL_REFUSE(error,
                         "the state was saved with shuffle \"%s\", and this loader has \"%s\"",
                         saved->shuffle, fl_shuffle_name(order->shuffle));
    if (strcmp(saved->seed, format_seed(order->seed).text) != 0)
        return FL_REFUSE(error, "the state was saved with seed=%s, and this loader has seed=%s",
                         saved->seed, format_seed(order->seed).text);
    bool is_revised = saved->version == REVISED_VERSION;
    if (is_revised && fl_order_windowing(order, NULL).tree == order->tree)
        return FL_REFUSE(error, "the state's shuffle follows other blocks than this data has; open "
                                "the data with the same columns as when the state was saved");
    /* An unshuffled order has lanes only if it has a window. Adding a dataset to a phased mix could
     * change that, so the saved window decides. */
    bool decides_lanes = saved->weights && order->shuffle == FL_SHUFFLE_NONE;
    if ((order->window > 0 && saved->window > 0) || decides_lanes)
        *(is_revised ? &order->revised_window : &order->window) =
            fl_min(saved->window, FL_HUGE_SIZE);
    return FL_OK;
}

static bool read_world_span(json_t *array, const fl_order *order, fl_world_span *out) {
    json_int_t world_size, rows, longer_lanes = 0;
    bool is_longer = json_array_size(array) == 3 && fl_order_can_be_lengthened(order);
    if (json_unpack(array, is_longer ? "[III!]" : "[II!]", &world_size, &rows, &longer_lanes) != 0)
        return false;
    *out = (fl_world_span){world_size, rows, longer_lanes};
    return world_size <= FL_HUGE_SIZE && longer_lanes >= 0 && longer_lanes < world_size &&
           rows >= (longer_lanes == 0);
}

static bool read_position(const saved_state *saved, const fl_order *order, fl_position *position) {
    size_t count = json_array_size(saved->worlds);
    if (saved->epoch < 0 || saved->epoch > FL_HUGE_SIZE || saved->position < 0 ||
        saved->position >= order->rows + fl_order_can_be_lengthened(order) ||
        !json_is_array(saved->worlds) || count > FL_MAX_WORLD_SPANS)
        return false;
    *position = (fl_position){.epoch = saved->epoch, .rows = saved->position};
    if (saved->buckets && saved->position > 0)
        return fl_bucket_spans_read(saved->worlds, &position->bucket_spans);
    position->world_spans.count = (int)count;
    int64_t taken = 0;
    for (size_t i = 0; i < count; i++) {
        fl_world_span *span = &position->world_spans.items[i];
        if (!read_world_span(json_array_get(saved->worlds, i), order, span) ||
            fl_size_product(span->world_size, span->rows) > saved->position)
            return false;
        taken += fl_world_span_rows(*span);
    }
    return taken == (fl_order_has_lanes(order) ? saved->position : 0);
}

static fl_status parse(const char *json, json_t **root, fl_error *error) {
    json_error_t problem;
    FL_TRY(fl_json_parse(fl_bytes_of(json), 0, root, &problem, error));
    return *root ? FL_OK : FL_REFUSE(error, "this is not a loader's state: %s", problem.text);
}

static fl_status read_keys(json_t *object, const fl_state_terms *terms, fl_order *order,
                           fl_position *position, fl_error *error) {
    saved_state saved;
    FL_TRY(unpack(object, &saved, error));
    FL_TRY(match_data(&saved, terms->data, order, error));
    FL_TRY(match_buckets(&saved, order->bucketing.buckets, error));
    bool takes_order = !(terms->any_order_at_start && saved.position == 0);
    if (takes_order)
        FL_TRY(match_order(&saved, terms->any_shuffle, order, error));
    if (!read_position(&saved, order, position))
        return FL_DAMAGED_POSITION(error);
    position->keeps_original_tree = takes_order && saved.version == ORIGINAL_VERSION;
    position->is_end = position->rows == order->rows;
    return FL_OK;
}

/* Reads a state from the end of a phased mix. A longer mix goes on with the same epoch. Any other
 * mix begins the next epoch, so its order may differ in whatever a new epoch allows. */
static fl_status read_end(json_t *root, json_t *ended, const fl_state_terms *terms, fl_order *order,
                          fl_position *position, fl_error *error) {
    if (order->rows > number_at(ended, "rows"))
        return read_keys(ended, terms, order, position, error);
    fl_order original = *order;
    fl_status status = fl_order_can_be_lengthened(order)
                           ? read_keys(ended, terms, order, position, error)
                           : FL_DECLINED;
    position->is_end = true;
    if (status == FL_OK || (status != FL_DECLINED && !terms->any_order_at_start))
        return status;
    *order = original;
    return read_keys(root, terms, order, position, error);
}

fl_status fl_state_read(const char *json, const fl_state_terms *terms, fl_order *order,
                        fl_position *position, fl_error *error) {
    json_t *root;
    FL_TRY(parse(json, &root, error));
    json_t *ended = json_object_get(root, "ended");
    fl_status status = ended ? read_end(root, ended, terms, order, position, error)
                             : read_keys(root, terms, order, position, error);
    json_decref(root);
    return status;
}

fl_status fl_state_position(const char *json, int64_t *epoch, int64_t *rows, fl_error *error) {
    json_t *root;
    FL_TRY(parse(json, &root, error));
    int64_t saved_epoch = number_at(root, "epoch"), saved_rows = number_at(root, "position");
    json_decref(root);
    if (saved_epoch < 0 || saved_rows < 0)
        return FL_REFUSE(error, "this is not a loader's state: it has no epoch and position");
    *epoch = saved_epoch;
    *rows = saved_rows;
    return FL_OK;
}

fl_status fl_state_unfinished_run(const char *json, int64_t rows, int64_t *epoch, fl_error *error) {
    json_t *root;
    FL_TRY(parse(json, &root, error));
    const json_t *ended = json_object_get(root, "ended");
    const json_t *run = ended && rows > number_at(ended, "rows") ? ended : root;
    int64_t position = number_at(run, "position");
    bool can_be_lengthened = text_at(run, "weights") && !text_at(run, "buckets");
    *epoch = can_be_lengthened && position > 0 && position < rows ? number_at(run, "epoch") : -1;
    json_decref(root);
    return FL_OK;
}

fl_status fl_state_at_epoch(const char *json, int64_t epoch, char **out, fl_error *error) {
    if (epoch < 0)
        return FL_REFUSE(error, "there is no epoch %lld", (long long)epoch);
    FL_TRY(fl_state_position(json, &(int64_t){0}, &(int64_t){0}, error));
    json_t *root;
    FL_TRY(parse(json, &root, error));
    json_object_del(root, "ended");
    bool is_set = json_object_set_new(root, "epoch", json_integer(epoch)) == 0 &&
                  json_object_set_new(root, "position", json_integer(0)) == 0 &&
                  json_object_set_new(root, "worlds", json_array()) == 0;
    char *text = is_set ? fl_json_write(root, 0) : NULL;
    json_decref(root);
    if (!text)
        return FL_OUT_OF_MEMORY(error);
    *out = text;
    return FL_OK;
}
