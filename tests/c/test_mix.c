/* The promises about mixes, as properties of random weights, sizes, worlds and batch sizes. These
 * follow the order alone; test_ranks.c runs mixes through loaders. */
#include <math.h>
#include <stdlib.h>

#include "dataset/dataset.h"
#include "doubles.h"
#include "order/order.h"
#include "order/state.h"
#include "support.h"

enum { MOST_SOURCES = 100, MOST_BATCH = 64, MOST_RANKS = 12 };

static test_store store;

typedef struct mixture {
    fl_dataset *dataset;
    fl_shuffle_tree tree;
    fl_order order;
    fl_stop stop;
    int count;
    double weights[MOST_SOURCES];
    int64_t sizes[MOST_SOURCES];
} mixture;

static double random_weight(fl_random *random, int style, int source) {
    switch (style) {
    case 0: return 1;
    case 1: return source % 3 < 2 && source < 5 ? 1000 : 1;
    case 2: return pow(1.618, source % 12); /* the deepest tree */
    case 3: return source == 0 ? 50 : fl_random_between(random, 0.5, 1);
    default: return exp(fl_random_between(random, 0, 5));
    }
}

static fl_dataset *random_source(fl_random *random, int64_t rows) {
    int64_t block_rows = fl_random_below(random, 2) * (1 + fl_random_below(random, 20));
    return test_dataset(&store, (test_rows){.count = rows, .block_rows = block_rows});
}

static void resize_world(fl_order *order, fl_random *random) {
    order->batch_size = 1 + fl_random_below(random, MOST_BATCH);
    order->world_size = 1 + fl_random_below(random, MOST_RANKS);
}

static void order_randomly(mixture *mix, fl_random *random) {
    static const fl_shuffle shuffles[] = {FL_SHUFFLE_NONE, FL_SHUFFLE_GLOBAL, FL_SHUFFLE_WINDOW,
                                          FL_SHUFFLE_LOCAL};
    OK(fl_dataset_shuffle_trees(mix->dataset, &mix->tree, &last_error));
    mix->order = (fl_order){.tree = &mix->tree, .rows = mix->dataset->rows};
    mix->order.shuffle = shuffles[fl_random_below(random, 4)];
    mix->order.seed = fl_random_bits(random);
    mix->order.tail = FL_TAIL_PAD;
    mix->order.window = mix->order.shuffle == FL_SHUFFLE_NONE ? fl_random_below(random, 2)
                                                              : 1 + fl_random_below(random, 200);
    mix->order.revised_window = mix->order.window;
    resize_world(&mix->order, random);
}

/* Of about `rows` rows, with sizes that are within a few times of the weights. */
static void mix_randomly(mixture *mix, fl_random *random, double rows) {
    mix->count = 1 + (int)fl_random_below(random, fl_random_below(random, 4) ? 9 : MOST_SOURCES);
    mix->stop = (fl_stop)fl_random_below(random, 3);
    int style = (int)fl_random_below(random, 6);
    double total = 0;
    for (int i = 0; i < mix->count; i++)
        total += mix->weights[i] = random_weight(random, style, i);
    fl_dataset *sources[MOST_SOURCES];
    for (int i = 0; i < mix->count; i++) {
        mix->sizes[i] = 2 + (int64_t)(rows * mix->weights[i] / total *
                                      exp(fl_random_between(random, -1.5, 0.5)));
        sources[i] = random_source(random, mix->sizes[i]);
    }
    OK(fl_mix(sources, mix->weights, (size_t)mix->count, mix->stop, &mix->dataset, &last_error));
    for (int i = 0; i < mix->count; i++)
        fl_dataset_release(sources[i]);
    order_randomly(mix, random);
}

static void free_mixture(mixture *mix) {
    fl_shuffle_tree_free(&mix->tree);
    fl_dataset_release(mix->dataset);
}

static fl_epoch *epoch_of_rank(fl_order order, int64_t rank, const fl_position *from) {
    order.rank = rank;
    fl_epoch *epoch;
    OK(fl_epoch_create(&order, from, &epoch, &last_error));
    return epoch;
}

/* Appends the picks of up to `steps` steps of every rank, and moves the position on through JSON.
 */
