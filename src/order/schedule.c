/* Floating point only proposes the lines below. They are stored as integers, and bent as far as it
 * takes for each row to go to exactly one side, so no rounding error can lose or repeat a row. */
#include "order/schedule.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "order/split.h"

__extension__ typedef __int128 fixed;

enum { FRACTION_BITS = 62, NO_NODE = -1 };
#define ONE_ROW ((fixed)1 << FRACTION_BITS)

/* How many of a fork's first n rows go to its heavy side, for n from the line's start on. */
typedef struct line {
    fixed at_start;
    int64_t slope;
} line;

/* Think of all rows laid out in the order of the leaves, and dealt to the lanes in turn. A node has
 * the stretch from `first`, and a fork's light side comes before its heavy side. */
typedef struct node {
    int64_t first, rows;
    int64_t light_rows;
    int64_t sides[2]; /* light, heavy */
    int64_t first_line, line_count;
} node;

struct fl_schedule {
    int64_t sources;
    double *weights;
    int64_t root;
    node *nodes; /* the sources, then the forks, each after its sides */
    line *lines;
    int64_t *line_starts;
};

/* ---- Reading */

static fixed follow_line(const fl_schedule *schedule, int64_t index, int64_t rows) {
    const line *piece = &schedule->lines[index];
    return piece->at_start + (fixed)(rows - schedule->line_starts[index]) * piece->slope;
}

static int64_t heavy_rows(const fl_schedule *schedule, const node *fork, int64_t rows) {
    rows = fl_min(rows, fork->rows);
    int64_t index = fork->first_line +
                    fl_find_start(schedule->line_starts + fork->first_line, fork->line_count, rows);
    int64_t heavy = (int64_t)((follow_line(schedule, index, rows) + ONE_ROW / 2) >> FRACTION_BITS);
    return fl_clamp(heavy, rows - fork->light_rows, fork->rows - fork->light_rows);
}

/* With this added before rounding down, a lane ends with just the rows that it was dealt. */
static int64_t head_start(const node *fork, int64_t lanes, int64_t lane) {
    return (fork->first + fork->light_rows + lanes - 1 - lane) % lanes;
}

int64_t fl_schedule_source_lane(const fl_schedule *schedule, int64_t source, int64_t lanes,
                                int64_t lane) {
    int64_t shifted = lane - schedule->nodes[source].first % lanes;
    return shifted < 0 ? shifted + lanes : shifted;
}

static inline fl_turn descend(const fl_schedule *schedule, int64_t lanes, int64_t position) {
    int64_t lane = position % lanes, before = position / lanes, at = schedule->root;
    while (at >= schedule->sources) {
        const node *fork = &schedule->nodes[at];
        int64_t start = head_start(fork, lanes, lane);
        int64_t heavy = (heavy_rows(schedule, fork, before * lanes) + start) / lanes;
        bool is_heavy =
            heavy_rows(schedule, fork, (before + 1) * lanes) + start >= (heavy + 1) * lanes;
        before = is_heavy ? heavy : before - heavy;
        at = fork->sides[is_heavy];
    }
    return (fl_turn){at, before * lanes + fl_schedule_source_lane(schedule, at, lanes, lane)};
}

fl_turn fl_schedule_turn(const fl_schedule *schedule, int64_t lanes, int64_t position) {
    /* The constant takes the divisions out of the usual case. */
    return lanes == 1 ? descend(schedule, 1, position) : descend(schedule, lanes, position);
}

void fl_schedule_progress(const fl_schedule *schedule, int64_t lanes, int64_t position,
                          int64_t *rows) {
    memset(rows, 0, (size_t)schedule->sources * sizeof *rows);
    int64_t lane = position % lanes;
    rows[schedule->root] = position / lanes;
    for (int64_t at = schedule->root; at >= schedule->sources; at--) {
        const node *fork = &schedule->nodes[at];
        int64_t heavy = heavy_rows(schedule, fork, rows[at] * lanes);
        rows[fork->sides[1]] = (heavy + head_start(fork, lanes, lane)) / lanes;
        rows[fork->sides[0]] = rows[at] - rows[fork->sides[1]];
    }
}

int64_t fl_schedule_sources(const fl_schedule *schedule) { return schedule->sources; }

int64_t fl_schedule_count(const fl_schedule *schedule, int64_t source) {
    return schedule->nodes[source].rows;
}

/* ---- Building */

/* A node as the mix is played through, as if rows were a fluid. */
typedef struct flow {
    double rate;   /* of the sources below that still run */
    int64_t spent; /* the rows of those that have ended */
    int64_t parent, leaves;
} flow;

typedef struct ranked {
    double value;
    int64_t source;
} ranked;

static int compare_ranked(const void *first, const void *second) {
    const ranked *a = first, *b = second;
    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return a->source > b->source ? -1 : 1;
}

/* Forks are made in order of weight, so the lightest node is at the head of one of two queues. */
static void grow_tree(fl_schedule *schedule, flow *flows, const ranked *by_weight, int64_t count) {
    node *nodes = schedule->nodes;
    int64_t next_leaf = 0, next_fork = schedule->sources, end = schedule->sources + count - 1;
    schedule->root = count > 0 ? by_weight[0].source : 0;
    for (int64_t at = schedule->sources; at < end; at++) {
        flows[at].parent = NO_NODE;
        for (int side = 0; side < 2; side++) {
            bool leaf = next_leaf < count &&
                        (next_fork == at || by_weight[next_leaf].value <= flows[next_fork].rate);
            int64_t child = nodes[at].sides[side] =
                leaf ? by_weight[next_leaf++].source : next_fork++;
            nodes[at].rows += nodes[child].rows;
            flows[at].rate += flows[child].rate;
            flows[at].leaves += flows[child].leaves;
            flows[child].parent = at;
        }
        nodes[at].light_rows = nodes[nodes[at].sides[0]].rows;
        schedule->root = at;
    }
}

