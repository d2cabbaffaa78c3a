/* The verb filter(). One pass gives a verdict on each row, and the result takes the rows that
 * passed. With a key, the verdicts are kept in an item log at a bit for each row. An item is a
 * chunk of rows, so that processes can share the pass, and a pass that was stopped can go on. */
#include <stdlib.h>
#include <unistd.h>

#include "base/threads/cancel_scope.h"
#include "column/batch.h"
#include "loader/scan.h"
#include "passes/kept/keeper.h"

/* Goes into the log's name. Change it whenever the chunks, the batches or the items' form do. */
#define FORMAT "verdicts 1"

enum { MOST_CHUNKS = 64 };

typedef struct filtering {
    fl_dataset *verdicts;
    fl_workers *workers;
    int64_t batch_size; /* It is a multiple of 8, so that a chunk starts at a whole byte. */
    uint8_t *bits;      /* A bit for each row, which is set if the row passes. */
    int64_t rows_done;

    /* ---- Only with a key */

    fl_keeper_name name;
    fl_item_log *log;
    int64_t chunk_rows, chunks;
    bool is_known[MOST_CHUNKS];
    fl_error write_failure;
} filtering;

static bool passes(const filtering *self, int64_t row) {
    return self->bits[row / 8] >> row % 8 & 1;
}

/* A batched function's verdicts may depend on its batches, so this depends only on the data. */
static int64_t choose_batch_size(const fl_dataset *verdicts) {
    while (!verdicts->traits.executor && verdicts->child_count > 0)
        verdicts = verdicts->children[0];
    const fl_schema *schema = &verdicts->children[0]->schema;
    fl_names reads = fl_strings_view(&verdicts->reads);
    int64_t row_bytes = 1;
    for (size_t i = 0; i < reads.count; i++) {
        const fl_type *type = fl_schema_type(schema, fl_schema_find(schema, reads.items[i]));
        int64_t guess = type->ndim > 1 ? FL_MIB : type->dtype == FL_BYTES ? verdicts->row_bytes : 0;
        row_bytes += fl_type_is_fixed(type) ? fl_column_row_cost(type, true) : guess;
        row_bytes = fl_min(row_bytes, FL_HUGE_SIZE);
    }
    /* Rows are judged one by one in smaller batches if there are few, so they can be shared out. */
    int64_t most = verdicts->traits.scope == FL_SCOPE_BATCH
                       ? FL_MOST_ROWS_IN_SCAN
                       : fl_min(verdicts->rows / MOST_CHUNKS, FL_MOST_ROWS_IN_SCAN);
    return fl_max(fl_min(64 * FL_MIB / row_bytes, most) / 8 * 8, 8);
}

/* ---- Judging rows */

typedef struct judging {
    filtering *filter;
    int64_t first_row;
    bool only_compares; /* It leaves the bits as they are. */
    int64_t changed_row;
} judging;

static fl_status note_verdicts(void *context, int64_t first, const fl_batch *batch, fl_slots slots,
                               fl_error *error) {
    judging *self = context;
    filtering *filter = self->filter;
    const uint8_t *verdicts = fl_column_slot(fl_batch_column(batch, 0), 0);
    for (int64_t i = 0, row = self->first_row + first; i < batch->rows; i++, row++) {
        if (!self->only_compares)
            filter->bits[row / 8] |= (uint8_t)((verdicts[i] != 0) << row % 8);
        else if ((verdicts[i] != 0) != passes(filter, row))
            self->changed_row = row;
    }
    filter->rows_done += self->only_compares ? 0 : batch->rows;
    return fl_report_progress("Filtering", filter->rows_done, filter->verdicts->rows)
               ? FL_OK
               : fl_check_wanted(error);
}

static fl_status scan_rows(judging *self, int64_t rows, fl_error *error) {
    filtering *filter = self->filter;
    fl_loader_extras extras = fl_one_pass(self->first_row, rows);
    extras.front.workers = self->only_compares ? NULL : filter->workers;
    return fl_scan_run(&(fl_scan){.dataset = filter->verdicts,
                                  .columns = fl_strings_view(&filter->verdicts->schema.names),
                                  .see = note_verdicts,
                                  .context = self,
                                  .batch_size = filter->batch_size,
                                  .extras = &extras},
                       error);
}

static fl_status judge(filtering *self, fl_span rows, fl_error *error) {
    return scan_rows(&(judging){self, rows.start}, rows.length, error);
}

