/* Looks up the versions of local files, for the name of kept rows.
 *
 * A saved source has the versions that its files had when they were found. That is enough for a
 * remote file, whose reads fail once it has changed. A local file can still be read then, and
 * neither a listing nor a column of paths has any version for it. */
#include <stdlib.h>

#include "base/threads/parallel.h"
#include "column/batch.h"
#include "loader/scan.h"
#include "passes/kept/keeper.h"
#include "sources/files/files.h"
#include "sources/folders/listing.h"

enum { FILES_IN_PIECE = 256 };

typedef struct survey survey;
struct survey {
    const fl_dataset *node;
    /* Calls note_version for one of the `files` files. */
    void (*look_up)(survey *self, int64_t file);
    int64_t files;
    /* For a step, the files are one batch of its column of paths. */
    const fl_column *paths;
    int64_t first_row;

    _Atomic uint64_t sum; /* A sum does not depend on the order in which the threads finish. */
    atomic_bool has_met_local;
};

static void note_version(survey *self, fl_storage *storage, fl_object file, int64_t number) {
    if (fl_path_has_trait(file.path, FL_STORE_HIGH_LATENCY))
        return;
    self->has_met_local = true;
    fl_entry found;
    /* A file that has gone is a bad row, which is the loader's to report. */
    if (fl_storage_stat(storage, file.path, &found, NULL) == FL_OK && found.version != file.version)
        self->sum += fl_hash((uint64_t)number, found.version);
}

static void look_up_in_listing(survey *self, int64_t file) {
    const fl_listing *listing = self->node->source->listing;
    const fl_listing *sidecars = self->node->source->sidecars;
    char path[PATH_MAX];
    note_version(self, listing->storage, fl_listing_object(listing, file, path), file);
    if (sidecars)
        note_version(self, sidecars->storage, fl_listing_object(sidecars, file, path), file);
}

static void look_up_in_files(survey *self, int64_t file) {
    const fl_files *files = self->node->source->files;
    note_version(self, files->storage, fl_files_object(files, file), file);
}

static void look_up_in_column(survey *self, int64_t slot) {
    const fl_step *step = self->node->step;
    fl_array typed = fl_column_get(self->paths, slot);
    fl_storage *storage;
    char *path;
    if (step->class->address(step, &typed, &storage, &path, NULL) != FL_OK)
        return;
    note_version(self, storage, (fl_object){.path = path}, self->first_row + slot);
    free(path);
}

static fl_status look_up_piece(void *context, int64_t piece, fl_error *error) {
    survey *self = context;
    int64_t end = fl_min((piece + 1) * FILES_IN_PIECE, self->files);
    for (int64_t file = piece * FILES_IN_PIECE; file < end; file++)
        self->look_up(self, file);
    return FL_OK;
}

static fl_status look_up_all(survey *self, int64_t files, fl_error *error) {
    self->files = files;
    return fl_parallel_run(&(fl_parallel){.doing = self->paths ? NULL : "Checking files",
                                          .count = fl_divide_up(files, FILES_IN_PIECE),
                                          .threads = fl_opening_threads(false),
                                          .run = look_up_piece,
                                          .context = self},
                           error);
}

/* A column of URLs may be huge, so the scan ends if its first batch has no local file. */
static fl_status see_paths(void *context, int64_t first_row, const fl_batch *batch, fl_slots slots,
                           fl_error *error) {
    survey *self = context;
    self->paths = fl_batch_column(batch, 0);
    self->first_row = first_row;
    FL_TRY(look_up_all(self, batch->rows, error));
    return self->has_met_local ? FL_OK : FL_END;
}

static fl_status scan_paths(survey *self, fl_error *error) {
    fl_dataset *input = self->node->children[0];
    /* A later run must not call the user's function for every row, which is the work it saves. */
    if (fl_dataset_callback_threads(input) > 0)
        return FL_OK;
    fl_loader_extras extras = fl_one_pass(0, input->ids);
    extras.visits_ids = true;
    return fl_scan_run(&(fl_scan){.dataset = input,
                                  .columns = {fl_strings_view(&self->node->reads).items, 1},
                                  .doing = "Checking files",
                                  .batch_size = FL_MOST_ROWS_IN_SCAN,
                                  .see = see_paths,
                                  .context = self,
                                  .extras = &extras},
                       error);
}

fl_status fl_sum_local_versions(const fl_dataset *node, uint64_t *out, fl_error *error) {
    const fl_source *source = node->source;
    survey self = {.node = node};
    if (source && source->listing) {
        self.look_up = look_up_in_listing;
        FL_TRY(look_up_all(&self, fl_listing_rows(source->listing), error));
    } else if (source && source->files) {
        self.look_up = look_up_in_files;
        FL_TRY(look_up_all(&self, fl_files_count(source->files), error));
    } else if (node->step && node->step->class->address) {
        self.look_up = look_up_in_column;
        FL_TRY(scan_paths(&self, error));
    }
    *out = self.sum;
    return FL_OK;
}