static void run_world(fl_order order, int64_t steps, fl_position *position, fl_vector *picks) {
    fl_position from = *position;
    for (int64_t rank = 0; rank < order.world_size; rank++) {
        fl_epoch *epoch = epoch_of_rank(order, rank, &from);
        steps = fl_min(steps, fl_epoch_steps(epoch));
        for (int64_t step = 0; step < steps; step++) {
            fl_pick batch[MOST_BATCH];
            fl_epoch_pick(epoch, step, batch);
            fl_vector_add(picks, batch, (size_t)fl_epoch_real_rows(epoch, step) * sizeof *batch);
        }
        fl_epoch_position(epoch, steps, position);
        fl_epoch_release(epoch);
    }
    char *json;
    OK(fl_state_write(&order, 7, position, &json, &last_error));
    OK(fl_state_read(json, &(fl_state_terms){.data = 7}, &order, position, &last_error));
    fl_free(json);
}

static void step_and_resize(mixture *mix, fl_random *random, fl_position *position,
                            fl_vector *picks) {
    int64_t per_step = mix->order.batch_size * mix->order.world_size;
    int64_t steps = fl_random_below(random, 2 + (mix->order.rows - position->rows) / per_step / 2);
    run_world(mix->order, steps, position, picks);
    resize_world(&mix->order, random);
}

