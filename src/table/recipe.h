/* A recipe computes the columns of a batch straight from a table's cells, with a formula for each
 * number. It writes no column for the steps in between, and no second copy of the table.
 *
 * A recipe handles only sound rows. It declines a batch that has any other, and the caller must
 * then make that batch in the ordinary way. Any number of threads may follow a recipe at once. */
#pragma once

#include "table/formula.h"
#include "table/table.h"

/* A zeroed fl_recipe is empty. */
typedef struct fl_recipe {
    fl_vector stripes, scalars;
    int first_column, end_column; /* the range of the table's columns that it reads */
} fl_recipe;

/* Makes the formula's result item number `item` of column `output`, whose rows are arrays of
 * float32. A column's items must be added in order. Returns false if the recipe cannot do that, or
 * if memory ran out. */
bool fl_recipe_add_item(fl_recipe *recipe, int output, int64_t item, const fl_formula *formula);
/* The same, for a column that has one number of type `dtype` in each row. */
bool fl_recipe_add_scalar(fl_recipe *recipe, int output, fl_dtype dtype, const fl_formula *formula);
void fl_recipe_free(fl_recipe *recipe);

enum { FL_RECIPE_SAMPLE = 64 };

/* Returns true if following the recipe for one epoch is quicker than materialising the rows. It
 * judges by FL_RECIPE_SAMPLE rows of the table. */
bool fl_recipe_is_quick(const fl_recipe *recipe, const fl_table *table, const int64_t *sample);

/* Fills row i of the dense `columns` from the table's row rows[i], for every row of `columns`.
 * Returns FL_DECLINED, and sets no error, if a row has spilled or might be bad. */
FL_CHECKED fl_status fl_recipe_follow(const fl_recipe *recipe, const fl_table *table,
                                      const int64_t *rows, const fl_column *columns);
