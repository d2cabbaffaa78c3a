/* The promises about order, as properties of random sizes, worlds and batch sizes. */
#include <stdlib.h>

#include <math.h>

#include "order/permutation.h"
#include "order/state.h"
#include "support.h"

enum { MOST_ROWS = 600, MOST_BATCH = 12, MOST_RANKS = 9 };

static const fl_shuffle shuffles[] = {FL_SHUFFLE_NONE, FL_SHUFFLE_GLOBAL, FL_SHUFFLE_WINDOW,
                                      FL_SHUFFLE_LOCAL};

static void resize_world(fl_order *order, fl_random *random) {
    order->batch_size = 1 + fl_random_below(random, MOST_BATCH);
    order->world_size = 1 + fl_random_below(random, MOST_RANKS);
}

/* One leaf, with room for its blocks. */
typedef struct plain_rows {
    fl_shuffle_tree tree;
    int64_t starts[MOST_ROWS + 1];
} plain_rows;

/* With `block_rows` at most in a block, or 0 for no blocks. */
static const fl_shuffle_tree *shuffle_tree_of_rows(plain_rows *plain, int64_t rows,
                                                   int64_t block_rows, fl_random *random) {
    size_t count = 0;
    for (int64_t row = 0; block_rows > 0 && row < rows;
         row += 1 + fl_random_below(random, block_rows))
        plain->starts[count++] = row;
    plain->starts[count] = rows;
    plain->tree = (fl_shuffle_tree){.rows = rows, .whole_rows = rows, .share = 1};
    if (count > 0)
        plain->tree.block_starts = (fl_vector){plain->starts, (count + 1) * sizeof(int64_t)};
    return &plain->tree;
}

static fl_order random_order(fl_random *random, plain_rows *plain) {
    fl_order order = {.rows = 1 + fl_random_below(random, MOST_ROWS),
                      .seed = fl_random_bits(random)};
    order.shuffle = shuffles[fl_random_below(random, 4)];
    order.tail = (fl_tail)fl_random_below(random, 3);
    resize_world(&order, random);
    order.tree = shuffle_tree_of_rows(plain, order.rows, 30 * fl_random_below(random, 2), random);
    order.window = plain->tree.block_starts.size > 0 ? 1 + fl_random_below(random, 100) : 0;
    return order;
}

static bool leaves_a_rank_short(const fl_order *order, int64_t rows_left) {
    int64_t steps = fl_divide_up(rows_left, order->world_size * order->batch_size);
    return order->tail == FL_TAIL_SPREAD && rows_left < steps * order->world_size;
}

static fl_epoch *epoch_of_rank(fl_order order, int64_t rank, const fl_position *from) {
    order.rank = rank;
    fl_epoch *epoch;
    OK(fl_epoch_create(&order, from, &epoch, &last_error));
    return epoch;
}

/* Takes up to `steps` steps on every rank, step by step, and moves the position on through JSON. */
static void run_world(fl_order order, int64_t steps, fl_position *position, fl_vector *rows) {
    fl_epoch *ranks[MOST_RANKS] = {0};
    for (int64_t rank = 0; rank < order.world_size; rank++)
        ranks[rank] = epoch_of_rank(order, rank, position);
    steps = fl_min(steps, fl_epoch_steps(ranks[0]));
    int64_t added = 0;
    for (int64_t step = 0; step < steps; step++) {
        for (int64_t rank = 0; rank < order.world_size; rank++) {
            int64_t size = fl_epoch_batch_rows(ranks[rank], step);
            assert_in_range(size, order.tail == FL_TAIL_SPREAD ? 1 : order.batch_size,
                            order.batch_size);
            assert_true(size == order.batch_size || step >= fl_epoch_steps(ranks[rank]) - 2);
            added += size - fl_epoch_real_rows(ranks[rank], step);
            fl_pick picks[MOST_BATCH];
            fl_epoch_pick(ranks[rank], step, picks);
            for (int64_t i = 0; i < size; i++)
                assert_in_range(picks[i].id, 0, order.rows - 1);
            for (int64_t i = 0; i < fl_epoch_real_rows(ranks[rank], step); i++)
                fl_vector_add(rows, &picks[i].id, sizeof(int64_t));
        }
    }
    if (order.tail == FL_TAIL_SPREAD && steps == fl_epoch_steps(ranks[0]))
        assert_int_equal(added, fl_epoch_repeated_rows(ranks[0]));
    assert_in_range(fl_epoch_repeated_rows(ranks[0]), 0, order.world_size - 1);
    char *states[MOST_RANKS] = {0};
    for (int64_t rank = 0; rank < order.world_size; rank++) {
        assert_int_equal(fl_epoch_steps(ranks[rank]), fl_epoch_steps(ranks[0]));
        fl_epoch_position(ranks[rank], steps, position);
        OK(fl_state_write(&order, 7, position, &states[rank], &last_error));
        assert_string_equal(states[rank], states[0]);
    }
    OK(fl_state_read(states[0], &(fl_state_terms){.data = 7}, &order, position, &last_error));
    for (int64_t rank = 0; rank < order.world_size; rank++) {
        fl_free(states[rank]);
        fl_epoch_release(ranks[rank]);
    }
}

