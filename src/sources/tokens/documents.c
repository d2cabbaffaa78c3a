/* Indexes where documents end. An index has five bytes for each document: the number of tokens in
 * the shard up to the document's end. The indexes are mapped from the cache folder, so all the
 * processes of a machine share one copy.
 *
 * A large shard has several indexes, which threads and ranks build side by side. */
#include <stdlib.h>

#include "base/threads/cancel_scope.h"
#include "base/threads/parallel.h"
#include "formats/tokens/megatron.h"
#include "sources/tokens/internal.h"

enum { END_SIZE = 5, DOCUMENTS_IN_INDEX = 1 << 19 };
#define MOST_TOKENS ((INT64_C(1) << 8 * END_SIZE) - 1)
#define BYTES_IN_SCAN FL_GIB /* for one index */
#define BYTES_IN_READ (4 * FL_MIB)

static int64_t count_ends(const fl_token_part *part) {
    return (int64_t)part->ends.bytes.size / END_SIZE;
}

static int64_t end_at(const fl_token_part *part, int64_t document) {
    const uint8_t *at = part->ends.bytes.data + document * END_SIZE;
    return fl_load_le32(at) | (int64_t)at[4] << 32;
}

/* The tokens after a shard's last eos are a document too, which the index does not have. Whatever
 * the index holds, the result lies inside the shard. */
fl_span fl_token_document(const fl_token_source *self, const fl_token_part *part,
                          int64_t document) {
    int64_t end = self->shards[part->shard].layout.count;
    if (document < count_ends(part))
        end = fl_min(end, end_at(part, document));
    int64_t start = fl_min(document > 0 ? end_at(part, document - 1) : part->start, end);
    return (fl_span){start, end - start};
}

/* ---- Building an index */

typedef struct indexing {
    const fl_token_source *source;
    fl_token_part *parts; /* While one index is built, this is that index's part. */
} indexing;

static fl_status copy_from_idx(void *context, fl_vector *index, fl_error *error) {
    const indexing *self = context;
    const fl_files *files = &self->source->files;
    const fl_token_shard *shard = &self->source->shards[self->parts->shard];
    fl_megatron_file file = {files->storage, fl_files_object(files, shard->idx),
                             fl_files_object(files, self->parts->shard).size};
    fl_status status = fl_megatron_open(&file, error);
    if (status == FL_DECLINED || (status == FL_OK && file.index.documents != shard->documents))
        return FL_FAIL(error, FL_ERROR_DATA, "the file has been replaced since it was opened");
    FL_TRY(status);
    fl_span documents = self->parts->indexed;
    uint8_t *ends = fl_vector_extend(index, (size_t)documents.length * sizeof(int64_t));
    FL_TRY(fl_vector_check(index, error));
    FL_TRY(fl_megatron_read_ends(&file, documents.start, documents.length, index->data, error));
    for (int64_t i = 0; i < documents.length; i++)
        memmove(ends + i * END_SIZE, ends + i * (int64_t)sizeof(int64_t), END_SIZE);
    index->size = (size_t)documents.length * END_SIZE;
    return FL_OK;
}

/* `stored` holds the shard's tokens in `span`. */
static fl_status add_eos_ends(const fl_token_layout *layout, const uint8_t *stored, fl_span span,
                              int64_t eos, fl_vector *index, fl_error *error) {
    enum { PIECE = 1024 };
    /* An invalid uint64 is then a bad row, and not a reason to refuse the whole file. */
    fl_token_layout readable = *layout;
    readable.dtype = layout->dtype == FL_UINT64 ? FL_INT64 : layout->dtype;
    for (int64_t done = 0; done < span.length; done += PIECE) {
        int64_t tokens[PIECE], count = fl_min(span.length - done, PIECE);
        FL_TRY(fl_tokens_widen(&readable, stored + done * fl_dtype_size(layout->dtype), count,
                               tokens, error));
        for (int64_t i = 0; i < count; i++)
            if (tokens[i] == eos)
                fl_vector_add(index, &(int64_t){span.start + done + i + 1}, END_SIZE);
    }
    return fl_vector_check(index, error);
}

