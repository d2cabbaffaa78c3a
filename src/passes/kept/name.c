/* The name of kept rows. Stale rows must never be served, so the name errs towards changing: it
 * covers the release, the saved form of each source and step, each file's version, and every byte
 * of data in memory. */
#include <sys/random.h>

#include "base/threads/parallel.h"
#include "passes/flat/flat.h"
#include "passes/kept/steps.h"
#include "sources/files/files.h"
#include "sources/folders/listing.h"
#include "sources/memory/memory.h"

enum { FILES_IN_PIECE = 256 };

static fl_status add_and_free(fl_cache_key *name, fl_vector *bytes, fl_error *error) {
    fl_status status = fl_vector_check(bytes, error);
    *name = fl_cache_key_add(*name, bytes->data ? bytes->data : "", bytes->size);
    fl_vector_free(bytes);
    return status;
}

/* ---- A saved source has the versions that its files had when they were found, and a listing has
 * none for local files. A remote file that has changed since cannot be read, but a local file can,
 * so the versions of local files are looked up now. */

typedef struct version_survey {
    const fl_source *source;
    int64_t files;
    _Atomic uint64_t sum; /* A sum does not depend on the order in which the threads finish. */
} version_survey;

static fl_status survey_piece(void *context, int64_t piece, fl_error *error) {
    version_survey *survey = context;
    const fl_listing *listing = survey->source->listing;
    const fl_files *files = survey->source->files;
    fl_storage *storage = listing ? listing->storage : files->storage;
    int64_t end = fl_min((piece + 1) * FILES_IN_PIECE, survey->files);
    for (int64_t i = piece * FILES_IN_PIECE; i < end; i++) {
        char room[PATH_MAX];
        fl_object file = listing ? fl_listing_object(listing, i, room) : fl_files_object(files, i);
        fl_entry found;
        /* A file that has gone is a bad row, which is the loader's to report. */
        if (!fl_path_has_trait(file.path, FL_STORE_HIGH_LATENCY) &&
            fl_storage_stat(storage, file.path, &found, NULL) == FL_OK &&
            found.version != file.version)
            survey->sum += fl_hash((uint64_t)i, found.version);
    }
    return FL_OK;
}

static fl_status add_versions(fl_cache_key *name, const fl_source *source, fl_error *error) {
    version_survey survey = {.source = source};
    if (source->listing)
        survey.files = fl_listing_rows(source->listing);
    else if (source->files)
        survey.files = fl_files_count(source->files);
    fl_parallel work = {.doing = "Checking files",
                        .count = fl_divide_up(survey.files, FILES_IN_PIECE),
                        .threads = fl_opening_threads(false),
                        .run = survey_piece,
                        .context = &survey};
    if (survey.files > 0)
        FL_TRY(fl_parallel_run(&work, error));
    uint64_t sum = survey.sum;
    *name = fl_cache_key_add(*name, &sum, sizeof sum);
    return FL_OK;
}

/* ---- The tree */

typedef struct naming {
    fl_cache_key *name;
    fl_vector executors; /* The address of each callback's executor, in the order they were met. */
} naming;

/* The front hashes each callback's data once, however often the callback appears in the tree. This
 * number says which of those callbacks a node has. */
static void write_callback_number(naming *self, const fl_step_executor *executor, fl_vector *out) {
    const int64_t *met = self->executors.data, address = (int64_t)(uintptr_t)executor;
    size_t number = 0, count = FL_VECTOR_COUNT(&self->executors, int64_t);
    while (number < count && met[number] != address)
        number++;
    if (number == count)
        fl_write_number(&self->executors, address);
    out->failed |= self->executors.failed;
    fl_write_number(out, (int64_t)number);
}

/* Rows that are already kept belong to the data as it was when they were named, so their whole name
 * counts. A temporary name is random, and is left out. */
static void write_earlier_name(const fl_keeper_name *name, fl_vector *out) {
    fl_keeper_name_save(name, name->log.is_temporary, out);
}

static fl_status add_node(naming *self, const fl_dataset *node, fl_error *error);

static fl_status add_source(naming *self, const fl_source *source, fl_error *error) {
    fl_vector saved = {0};
    const fl_flat_map *flat_map = fl_flat_map_of(source);
    bool is_in_memory = !source->class->open && !source->class->is_read;
    if (flat_map) {
        FL_TRY(add_node(self, flat_map->parcels, error));
        write_earlier_name(&flat_map->keeper->name, &saved);
    } else if (is_in_memory) {
        FL_TRY(fl_memory_hash(source, self->name, error));
    } else {
        fl_source_save(source, &saved);
    }
    /* The keys of frozen random steps come from the identity. */
    fl_write_number(&saved, (int64_t)source->identity);
    FL_TRY(add_and_free(self->name, &saved, error));
    return add_versions(self->name, source, error);
}

/* The full saved form of a callback, or of a step that keeps rows, differs from run to run. */
static bool is_saved_portably(const fl_dataset *node) {
    return node->traits.executor || node->traits.stores_rows ||
           (node->step && node->step->class->has_row);
}

static fl_status add_node(naming *self, const fl_dataset *node, fl_error *error) {
    for (int64_t i = 0; i < node->child_count; i++)
        FL_TRY(add_node(self, node->children[i], error));
    fl_vector saved = {0};
    if (node->source)
        FL_TRY(add_source(self, node->source, error));
    else
        fl_node_write(node, is_saved_portably(node), &saved);
    if (node->traits.executor)
        write_callback_number(self, node->traits.executor, &saved);
    if (node->step && node->step->class->save == fl_kept_step_save)
        write_earlier_name(&((const fl_kept_step *)node->step)->name, &saved);
    fl_write_number(&saved, node->kind);
    fl_write_number(&saved, node->child_count);
    fl_schema_write(&node->schema, &saved);
    return add_and_free(self->name, &saved, error);
}

fl_status fl_keeper_name_create(const fl_dataset *input, const char *key, fl_bytes contents,
                                fl_keeper_name *out, fl_error *error) {
    *out = (fl_keeper_name){.log.is_temporary = !key, .key = key ? key : ""};
    fl_cache_key *name = &out->log.key;
    if (!key)
        return getentropy(name, sizeof *name) == 0
                   ? FL_OK
                   : FL_FAIL(error, FL_ERROR_IO, "the system gave no random numbers");
    if (*key == '\0')
        return FL_REFUSE(error, "a key cannot be empty");
    fl_vector given = {0};
    fl_write_text(&given, FL_KEPT_ROWS_FORMAT " " FL_VERSION);
    fl_write_text(&given, key);
    fl_write_bytes(&given, contents.data, contents.size);
    FL_TRY(add_and_free(name, &given, error));
    naming self = {name};
    fl_status status = add_node(&self, input, error);
    fl_vector_free(&self.executors);
    return status;
}

/* Ranks compare fingerprints, and each may have its own copy of the files. The portable form
 * therefore has only the user's key. */
void fl_keeper_name_save(const fl_keeper_name *name, bool portable, fl_vector *out) {
    fl_write_text(out, name->key);
    for (int i = 0; !portable && i < 2; i++)
        fl_write_number(out, (int64_t)name->log.key.halves[i]);
}

fl_keeper_name fl_keeper_name_load(fl_reader *in) {
    fl_keeper_name name = {.key = fl_read_text(in)};
    name.log.is_temporary = *name.key == '\0';
    for (int i = 0; i < 2; i++)
        name.log.key.halves[i] = (uint64_t)fl_read_number(in);
    return name;
}