static void each_row_comes_once_through_any_resizes(void **state) {
    fl_random random = seeded_random();
    int refusals = 0, repeats = 0;
    for (int round = 0; round < 1500; round++) {
        plain_rows plain;
        fl_order order = random_order(&random, &plain);
        fl_position position = {.epoch = 3};
        fl_vector rows = {0};
        for (int resizes = round % 5; position.epoch == 3; resize_world(&order, &random)) {
            int64_t left = order.rows - position.rows;
            if (order.tail == FL_TAIL_DROP &&
                (resizes <= 0 || left <= order.world_size * order.batch_size * 6))
                order.tail =
                    FL_TAIL_PAD; /* so that the rows that would be dropped are checked too */
            repeats += position.rows > 0 && leaves_a_rank_short(&order, left);
            if (position.rows == 0 && leaves_a_rank_short(&order, left)) {
                fl_epoch *epoch;
                FAILS(fl_epoch_create(&order, &position, &epoch, &last_error), FL_ERROR_ARGUMENT,
                      "drop_last=True to leave the last rows out, or pad_last=True");
                refusals++;
                continue;
            }
            run_world(order, resizes-- > 0 ? fl_random_below(&random, 6) : INT64_MAX, &position,
                      &rows);
        }
        assert_each_once(&rows, order.rows);
        fl_vector_free(&rows);
    }
    assert_true(refusals > 0 && repeats > 0);
}

static void a_resumed_epoch_takes_the_same_steps(void **state) {
    fl_random random = seeded_random();
    for (int round = 0; round < 300; round++) {
        plain_rows plain;
        fl_order order = random_order(&random, &plain);
        if (leaves_a_rank_short(&order, order.rows))
            continue;
        int64_t rank = fl_random_below(&random, order.world_size);
        fl_epoch *whole = epoch_of_rank(order, rank, &(fl_position){0});
        for (int64_t step = 0; step < fl_epoch_steps(whole); step++) {
            fl_position position;
            fl_epoch_position(whole, step, &position);
            fl_epoch *rest = epoch_of_rank(order, rank, &position);
            assert_int_equal(fl_epoch_steps(rest), fl_epoch_steps(whole) - step);
            fl_pick expected[MOST_BATCH] = {0}, got[MOST_BATCH] = {0};
            fl_epoch_pick(whole, step, expected);
            fl_epoch_pick(rest, 0, got);
            assert_memory_equal(got, expected, sizeof got);
            fl_epoch_release(rest);
        }
        fl_epoch_release(whole);
    }
}