static fl_status scan_for_eos(void *context, fl_vector *index, fl_error *error) {
    const indexing *self = context;
    const fl_token_source *source = self->source;
    const fl_token_layout *layout = &source->shards[self->parts->shard].layout;
    fl_object file = fl_token_shard_object(source, self->parts->shard);
    fl_span whole = self->parts->indexed;
    int64_t width = fl_dtype_size(layout->dtype),
            most = fl_min(BYTES_IN_READ / width, whole.length);
    uint8_t *stored = malloc((size_t)(most * width));
    fl_status status = stored ? FL_OK : FL_OUT_OF_MEMORY(error);
    for (int64_t done = 0; status == FL_OK && done < whole.length; done += most) {
        fl_span span = {whole.start + done, fl_min(whole.length - done, most)};
        status = fl_check_wanted(error);
        if (status == FL_OK)
            status =
                fl_storage_read(source->files.storage, file, layout->offset + span.start * width,
                                stored, (size_t)(span.length * width), error);
        if (status == FL_OK)
            status = add_eos_ends(layout, stored, span, source->eos, index, error);
    }
    free(stored);
    return status;
}

static fl_status obtain_index(void *context, int64_t number, bool patient, fl_error *error) {
    const indexing *self = context;
    const fl_files *files = &self->source->files;
    fl_token_part *part = &self->parts[number];
    const fl_token_shard *shard = &self->source->shards[part->shard];
    bool has_idx = shard->idx != FL_NO_IDX;
    int64_t file = has_idx ? shard->idx : part->shard;
    int64_t facts[] = {part->indexed.start, part->indexed.length, shard->layout.dtype,
                       shard->layout.count, has_idx ? FL_NO_EOS : self->source->eos};
    fl_index_recipe recipe = {
        .key = fl_cache_key_add(fl_files_key(files, file, "document ends 1"), facts, sizeof facts),
        .build = has_idx ? copy_from_idx : scan_for_eos,
        .context = &(indexing){self->source, part},
        .path = fl_files_object(files, part->shard).path};
    return fl_files_blame(files, file, fl_index_map(&recipe, patient, &part->ends, error), error);
}

/* ---- The parts */

static fl_status add_parts(const fl_token_source *self, int64_t number, fl_vector *parts,
                           fl_error *error) {
    const fl_token_shard *shard = &self->shards[number];
    bool has_idx = shard->idx != FL_NO_IDX;
    if (!has_idx && self->eos == FL_NO_EOS)
        return FL_REFUSE(error,
                         "it has no .idx to say where its documents end; pass eos, the token "
                         "that ends each, or pass length to read windows of tokens");
    if (shard->layout.count > MOST_TOKENS)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "a file that is read by documents can have at most %lld tokens; split it, "
                       "or pass length to read windows of tokens",
                       (long long)MOST_TOKENS);
    int64_t total = has_idx ? shard->documents : shard->layout.count;
    int64_t most =
        has_idx ? DOCUMENTS_IN_INDEX : BYTES_IN_SCAN / fl_dtype_size(shard->layout.dtype);
    for (int64_t first = 0; first < total && !parts->failed; first += most) {
        fl_token_part part = {.shard = number, .indexed = {first, fl_min(total - first, most)}};
        fl_vector_add(parts, &part, sizeof part);
    }
    return fl_vector_check(parts, error);
}

/* Sets each part's `start` and `rows`. Returns how many ends the indexes have. */
static int64_t link_parts(const fl_token_source *self, fl_token_part *parts, int64_t count) {
    int64_t ends = 0;
    for (int64_t i = 0, reached = 0; i < count; i++) {
        fl_token_part *part = &parts[i];
        bool is_last = i + 1 == count || parts[i + 1].shard != part->shard;
        part->start = reached;
        ends += part->rows = count_ends(part);
        reached = part->rows > 0 ? end_at(part, part->rows - 1) : reached;
        part->rows += is_last && reached < self->shards[part->shard].layout.count;
        reached = is_last ? 0 : reached;
    }
    return ends;
}

fl_status fl_token_documents_index(const fl_token_source *self, fl_vector *parts, fl_error *error) {
    for (int64_t shard = 0; shard < self->shard_count; shard++)
        FL_TRY(fl_files_blame(&self->files, shard, add_parts(self, shard, parts, error), error));
    fl_shared_work work = {.doing = "Indexing",
                           .count = (int64_t)FL_VECTOR_COUNT(parts, fl_token_part),
                           .threads = fl_opening_threads(self->base.is_remote),
                           .run = obtain_index,
                           .context = &(indexing){self, parts->data}};
    FL_TRY(fl_share_work(&work, error));
    if (link_parts(self, parts->data, work.count) > 0 || work.count == 0)
        return FL_OK;
    return FL_REFUSE(error, "%s: the token %lld is not in this file%s; check eos and dtype",
                     fl_files_object(&self->files, 0).path, (long long)self->eos,
                     self->shard_count > 1 ? " or in any of the others" : "");
}
