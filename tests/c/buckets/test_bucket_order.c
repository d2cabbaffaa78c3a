/* The promises of an order with buckets, on random shapes, ranks and batch sizes. */
#include <stdlib.h>

#include "order/buckets/buckets.h"
#include "order/buckets/steps.h"
#include "order/state.h"
#include "support.h"

enum { MOST_ROWS = 600, MOST_RANKS = 7, MOST_IN_BATCH = 12 };

typedef enum column_kind { VALUES, FEW_LENGTHS, LENGTHS, FEW_SHAPES, SHAPES, KINDS } column_kind;

typedef struct trial {
    fl_random *random;
    column_kind kind;
    int64_t keys[MOST_ROWS][2];
    fl_shuffle_tree tree;
    fl_draws draws;
    fl_order order;
    int64_t missing[MOST_ROWS]; /* How many more times each id should come in this epoch. */
} trial;

static int64_t between(trial *self, int64_t low, int64_t high) {
    return low + fl_random_below(self->random, high - low + 1);
}

static void make_buckets(trial *self, int64_t ids) {
    static const int64_t largest[KINDS][2] = {{20, 0}, {4, 0}, {200, 0}, {3, 4}, {40, 40}};
    const int64_t *most = largest[self->kind];
    fl_shapes_builder builder = {.ndim = self->kind == VALUES ? 0 : most[1] > 0 ? 2 : 1};
    for (int64_t id = 0; id < ids; id++) {
        self->keys[id][0] = between(self, 1, between(self, 1, most[0]));
        self->keys[id][1] = most[1] > 0 ? between(self, 1, most[1]) : 1;
        fl_shapes_builder_add(&builder, self->keys[id]);
    }
    fl_vector storage;
    OK(fl_shapes_builder_finish(&builder, FL_OK, &storage, &last_error));
    OK(fl_buckets_create(fl_row_shapes_open(storage), &self->order.bucketing.buckets, &last_error));
}

/* With `draws`, each epoch is another sample of the ids. */
static void begin_trial(trial *self, fl_random *random, bool draws) {
    *self = (trial){.random = random, .kind = (column_kind)fl_random_below(random, KINDS)};
    int64_t ids = between(self, 1, between(self, 1, MOST_ROWS));
    int64_t rows = draws ? between(self, 1, MOST_ROWS) : ids;
    double weights[MOST_ROWS];
    for (int64_t id = 0; id < ids; id++)
        weights[id] = fl_random_between(random, 0.5, 2);
    if (draws)
        OK(fl_draws_init(&self->draws, weights, ids, rows, &last_error));
    self->tree = (fl_shuffle_tree){
        .rows = rows, .whole_rows = rows, .share = 1, .draws = draws ? &self->draws : NULL};
    self->order = (fl_order){.tree = &self->tree,
                             .rows = rows,
                             .shuffle = between(self, 0, 3) ? FL_SHUFFLE_GLOBAL : FL_SHUFFLE_NONE,
                             .seed = fl_random_bits(random),
                             .tail = (fl_tail)between(self, 0, 2),
                             .bucketing = {.rows_vary = draws, .rows_repeat = draws}};
    make_buckets(self, ids);
}

static void end_trial(trial *self) {
    fl_buckets_release(self->order.bucketing.buckets);
    free(self->draws.starts);
}

/* ---- A world of ranks */

typedef struct world {
    fl_order order;
    fl_epoch *epochs[MOST_RANKS];
    int64_t steps;
} world;

static void resize(trial *self) {
    fl_order *order = &self->order;
    order->world_size = between(self, 1, MOST_RANKS);
    order->batch_size = between(self, 1, MOST_IN_BATCH);
    order->bucketing.limit = (fl_size_limit){0};
    if (self->kind != VALUES && between(self, 0, 1))
        order->bucketing.limit = (fl_size_limit){
            between(self, 1, self->kind == SHAPES ? 4000 : 400), 4, between(self, 0, 1)};
    OK(fl_bucketing_plan(order, &last_error));
}

/* Returns false if a whole epoch has too few rows for these ranks. */
static bool open_world(world *self, const fl_order *order, const fl_position *from) {
    *self = (world){.order = *order};
    for (self->order.rank = 0; self->order.rank < order->world_size; self->order.rank++) {
        fl_epoch **epoch = &self->epochs[self->order.rank];
        if (fl_epoch_create(&self->order, from, epoch, &last_error) != FL_OK) {
            REQUIRE(self->order.rank == 0 && strstr(last_error.message, "pad_last=True"));
            REQUIRE(order->tail != FL_TAIL_PAD);
            return false;
        }
        self->steps = fl_epoch_steps(self->epochs[0]);
        REQUIRE(fl_epoch_steps(*epoch) == self->steps);
    }
    return true;
}

