/* Reads a keeper's rows for a batch. The rows that cannot be read are made again at once, kept if
 * the folder has room, and copied to the batch from memory. */
#include <stdlib.h>
#include <unistd.h>

#include "passes/kept/keeper.h"

typedef struct wanted_row {
    int64_t position;
    int64_t index; /* An index into the read's rows. */
} wanted_row;

typedef struct repair {
    const fl_keeper *keeper;
    fl_keeper_read *read;
    const wanted_row *next, *end; /* The rows that are still to come, by position. */
} repair;

static fl_status copy_row(const repair *self, fl_kept_reader *reader, fl_item_place place,
                          fl_error *error) {
    const fl_keeper_read *read = self->read;
    fl_status status = fl_kept_rows_read(reader, read->rows[self->next->index], place,
                                         read->columns, read->slots[self->next->index], error);
    return status == FL_DECLINED
               ? FL_FAIL(error, FL_ERROR_DATA,
                         "a lost row was made again, and its function gave fewer rows than before")
               : status;
}

static fl_status use_batch(void *context, const fl_item_draft *draft, fl_error *error) {
    repair *self = context;
    const fl_keeper *keeper = self->keeper;
    self->read->cannot_write |= fl_item_log_append(keeper->log, draft, NULL) != FL_OK;
    fl_kept_reader reader = {keeper->name.log.key, self->read->schema, .draft = draft};
    const fl_drafted_item *made = draft->items.data;
    fl_status status = FL_OK;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&draft->items, fl_drafted_item); i++)
        for (; status == FL_OK && self->next < self->end &&
               self->read->rows[self->next->index].item == made[i].item;
             self->next++)
            status = copy_row(self, &reader, made[i].place, error);
    fl_vector_free(&reader.scratch);
    return status;
}

static fl_status make_rows(const fl_keeper *keeper, fl_keeper_read *read, const wanted_row *rows,
                           size_t count, fl_error *error) {
    enum { ROWS_IN_BATCH = 256 };
    fl_vector positions = {0};
    for (size_t i = 0; i < count; i++)
        fl_keeper_list_group(keeper, rows[i].position, &positions);
    repair self = {keeper, read, rows, rows + count};
    fl_keeper_pass pass = {.positions = positions.data,
                           .count = (int64_t)FL_VECTOR_COUNT(&positions, int64_t),
                           .batch_size = ROWS_IN_BATCH,
                           .threads = 1,
                           .see = use_batch,
                           .context = &self};
    fl_status status = fl_vector_check(&positions, error);
    if (status == FL_OK)
        status = fl_keeper_make(keeper, &pass, error);
    fl_vector_free(&positions);
    return status;
}

static int compare_numbers(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int by_position(const void *a, const void *b) {
    return compare_numbers(((const wanted_row *)a)->position, ((const wanted_row *)b)->position);
}

static int by_index(const void *a, const void *b) {
    return compare_numbers(((const wanted_row *)a)->index, ((const wanted_row *)b)->index);
}

static fl_status make_missing(const fl_keeper *keeper, fl_keeper_read *read, wanted_row *rows,
                              size_t count, fl_error *error) {
    qsort(rows, count, sizeof *rows, by_position);
    fl_error failure;
    if (make_rows(keeper, read, rows, count, &failure) == FL_OK)
        return FL_OK;
    if (failure.row < 0)
        return fl_error_copy(error, &failure);
    /* Every row before the one that is blamed must be finished, so they now go one at a time. */
    qsort(rows, count, sizeof *rows, by_index);
    for (size_t i = 0; i < count; i++) {
        read->done = rows[i].index;
        FL_TRY(make_rows(keeper, read, &rows[i], 1, error));
    }
    return FL_OK;
}

/* Returns FL_DECLINED if the row must be made. */
static fl_status read_row(const fl_keeper *keeper, fl_kept_reader *reader,
                          const fl_keeper_read *read, int64_t index, fl_error *error) {
    fl_kept_row row = read->rows[index];
    fl_item_place place;
    if (!fl_item_log_find(keeper->log, row.item, &place)) {
        fl_item_log_refresh_if_due(keeper->log);
        if (!fl_item_log_find(keeper->log, row.item, &place))
            return FL_DECLINED;
    }
    fl_status status = FL_DECLINED;
    /* On NFS, a file that is already open may not show what was appended to it since. */
    for (int tries = reader->file < 0; tries < 2 && status == FL_DECLINED; tries++) {
        if (tries > 0 && reader->file >= 0)
            close(reader->file);
        if (tries > 0)
            reader->file = fl_item_log_open_data(keeper->log);
        status = fl_kept_rows_read(reader, row, place, read->columns, read->slots[index], error);
    }
    if (status == FL_DECLINED)
        fl_item_log_lose(keeper->log, row.item, place);
    return status;
}

fl_status fl_keeper_read_rows(const fl_keeper *keeper, fl_keeper_read *read, fl_error *error) {
    fl_kept_reader reader = {keeper->name.log.key, read->schema, .file = -1};
    fl_vector missing = {0};
    fl_status status = FL_OK;
    for (int64_t i = 0; i < read->count && status == FL_OK; i++) {
        status = read_row(keeper, &reader, read, i, error);
        if (status != FL_DECLINED)
            continue;
        wanted_row row = {fl_keeper_position_of(keeper, read->rows[i].item), i};
        fl_vector_add(&missing, &row, sizeof row);
        status = fl_vector_check(&missing, error);
    }
    if (reader.file >= 0)
        close(reader.file);
    fl_vector_free(&reader.scratch);
    read->done = -1;
    if (status == FL_OK && missing.size > 0)
        status =
            make_missing(keeper, read, missing.data, FL_VECTOR_COUNT(&missing, wanted_row), error);
    fl_vector_free(&missing);
    if (status == FL_OK)
        read->done = read->count;
    return status;
}

int64_t fl_keeper_read_slices(const fl_keeper *keeper, int column, const fl_kept_slice *slices,
                              int64_t count) {
    fl_kept_reader reader = {keeper->name.log.key, &keeper->ordered->schema,
                             .file = fl_item_log_open_data(keeper->log)};
    if (reader.file < 0)
        return 0;
    int64_t done = 0;
    fl_item_place place;
    while (done < count && fl_item_log_find(keeper->log, slices[done].item, &place) &&
           fl_kept_rows_read_slice(&reader, place, column, &slices[done]))
        done++;
    close(reader.file);
    fl_vector_free(&reader.scratch);
    return done;
}
