/* A dataset's serial form: a header, the nodes with children before parents, and a checksum. A node
 * that is used twice is written once. Loading calls the ordinary constructors, so a loaded dataset
 * passes the same checks as a new one. */
#include <search.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "dataset/mix.h"

static const char magic[] = "feedline dataset";
enum { SERIAL_VERSION = 1 };

void fl_node_write(const fl_dataset *node, bool portable, fl_vector *out) {
    switch (node->kind) {
    case FL_NODE_SOURCE:
        if (!portable) {
            fl_source_save(node->source, out);
            break;
        }
        fl_write_number(out, (int64_t)node->identity);
        fl_write_names(out, node->classes);
        break;
    case FL_NODE_STEP:
    case FL_NODE_PROJECT:
        fl_write_names(out, fl_strings_view(&node->reads));
        fl_write_names(out, fl_strings_view(&node->writes));
        if (node->step)
            fl_step_save(node->step, portable, out);
        break;
    case FL_NODE_TAKE:
        fl_write_number(out, node->rows);
        if (node->taken && !portable)
            fl_id_list_write(node->taken, out);
        else
            fl_write_number(out, node->taken ? (int64_t)node->taken->digest : 0);
        break;
    case FL_NODE_MIX:
        fl_write_number(out, node->stop);
        fl_write_bytes(out, node->weights, (size_t)node->child_count * sizeof *node->weights);
        break;
    case FL_NODE_PHASED_MIX: fl_phased_mix_write(node, out); break;
    case FL_NODE_RESAMPLE:
        fl_write_number(out, node->draws.count);
        fl_write_bytes(out, node->draws.starts, (size_t)node->draws.rows * sizeof(int64_t));
        break;
    default: break;
    }
}

typedef struct written_node {
    const fl_dataset *node;
    int64_t index;
} written_node;

typedef struct writer {
    fl_vector *out;
    void *written; /* a search tree of written_node */
    int64_t count;
} writer;

static int compare_nodes(const void *first, const void *second) {
    uintptr_t a = (uintptr_t)((const written_node *)first)->node;
    uintptr_t b = (uintptr_t)((const written_node *)second)->node;
    return (a > b) - (a < b);
}

/* Returns the node's index in the output, or -1 if it has not been written. */
static int64_t index_of(const writer *writer, const fl_dataset *node) {
    written_node *const *found =
        (written_node *const *)tfind(&(written_node){node}, &writer->written, compare_nodes);
    return found ? (*found)->index : -1;
}

static void write_tree(writer *writer, const fl_dataset *node) {
    if (writer->out->failed || index_of(writer, node) >= 0)
        return;
    for (int64_t i = 0; i < node->child_count; i++)
        write_tree(writer, node->children[i]);
    fl_write_number(writer->out, node->kind);
    fl_write_number(writer->out, node->child_count);
    for (int64_t i = 0; i < node->child_count; i++)
        fl_write_number(writer->out, index_of(writer, node->children[i]));
    fl_node_write(node, false, writer->out);

    written_node *entry = malloc(sizeof *entry);
    if (entry)
        *entry = (written_node){node, writer->count++};
    if (!entry || !tsearch(entry, &writer->written, compare_nodes)) {
        free(entry);
        writer->out->failed = true;
    }
}

fl_status fl_dataset_save(const fl_dataset *dataset, void **bytes, size_t *size, fl_error *error) {
    fl_vector out = {0};
    fl_write_text(&out, magic);
    fl_write_number(&out, SERIAL_VERSION);
    writer writer = {.out = &out};
    write_tree(&writer, dataset);
    tdestroy(writer.written, free);
    fl_write_number(&out, (int64_t)fl_hash_bytes(0, out.data, out.size));
    if (out.failed) {
        fl_vector_free(&out);
        return FL_OUT_OF_MEMORY(error);
    }
    *bytes = out.data;
    *size = out.size;
    return FL_OK;
}

