/* Keeps what a scan finds in the cache folder. A piece's index is one file there, and so is each of
 * its supplements. Whatever has been lost is made again by another scan of the piece. */
#include <stdlib.h>

#include "base/threads/parallel.h"
#include "sources/lines/internal.h"

enum { THE_INDEX = FL_ROW_TABLE - 1 };

typedef struct scan_job {
    fl_lines_source *source;
    const fl_line_piece *piece;
    /* When the piece is scanned again, the supplement with this number goes to `found`. */
    int64_t wanted;
    fl_vector *found;
} scan_job;

/* `number` is that of a supplement, or THE_INDEX. */
static fl_index_recipe recipe_for(const scan_job *job, int64_t number) {
    const fl_lines_source *self = job->source;
    int64_t facts[] = {job->piece->number, number};
    fl_cache_key key = fl_files_key(&self->files, job->piece->file, "lines 2");
    key = fl_cache_key_add(key, &self->rules, sizeof self->rules);
    return (fl_index_recipe){.key = fl_cache_key_add(key, facts, sizeof facts),
                             .context = (void *)job,
                             .path = fl_files_object(&self->files, job->piece->file).path};
}

/* Keeps in memory a gzip window that the cache folder had no room for. Otherwise each block would
 * cost another scan of the file. */
static void keep_window(const scan_job *job, int64_t number, fl_bytes bytes) {
    if (number < 0 || number >= job->piece->index.block_count)
        return;
    fl_vector *window = &fl_lines_block(job->source, job->piece->first_block + number)->window;
    fl_vector_free(window);
    fl_vector_add(window, bytes.data, bytes.size);
}

static fl_status store(void *context, int64_t number, bool is_copy, fl_bytes bytes,
                       fl_error *error) {
    const scan_job *job = context;
    if (job->found && number == job->wanted)
        fl_vector_add(job->found, bytes.data, bytes.size);
    fl_index_recipe recipe = recipe_for(job, number);
    if (job->wanted == FL_ROW_TABLE || fl_index_store(&recipe, bytes))
        return FL_OK;
    if (is_copy)
        return FL_FAIL(error, FL_ERROR_IO,
                       "its zstd frames are too long to read in parts, and the cache folder cannot "
                       "take a copy; set FEEDLINE_CACHE_DIR to a folder with room, or compress the "
                       "file with pzstd or gzip");
    if (job->found)
        keep_window(job, number, bytes);
    return FL_OK;
}

static fl_status scan(void *context, fl_vector *index, fl_error *error) {
    const scan_job *job = context;
    const fl_files *files = &job->source->files;
    fl_piece_scan request = {.storage = files->storage,
                             .file = fl_files_object(files, job->piece->file),
                             .piece = job->piece->number,
                             .rules = job->source->rules,
                             .sink = {store, context}};
    return fl_scan_piece(&request, index, error);
}

fl_status fl_lines_obtain_index(fl_lines_source *self, const fl_line_piece *piece, bool patient,
                                fl_vector *out, fl_error *error) {
    scan_job job = {self, piece, THE_INDEX};
    fl_index_recipe recipe = recipe_for(&job, THE_INDEX);
    recipe.build = scan;
    return fl_files_blame(&self->files, piece->file, fl_index_obtain(&recipe, patient, out, error),
                          error);
}

/* Scans the piece again for the job's wanted supplement. */
static fl_status rescan(void *context, fl_vector *supplement, fl_error *error) {
    scan_job *job = context;
    job->found = supplement;
    fl_vector index = {0};
    fl_status status = scan(job, &index, error);
    const fl_vector *known = &job->piece->written;
    if (status == FL_OK &&
        (index.size != known->size || memcmp(index.data, known->data, known->size) != 0))
        status = FL_FILE_HAS_CHANGED(error);
    fl_vector_free(&index);
    return status == FL_OK ? fl_vector_check(supplement, error) : status;
}

