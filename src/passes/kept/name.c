/* The name of kept rows. Stale rows must never be served, so the name errs towards changing: it
 * covers the release, the saved form of each source and step, each file's version, and every byte
 * of data in memory. */
#include <sys/random.h>

#include "passes/flat/flat.h"
#include "passes/kept/steps.h"
#include "sources/memory/memory.h"

static fl_status add_and_free(fl_cache_key *name, fl_vector *bytes, fl_error *error) {
    fl_status status = fl_vector_check(bytes, error);
    *name = fl_cache_key_add(*name, bytes->data ? bytes->data : "", bytes->size);
    fl_vector_free(bytes);
    return status;
}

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
    } else if (source->input) {
        FL_TRY(add_node(self, source->input, error));
    } else if (is_in_memory) {
        FL_TRY(fl_memory_hash(source, self->name, error));
    } else {
        fl_source_save(source, &saved);
    }
    /* The keys of frozen random steps come from the identity. */
    fl_write_number(&saved, (int64_t)source->identity);
    return add_and_free(self->name, &saved, error);
}

/* The full saved form of a callback, or of a step that keeps rows, differs from run to run. */
static bool is_saved_portably(const fl_dataset *node) {
    return node->traits.executor || node->traits.stores_rows ||
           (node->step && node->step->class->has_row);
}

static fl_status add_node(naming *self, const fl_dataset *node, fl_error *error) {
    for (int64_t i = 0; i < node->child_count; i++)
        FL_TRY(add_node(self, node->children[i], error));
    uint64_t versions;
    FL_TRY(fl_sum_local_versions(node, &versions, error));
    fl_vector saved = {0};
    if (node->source)
        FL_TRY(add_source(self, node->source, error));
    else
        fl_node_write(node, is_saved_portably(node), &saved);
    if (node->traits.executor)
        write_callback_number(self, node->traits.executor, &saved);
    if (node->step && node->step->class->save == fl_kept_step_save)
        write_earlier_name(&((const fl_kept_step *)node->step)->name, &saved);
    fl_write_number(&saved, (int64_t)versions);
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
