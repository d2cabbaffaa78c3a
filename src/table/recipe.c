#include "table/recipe.h"

#include "base/numbers.h"
#include "kernels/kernels.h"
#include "table/cells.h"

/* Neighbouring cells that become neighbouring items of one column. */
typedef struct stripe {
    int output;
    int64_t first_item;
    size_t first, width;
    fl_dtype dtypes[FL_STRIPE_WIDTH];
    fl_stripe_arithmetic arithmetic;
} stripe;

/* A cell that becomes a column of its own. */
typedef struct scalar {
    int output;
    fl_formula formula;
} scalar;

/* Each scalar column is computed a value at a time, so a recipe takes only a few. */
enum { MOST_SCALARS = 3 };

static size_t stripe_count(const fl_recipe *recipe) {
    return FL_VECTOR_COUNT(&recipe->stripes, stripe);
}

static size_t scalar_count(const fl_recipe *recipe) {
    return FL_VECTOR_COUNT(&recipe->scalars, scalar);
}

static stripe *stripe_at(const fl_recipe *recipe, size_t index) {
    return (stripe *)recipe->stripes.data + index;
}

static const scalar *scalar_at(const fl_recipe *recipe, size_t index) {
    return (const scalar *)recipe->scalars.data + index;
}

/* ---- Writing a recipe */

static void note_column(fl_recipe *recipe, int column) {
    bool is_first = recipe->end_column == 0;
    recipe->first_column = is_first ? column : (int)fl_min(recipe->first_column, column);
    recipe->end_column = (int)fl_max(recipe->end_column, column + 1);
}

static bool can_extend(const stripe *last, int output, int column) {
    return last->output == output && last->width < FL_STRIPE_WIDTH &&
           last->first + last->width == (size_t)column;
}

bool fl_recipe_add_item(fl_recipe *recipe, int output, int64_t item, const fl_formula *formula) {
    if (formula->categories)
        return false;
    if (stripe_count(recipe) == 0 ||
        !can_extend(stripe_at(recipe, stripe_count(recipe) - 1), output, formula->column)) {
        stripe next = {.output = output, .first_item = item, .first = (size_t)formula->column};
        for (size_t lane = 0; lane < FL_STRIPE_WIDTH; lane++)
            fl_arithmetic_set_lane(&next.arithmetic, lane, FL_NO_ARITHMETIC);
        fl_vector_add(&recipe->stripes, &next, sizeof next);
    }
    if (recipe->stripes.failed)
        return false;
    stripe *last = stripe_at(recipe, stripe_count(recipe) - 1);
    note_column(recipe, formula->column);
    last->dtypes[last->width] = formula->dtype;
    fl_arithmetic_set_lane(&last->arithmetic, last->width++, formula->arithmetic);
    return true;
}

bool fl_recipe_add_scalar(fl_recipe *recipe, int output, fl_dtype dtype,
                          const fl_formula *formula) {
    bool is_whole = formula->categories || formula->stage == FL_FORMULA_READS;
    if (scalar_count(recipe) == MOST_SCALARS ||
        (dtype != FL_FLOAT64 && (dtype != FL_INT64 || !is_whole)))
        return false;
    note_column(recipe, formula->column);
    fl_vector_add(&recipe->scalars, &(scalar){output, *formula}, sizeof(scalar));
    return !recipe->scalars.failed;
}

void fl_recipe_free(fl_recipe *recipe) {
    fl_vector_free(&recipe->stripes);
    fl_vector_free(&recipe->scalars);
}

bool fl_recipe_is_quick(const fl_recipe *recipe, const fl_table *table, const int64_t *sample) {
    const fl_cell *rows[FL_RECIPE_SAMPLE];
    const uint8_t *heaps[FL_RECIPE_SAMPLE];
    if (!fl_table_locate(table, sample, FL_RECIPE_SAMPLE, rows, heaps))
        return false;
    size_t items = 0, values_in_heap = 0;
    for (size_t i = 0; i < stripe_count(recipe); i++) {
        const stripe *some = stripe_at(recipe, i);
        items += some->width;
        for (size_t row = 0; row < FL_RECIPE_SAMPLE; row++)
            for (size_t lane = 0; lane < some->width; lane++)
                values_in_heap += fl_cell_is_in_heap(rows[row][some->first + lane]);
    }
    for (size_t i = 0; i < scalar_count(recipe); i++)
        for (size_t row = 0; row < FL_RECIPE_SAMPLE; row++)
            values_in_heap += fl_cell_is_in_heap(rows[row][scalar_at(recipe, i)->formula.column]);
    /* A narrow stripe costs as much as a whole one, and a value in the heap costs a cache miss. */
    return stripe_count(recipe) <= items / 4 + 2 && values_in_heap <= FL_RECIPE_SAMPLE;
}

/* ---- Following a recipe */

/* While one group of rows is computed, the cells of the next group are on their way from memory. */
enum { ROWS_IN_GROUP = 32 };

typedef struct group {
    int64_t first, count; /* its rows in the batch */
    const fl_cell *cells[ROWS_IN_GROUP];
    const uint8_t *chunk_heaps[ROWS_IN_GROUP];
} group;

/* The numbers of the categories that have been looked up so far. */
typedef struct known_categories {
    fl_cell cells[FL_REMEMBERED_CELLS];
    int64_t numbers[FL_REMEMBERED_CELLS];
} known_categories;

static const uint8_t *heap_of(const group *rows, int64_t row) {
    return fl_table_heap_of_row(rows->cells[row], rows->chunk_heaps[row]);
}

/* Prefetches one in every `turns` rows, starting at row `turn`. It asks for each cache line only
 * once, because a second request would take the place of another row's. These functions must be
 * inlined, because GCC drops a call that only prefetches. */
