/* Batches that actors make. A batch is a pure function of its position, so an actor keeps no state
 * that matters: a request names the position, and the actor's own loader makes that one batch.
 * delegate.c is the trainer's side, and server.c is the actor's.
 *
 * Two things stay with the trainer. It reads the rows that lie in blocks, and sends their values
 * with the request, because otherwise every actor would read every block. And it applies a last
 * step that only scales pixels, so that they travel as bytes.
 *
 * The trainer also collates, so that no padding travels. But a collate_fn runs in the actor, which
 * must then do all the work that comes before it.
 *
 * A request is:
 *  - the library's version;
 *  - the terms, with their size: an fl_remote_terms, the names of the columns, and the names of
 *    those that the trainer collates. With a collate_fn, there follow its name and the three
 * strings of each fl_collation;
 *  - the state at the start of the iteration, and the number of the step from there, or else, for a
 *    loader with buckets, the batch itself as sent_batch.h names it;
 *  - for each row that the trainer has read, its slot and its source's wanted values.
 *
 * A reply is an fl_totals and a status. An error follows if the batch failed. Otherwise there
 * follow the job's `has_overflowed` and its warning, the number of replaced rows, a slot and an
 * error for each of those, and the outputs or the collate_fn's result. */
#pragma once

#include "loader/loader.h"

/* What an actor needs in order to make the same loader as the trainer's. */
typedef struct fl_remote_terms {
    uint64_t fingerprint; /* The dataset's fingerprint. */
    uint64_t seed;
    int64_t batch_size, rank, world_size, memory_limit, first_row, rows, column_count;
    int64_t collated_count, collation_count;
    void *collate_fn_context;
    fl_shuffle shuffle;
    bool drop_last, pad_last, replace_bad_rows, defer_scaling, visits_ids, keeps_nulls;
    bool has_collate_fn;
    bool sends_batches; /* The actor's own order does not matter, because requests name the rows. */
} fl_remote_terms;

/* Makes room for a request or a reply. It comes from the budget if possible, whose pages are
 * already in place. But a memory limit that is enough without actors must be enough with them. */
static inline FL_CHECKED fl_status fl_message_create(fl_budget *budget, int64_t size,
                                                     fl_buffer **out, fl_error *error) {
    if (fl_buffer_create(budget, size, out, NULL) == FL_OK)
        return FL_OK;
    return fl_buffer_create(NULL, size, out, error);
}

/* Gives a loader whose workers make batches the maker that asks them. The loader must have its
 * plan, and `wanted` must be the options that the plan was made with. */
FL_CHECKED fl_status fl_loader_delegate(fl_loader *loader, const fl_plan_options *wanted,
                                        fl_error *error);