/* ---- Chunks in the cache folder. An item is a chunk's bits, and then their checksum. */

static fl_span rows_of(const filtering *self, int64_t chunk) {
    int64_t start = chunk * self->chunk_rows;
    return (fl_span){start, fl_min(self->chunk_rows, self->verdicts->rows - start)};
}

static fl_bytes bits_of(const filtering *self, int64_t chunk) {
    fl_span rows = rows_of(self, chunk);
    return (fl_bytes){self->bits + rows.start / 8, (size_t)fl_divide_up(rows.length, 8)};
}

static uint64_t checksum_of(const filtering *self, int64_t chunk) {
    fl_bytes bits = bits_of(self, chunk);
    uint64_t seed = fl_hash(self->name.log.key.halves[1], (uint64_t)chunk);
    return fl_hash_bytes(seed, bits.data, bits.size);
}

/* Returns whether the chunk's verdicts are now known. */
static bool read_chunk(filtering *self, int64_t chunk) {
    fl_item_place place;
    if (self->is_known[chunk] || !fl_item_log_find(self->log, chunk, &place))
        return self->is_known[chunk];
    fl_bytes bits = bits_of(self, chunk);
    uint64_t checksum;
    int file = fl_item_log_open_data(self->log);
    self->is_known[chunk] =
        file >= 0 &&
        pread(file, (void *)bits.data, bits.size, place.offset) == (ssize_t)bits.size &&
        pread(file, &checksum, sizeof checksum, place.offset + (int64_t)bits.size) ==
            sizeof checksum &&
        checksum == checksum_of(self, chunk);
    if (file >= 0)
        close(file);
    if (self->is_known[chunk]) {
        self->rows_done += rows_of(self, chunk).length;
        return true;
    }
    memset((void *)bits.data, 0, bits.size);
    fl_item_log_lose(self->log, chunk, place);
    return false;
}

static fl_status make_chunk(filtering *self, int64_t chunk, fl_error *error) {
    FL_TRY(judge(self, rows_of(self, chunk), error));
    self->is_known[chunk] = true;
    fl_item_draft draft = {0};
    fl_bytes bits = bits_of(self, chunk);
    fl_vector_add(&draft.bytes, bits.data, bits.size);
    fl_write_number(&draft.bytes, (int64_t)checksum_of(self, chunk));
    fl_drafted_item item = {chunk, {.size = (uint32_t)draft.bytes.size}};
    fl_vector_add(&draft.items, &item, sizeof item);
    fl_status status = fl_item_log_append(self->log, &draft, &self->write_failure);
    fl_item_draft_free(&draft);
    return status == FL_OK || status == FL_ERROR_IO ? FL_OK
                                                    : fl_error_copy(error, &self->write_failure);
}

/* Leaves the chunk unknown if another process is judging it. */
static fl_status obtain_chunk(filtering *self, int64_t chunk, fl_error *error) {
    int claim;
    if (read_chunk(self, chunk) || !fl_item_log_claim(self->log, &(fl_span){chunk, 1}, &claim))
        return FL_OK;
    fl_item_log_refresh(self->log);
    fl_status status = read_chunk(self, chunk) ? FL_OK : make_chunk(self, chunk, error);
    fl_item_log_release(claim);
    return status;
}

static fl_status obtain_chunks(filtering *self, fl_error *error) {
    for (;;) {
        for (int64_t chunk = 0; chunk < self->chunks; chunk++)
            FL_TRY(obtain_chunk(self, chunk, error));
        if (self->rows_done == self->verdicts->rows)
            return FL_OK;
        fl_report_progress("Filtering", self->rows_done, self->verdicts->rows);
        FL_TRY(fl_sleep(20 * FL_MILLISECOND, error));
        fl_item_log_refresh(self->log);
    }
}

/* ---- Looking for a function that has changed while its key has not */

/* Prefers two neighbours with different verdicts, where a threshold that has moved shows first. */
static fl_span choose_sample(const filtering *self) {
    fl_span sample = {0};
    for (int64_t chunk = 0; chunk < self->chunks; chunk++) {
        fl_span rows = self->is_known[chunk] ? rows_of(self, chunk) : (fl_span){0};
        if (sample.length == 0)
            sample = (fl_span){rows.start, fl_min(rows.length, 2)};
        bool follows_known = chunk > 0 && self->is_known[chunk - 1];
        for (int64_t row = rows.start + !follows_known; row < rows.start + rows.length; row++)
            if (passes(self, row) != passes(self, row - 1))
                return (fl_span){row - 1, 2};
    }
    return sample;
}

