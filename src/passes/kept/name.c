/* The name of kept rows. Stale rows must never be served, so the name errs towards changing: it
 * covers the release, the saved form of each source and step, each file's version, and every byte
 * of data in memory. */
#include <sys/random.h>

#include "base/threads/parallel.h"
#include "passes/flat/flat.h"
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

/* ---- A listing has versions only for remote files, so those of local files are looked up. */

typedef struct version_survey {
    const fl_listing *listing;
    _Atomic uint64_t sum; /* A sum does not depend on the order in which the threads finish. */
} version_survey;

static fl_status survey_piece(void *context, int64_t piece, fl_error *error) {
    version_survey *survey = context;
    int64_t end = fl_min((piece + 1) * FILES_IN_PIECE, fl_listing_rows(survey->listing));
    for (int64_t row = piece * FILES_IN_PIECE; row < end; row++) {
        char path[PATH_MAX];
        fl_object file = fl_listing_object(survey->listing, row, path);
        fl_entry found;
        /* A file that has gone is a bad row, which is the loader's to report. */
        if (!fl_path_has_trait(path, FL_STORE_HIGH_LATENCY) && file.version == 0 &&
            fl_storage_stat(survey->listing->storage, path, &found, NULL) == FL_OK)
            survey->sum += fl_hash((uint64_t)row, found.version);
    }
    return FL_OK;
}

static fl_status add_versions(fl_cache_key *name, const fl_listing *listing, fl_error *error) {
    version_survey survey = {.listing = listing};
    fl_parallel work = {.doing = "Checking files",
                        .count = fl_divide_up(fl_listing_rows(listing), FILES_IN_PIECE),
                        .threads = fl_opening_threads(false),
                        .run = survey_piece,
                        .context = &survey};
    FL_TRY(fl_parallel_run(&work, error));
    uint64_t sum = survey.sum;
    *name = fl_cache_key_add(*name, &sum, sizeof sum);
    return FL_OK;
}

/* ---- The tree */

static fl_status add_node(fl_cache_key *name, const fl_dataset *node, fl_error *error);

static fl_status add_source(fl_cache_key *name, const fl_source *source, fl_error *error) {
    fl_vector saved = {0};
    const fl_flat_map *flat_map = fl_flat_map_of(source);
    bool is_in_memory = !source->class->open && !source->class->is_read;
    if (flat_map) {
        FL_TRY(add_node(name, flat_map->parcels, error));
        fl_keeper_name_save(&flat_map->keeper->name, true, &saved);
    } else if (is_in_memory) {
        FL_TRY(fl_memory_hash(source, name, error));
    } else {
        fl_source_save(source, &saved);
    }
    /* The keys of frozen random steps come from the identity. */
    fl_write_number(&saved, (int64_t)source->identity);
    FL_TRY(add_and_free(name, &saved, error));
    return source->listing ? add_versions(name, source->listing, error) : FL_OK;
}

/* The full saved form of a callback, or of a step that keeps rows, differs from run to run. */
static bool is_saved_portably(const fl_dataset *node) {
    return node->traits.executor || node->traits.stores_rows ||
           (node->step && node->step->class->has_row);
}

static fl_status add_node(fl_cache_key *name, const fl_dataset *node, fl_error *error) {
    for (int64_t i = 0; i < node->child_count; i++)
        FL_TRY(add_node(name, node->children[i], error));
    fl_vector saved = {0};
    if (node->source)
        FL_TRY(add_source(name, node->source, error));
    else
        fl_node_write(node, is_saved_portably(node), &saved);
    fl_write_number(&saved, node->kind);
    fl_write_number(&saved, node->child_count);
    fl_schema_write(&node->schema, &saved);
    return add_and_free(name, &saved, error);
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
    return add_node(name, input, error);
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