static void close_world(world *self) {
    for (int rank = 0; rank < MOST_RANKS; rank++)
        fl_epoch_release(self->epochs[rank]);
}

/* Every rank must write the same state. */
static fl_position save_and_load(const world *self, int64_t steps) {
    char *states[MOST_RANKS] = {0};
    fl_position position;
    for (int64_t rank = 0; rank < self->order.world_size; rank++) {
        fl_epoch_position(self->epochs[rank], steps, &position);
        OK(fl_state_write(&self->order, 1, &position, &states[rank], &last_error));
        assert_string_equal(states[rank], states[0]);
    }
    fl_order order = self->order;
    OK(fl_state_read(states[0], &(fl_state_terms){.data = 1}, &order, &position, &last_error));
    for (int rank = 0; rank < MOST_RANKS; rank++)
        free(states[rank]);
    return position;
}

/* ---- Checking batches */

static void check_shapes(const trial *self, const int64_t *ids, int64_t count, int64_t rows) {
    const fl_size_limit *limit = &self->order.bucketing.limit;
    int64_t largest[2] = {0};
    for (int64_t i = 0; i < count; i++) {
        const int64_t *key = self->keys[ids[i]];
        largest[0] = fl_max(largest[0], fl_round_up(key[0], limit->axes ? limit->multiple : 1));
        largest[1] = fl_max(largest[1], key[1]);
        if (self->order.bucketing.buckets->are_exact)
            assert_memory_equal(key, self->keys[ids[0]], sizeof self->keys[0]);
    }
    REQUIRE(rows == 1 || limit->values == 0 || rows * largest[0] * largest[1] <= limit->values);
}

static void take_batch(trial *self, const fl_epoch *epoch, int64_t step) {
    const fl_order *order = &self->order;
    int64_t rows = fl_epoch_batch_rows(epoch, step), real = fl_epoch_real_rows(epoch, step);
    REQUIRE(rows >= 1 && rows <= order->batch_size && rows <= fl_order_most_rows(order));
    if (order->tail != FL_TAIL_SPREAD && order->bucketing.limit.values == 0)
        REQUIRE(rows == order->batch_size);
    bool is_last = step == fl_epoch_steps(epoch) - 1;
    if (order->tail != FL_TAIL_PAD)
        REQUIRE(real == rows || (is_last && fl_epoch_repeated_rows(epoch) > 0));
    fl_pick picks[MOST_IN_BATCH];
    fl_epoch_pick(epoch, step, picks);
    int64_t ids[MOST_IN_BATCH + 1];
    for (int64_t i = 0; i < rows; i++) {
        ids[i] = picks[i].id;
        REQUIRE(i >= real || self->missing[ids[i]]-- > 0);
    }
    ids[rows] = fl_epoch_substitute(epoch, step, picks[0], 0).pick.id;
    check_shapes(self, ids, rows + 1, rows);
}

/* The reference is the same epoch without buckets. */
static void expect_rows(trial *self, int64_t number) {
    fl_order plain = self->order;
    plain.bucketing = (fl_bucketing){0};
    plain.world_size = 1;
    plain.batch_size = plain.rows;
    fl_epoch *epoch;
    OK(fl_epoch_create(&plain, &(fl_position){.epoch = number}, &epoch, &last_error));
    fl_pick picks[MOST_ROWS];
    fl_epoch_pick(epoch, 0, picks);
    for (int64_t i = 0; i < plain.rows; i++)
        self->missing[picks[i].id]++;
    fl_epoch_release(epoch);
}

static void check_what_is_missing(const trial *self) {
    const fl_order *order = &self->order;
    const fl_buckets *buckets = order->bucketing.buckets;
    int64_t missing = 0, allowed = 0;
    for (int id = 0; id < MOST_ROWS; id++)
        missing += self->missing[id];
    if (order->tail == FL_TAIL_DROP && order->bucketing.limit.values > 0)
        allowed = order->world_size - 1;
    else if (order->tail == FL_TAIL_DROP)
        allowed =
            (order->world_size + (buckets->are_exact ? buckets->count : 0)) * order->batch_size - 1;
    assert_in_range(missing, 0, allowed);
}