static fl_status lay_out(fl_schedule *schedule, const flow *flows, fl_error *error) {
    int64_t lines = 0;
    for (int64_t at = schedule->root; at >= schedule->sources; at--) {
        node *fork = &schedule->nodes[at];
        schedule->nodes[fork->sides[0]].first = fork->first;
        schedule->nodes[fork->sides[1]].first = fork->first + fork->light_rows;
        fork->first_line = lines;
        lines += schedule->weights ? flows[at].leaves : 1;
    }
    schedule->lines = calloc((size_t)lines + 1, sizeof *schedule->lines);
    schedule->line_starts = calloc((size_t)lines + 1, sizeof *schedule->line_starts);
    return schedule->lines && schedule->line_starts ? FL_OK : FL_OUT_OF_MEMORY(error);
}

static double rows_by(const flow *node_flow, double time) {
    return (double)node_flow->spent + time * node_flow->rate;
}

/* Gives a fork the shares that it has from `time` on. */
static void add_line(fl_schedule *schedule, const flow *flows, int64_t at, double time) {
    node *fork = &schedule->nodes[at];
    const flow *heavy = &flows[fork->sides[1]];
    double share = heavy->rate / flows[at].rate, rows = rows_by(&flows[at], time);
    int64_t index = fork->first_line + fork->line_count, start = (int64_t)ceil(rows);
    if (fork->line_count > 0 && start <= schedule->line_starts[index - 1])
        start = schedule->line_starts[--index];
    fixed value = 0;
    if (index > fork->first_line) {
        fixed least = follow_line(schedule, index - 1, start - 1);
        value = (fixed)ldexp(rows_by(heavy, time) + ((double)start - rows) * share, FRACTION_BITS);
        value = value < least ? least : value;
        value = value > least + ONE_ROW ? least + ONE_ROW : value;
    }
    schedule->lines[index] = (line){value, (int64_t)ldexp(share, FRACTION_BITS)};
    schedule->line_starts[index] = start;
    fork->line_count = index + 1 - fork->first_line;
}

static void end_source(fl_schedule *schedule, flow *flows, ranked end) {
    flows[end.source].rate = 0;
    flows[end.source].spent = schedule->nodes[end.source].rows;
    for (int64_t at = flows[end.source].parent; at != NO_NODE; at = flows[at].parent) {
        const int64_t *sides = schedule->nodes[at].sides;
        flows[at].rate = flows[sides[0]].rate + flows[sides[1]].rate;
        flows[at].spent = flows[sides[0]].spent + flows[sides[1]].spent;
        if (flows[at].rate > 0)
            add_line(schedule, flows, at, end.value);
    }
}

static fl_status build(fl_schedule *schedule, const int64_t *counts, flow *flows, ranked *running,
                       fl_error *error) {
    size_t count = 0;
    for (int64_t i = 0; i < schedule->sources; i++) {
        double rate = schedule->weights ? schedule->weights[i] : (double)counts[i];
        schedule->nodes[i].rows = counts[i];
        flows[i] = (flow){.rate = rate, .parent = NO_NODE, .leaves = 1};
        if (counts[i] > 0)
            running[count++] = (ranked){rate, i};
    }
    qsort(running, count, sizeof *running, compare_ranked);
    grow_tree(schedule, flows, running, (int64_t)count);
    FL_TRY(lay_out(schedule, flows, error));
    for (int64_t at = schedule->sources; at <= schedule->root; at++)
        add_line(schedule, flows, at, 0);
    if (!schedule->weights)
        return FL_OK;

    for (size_t i = 0; i < count; i++)
        running[i].value = (double)counts[running[i].source] / running[i].value;
    qsort(running, count, sizeof *running, compare_ranked);
    for (size_t i = 0; i < count; i++)
        end_source(schedule, flows, running[i]);
    return FL_OK;
}

static fl_status init_schedule(fl_schedule *schedule, const int64_t *counts, const double *weights,
                               fl_error *error) {
    size_t sources = (size_t)schedule->sources;
    if (weights) {
        schedule->weights = malloc(sources * sizeof *weights);
        if (!schedule->weights)
            return FL_OUT_OF_MEMORY(error);
        memcpy(schedule->weights, weights, sources * sizeof *weights);
    }
    schedule->nodes = calloc(2 * sources, sizeof *schedule->nodes);
    flow *flows = calloc(2 * sources, sizeof *flows);
    ranked *running = calloc(sources, sizeof *running);
    fl_status status = schedule->nodes && flows && running
                           ? build(schedule, counts, flows, running, error)
                           : FL_OUT_OF_MEMORY(error);
    free(flows);
    free(running);
    return status;
}

fl_status fl_schedule_create(const int64_t *counts, const double *weights, int64_t sources,
                             fl_schedule **out, fl_error *error) {
    fl_schedule *schedule = calloc(1, sizeof *schedule);
    if (!schedule)
        return FL_OUT_OF_MEMORY(error);
    schedule->sources = sources;
    fl_status status = init_schedule(schedule, counts, weights, error);
    if (status == FL_OK)
        *out = schedule;
    else
        fl_schedule_destroy(schedule);
    return status;
}

fl_status fl_schedule_with_counts(const fl_schedule *schedule, const int64_t *counts,
                                  fl_schedule **out, fl_error *error) {
    return fl_schedule_create(counts, schedule->weights, schedule->sources, out, error);
}

void fl_schedule_destroy(fl_schedule *schedule) {
    if (!schedule)
        return;
    free(schedule->weights);
    free(schedule->nodes);
    free(schedule->lines);
    free(schedule->line_starts);
    free(schedule);
}