static void global_batches_do_not_depend_on_the_world(void **state) {
    fl_vector rows[2] = {{0}};
    plain_rows plain;
    for (int64_t world = 1; world <= 6; world++) {
        if (12 % world != 0)
            continue;
        fl_order order = {.tree = shuffle_tree_of_rows(&plain, 500, 0, NULL),
                          .rows = 500,
                          .shuffle = FL_SHUFFLE_GLOBAL,
                          .batch_size = 12 / world,
                          .world_size = world};
        rows[1].size = 0;
        run_world(order, INT64_MAX, &(fl_position){0}, &rows[world > 1]);
        assert_memory_equal(rows[world > 1].data, rows[0].data, 500 * sizeof(int64_t));
    }
    fl_vector_free(&rows[0]);
    fl_vector_free(&rows[1]);
}

/* Returns a hash of the order. */
static uint64_t mark_rows(fl_order order, int64_t epoch_number, bool *owned) {
    fl_epoch *epoch = epoch_of_rank(order, 1, &(fl_position){.epoch = epoch_number});
    uint64_t hash = 0;
    for (int64_t step = 0; step < fl_epoch_steps(epoch); step++) {
        fl_pick picks[MOST_BATCH];
        fl_epoch_pick(epoch, step, picks);
        for (int64_t i = 0; i < fl_epoch_real_rows(epoch, step); i++) {
            owned[picks[i].id] = true;
            hash = fl_hash(hash, (uint64_t)picks[i].id);
        }
    }
    fl_epoch_release(epoch);
    return hash;
}

static void only_a_local_shuffle_keeps_a_rank_on_its_rows(void **state) {
    fl_random random = seeded_random();
    plain_rows plain;
    for (int variant = 0; variant < 6; variant++) {
        fl_order order = {.rows = 500,
                          .shuffle = shuffles[1 + variant % 3],
                          .batch_size = 8,
                          .world_size = 3,
                          .tree = shuffle_tree_of_rows(&plain, 500, variant < 3 ? 20 : 0, &random),
                          .window = 40};
        bool owned[2][MOST_ROWS] = {{0}};
        assert_true(mark_rows(order, 0, owned[0]) != mark_rows(order, 1, owned[1]));
        assert_int_equal(memcmp(owned[0], owned[1], MOST_ROWS) == 0,
                         order.shuffle == FL_SHUFFLE_LOCAL);
    }
}

/* Within five deviations of what chance gives. */
static void assert_uniform(const int64_t *counts, int cells, int64_t draws) {
    double expected = (double)draws / cells, chi_squared = 0;
    for (int i = 0; i < cells; i++)
        chi_squared += pow((double)counts[i] - expected, 2) / expected;
    assert_true(fabs(chi_squared - (cells - 1)) < 5 * sqrt(2.0 * (cells - 1)));
}

static void all_orders_of_five_rows_are_equally_likely(void **state) {
    enum { DRAWS = 36000 };
    fl_random random = seeded_random();
    int64_t counts[120] = {0};
    for (int draw = 0; draw < DRAWS; draw++) {
        fl_permutation permutation = fl_permutation_make(5, fl_random_bits(&random));
        int64_t order[5], code = 0;
        for (int i = 0; i < 5; i++) {
            order[i] = fl_permute(&permutation, i);
            code *= i + 1;
            for (int earlier = 0; earlier < i; earlier++)
                code += order[earlier] > order[i];
        }
        counts[code]++;
    }
    assert_uniform(counts, 120, DRAWS);
}

static void neighbours_in_a_large_shuffle_are_unrelated(void **state) {
    enum { ROWS = 1281167, DRAWS = 200000, BANDS = 20 };
    fl_random random = seeded_random();
    fl_permutation permutation = fl_permutation_make(ROWS, fl_random_bits(&random));
    int64_t by_band[BANDS * BANDS] = {0}, by_remainder[BANDS * BANDS] = {0};
    for (int64_t i = 0; i < DRAWS; i++) {
        int64_t a = fl_permute(&permutation, 2 * i), b = fl_permute(&permutation, 2 * i + 1);
        by_band[a * BANDS / ROWS * BANDS + b * BANDS / ROWS]++;
        by_remainder[a % BANDS * BANDS + b % BANDS]++;
    }
    assert_uniform(by_band, BANDS * BANDS, DRAWS);
    assert_uniform(by_remainder, BANDS * BANDS, DRAWS);
}