static void check_same_rest(const world *before, int64_t taken, const fl_position *position) {
    world after;
    REQUIRE(open_world(&after, &before->order, position));
    assert_int_equal(after.steps, before->steps - taken);
    for (int64_t step = 0; step < after.steps; step++) {
        for (int64_t rank = 0; rank < before->order.world_size; rank++) {
            fl_pick picks[2][MOST_IN_BATCH] = {0};
            fl_epoch_pick(before->epochs[rank], taken + step, picks[0]);
            fl_epoch_pick(after.epochs[rank], step, picks[1]);
            assert_memory_equal(picks[0], picks[1], sizeof picks[0]);
        }
    }
    close_world(&after);
}

/* ---- The tests */

/* Returns false if it met only worlds that are too large for the rows. */
static bool run_epoch_with_resizes(trial *self) {
    fl_position position = {.epoch = between(self, 0, 3)};
    expect_rows(self, position.epoch);
    for (int64_t resizes = between(self, 0, 5), tries = 0; tries < 20; tries++) {
        resize(self);
        world ranks;
        if (!open_world(&ranks, &self->order, &position))
            continue;
        if (position.rows == 0)
            REQUIRE(ranks.steps == fl_epoch_list(ranks.epochs[0])->steps_in_whole_epoch);
        int64_t taken = resizes-- > 0 ? between(self, 0, ranks.steps) : ranks.steps;
        for (int64_t step = 0; step < taken; step++)
            for (int64_t rank = 0; rank < self->order.world_size; rank++)
                take_batch(self, ranks.epochs[rank], step);
        if (taken < ranks.steps) {
            position = save_and_load(&ranks, taken);
            check_same_rest(&ranks, taken, &position);
        }
        close_world(&ranks);
        if (taken == ranks.steps)
            return true;
    }
    return false;
}

static void each_row_comes_once_through_any_resizes(void **state) {
    enum { TRIALS = 1500 };
    fl_random random = seeded_random();
    int finished = 0;
    for (int i = 0; i < TRIALS; i++) {
        trial self;
        begin_trial(&self, &random, i % 3 == 0);
        if (run_epoch_with_resizes(&self)) {
            check_what_is_missing(&self);
            finished++;
        }
        end_trial(&self);
    }
    assert_true(finished > TRIALS * 9 / 10);
}

static void every_epoch_has_the_same_number_of_steps(void **state) {
    fl_random random = seeded_random();
    for (int i = 0; i < 600; i++) {
        trial self;
        begin_trial(&self, &random, i % 2 == 0);
        resize(&self);
        const fl_bucketing *bucketing = &self.order.bucketing;
        bool may_differ = bucketing->rows_vary && bucketing->buckets->are_exact &&
                          self.order.tail == FL_TAIL_DROP && bucketing->limit.values == 0;
        /* With so few rows, one epoch may fill a step for which another has too few. */
        may_differ |= bucketing->rows_vary &&
                      bucketing->least_steps >= self.order.rows / self.order.world_size;
        for (int64_t number = 0, steps = 0; !may_differ && number < 5; number++) {
            fl_epoch *epoch;
            if (fl_epoch_create(&self.order, &(fl_position){.epoch = number}, &epoch, NULL) !=
                FL_OK)
                break;
            steps = number == 0 ? fl_epoch_steps(epoch) : steps;
            assert_int_equal(fl_epoch_steps(epoch), steps);
            fl_epoch_release(epoch);
        }
        end_trial(&self);
    }
}

static void a_damaged_span_is_refused(void **state) {
    fl_random random = {1};
    trial self = {.random = &random, .kind = LENGTHS, .tree = {100, 100, .share = 1}};
    self.order = (fl_order){.tree = &self.tree, .rows = 100, .batch_size = 4, .world_size = 2};
    make_buckets(&self, 100);
    const fl_bucket_terms terms[] = {{2, 4}, {3, 4}, {INT32_MAX, INT32_MAX}};
    for (size_t i = 0; i < FL_COUNT(terms); i++) {
        for (int64_t steps = 1; steps < 100; steps += 49) {
            fl_position position = {.rows = 9, .bucket_spans = {1, {{terms[i], steps}}}};
            fl_epoch *epoch;
            FAILS(fl_epoch_create(&self.order, &position, &epoch, &last_error), FL_ERROR_ARGUMENT,
                  "the state is damaged");
        }
    }
    end_trial(&self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_comes_once_through_any_resizes),
        cmocka_unit_test(every_epoch_has_the_same_number_of_steps),
        cmocka_unit_test(a_damaged_span_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
