/* Reads parts of rows, for packing. Each part is read into the end of its place in the pack, and is
 * widened there. */
#include "base/threads/parallel.h"
#include "sources/tokens/internal.h"

enum { MOST_REMOTE_READS = 32 };

static fl_token_place place_of(const fl_token_source *self, const fl_row_slice *slice) {
    fl_token_place place = fl_token_row_place(self, slice->row);
    place.tokens = (fl_span){place.tokens.start + slice->items.start, slice->items.length};
    return place;
}

typedef struct remote_slices {
    const fl_token_source *source;
    const fl_token_read *reads;
    bool has_failed[FL_MOST_SLICES];
} remote_slices;

static fl_status read_remote_slice(void *context, int64_t index, fl_error *error) {
    remote_slices *self = context;
    const fl_small_read *read = &self->reads[index].bytes;
    fl_status status = read->size == 0
                           ? FL_OK
                           : fl_storage_read(self->source->base.storage, read->object, read->offset,
                                             read->data, read->size, error);
    self->has_failed[index] = status != FL_OK && status != FL_ERROR_CANCELLED;
    return status;
}

/* Starting a thread costs nothing beside a request. */
static fl_status read_remote(const fl_token_source *self, fl_token_read *reads, fl_slice_work *work,
                             fl_error *error) {
    remote_slices slices = {self, reads};
    fl_parallel requests = {.doing = "Reading",
                            .count = work->count,
                            .threads = MOST_REMOTE_READS,
                            .run = read_remote_slice,
                            .context = &slices};
    fl_status status = fl_parallel_run(&requests, error);
    work->done = -1;
    for (int64_t i = 0; i < work->count; i++) {
        reads[i].has_arrived = true;
        if (slices.has_failed[i] && work->done < 0)
            work->done = i;
    }
    return status;
}

fl_status fl_token_read_slices(const fl_source *source, fl_slice_work *work, fl_error *error) {
    const fl_token_source *self = (const fl_token_source *)source;
    fl_token_read reads[FL_MOST_SLICES];
    /* In a loop of their own, the look-ups wait for memory together. */
    for (int64_t i = 0; i < work->count; i++)
        reads[i].place = place_of(self, &work->slices[i]);
    fl_read_series series = {self->open_files};
    for (int64_t i = 0; i < work->count; i++) {
        fl_token_read_aim(self, &reads[i], work->slices[i].out);
        work->bytes_read += (int64_t)reads[i].bytes.size;
        if (!source->is_remote)
            reads[i].has_arrived = fl_read_series_try(&series, &reads[i].bytes);
    }
    if (source->is_remote)
        FL_TRY(read_remote(self, reads, work, error));
    for (work->done = 0; work->done < work->count; work->done++)
        FL_TRY(fl_token_read_finish(self, &series, &reads[work->done], error));
    return FL_OK;
}
