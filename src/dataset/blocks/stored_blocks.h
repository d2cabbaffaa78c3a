/* Finds the stored block in which each row of a shuffle tree's leaf lies.
 *
 * The answer is a list of stretches. A stretch is a range of consecutive ids that lie in one stored
 * block. Rows in their stored order make one stretch for each block, and rows that were taken in a
 * random order make one for each row. */
#pragma once

#include "dataset/dataset.h"

typedef struct fl_stored_block {
    uint64_t key; /* the same for the same block of the same files, however often they are opened */
    int64_t rows; /* 0 for a made-up block, whose rows are read one by one */
} fl_stored_block;

typedef struct fl_stretches {
    fl_vector starts;        /* of int64_t: the first id of each stretch, and then the end */
    fl_vector block_numbers; /* of int64_t: an index into `blocks` for each stretch */
} fl_stretches;

/* A zeroed fl_block_map is safe to free. */
typedef struct fl_block_map {
    fl_stretches stretches;
    fl_vector blocks; /* of fl_stored_block: every block of the sources, chosen from or not */
    bool is_taken;    /* some rows were taken by their numbers */
    uint64_t files;   /* a hash of the sources' identities */
    uint64_t sources; /* a hash of the sources' addresses; only one source shares its reads */
} fl_block_map;

/* Maps the first `ids` ids of a node. The map must start zeroed, and the caller must free it even
 * on failure. It stays empty if no source under the node has blocks. */
FL_CHECKED fl_status fl_block_map_init(fl_block_map *map, const fl_dataset *node, int64_t ids,
                                       fl_error *error);
void fl_block_map_free(fl_block_map *map);

/* Sets the leaf's `grouped_rows`, and replaces the map's stretches with ranges of that array, one
 * for each block. */
FL_CHECKED fl_status fl_block_map_group(fl_block_map *map, fl_shuffle_tree *leaf, fl_error *error);

static inline int64_t fl_stretch_count(const fl_stretches *stretches) {
    return (int64_t)FL_VECTOR_COUNT(&stretches->block_numbers, int64_t);
}

static inline int64_t fl_block_map_blocks(const fl_block_map *map) {
    return (int64_t)FL_VECTOR_COUNT(&map->blocks, fl_stored_block);
}
