#include "dataset/blocks/stored_blocks.h"

#include <stdlib.h>

#include "base/hash.h"
#include "order/split.h"

/* Among sources with blocks, one without is cut into blocks of this many rows. */
enum { ROWS_IN_MADE_UP_BLOCK = 64 };

static bool has_blocks(const fl_dataset *node) {
    if (node->traits.stores_rows)
        return false;
    for (int64_t i = 0; i < node->child_count; i++)
        if (has_blocks(node->children[i]))
            return true;
    return node->source && node->source->block_starts.size > 0;
}

static void add_stretch(fl_stretches *stretches, int64_t start, int64_t block) {
    fl_vector_add(&stretches->starts, &start, sizeof start);
    fl_vector_add(&stretches->block_numbers, &block, sizeof block);
}

static bool has_failed(const fl_stretches *stretches) {
    return stretches->starts.failed || stretches->block_numbers.failed;
}

static void free_stretches(fl_stretches *stretches) {
    fl_vector_free(&stretches->starts);
    fl_vector_free(&stretches->block_numbers);
}

static fl_status end_stretches(fl_stretches *stretches, int64_t end, fl_error *error) {
    fl_vector_add(&stretches->starts, &end, sizeof end);
    return has_failed(stretches) ? FL_OUT_OF_MEMORY(error) : FL_OK;
}

/* ---- Walking the dataset. Each function adds the stretches of the ids in `wanted`, which are a
 * node's first ids as the caller numbers them. */

static void add_node(fl_block_map *map, const fl_dataset *node, fl_span wanted, fl_stretches *out);

/* The node is a source, or a step that stores its rows and so has no blocks. */
static void add_stored(fl_block_map *map, const fl_dataset *node, fl_span wanted,
                       fl_stretches *out) {
    const fl_source *source = node->source;
    const int64_t *starts =
        source && source->block_starts.size > 0 ? source->block_starts.data : NULL;
    int64_t count = starts ? (int64_t)FL_VECTOR_COUNT(&source->block_starts, int64_t)
                           : fl_divide_up(node->ids, ROWS_IN_MADE_UP_BLOCK);
    uint64_t key = fl_hash(node->identity, (uint64_t)count);
    map->files = fl_hash(map->files, key);
    map->sources = fl_hash(map->sources, (uintptr_t)node);
    for (int64_t i = 0; i < count; i++) {
        int64_t start = starts ? starts[i] : i * ROWS_IN_MADE_UP_BLOCK;
        if (start >= wanted.length)
            break;
        fl_stored_block block = {.key = fl_hash(key, (uint64_t)i)};
        if (starts)
            block.rows = (i + 1 < count ? starts[i + 1] : source->rows) - start;
        add_stretch(out, wanted.start + start, fl_block_map_blocks(map));
        fl_vector_add(&map->blocks, &block, sizeof block);
    }
}

static void add_taken(fl_block_map *map, const fl_dataset *node, fl_span wanted,
                      fl_stretches *out) {
    map->is_taken = true;
    fl_stretches below = {0};
    add_node(map, node->children[0], (fl_span){0, node->children[0]->ids}, &below);
    out->starts.failed |= has_failed(&below);
    const int64_t *block_numbers = below.block_numbers.data;
    int64_t count = has_failed(&below) ? 0 : fl_stretch_count(&below);
    for (int64_t row = 0, previous = -1; count > 0 && row < wanted.length; row++) {
        int64_t stretch = fl_find_start(below.starts.data, count, fl_id_list_get(node->taken, row));
        if (stretch != previous)
            add_stretch(out, wanted.start + row, block_numbers[stretch]);
        previous = stretch;
    }
    free_stretches(&below);
}

static void add_node(fl_block_map *map, const fl_dataset *node, fl_span wanted, fl_stretches *out) {
    if (node->source || node->traits.stores_rows) {
        add_stored(map, node, wanted, out);
    } else if (node->taken) {
        add_taken(map, node, wanted, out);
    } else {
        for (int64_t i = 0; i < node->child_count; i++) {
            int64_t first = node->first_id ? node->first_id[i] : 0;
            int64_t ids = fl_clamp(wanted.length - first, 0, node->children[i]->ids);
            add_node(map, node->children[i], (fl_span){wanted.start + first, ids}, out);
        }
    }
}

/* ---- Listing each block once */

static int compare_keys(const void *first, const void *second) {
    const fl_stored_block *a = first, *b = second;
    return (a->key > b->key) - (a->key < b->key);
}

/* A source that appears several times has listed its blocks each time. */
static fl_status merge_equal_blocks(fl_block_map *map, fl_error *error) {
    fl_vector merged = {0};
    fl_vector_add(&merged, map->blocks.data, map->blocks.size);
    FL_TRY(fl_vector_check(&merged, error));
    fl_stored_block *sorted = merged.data, *listed = map->blocks.data;
    size_t count = FL_VECTOR_COUNT(&merged, fl_stored_block), kept = 1;
    qsort(sorted, count, sizeof *sorted, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (sorted[i].key != sorted[kept - 1].key)
            sorted[kept++] = sorted[i];
    int64_t *numbers = map->stretches.block_numbers.data;
    for (int64_t i = 0; i < fl_stretch_count(&map->stretches); i++) {
        const fl_stored_block *found =
            bsearch(&listed[numbers[i]], sorted, kept, sizeof *sorted, compare_keys);
        numbers[i] = found - sorted;
    }
    merged.size = kept * sizeof *sorted;
    fl_vector_free(&map->blocks);
    map->blocks = merged;
    return FL_OK;
}

fl_status fl_block_map_init(fl_block_map *map, const fl_dataset *node, int64_t ids,
                            fl_error *error) {
    if (ids == 0 || !has_blocks(node))
        return FL_OK;
    add_node(map, node, (fl_span){0, ids}, &map->stretches);
    FL_TRY(fl_vector_check(&map->blocks, error));
    FL_TRY(end_stretches(&map->stretches, ids, error));
    return map->is_taken && node->leaves > 1 ? merge_equal_blocks(map, error) : FL_OK;
}

void fl_block_map_free(fl_block_map *map) {
    free_stretches(&map->stretches);
    fl_vector_free(&map->blocks);
}

/* ---- Grouping the rows by block. This is a counting sort. */

fl_status fl_block_map_group(fl_block_map *map, fl_shuffle_tree *leaf, fl_error *error) {
    const int64_t *starts = map->stretches.starts.data;
    const int64_t *numbers = map->stretches.block_numbers.data;
    int64_t count = fl_stretch_count(&map->stretches), ids = starts[count];
    leaf->grouped_rows = calloc((size_t)ids, sizeof *leaf->grouped_rows);
    int64_t *next = calloc((size_t)fl_block_map_blocks(map) + 1, sizeof *next);
    if (!leaf->grouped_rows || !next) {
        free(next);
        return FL_OUT_OF_MEMORY(error);
    }
    for (int64_t i = 0; i < count; i++)
        next[numbers[i] + 1] += starts[i + 1] - starts[i];
    fl_stretches groups = {0};
    for (int64_t block = 0; block < fl_block_map_blocks(map); block++) {
        if (next[block + 1] > 0)
            add_stretch(&groups, next[block], block);
        next[block + 1] += next[block];
    }
    for (int64_t i = 0; i < count; i++)
        for (int64_t id = starts[i]; id < starts[i + 1]; id++)
            leaf->grouped_rows[next[numbers[i]]++] = id;
    free(next);
    free_stretches(&map->stretches);
    map->stretches = groups;
    return end_stretches(&map->stretches, ids, error);
}
