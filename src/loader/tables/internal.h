/* Two quick ways to make the shuffled batches of a table. Each gives the loader a maker of its own.
 * gather_cells.c transforms the source's cells as it gathers them. Where that cannot be done,
 * materialise.c transforms every row once, and then gathers the results.
 *
 * The batches are the same either way, so where neither can be done the loader silently goes on
 * without them. */
#pragma once

#include "loader/loader.h"
#include "table/recipe.h"

/* Each returns a new maker, or NULL if its way does not suit the loader. */
fl_batch_maker *fl_maker_from_cells(const fl_loader *loader);
fl_batch_maker *fl_maker_from_row_store(const fl_loader *loader);

/* Returns false unless a quick recipe makes the plan's outputs. Free the recipe in either case. */
bool fl_recipe_from_plan(const fl_plan *plan, fl_recipe *recipe);

/* What a loader can give to a row store. */
typedef struct fl_store_allowance {
    int64_t memory;
    int64_t row_bytes; /* 0 if the rows are too large to be worth storing. */
} fl_store_allowance;

fl_store_allowance fl_loader_store_allowance(const fl_loader *loader);

/* Fills the dense columns of a batch, whose row i has the id ids[i]. It may overwrite the ids. */
typedef fl_status fl_gatherer(fl_batch_maker *maker, fl_job *job, int64_t *ids, fl_error *error);

/* Creates a job's outputs and has them filled at once, so that the job needs no rounds. */
FL_CHECKED fl_status fl_job_gather(fl_job *job, fl_batch_maker *maker, fl_gatherer *gatherer,
                                   fl_error *error);