static fl_status read_step(fl_reader *in, fl_dataset *child, fl_names reads, fl_names writes,
                           fl_dataset **out, fl_error *error) {
    fl_step *step;
    FL_TRY(fl_step_load(in, &step, error));
    fl_status status =
        fl_dataset_apply(child, step, reads, writes.count > 0 ? writes.items[0] : "", out, error);
    fl_step_release(step);
    return status;
}

static fl_status read_column_verb(fl_reader *in, fl_node_kind kind, fl_dataset *child,
                                  fl_dataset **out, fl_error *error) {
    fl_strings reads = {0}, writes = {0};
    fl_status status = fl_read_names(in, &reads, error);
    if (status == FL_OK)
        status = fl_read_names(in, &writes, error);
    fl_names from = fl_strings_view(&reads), to = fl_strings_view(&writes);
    if (status == FL_OK)
        status = kind == FL_NODE_STEP ? read_step(in, child, from, to, out, error)
                                      : fl_dataset_project(child, from, to, out, error);
    fl_strings_free(&reads);
    fl_strings_free(&writes);
    return status;
}

/* Reads an array of `count` 64-bit items. The caller frees it. */
static fl_status read_array(fl_reader *in, int64_t count, void **out, fl_error *error) {
    size_t size;
    const void *bytes = fl_read_bytes(in, &size);
    if (in->failed || size != (size_t)count * sizeof(int64_t))
        return FL_DAMAGED_DATASET(error);
    *out = malloc(size + 1);
    if (!*out)
        return FL_OUT_OF_MEMORY(error);
    memcpy(*out, bytes, size);
    return FL_OK;
}

static fl_status read_take(fl_reader *in, fl_dataset *child, fl_dataset **out, fl_error *error) {
    int64_t rows = fl_read_bounded(in, 0, FL_HUGE_SIZE);
    int64_t form = fl_read_number(in);
    if (form == 0)
        return fl_dataset_limit(child, rows, out, error);
    fl_id_list *ids;
    FL_TRY(fl_id_list_read(in, form, rows, child->ids, &ids, error));
    return fl_dataset_take_list(child, ids, out, error);
}

static fl_status read_resample(fl_reader *in, fl_dataset *child, fl_dataset **out,
                               fl_error *error) {
    fl_draws draws = {fl_read_bounded(in, 0, FL_HUGE_SIZE), child->rows};
    FL_TRY(read_array(in, draws.rows, (void **)&draws.starts, error));
    if (!child->varies && fl_draws_are_sound(&draws))
        return fl_dataset_draw(child, draws, out, error);
    free(draws.starts);
    return FL_DAMAGED_DATASET(error);
}

static fl_status read_mix(fl_reader *in, fl_dataset **children, int64_t count, fl_dataset **out,
                          fl_error *error) {
    fl_stop stop = (fl_stop)fl_read_bounded(in, FL_STOP_SHORTEST, FL_STOP_REPEAT);
    double *weights;
    FL_TRY(read_array(in, count, (void **)&weights, error));
    fl_status status = fl_mix_tagged(children, weights, (size_t)count, stop, out, error);
    free(weights);
    return status;
}

static fl_status read_source(fl_reader *in, fl_dataset **out, fl_error *error) {
    fl_source *source;
    FL_TRY(fl_source_load(in, &source, error));
    return fl_dataset_from_source(source, out, error);
}

static fl_status read_own_part(fl_reader *in, fl_node_kind kind, fl_dataset **children,
                               int64_t count, fl_dataset **out, fl_error *error) {
    bool joins = kind == FL_NODE_CONCAT || kind == FL_NODE_MIX || kind == FL_NODE_PHASED_MIX;
    if (in->failed || (!joins && count != (kind != FL_NODE_SOURCE)))
        return FL_DAMAGED_DATASET(error);
    switch (kind) {
    case FL_NODE_SOURCE: return read_source(in, out, error);
    case FL_NODE_TAKE: return read_take(in, children[0], out, error);
    case FL_NODE_CONCAT: return fl_concat(children, (size_t)count, out, error);
    case FL_NODE_MIX: return read_mix(in, children, count, out, error);
    case FL_NODE_PHASED_MIX: return fl_phased_mix_read(in, children, count, out, error);
    case FL_NODE_RESAMPLE: return read_resample(in, children[0], out, error);
    default: return read_column_verb(in, kind, children[0], out, error);
    }
}

