/* A dataset's serial form: a header, the nodes with children before parents, and a checksum.
 * Loading calls the ordinary constructors, so it checks all that they check. */
#include <stdlib.h>

#include "base/numbers.h"
#include "dataset/dataset.h"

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
        fl_write_number(out, node->taken != NULL);
        if (node->taken)
            fl_write_bytes(out, node->taken, (size_t)node->rows * sizeof *node->taken);
        break;
    case FL_NODE_CONCAT: break;
    }
}

static void write_tree(const fl_dataset *node, fl_vector *out) {
    fl_write_number(out, node->kind);
    fl_write_number(out, node->child_count);
    for (int64_t i = 0; i < node->child_count; i++)
        write_tree(node->children[i], out);
    fl_node_write(node, false, out);
}

fl_status fl_dataset_save(const fl_dataset *dataset, void **bytes, size_t *size, fl_error *error) {
    fl_vector out = {0};
    fl_write_text(&out, magic);
    fl_write_number(&out, SERIAL_VERSION);
    write_tree(dataset, &out);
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

static fl_status read_take(fl_reader *in, fl_dataset *child, fl_dataset **out, fl_error *error) {
    int64_t rows = fl_read_number(in);
    if (!fl_read_bounded(in, 0, 1))
        return fl_dataset_limit(child, rows, out, error);
    fl_vector taken = {0};
    fl_status status = fl_read_vector(in, &taken, error);
    if (status == FL_OK)
        status = fl_dataset_take(child, taken.data, (int64_t)FL_VECTOR_COUNT(&taken, int64_t), out,
                                 error);
    fl_vector_free(&taken);
    return status;
}

static fl_status read_node(fl_reader *in, fl_node_kind kind, fl_dataset **children, int64_t count,
                           fl_dataset **out, fl_error *error) {
    if (kind == FL_NODE_CONCAT)
        return fl_concat(children, (size_t)count, out, error);
    if (count != (kind != FL_NODE_SOURCE))
        return FL_DAMAGED_DATASET(error);
    if (kind == FL_NODE_TAKE)
        return read_take(in, children[0], out, error);
    if (kind != FL_NODE_SOURCE)
        return read_column_verb(in, kind, children[0], out, error);
    fl_source *source;
    FL_TRY(fl_source_load(in, &source, error));
    return fl_dataset_from_source(source, out, error);
}

static fl_status read_tree(fl_reader *in, int depth, fl_dataset **out, fl_error *error) {
    fl_node_kind kind = (fl_node_kind)fl_read_bounded(in, 0, FL_NODE_CONCAT);
    int64_t count = fl_read_count(in);
    if (in->failed || depth > FL_MAX_DEPTH)
        return FL_DAMAGED_DATASET(error);
    fl_dataset **children = (fl_dataset **)calloc((size_t)count + 1, sizeof(fl_dataset *));
    if (!children)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = FL_OK;
    for (int64_t i = 0; i < count && status == FL_OK; i++)
        status = read_tree(in, depth + 1, &children[i], error);
    if (status == FL_OK)
        status = read_node(in, kind, children, count, out, error);
    for (int64_t i = 0; i < count; i++)
        fl_dataset_release(children[i]);
    free((void *)children);
    return status;
}

fl_status fl_dataset_load(const void *bytes, size_t size, fl_relink relink, void *context,
                          fl_dataset **out, fl_error *error) {
    const uint8_t *start = bytes;
    fl_reader in = {start, start + size, false, relink, context};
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

    fl_dataset *dataset;
    FL_TRY(read_tree(&in, 0, &dataset, error));
    if (in.failed || in.at != in.end) {
        fl_dataset_release(dataset);
        return FL_DAMAGED_DATASET(error);
    }
    *out = dataset;
    return FL_OK;
}