static void permuting_many_is_permuting_each(void **state) {
    fl_random random = seeded_random();
    for (int64_t size = 1; size <= MOST_ROWS; size += 1 + size / 8) {
        fl_permutation permutation = fl_permutation_make(size, fl_random_bits(&random));
        int64_t all[MOST_ROWS];
        for (int64_t i = 0; i < size; i++)
            all[i] = i;
        fl_permute_all(&permutation, all, size);
        for (int64_t i = 0; i < size; i++)
            assert_int_equal(all[i], fl_permute(&permutation, i));
    }
}

static void a_state_that_does_not_fit_is_refused(void **state) {
#define STATE(version, rest)                                                                       \
    "{\"version\": " #version ", \"data\": \"0000000000000007\", \"rows\": 100, \"shuffle\": "     \
    "\"local\", \"seed\": \"0\", \"window\": 0, \"epoch\": 0, " rest "}"
    static const char *const cases[][2] = {
        {"[", "not a loader's state"},
        {"{}", "not a loader's state"},
        {STATE(99, "\"position\": 0"), "upgrade Feedline"},
        {STATE(2, "\"position\": 0, \"worlds\": []"), "follows other blocks"},
        {STATE(1, "\"position\": 0"), "worlds"},
        {STATE(1, "\"position\": 100, \"worlds\": [[1, 100]]"), "damaged"},
        {STATE(1, "\"position\": 8, \"worlds\": [[2, 3]]"), "damaged"},
        {STATE(1, "\"position\": 8, \"worlds\": [[-2, -4]]"), "damaged"},
        {STATE(1, "\"position\": 0, \"worlds\": [[4294967296, 4294967296]]"), "damaged"},
    };
    plain_rows plain;
    fl_order order = {.tree = shuffle_tree_of_rows(&plain, 100, 0, NULL),
                      .rows = 100,
                      .shuffle = FL_SHUFFLE_LOCAL};
    fl_position position;
    for (size_t i = 0; i < FL_COUNT(cases); i++)
        FAILS(fl_state_read(cases[i][0], &(fl_state_terms){.data = 7}, &order, &position,
                            &last_error),
              FL_ERROR_ARGUMENT, cases[i][1]);
    const char *good = STATE(1, "\"position\": 8, \"worlds\": [[2, 4]]");
    OK(fl_state_read(good, &(fl_state_terms){.data = 7}, &order, &position, &last_error));
    FAILS(fl_state_read(good, &(fl_state_terms){.data = 8}, &order, &position, &last_error),
          FL_ERROR_ARGUMENT, "other data");
}

static void a_table_does_not_change_a_permutation(void **state) {
    for (int64_t size = 65000; size < 1 << 30; size = size * 3 + 1) {
        fl_permutation plain = fl_permutation_make(size, (uint64_t)size), fast = plain;
        fast.table = fl_permutation_tabulate(&plain);
        assert_non_null(fast.table);
        int64_t indexes[300];
        for (int64_t i = 0; i < 300; i++)
            indexes[i] = size - 1 - 200 * i;
        fl_permute_all(&fast, indexes, 300);
        for (int64_t i = 0; i < 300; i++)
            assert_int_equal(indexes[i], fl_permute(&plain, size - 1 - 200 * i));
        free((void *)fast.table);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_does_not_change_a_permutation),
        cmocka_unit_test(each_row_comes_once_through_any_resizes),
        cmocka_unit_test(a_resumed_epoch_takes_the_same_steps),
        cmocka_unit_test(global_batches_do_not_depend_on_the_world),
        cmocka_unit_test(only_a_local_shuffle_keeps_a_rank_on_its_rows),
        cmocka_unit_test(all_orders_of_five_rows_are_equally_likely),
        cmocka_unit_test(neighbours_in_a_large_shuffle_are_unrelated),
        cmocka_unit_test(permuting_many_is_permuting_each),
        cmocka_unit_test(a_state_that_does_not_fit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
