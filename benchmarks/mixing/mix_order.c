/* What a mix costs the order alone: time for a row, and time to find a saved place. It prints one
 * measurement of each as JSON. It uses the engine's insides, so as to need no files. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "dataset/dataset.h"
#include "order/order.h"
#include "order/state.h"
#include "sources/memory/memory.h"

enum { MOST_SOURCES = 100, BATCH_SIZE = 256, BLOCK_ROWS = 1000, TIMED_STEPS = 1000 };

#define ALL_ROWS INT64_C(1000000000)

static fl_error error;

static void check(fl_status status) {
    if (status != FL_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

/* Rows without columns but for a number, in blocks. */
static fl_dataset *make_source(int64_t rows) {
    fl_source *source;
    check(fl_counter_open(rows, &source, &error));
    check(fl_schema_add(&source->schema, "id", &(fl_type){.dtype = FL_INT64}, &error));
    for (int64_t row = 0; row < rows; row += BLOCK_ROWS)
        fl_vector_add(&source->block_starts, &row, sizeof row);
    fl_dataset *dataset;
    check(fl_dataset_from_source(source, &dataset, &error));
    return dataset;
}

/* The sources are equally large and weighted 1, 2, 3 and so on, so they end one by one. */
static fl_dataset *make_mix(int count) {
    if (count == 1)
        return make_source(ALL_ROWS);
    fl_dataset *sources[MOST_SOURCES], *mix;
    double weights[MOST_SOURCES];
    for (int i = 0; i < count; i++) {
        sources[i] = make_source(ALL_ROWS / count);
        weights[i] = i + 1;
    }
    check(fl_mix(sources, weights, (size_t)count, FL_STOP_LONGEST, &mix, &error));
    for (int i = 0; i < count; i++)
        fl_dataset_release(sources[i]);
    return mix;
}

static fl_order order_of(const fl_shuffle_tree *tree, fl_shuffle shuffle, int64_t world_size) {
    return (fl_order){.tree = tree,
                      .rows = tree->rows,
                      .shuffle = shuffle,
                      .batch_size = BATCH_SIZE,
                      .rank = world_size / 3,
                      .world_size = world_size,
                      .window = 64 * fl_shuffle_tree_count_blocks(tree, 0, 1).rows_in_one_of_each};
}

static double nanoseconds_for_row(const fl_order *order) {
    fl_epoch *epoch;
    check(fl_epoch_create(order, &(fl_position){0}, &epoch, &error));
    fl_pick picks[BATCH_SIZE];
    int64_t start = fl_now();
    for (int64_t step = 0; step < TIMED_STEPS; step++)
        fl_epoch_pick(epoch, step, picks);
    int64_t time = fl_now() - start;
    fl_epoch_release(epoch);
    return (double)time / (TIMED_STEPS * BATCH_SIZE);
}

/* Each world does a third of what is left, and the last is timed from the text to a batch's rows.
 */
static void time_resuming(const fl_shuffle_tree *tree) {
    static const int64_t worlds[] = {1000, 992, 1024, 960};
    char *state = NULL;
    for (size_t i = 0; i < FL_COUNT(worlds); i++) {
        int64_t start = fl_now();
        fl_order order = order_of(tree, FL_SHUFFLE_WINDOW, worlds[i]);
        fl_position position = {0};
        if (state)
            check(fl_state_read(state, &(fl_state_terms){0}, &order, &position, &error));
        fl_epoch *epoch;
        check(fl_epoch_create(&order, &position, &epoch, &error));
        fl_pick picks[BATCH_SIZE];
        fl_epoch_pick(epoch, 0, picks);
        if (state && i + 1 == FL_COUNT(worlds))
            printf("\"Finding a place, ms\": %.2f, \"State, bytes\": %zu",
                   (double)(fl_now() - start) / FL_MILLISECOND, strlen(state));
        fl_epoch_position(epoch, fl_epoch_steps(epoch) / 3, &position);
        fl_epoch_release(epoch);
        fl_free(state);
        check(fl_state_write(&order, 0, &position, &state, &error));
    }
    fl_free(state);
}

int main(void) {
    static const int counts[] = {1, 2, 8, MOST_SOURCES};
    static const fl_shuffle shuffles[] = {FL_SHUFFLE_NONE, FL_SHUFFLE_GLOBAL, FL_SHUFFLE_WINDOW};
    printf("{");
    for (size_t i = 0; i < FL_COUNT(counts); i++) {
        fl_dataset *mix = make_mix(counts[i]);
        fl_shuffle_tree tree;
        check(fl_dataset_shuffle_tree(mix, &tree, &error));
        for (size_t j = 0; j < FL_COUNT(shuffles); j++) {
            fl_order order = order_of(&tree, shuffles[j], 16);
            printf("\"%d sources, shuffle %s, ns a row\": %.1f, ", counts[i],
                   fl_shuffle_name(shuffles[j]), nanoseconds_for_row(&order));
        }
        if (counts[i] == MOST_SOURCES)
            time_resuming(&tree);
        fl_shuffle_tree_free(&tree);
        fl_dataset_release(mix);
    }
    printf("}\n");
    return 0;
}
