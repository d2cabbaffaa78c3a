/* Reads rows of tokens into a batch, as int64. */
#include "base/input_limits.h"
#include "sources/tokens/internal.h"

static const fl_token_layout *layout_of(const fl_token_source *self, fl_token_place place) {
    return &self->shards[place.shard].layout;
}

static fl_span bytes_of(const fl_token_source *self, fl_token_place place) {
    const fl_token_layout *layout = layout_of(self, place);
    int64_t width = fl_dtype_size(layout->dtype);
    return (fl_span){layout->offset + place.tokens.start * width, place.tokens.length * width};
}

static fl_status reserve(const fl_token_source *self, const fl_source_work *work, int64_t index,
                         fl_token_place place, int64_t **tokens, fl_error *error) {
    FL_TRY(fl_limit_check(FL_LIMIT_ROW, bytes_of(self, place).length, "its size", error));
    return fl_column_reserve(work->columns[0], work->slots[index], &place.tokens.length,
                             (void **)tokens, error);
}

/* ---- Remote files */

fl_range fl_token_plan(const fl_source *source, int column, int64_t row, bool scattered) {
    const fl_token_source *self = (const fl_token_source *)source;
    const int64_t *starts = source->block_starts.data;
    int64_t blocks = (int64_t)FL_VECTOR_COUNT(&source->block_starts, int64_t);
    int64_t block = fl_find_start(starts, blocks, row);
    int64_t first = scattered ? row : starts[block];
    int64_t last = scattered ? row : (block + 1 < blocks ? starts[block + 1] : source->rows) - 1;
    fl_token_place place = fl_token_row_place(self, first);
    fl_span head = bytes_of(self, place), tail = bytes_of(self, fl_token_row_place(self, last));
    int64_t length = fl_max(tail.start + tail.length - head.start, 0);
    return (fl_range){.object = length > 0 ? place.shard : FL_NO_OBJECT,
                      .offset = head.start,
                      .length = length,
                      .block = first == last ? FL_UNSHARED : block,
                      .uses = last - first + 1};
}

static fl_status copy_fetched(const fl_token_source *self, const fl_source_work *work,
                              fl_error *error) {
    int64_t row = work->rows[work->done], *tokens;
    fl_token_place place = fl_token_row_place(self, row);
    FL_TRY(reserve(self, work, work->done, place, &tokens, error));
    fl_span bytes = bytes_of(self, place);
    if (bytes.length == 0)
        return FL_OK;
    fl_range range = fl_token_plan(&self->base, 0, row, work->scattered);
    int64_t offset = bytes.start - range.offset;
    if (offset < 0 || offset + bytes.length > range.length)
        return FL_FAIL(error, FL_ERROR_DATA, "its index is damaged");
    return fl_tokens_widen(layout_of(self, place), work->bytes[work->done]->data + offset,
                           place.tokens.length, tokens, error);
}

/* ---- Local files. A row is read into the end of its own cell, and widened there. */

enum { ROWS_IN_FLIGHT = 128 };

void fl_token_read_aim(const fl_token_source *self, fl_token_read *read, int64_t *tokens) {
    fl_span bytes = bytes_of(self, read->place);
    read->tokens = tokens;
    read->bytes =
        (fl_small_read){.file = read->place.shard,
                        .object = fl_token_shard_object(self, read->place.shard),
                        .offset = bytes.start,
                        .data = (uint8_t *)(tokens + read->place.tokens.length) - bytes.length,
                        .size = (size_t)bytes.length};
}

static fl_status start_row(const fl_token_source *self, fl_source_work *work, int64_t index,
                           fl_read_series *series, fl_token_read *row, fl_error *error) {
    int64_t *tokens;
    FL_TRY(reserve(self, work, index, row->place, &tokens, error));
    fl_token_read_aim(self, row, tokens);
    row->has_arrived = fl_read_series_try(series, &row->bytes);
    work->bytes_read += (int64_t)row->bytes.size;
    return FL_OK;
}

fl_status fl_token_read_finish(const fl_token_source *self, fl_read_series *series,
                               const fl_token_read *read, fl_error *error) {
    if (!read->has_arrived)
        FL_TRY(fl_read_series_wait(series, &read->bytes, error));
    return fl_tokens_widen(layout_of(self, read->place), read->bytes.data,
                           read->place.tokens.length, read->tokens, error);
}

/* The rows before one that cannot be started are finished before that failure is returned. */
static fl_status read_some_local(const fl_token_source *self, fl_source_work *work,
                                 fl_read_series *series, fl_error *error) {
    fl_token_read rows[ROWS_IN_FLIGHT];
    int64_t count = fl_min(work->count - work->done, ROWS_IN_FLIGHT), started = 0;
    /* In a loop of their own, the look-ups wait for memory together. */
    for (int64_t i = 0; i < count; i++)
        rows[i].place = fl_token_row_place(self, work->rows[work->done + i]);
    fl_status status = FL_OK;
    while (started < count && status == FL_OK) {
        status = start_row(self, work, work->done + started, series, &rows[started], error);
        started += status == FL_OK;
    }
    for (int64_t i = 0; i < started; i++, work->done++)
        FL_TRY(fl_token_read_finish(self, series, &rows[i], error));
    return status;
}

fl_status fl_token_decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    const fl_token_source *self = (const fl_token_source *)source;
    if (!work->columns[0])
        return FL_OK;
    for (; source->is_remote && work->done < work->count; work->done++)
        FL_TRY(copy_fetched(self, work, error));
    fl_read_series series = {self->open_files};
    while (work->done < work->count)
        FL_TRY(read_some_local(self, work, &series, error));
    return FL_OK;
}