/* Reads the next node, and appends it to `nodes`. */
static fl_status read_node(fl_reader *in, fl_vector *nodes, fl_error *error) {
    fl_node_kind kind = (fl_node_kind)fl_read_bounded(in, 0, FL_NODE_KINDS - 1);
    int64_t count = fl_read_count(in), earlier = (int64_t)FL_VECTOR_COUNT(nodes, fl_dataset *);
    fl_dataset **children = (fl_dataset **)calloc((size_t)count + 1, sizeof(fl_dataset *));
    if (!children)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < count && !in->failed; i++) {
        int64_t index = fl_read_bounded(in, 0, earlier - 1);
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): with no nodes, that has failed
        children[i] = in->failed ? NULL : ((fl_dataset **)nodes->data)[index];
    }
    fl_dataset *node = NULL;
    fl_status status = read_own_part(in, kind, children, count, &node, error);
    free((void *)children);
    FL_TRY(status);
    fl_vector_add(nodes, (const void *)&node, sizeof(fl_dataset *));
    if (nodes->failed)
        fl_dataset_release(node);
    FL_TRY(fl_vector_check(nodes, error));
    return fl_reader_check(in, error);
}

/* Reads every node, and gives the last, which is the root. */
static fl_status read_nodes(fl_reader *in, fl_dataset **out, fl_error *error) {
    fl_vector nodes = {0};
    fl_status status;
    do
        status = read_node(in, &nodes, error);
    while (status == FL_OK && in->at < in->end);
    fl_dataset **items = (fl_dataset **)nodes.data;
    size_t count = FL_VECTOR_COUNT(&nodes, fl_dataset *);
    if (status == FL_OK)
        *out = items[--count];
    while (count > 0)
        fl_dataset_release(items[--count]);
    fl_vector_free(&nodes);
    return status;
}

fl_status fl_dataset_load(const void *bytes, size_t size, const fl_relinker *relinker,
                          fl_dataset **out, fl_error *error) {
    const uint8_t *start = bytes;
    fl_reader in = {start, start + size, false, FL_RELINKER_OPTIONS};
    FL_TRY(fl_options_merge(&in.relinker, sizeof in.relinker, relinker, error));
    if (strcmp(fl_read_text(&in), magic) != 0)
        return FL_FAIL(error, FL_ERROR_DATA, "these bytes are not a saved dataset");
    if (fl_read_number(&in) != SERIAL_VERSION)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the dataset was saved by another version of Feedline; build it again");
    uint64_t checksum;
    in.end -= sizeof checksum;
    memcpy(&checksum, in.end, sizeof checksum);
    if (in.end < in.at || checksum != fl_hash_bytes(0, start, size - sizeof checksum))
        return FL_DAMAGED_DATASET(error);
    return read_nodes(&in, out, error);
}

void fl_dataset_write_whole(const fl_dataset *dataset, fl_vector *out) {
    void *bytes = NULL;
    size_t size = 0;
    out->failed |= fl_dataset_save(dataset, &bytes, &size, NULL) != FL_OK;
    fl_write_bytes(out, bytes, size);
    free(bytes);
}

fl_status fl_dataset_read_whole(fl_reader *in, fl_dataset **out, fl_error *error) {
    size_t size;
    const void *bytes = fl_read_bytes(in, &size);
    FL_TRY(fl_reader_check(in, error));
    return fl_dataset_load(bytes, size, &in->relinker, out, error);
}