static inline __attribute__((always_inline)) void
prefetch_cells(const fl_recipe *recipe, const group *rows, size_t turn, size_t turns) {
    enum { CELLS_IN_LINE = FL_CACHE_LINE / sizeof(fl_cell), MOST_CELLS = 4 * CELLS_IN_LINE };
    int64_t first = recipe->first_column, last = fl_min(recipe->end_column, first + MOST_CELLS) - 1;
    for (size_t row = turn; row < (size_t)rows->count; row += turns) {
        for (int64_t cell = first; cell < last; cell += CELLS_IN_LINE)
            __builtin_prefetch(rows->cells[row] + cell);
        __builtin_prefetch(rows->cells[row] + last);
    }
}

static inline __attribute__((always_inline)) void prefetch_values(const group *rows, int column) {
    for (int64_t row = 0; row < rows->count; row++)
        if (fl_cell_is_in_heap(rows->cells[row][column]))
            __builtin_prefetch(heap_of(rows, row) + fl_cell_offset(rows->cells[row][column]));
}

/* Computes a row that the kernel has left. Returns false if float32 cannot hold a result. */
static bool finish_row(const stripe *some, const group *rows, int64_t row, float *out) {
    for (size_t lane = 0; lane < some->width; lane++) {
        double value = fl_cell_real(rows->cells[row][some->first + lane], heap_of(rows, row),
                                    some->dtypes[lane]);
        value = fl_arithmetic_apply(fl_arithmetic_of_lane(&some->arithmetic, lane), value);
        out[lane] = (float)value;
        if (isinf(out[lane]) && isfinite(value))
            return false;
    }
    return true;
}

static bool make_stripe(const stripe *some, const fl_stripe_kernels *kernels, const group *rows,
                        const fl_column *column) {
    float *out = (float *)fl_column_slot(column, rows->first) + some->first_item;
    size_t stride = (size_t)column->row_bytes / sizeof *out;
    uint64_t left = kernels->transform(
        out, stride, (fl_stripe){rows->cells, (size_t)rows->count, some->first, some->width},
        &some->arithmetic);
    for (; left; left &= left - 1)
        if (!finish_row(some, rows, __builtin_ctzll(left),
                        out + (size_t)__builtin_ctzll(left) * stride))
            return false;
    return true;
}

/* Returns false if a value is null, or is not one of the categories. */
static bool look_up(const fl_formula *formula, const group *rows, known_categories *known,
                    int64_t *out) {
    for (int64_t row = 0; row < rows->count; row++) {
        const fl_cell *cell = rows->cells[row] + formula->column;
        size_t place = fl_cell_place(*cell);
        if (known->cells[place] != *cell || fl_cell_is_in_heap(*cell)) {
            fl_key_room room;
            fl_bytes key = fl_cell_key(cell, heap_of(rows, row), formula->dtype, &room);
            known->cells[place] = *cell;
            known->numbers[place] = key.data ? fl_tally_find(formula->categories, key) : -1;
        }
        if ((out[row] = known->numbers[place]) < 0)
            return false;
    }
    return true;
}

static bool make_scalars(const fl_formula *formula, const group *rows, known_categories *known,
                         const fl_column *column) {
    void *out = fl_column_slot(column, rows->first);
    if (formula->categories)
        return look_up(formula, rows, known, out);
    for (int64_t row = 0; row < rows->count; row++) {
        fl_cell cell = rows->cells[row][formula->column];
        if (column->type.dtype == FL_INT64)
            ((int64_t *)out)[row] = fl_cell_integer(cell, heap_of(rows, row));
        else
            ((double *)out)[row] = fl_arithmetic_apply(
                formula->arithmetic, fl_cell_real(cell, heap_of(rows, row), formula->dtype));
    }
    return true;
}

static bool make_group(const fl_recipe *recipe, const group *rows, const group *next,
                       known_categories *known, const fl_column *columns) {
    const fl_stripe_kernels *kernels = fl_stripe_kernels_for(fl_best_tiers());
    /* A CPU can wait for only a few cache lines at once, so the prefetches are spread out. */
    size_t turns = stripe_count(recipe) + 1;
    for (size_t i = 0; i < scalar_count(recipe); i++)
        prefetch_values(rows, scalar_at(recipe, i)->formula.column);
    for (size_t i = 0; i < stripe_count(recipe); i++) {
        const stripe *some = stripe_at(recipe, i);
        prefetch_cells(recipe, next, i, turns);
        if (!make_stripe(some, kernels, rows, &columns[some->output]))
            return false;
    }
    prefetch_cells(recipe, next, turns - 1, turns);
    for (size_t i = 0; i < scalar_count(recipe); i++) {
        const scalar *one = scalar_at(recipe, i);
        if (!make_scalars(&one->formula, rows, &known[i], &columns[one->output]))
            return false;
    }
    return true;
}

fl_status fl_recipe_follow(const fl_recipe *recipe, const fl_table *table, const int64_t *rows,
                           const fl_column *columns) {
    /* Every byte starts as 0xff, which makes each cell a null and each number -1. */
    known_categories known[MOST_SCALARS];
    memset(known, 0xff, scalar_count(recipe) * sizeof *known);
    /* The first group is empty, and serves only to prefetch the second. */
    group groups[2], *present = groups, *next = groups + 1;
    present->first = present->count = 0;
    while (present->first < columns->rows) {
        next->first = present->first + present->count;
        next->count = fl_min(columns->rows - next->first, ROWS_IN_GROUP);
        if (!fl_table_locate(table, rows + next->first, next->count, next->cells,
                             next->chunk_heaps) ||
            !make_group(recipe, present, next, known, columns))
            return FL_DECLINED;
        group *finished = present;
        present = next;
        next = finished;
    }
    return FL_OK;
}
