/* Batches that actors make. A batch is a pure function of its position, so an actor keeps no state
 * that matters: a request names the position, and the actor's own loader makes that one batch.
 * delegate.c is the trainer's side, and server.c is the actor's.
 *
 * Two things stay with the trainer. It reads the rows that lie in blocks, and sends their values
 * with the request, because otherwise every actor would read every block. And it applies a last
 * step that only scales pixels, so that they travel as bytes.
 *
 * A request is:
 *  - the library's version;
 *  - the terms, with their size: an fl_remote_terms, and then the names of the outputs;
 *  - the state at the start of the iteration, and the number of the step from there;
 *  - for each row that the trainer has read, its slot and the values of the source's wanted
 * columns.
 *
 * A reply is an fl_totals and a status. An error follows if the batch failed. Otherwise there
 * follow the job's warning, the number of replaced rows, a slot and an error for each of those, and
 * the outputs. */
#pragma once

#include "loader/loader.h"

/* What an actor needs in order to make the same loader as the trainer's. */
typedef struct fl_remote_terms {
    uint64_t fingerprint; /* That of the dataset. */
    uint64_t seed;
    int64_t batch_size, rank, world_size, memory_limit, first_row, rows, output_count;
    fl_shuffle shuffle;
    bool drop_last, pad_last, replace_bad_rows, defer_scaling, visits_ids, keeps_nulls;
} fl_remote_terms;

/* Gives a loader whose workers make batches the maker that asks them. The loader must have its
 * plan, and `wanted` must be the options that the plan was made with. */
FL_CHECKED fl_status fl_loader_delegate(fl_loader *loader, const fl_plan_options *wanted,
                                        fl_error *error);