fl_status fl_lines_supplement(fl_lines_source *self, int64_t block, fl_vector *out,
                              fl_error *error) {
    const fl_placed_block *placed = fl_lines_block(self, block);
    const fl_line_piece *piece = fl_lines_piece(self, placed->piece);
    scan_job job = {self, piece, block - piece->first_block};
    fl_index_recipe recipe = recipe_for(&job, job.wanted);
    if (fl_index_find(&recipe, out))
        return FL_OK;
    fl_gate_enter(&self->rescanning, 1);
    fl_status status = FL_OK;
    if (placed->window.size > 0)
        fl_vector_add(out, placed->window.data, placed->window.size);
    else if (!fl_index_find(&recipe, out))
        status = rescan(&job, out, error);
    fl_gate_leave(&self->rescanning);
    return status == FL_OK ? fl_vector_check(out, error) : status;
}

/* ---- Before a loader starts */

static fl_status share_pieces(fl_lines_source *self,
                              fl_status (*run)(void *, int64_t, bool, fl_error *),
                              fl_error *error) {
    fl_shared_work work = {.doing = "Indexing",
                           .count = fl_lines_piece_count(self),
                           .threads = fl_opening_threads(self->base.is_remote),
                           .run = run,
                           .context = self};
    return fl_share_work(&work, error);
}

static fl_status ensure_scanned(void *context, int64_t number, bool patient, fl_error *error) {
    fl_lines_source *self = context;
    const fl_line_piece *piece = fl_lines_piece(self, number);
    bool has_supplements = false;
    for (int64_t i = 0; i < piece->index.block_count; i++)
        has_supplements |=
            fl_block_has_supplement(&fl_lines_block(self, piece->first_block + i)->stored);
    fl_vector index = {0};
    fl_status status =
        has_supplements ? fl_lines_obtain_index(self, piece, patient, &index, error) : FL_OK;
    fl_vector_free(&index);
    return status;
}

fl_status fl_lines_warm_up(const fl_source *source, fl_error *error) {
    fl_lines_source *self = fl_lines_of(source);
    if (self->may_lack_indexes)
        FL_TRY(share_pieces(self, ensure_scanned, error));
    self->may_lack_indexes = false;
    return FL_OK;
}

static bool lacks_row_table(const fl_line_piece *piece) {
    return piece->index.compression == FL_UNCOMPRESSED && piece->index.rows > 0 &&
           !piece->row_table;
}

static fl_status map_row_table(void *context, int64_t number, bool patient, fl_error *error) {
    fl_lines_source *self = context;
    fl_line_piece *piece = fl_lines_piece(self, number);
    if (!lacks_row_table(piece))
        return FL_OK;
    fl_mapped_index *table = calloc(1, sizeof *table), *none = NULL;
    if (!table)
        return FL_OUT_OF_MEMORY(error);
    scan_job job = {self, piece, FL_ROW_TABLE};
    fl_index_recipe recipe = recipe_for(&job, FL_ROW_TABLE);
    recipe.build = rescan;
    fl_status status = fl_index_map(&recipe, patient, table, error);
    if (status == FL_OK && table->bytes.size != (size_t)piece->index.rows * sizeof(fl_row_place))
        status = FL_FAIL(error, FL_ERROR_DATA, "its index is damaged");
    if (status != FL_OK || !atomic_compare_exchange_strong(&piece->row_table, &none, table)) {
        fl_mapped_index_free(table);
        free(table);
    }
    return fl_files_blame(&self->files, piece->file, status, error);
}

fl_status fl_lines_prepare(const fl_source *source, int column, int64_t threads, int64_t memory,
                           fl_error *error) {
    fl_lines_source *self = fl_lines_of(source);
    for (int64_t i = 0; i < fl_lines_piece_count(self); i++)
        if (lacks_row_table(fl_lines_piece(self, i)))
            return share_pieces(self, map_row_table, error);
    return FL_OK;
}
