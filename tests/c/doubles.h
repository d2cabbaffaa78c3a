/* Stand-ins at the engine's seams: a store that can be slow, stuck or broken, and a source whose
 * rows lie in it singly or in blocks. */
#pragma once

#include "io/internal.h"
#include "sources/source.h"

/* The store holds one endless object, in which the int64 at offset 8 * n is n. */
typedef struct test_store {
    fl_store base;
    fl_storage storage; /* Sends every path to this store. It is never released. */
    int delay_us;
    atomic_bool stuck;    /* Reads wait, even if cancelled, until this is cleared. */
    atomic_long bad_read; /* The read with this number, from 1, fails with FL_ERROR_IO. */
    atomic_long reads, bytes, in_flight, most_in_flight, cancellations, expanded;
} test_store;

void test_store_init(test_store *store);

typedef struct test_rows {
    int64_t first, count;
    int64_t block_rows;    /* 0: each row is a read of its own */
    int64_t claimed_bytes; /* of each row, as far as the window's size goes; 0: the true 8 */
    int64_t bad_every;     /* the ids that this divides cannot be decoded */
} test_rows;

/* The columns are `id`, counting from `first`, and `twin`, the same from a second range. */
fl_dataset *test_dataset(test_store *store, test_rows rows);

/* For the column `id` alone. */
fl_loader_options id_options(int64_t batch_size, fl_shuffle shuffle);
/* The loader makes exactly one epoch, so that reads can be counted. */
fl_loader *one_epoch(fl_dataset *dataset, const fl_loader_options *options,
                     const fl_allocator *allocator);
