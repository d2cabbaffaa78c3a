/* A formula says how a value follows from one cell of a table. It starts as the cell's own value,
 * and each step that the value goes through amends it. Not every step can be put that way, so each
 * function here returns false if the formula cannot take the change. */
#pragma once

#include "kernels/tables/stripes.h"
#include "table/tally.h"

/* The last thing that a formula does. It can do these things only in this order. */
typedef enum fl_formula_stage {
    FL_FORMULA_READS,
    FL_FORMULA_FILLS,
    FL_FORMULA_SCALES,
    FL_FORMULA_LOOKS_UP,
} fl_formula_stage;

typedef struct fl_formula {
    int column;
    fl_dtype dtype; /* the column's type */
    fl_formula_stage stage;
    fl_arithmetic arithmetic;
    const fl_tally *categories; /* borrowed; if not NULL, the result is the value's number there */
} fl_formula;

static inline fl_formula fl_formula_of_column(int column, fl_dtype dtype) {
    return (fl_formula){.column = column, .dtype = dtype, .arithmetic = FL_NO_ARITHMETIC};
}

static inline bool fl_formula_fill(fl_formula *formula, double value) {
    if (formula->stage >= FL_FORMULA_FILLS || formula->dtype == FL_TEXT)
        return false;
    formula->stage = FL_FORMULA_FILLS;
    formula->arithmetic.fill = value;
    return true;
}

/* The `fill` of `scaling` is ignored. */
static inline bool fl_formula_scale(fl_formula *formula, fl_arithmetic scaling) {
    if (formula->stage >= FL_FORMULA_SCALES)
        return false;
    formula->stage = FL_FORMULA_SCALES;
    scaling.fill = formula->arithmetic.fill;
    formula->arithmetic = scaling;
    return true;
}

static inline bool fl_formula_look_up(fl_formula *formula, const fl_tally *categories) {
    if (formula->stage != FL_FORMULA_READS)
        return false;
    formula->stage = FL_FORMULA_LOOKS_UP;
    formula->categories = categories;
    return true;
}