/* A random function has not changed, so a difference counts only if many tries repeat it. */
static fl_status check_kept(filtering *self, fl_error *error) {
    enum { TRIES = 12 };
    fl_span rows = choose_sample(self);
    if (rows.length == 0)
        return FL_OK;
    if (fl_dataset_sees_batches(self->verdicts)) {
        int64_t end = fl_round_up(rows.start + rows.length, self->batch_size);
        rows.start = rows.start / self->batch_size * self->batch_size;
        rows.length = fl_min(end, self->verdicts->rows) - rows.start;
    }
    int64_t changed_row = -1;
    for (int tries = 0; tries < TRIES; tries++) {
        judging again = {self, rows.start, .only_compares = true, .changed_row = -1};
        FL_TRY(scan_rows(&again, rows.length, error));
        if (again.changed_row < 0 || (tries > 0 && again.changed_row != changed_row))
            return FL_OK;
        changed_row = again.changed_row;
    }
    fl_keeper_warn_of_change(self->name.key, changed_row);
    return FL_OK;
}

/* ---- The verb */

static void write_label(const void *context, fl_vector *label) {
    const filtering *self = context;
    fl_keeper_write_label(self->verdicts, self->name.key, label);
}

static fl_status open_log(filtering *self, const fl_keep_options *options, fl_error *error) {
    fl_bytes contents = {options->contents, options->contents_size};
    FL_TRY(fl_keeper_name_create(self->verdicts, options->key, contents, &self->name, error));
    self->name.log.key = fl_cache_key_add(self->name.log.key, FORMAT, sizeof FORMAT);
    int64_t rows = self->verdicts->rows;
    self->chunk_rows = fl_round_up(rows / MOST_CHUNKS + 1, self->batch_size);
    self->chunks = fl_divide_up(rows, self->chunk_rows);
    self->log =
        fl_item_log_open(self->name.log, self->chunks, (fl_item_log_labeller){write_label, self});
    return self->log ? FL_OK : FL_OUT_OF_MEMORY(error);
}

static fl_status judge_with_key(filtering *self, const fl_keep_options *options, fl_error *error) {
    FL_TRY(open_log(self, options, error));
    fl_item_log_refresh(self->log);
    for (int64_t chunk = 0; chunk < self->chunks; chunk++)
        read_chunk(self, chunk);
    FL_TRY(check_kept(self, error));
    FL_TRY(obtain_chunks(self, error));
    if (self->write_failure.status != FL_OK)
        fl_warn("%s, so this filter will run again next time", self->write_failure.message);
    return FL_OK;
}

static fl_status take_passing(const filtering *self, fl_dataset *dataset, fl_dataset **out,
                              fl_error *error) {
    fl_dataset *fixed;
    FL_TRY(fl_dataset_fix(dataset, &fixed, error));
    fl_id_builder builder = {0};
    for (int64_t row = 0; row < fixed->rows; row++)
        if (passes(self, row))
            fl_id_builder_add(&builder, row);
    fl_id_list *ids;
    fl_status status = fl_id_builder_finish(&builder, FL_OK, &ids, error);
    if (status == FL_OK)
        status = fl_dataset_take_list(fixed, ids, out, error);
    fl_dataset_release(fixed);
    return status;
}

fl_status fl_dataset_filter(fl_dataset *dataset, fl_dataset *verdicts,
                            const fl_keep_options *options, fl_workers *workers, fl_dataset **out,
                            fl_error *error) {
    filtering self = {.verdicts = verdicts,
                      .workers = workers,
                      .batch_size = choose_batch_size(verdicts),
                      .bits = calloc((size_t)verdicts->rows / 8 + 1, 1)};
    if (!self.bits)
        return FL_OUT_OF_MEMORY(error);
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = &options->monitor});
    fl_status status = options->key ? judge_with_key(&self, options, error)
                                    : judge(&self, (fl_span){0, verdicts->rows}, error);
    if (status == FL_OK)
        status = take_passing(&self, dataset, out, error);
    if (status == FL_OK && (*out)->rows == 0 && verdicts->rows > 0)
        fl_warn("filter kept none of the %lld rows; a function that returns None, as one without "
                "`return` does, keeps nothing",
                (long long)verdicts->rows);
    fl_cancel_scope_swap(before);
    fl_item_log_close(self.log);
    free(self.bits);
    return status;
}