static int compare_picks(const void *first, const void *second) {
    const fl_pick *a = first, *b = second;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

/* Sorted. The caller frees them. */
static fl_vector run_epoch(mixture *mix, fl_random *random, int resizes) {
    fl_position position = {.epoch = 2};
    fl_vector picks = {0};
    for (; resizes > 0 && position.epoch == 2; resizes--)
        step_and_resize(mix, random, &position, &picks);
    if (position.epoch == 2)
        run_world(mix->order, INT64_MAX, &position, &picks);
    if (FL_VECTOR_COUNT(&picks, fl_pick) != (size_t)mix->order.rows || !picks.data)
        fail_at(__FILE__, __LINE__, "the epoch is not as long as the dataset");
    qsort(picks.data, (size_t)mix->order.rows, sizeof(fl_pick), compare_picks);
    return picks;
}

/* What the stopping rule asks of a source, in rows. */
static double fair_rows(const mixture *mix, int source) {
    if (mix->stop == FL_STOP_LONGEST)
        return (double)mix->sizes[source];
    double time = (double)mix->sizes[0] / mix->weights[0];
    for (int i = 1; i < mix->count; i++)
        time = (mix->stop == FL_STOP_SHORTEST ? fmin : fmax)(time, (double)mix->sizes[i] /
                                                                       mix->weights[i]);
    return time * mix->weights[source];
}

static void rows_come_evenly_often_through_any_resizes(void **state) {
    fl_random random = seeded_random();
    for (int round = 0; round < 300; round++) {
        mixture mix = {0};
        mix_randomly(&mix, &random, 1000);
        if (mix.order.rows > 20000) {
            free_mixture(&mix);
            continue;
        }
        fl_vector picks = run_epoch(&mix, &random, round % 6);
        const fl_pick *pick = picks.data, *end = pick + mix.order.rows;
        bool one_is_just_seen = false;
        for (int64_t source = 0, id = 0; source < mix.count; source++) {
            int64_t size = mix.sizes[source], total = 0, fewest = INT64_MAX, most = 0;
            for (int64_t row = 0; row < size; row++, id++) {
                int64_t times = 0;
                for (; pick < end && pick->id == id; pick++, times++)
                    assert_true(times == 0 || pick->key != pick[-1].key);
                total += times;
                fewest = fl_min(fewest, times);
                most = fl_max(most, times);
            }
            assert_true(fabs((double)total - fair_rows(&mix, (int)source)) < 1.001);
            assert_int_equal(fewest, total / size);
            assert_int_equal(most, fl_divide_up(total, size));
            one_is_just_seen |= total == size;
        }
        assert_true(one_is_just_seen);
        fl_vector_free(&picks);
        free_mixture(&mix);
    }
}

/* The batches that follow one schedule: one rank's or, without lanes, those of all ranks in turn.
 */
typedef struct batches {
    int64_t count, tail;
    int (*rows)[MOST_SOURCES];
} batches;

static batches count_sources(const mixture *mix, int64_t first_rank, int64_t ranks,
                             const fl_position *from) {
    batches list = {.tail = 2 * ranks};
    for (int64_t rank = 0; rank < ranks; rank++) {
        fl_epoch *epoch = epoch_of_rank(mix->order, first_rank + rank, from);
        list.count = fl_epoch_steps(epoch) * ranks;
        if (rank == 0)
            list.rows = test_calloc((size_t)list.count, sizeof *list.rows);
        for (int64_t step = 0; step < fl_epoch_steps(epoch); step++) {
            fl_pick batch[MOST_BATCH];
            fl_epoch_pick(epoch, step, batch);
            for (int64_t i = 0; i < fl_epoch_real_rows(epoch, step); i++)
                list.rows[step * ranks + rank]
                         [fl_dataset_locate(mix->dataset, batch[i].id, 1).leaf]++;
        }
        fl_epoch_release(epoch);
    }
    return list;
}

/* Goes backwards, so that a source runs from the first time that it is seen. */
static double worst_share(const mixture *mix, batches list) {
    bool runs[MOST_SOURCES];
    for (int i = 0; i < mix->count; i++)
        runs[i] = mix->stop != FL_STOP_LONGEST;
    double worst = 0;
    for (int64_t batch = list.count - 1; batch >= 0; batch--) {
        bool exempt = batch >= list.count - list.tail;
        double total = 0;
        for (int i = 0; i < mix->count; i++) {
            exempt |= !runs[i] && list.rows[batch][i] > 0;
            runs[i] |= list.rows[batch][i] > 0;
            total += runs[i] ? mix->weights[i] : 0;
        }
        for (int i = 0; i < mix->count && !exempt; i++) {
            double share = runs[i] ? (double)mix->order.batch_size * mix->weights[i] / total : 0;
            worst = fmax(worst, fabs(list.rows[batch][i] - share));
        }
    }
    test_free(list.rows);
    return worst;
}

static void every_batch_of_every_rank_has_its_shares(void **state) {
    fl_random random = seeded_random();
    double worst = 0;
    for (int round = 0; round < 150; round++) {
        mixture mix = {0};
        mix_randomly(&mix, &random, 8000);
        fl_position position = {0};
        fl_vector picks = {0};
        for (int resizes = 0; resizes < 4 && position.epoch == 0 && mix.order.rows < 50000;
             resizes++) {
            int64_t world = mix.order.world_size;
            int64_t together = fl_order_has_lanes(&mix.order) ? 1 : world;
            for (int64_t rank = 0; rank < world; rank += together)
                worst =
                    fmax(worst, worst_share(&mix, count_sources(&mix, rank, together, &position)));
            step_and_resize(&mix, &random, &position, &picks);
        }
        fl_vector_free(&picks);
        free_mixture(&mix);
    }
    print_message("the worst share is off by %.2f rows\n", worst);
    assert_true(worst > 1 && worst < 4);
}

static fl_dataset *random_tree(fl_random *random, int depth) {
    int64_t kind = depth == 0 ? 0 : fl_random_below(random, 7);
    if (kind == 0)
        return random_source(random, 5 + fl_random_below(random, 60));
    fl_dataset *parts[2] = {random_tree(random, depth - 1), random_tree(random, depth - 1)}, *tree;
    int64_t rows = parts[0]->rows;
    double *weights = test_calloc((size_t)rows + 2, sizeof *weights);
    for (int64_t i = 0; i < rows + 2; i++)
        weights[i] = fl_random_between(random, 1, 3);
    if (kind <= 3)
        OK(fl_mix(parts, weights, 2, (fl_stop)(kind - 1), &tree, &last_error));
    else if (kind == 4)
        OK(fl_concat(parts, 2, &tree, &last_error));
    else if (kind == 5)
        OK(fl_dataset_limit(parts[0], rows - fl_random_below(random, rows) / 2, &tree,
                            &last_error));
    else
        OK(fl_dataset_resample(parts[0], weights, rows, 5 + fl_random_below(random, 90), &tree,
                               &last_error));
    test_free(weights);
    fl_dataset_release(parts[0]);
    fl_dataset_release(parts[1]);
    return tree;
}

/* Takes some rows in a random order, or else mixes three classes of them. Releases `base`. */
static fl_dataset *choose_randomly(fl_random *random, fl_dataset *base) {
    enum { CLASSES = 3, ROWS = 150 };
    fl_dataset *classes[CLASSES], *chosen;
    for (int i = 0; i < CLASSES; i++) {
        int64_t rows[ROWS], count = ROWS - fl_random_below(random, ROWS / 2);
        for (int64_t row = 0; row < count; row++)
            rows[row] = i == 0 ? fl_random_below(random, base->rows) : row * base->rows / count;
        OK(fl_dataset_take(base, rows, count, &classes[i], &last_error));
    }
    double weights[ROWS];
    for (int i = 0; i < ROWS; i++)
        weights[i] = fl_random_between(random, 1, 2);
    int64_t kind = fl_random_below(random, 5);
    if (kind < 3)
        OK(fl_mix(classes, weights, CLASSES, (fl_stop)kind, &chosen, &last_error));
    else if (kind == 3)
        OK(fl_concat(classes, CLASSES, &chosen, &last_error));
    else
        OK(fl_dataset_resample(classes[0], weights, classes[0]->rows, 200, &chosen, &last_error));
    for (int i = 0; i < CLASSES; i++)
        fl_dataset_release(classes[i]);
    fl_dataset_release(base);
    return chosen;
}

/* Half of these choose rows from so many blocks that they usually get a revised tree. */
static fl_dataset *random_nesting(fl_random *random) {
    if (fl_random_below(random, 2) == 0)
        return random_tree(random, 3);
    fl_dataset *parts[] = {test_dataset(&store, (test_rows){.count = 300, .block_rows = 3}),
                           random_tree(random, 1)},
               *both;
    OK(fl_concat(parts, 2, &both, &last_error));
    fl_dataset_release(parts[0]);
    fl_dataset_release(parts[1]);
    return choose_randomly(random, both);
}

static void resizing_changes_no_row_of_any_nesting(void **state) {
    fl_random random = seeded_random();
    int revisions = 0;
    for (int round = 0; round < 1000; round++) {
        mixture mix = {.dataset = random_nesting(&random)};
        order_randomly(&mix, &random);
        revisions += fl_order_windowing(&mix.order, NULL).tree != &mix.tree;
        /* The world that begins an epoch settles which rows a lane's limit leaves out. */
        fl_order first = mix.order;
        first.batch_size = 1;
        fl_vector expected = run_epoch(&mix, &random, 0), got = {0};
        fl_position position = {.epoch = 2};
        run_world(first, 1, &position, &got);
        while (position.epoch == 2) {
            resize_world(&mix.order, &random);
            mix.order.batch_size = 1 + mix.order.batch_size % 5;
            run_world(mix.order, 1 + fl_random_below(&random, 9), &position, &got);
        }
        assert_int_equal(got.size, expected.size);
        qsort(got.data, (size_t)mix.order.rows, sizeof(fl_pick), compare_picks);
        assert_memory_equal(got.data, expected.data, got.size);
        const fl_pick *picks = got.data;
        for (int64_t i = 0; i < mix.order.rows; i++) {
            assert_in_range(picks[i].id, 0, mix.dataset->ids - 1);
            assert_true(i == 0 || compare_picks(&picks[i - 1], &picks[i]) != 0);
        }
        fl_vector_free(&expected);
        fl_vector_free(&got);
        free_mixture(&mix);
    }
    assert_true(revisions > 100);
}

static void a_mix_resumed_at_any_step_takes_the_same_steps(void **state) {
    fl_random random = seeded_random();
    for (int round = 0; round < 150; round++) {
        mixture mix = {.dataset = random_nesting(&random)};
        order_randomly(&mix, &random);
        fl_position from = {0}, position;
        fl_vector picks = {0};
        for (int resizes = round % 3; resizes > 0; resizes--)
            step_and_resize(&mix, &random, &from, &picks);
        mix.order.batch_size = 1 + mix.order.batch_size % 4;
        int64_t rank = fl_random_below(&random, mix.order.world_size);
        fl_epoch *whole = epoch_of_rank(mix.order, rank, &from);
        for (int64_t step = 0; step < fl_epoch_steps(whole); step++) {
            fl_epoch_position(whole, step, &position);
            fl_epoch *rest = epoch_of_rank(mix.order, rank, &position);
            fl_pick expected[MOST_BATCH] = {0}, got[MOST_BATCH] = {0};
            fl_epoch_pick(whole, step, expected);
            fl_epoch_pick(rest, 0, got);
            assert_memory_equal(got, expected, sizeof got);
            fl_epoch_release(rest);
        }
        fl_epoch_release(whole);
        fl_vector_free(&picks);
        free_mixture(&mix);
    }
}

/* Counts each source's rows, and checks that they follow those before. */
typedef struct tally {
    fl_receiver receiver;
    int64_t *rows;
    bool in_order;
} tally;

static void count_position_run(const fl_receiver *receiver, int64_t source,
                               fl_position_run positions) {
    const tally *self = (const tally *)receiver;
    assert_true(!self->in_order || positions.position == self->rows[source]);
    self->rows[source] += positions.count;
}

static void deal(const fl_schedule *schedule, int64_t position, int64_t count, tally counter) {
    uint8_t slots[FL_LONGEST_POSITION_RUN] = {0};
    counter.receiver.receive = count_position_run;
    fl_schedule_deal(schedule, (fl_position_run){position, count, slots}, &counter.receiver);
}

static void a_rare_source_is_spread_over_the_ranks(void **state) {
    enum { LANES = 200, BATCH = 50 };
    fl_schedule *schedule;
    OK(fl_schedule_create((fl_portions){2, (int64_t[]){1000000, 1000}}, LANES, 0, &schedule,
                          &last_error));
    for (int64_t step = 0; step < 100; step++) {
        int64_t rows[2] = {0};
        for (int64_t lane = 0; lane < LANES; lane++)
            deal(schedule, step * LANES * BATCH + lane, BATCH, (tally){.rows = rows});
        assert_in_range(rows[1], 9, 11);
    }
    fl_schedule_destroy(schedule);
}

static void lanes_do_not_round_in_step(void **state) {
    enum { SOURCES = 100, LANES = 200, BATCH = 32 };
    int64_t counts[SOURCES];
    for (int extra = 0; extra < 100; extra += 33) {
        for (int i = 0; i < SOURCES; i++)
            counts[i] = 2000 + extra;
        fl_schedule *schedule;
        OK(fl_schedule_create((fl_portions){SOURCES, counts}, LANES, 0, &schedule, &last_error));
        double squares = 0;
        for (int64_t step = 0; step < 30; step++) {
            int64_t rows[SOURCES] = {0};
            for (int64_t lane = 0; lane < LANES; lane++)
                deal(schedule, step * LANES * BATCH + lane, BATCH, (tally){.rows = rows});
            for (int i = 0; i < SOURCES; i++)
                squares += pow((double)rows[i] - 64, 2);
        }
        /* Rows drawn at random would deviate by 8, and lanes in step by up to 90. */
        print_message("a source's rows in a step deviate by %.1f\n", sqrt(squares / 30 / SOURCES));
        assert_true(sqrt(squares / 30 / SOURCES) < 12);
        fl_schedule_destroy(schedule);
    }
}

/* Far beyond what a double counts exactly. */
static void a_vast_schedule_skips_no_row(void **state) {
    enum { SOURCES = 5, STRETCH = 50 };
    fl_random random = seeded_random();
    for (int round = 0; round < 200; round++) {
        int64_t counts[SOURCES], total = 0, before[2 * SOURCES];
        double weights[SOURCES];
        for (int i = 0; i < SOURCES; i++) {
            total += counts[i] = STRETCH + fl_random_below(&random, FL_HUGE_SIZE >> (3 + 9 * i));
            weights[i] = exp(fl_random_between(&random, -20, 0));
        }
        fl_schedule *schedule;
        OK(fl_schedule_create((fl_portions){SOURCES, counts, round % 2 ? weights : NULL}, 1,
                              (uint64_t)round, &schedule, &last_error));
        fl_schedule_progress(schedule, 0, total - STRETCH, before);
        deal(schedule, total - STRETCH, STRETCH, (tally){.rows = before, .in_order = true});
        assert_memory_equal(before, counts, sizeof counts);
        fl_schedule_destroy(schedule);
    }
}

int main(void) {
    test_store_init(&store);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_come_evenly_often_through_any_resizes),
        cmocka_unit_test(every_batch_of_every_rank_has_its_shares),
        cmocka_unit_test(resizing_changes_no_row_of_any_nesting),
        cmocka_unit_test(a_mix_resumed_at_any_step_takes_the_same_steps),
        cmocka_unit_test(a_rare_source_is_spread_over_the_ranks),
        cmocka_unit_test(lanes_do_not_round_in_step),
        cmocka_unit_test(a_vast_schedule_skips_no_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
