/* Each fork has a light side and a heavy side, by weight. The number of a fork's first n rows that
 * go to its heavy side is a piecewise linear function of n.
 *
 * Floating point only proposes where that function bends. The bends lie on whole rows, with
 * straight lines between them, so no rounding error can lose or repeat a row. */
#include "order/schedule.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "order/split.h"

__extension__ typedef __int128 wide;

enum { LIGHT, HEAVY, SLOPE_BITS = 62, TRADING_ROUNDS = 4, NO_NODE = -1 };

/* One straight piece of a fork's function. `heavy_rows` is how many rows went to the heavy side
 * before the line starts. `slope` is the fraction that goes there along the line, in fixed point
 * with SLOPE_BITS bits after the point. */
typedef struct line {
    int64_t heavy_rows, slope;
} line;

/* A source or a fork. Imagine all the rows laid out in the order of the leaves, with each fork's
 * light side before its heavy side, and dealt to the lanes in turn. `first_lane` is the lane that
 * gets the node's first row. */
typedef struct node {
    int64_t first_lane, rows;
    int64_t sides[2];
    int64_t first_line, line_count;
    int64_t rounding; /* a fraction of a row to add before rounding down, in the units of a slope */
    uint64_t key;
    /* The bounds of three ranges of head starts. Lanes may trade head starts within a range,
     * and still end with the same numbers of rows. */
    int64_t arcs[4];
} node;

struct fl_schedule {
    int64_t sources, lanes, root;
    node *nodes; /* the sources and then the forks; a fork comes after both of its sides */
    line *lines;
    int64_t *line_starts;
};

/* ---- Reading */

static int64_t find_line(const fl_schedule *schedule, const node *fork, int64_t rows) {
    return fork->first_line +
           fl_find_start(schedule->line_starts + fork->first_line, fork->line_count, rows);
}

static int64_t heavy_rows(const fl_schedule *schedule, const node *fork, int64_t index,
                          int64_t rows) {
    const line *piece = &schedule->lines[index];
    wide more = (wide)(rows - schedule->line_starts[index]) * piece->slope;
    return piece->heavy_rows + (int64_t)((more + fork->rounding) >> SLOPE_BITS);
}

/* A rough permutation of [0, count): each round pairs the numbers up and swaps half of the pairs.
 * It varies the head starts between forks. If a lane had the same head start at every fork, its
 * errors would add up instead of cancelling. */
static int64_t trade(int64_t number, int64_t count, uint64_t key) {
    fl_random random = {key};
    for (int round = 0; round < TRADING_ROUNDS && count > 1; round++) {
        int64_t partner = fl_random_below(&random, count) - number;
        partner += partner < 0 ? count : 0;
        bool swaps = fl_scramble(random.state ^ (uint64_t)fl_max(number, partner)) & 1;
        number ^= (number ^ partner) & -(int64_t)swaps;
    }
    return number;
}

/* Returns the amount that a lane adds to a fork's heavy rows before dividing by the number of
 * lanes. It makes the lane end with exactly the rows that it was dealt. */
static int64_t head_start(const fl_schedule *schedule, const node *fork, int64_t lane) {
    int64_t short_by = schedule->nodes[fork->sides[HEAVY]].first_lane - 1 - lane;
    int64_t start = short_by < 0 ? short_by + schedule->lanes : short_by;
    const int64_t *arc = fork->arcs + (start >= fork->arcs[1]) + (start >= fork->arcs[2]);
    return arc[0] + trade(start - arc[0], arc[1] - arc[0], fork->key);
}

/* Returns how many of a lane's first `rows` rows in this fork go to the heavy side. */
static int64_t heavy_in_lane(const fl_schedule *schedule, const node *fork, int64_t lane,
                             int64_t rows) {
    rows *= schedule->lanes;
    int64_t heavy = heavy_rows(schedule, fork, find_line(schedule, fork, rows), rows);
    int64_t whole = heavy / schedule->lanes, rest = heavy % schedule->lanes;
    return whole + (rest > 0 && rest + head_start(schedule, fork, lane) >= schedule->lanes);
}

/* Moves the slots that go to the light side to the front of the run, and returns how many there
 * are. The lane has had `rows` rows from this fork before the run, and `heavy` of them went to the
 * heavy side. */
static int64_t sort_slots(const fl_schedule *schedule, const node *fork, int64_t lane, int64_t rows,
                          int64_t heavy, fl_position_run positions) {
    int64_t lanes = schedule->lanes, at = rows * lanes, light_count = 0;
    int64_t due = (heavy + 1) * lanes - head_start(schedule, fork, lane);
    int64_t index = find_line(schedule, fork, at), last = fork->first_line + fork->line_count - 1;
    uint8_t light_slots[FL_LONGEST_POSITION_RUN], heavy_slots[FL_LONGEST_POSITION_RUN];
    for (int64_t i = 0; i < positions.count; i++) {
        at += lanes;
        while (index < last && at >= schedule->line_starts[index + 1])
            index++;
        bool is_heavy = heavy_rows(schedule, fork, index, at) >= due;
        due += lanes & -(int64_t)is_heavy;
        light_slots[light_count] = heavy_slots[i - light_count] = positions.slots[i];
        light_count += !is_heavy;
    }
    memcpy(positions.slots, light_slots, (size_t)light_count);
    memcpy(positions.slots + light_count, heavy_slots, (size_t)(positions.count - light_count));
    return light_count;
}

/* Deals a run down from node `at`, from which the lane has already had `rows` rows. */
static void deal_from(const fl_schedule *schedule, int64_t at, int64_t lane, int64_t rows,
                      fl_position_run positions, const fl_receiver *receiver) {
    while (positions.count > 0 && at >= schedule->sources) {
        const node *fork = &schedule->nodes[at];
        int64_t heavy = heavy_in_lane(schedule, fork, lane, rows);
        int64_t light_count = sort_slots(schedule, fork, lane, rows, heavy, positions);
        deal_from(schedule, fork->sides[LIGHT], lane, rows - heavy,
                  fl_position_run_cut(&positions, light_count, 0), receiver);
        at = fork->sides[HEAVY];
        rows = heavy;
    }
    if (positions.count == 0)
        return;
    positions.position = rows * schedule->lanes + fl_schedule_source_lane(schedule, at, lane);
    receiver->receive(receiver, at, positions);
}

void fl_schedule_deal(const fl_schedule *schedule, fl_position_run positions,
                      const fl_receiver *receiver) {
    deal_from(schedule, schedule->root, positions.position % schedule->lanes,
              positions.position / schedule->lanes, positions, receiver);
}

void fl_schedule_progress(const fl_schedule *schedule, int64_t lane, int64_t rows, int64_t *given) {
    memset(given, 0, (size_t)schedule->sources * sizeof *given);
    given[schedule->root] = rows;
    for (int64_t at = schedule->root; at >= schedule->sources; at--) {
        const node *fork = &schedule->nodes[at];
        given[fork->sides[HEAVY]] = heavy_in_lane(schedule, fork, lane, given[at]);
        given[fork->sides[LIGHT]] = given[at] - given[fork->sides[HEAVY]];
    }
}

int64_t fl_schedule_source_lane(const fl_schedule *schedule, int64_t source, int64_t lane) {
    lane -= schedule->nodes[source].first_lane;
    return lane < 0 ? lane + schedule->lanes : lane;
}

int64_t fl_schedule_lane_rows(const fl_schedule *schedule, int64_t source, int64_t lane) {
    return fl_split_part(schedule->nodes[source].rows, schedule->lanes,
                         fl_schedule_source_lane(schedule, source, lane))
        .length;
}

int64_t fl_schedule_rows(const fl_schedule *schedule) {
    return schedule->nodes[schedule->root].rows;
}

/* ---- Building */

/* The state of a node while the mix is simulated from start to end, with rows treated as a
 * fluid. */
typedef struct flow {
    double rate;   /* the total rate of the sources below that have not yet ended */
    int64_t spent; /* the total rows of the sources below that have ended */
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

// NOLINTBEGIN(clang-analyzer-security.ArrayBound): a tree of n leaves has n - 1 forks
/* Builds the Huffman tree. Forks are created in order of weight, so the lightest node is always
 * either the next unused leaf or the next unused fork. */
static void grow_tree(fl_schedule *schedule, flow *flows, const ranked *by_weight, int64_t count) {
    node *nodes = schedule->nodes;
    int64_t next_leaf = 0, next_fork = schedule->sources, end = schedule->sources + count - 1;
    schedule->root = count > 0 ? by_weight[0].source : 0;
    for (int64_t at = schedule->sources; at < end; at++) {
        flows[at].parent = NO_NODE;
        for (int side = LIGHT; side <= HEAVY; side++) {
            bool leaf = next_leaf < count &&
                        (next_fork == at || by_weight[next_leaf].value <= flows[next_fork].rate);
            int64_t child = nodes[at].sides[side] =
                leaf ? by_weight[next_leaf++].source : next_fork++;
            nodes[at].rows += nodes[child].rows;
            flows[at].rate += flows[child].rate;
            flows[at].leaves += flows[child].leaves;
            flows[child].parent = at;
        }
        schedule->root = at;
    }
}

static void vary_rounding(const fl_schedule *schedule, node *fork, uint64_t key) {
    fl_random random = {fl_hash(key, (uint64_t)(fork - schedule->nodes))};
    int64_t lanes = schedule->lanes, light = schedule->nodes[fork->sides[LIGHT]].rows % lanes;
    int64_t heavy = lanes - schedule->nodes[fork->sides[HEAVY]].rows % lanes;
    fork->arcs[1] = fl_min(light, heavy);
    fork->arcs[2] = fl_max(light, heavy);
    fork->arcs[3] = lanes;
    fork->key = fl_random_bits(&random);
    /* A slope is rounded down, so the rounding must not be so small that a line falls short of its
     * end point. */
    int64_t row = INT64_C(1) << SLOPE_BITS;
    fork->rounding = key == 0 ? row / 2 : row - 1 - fl_random_below(&random, row - row / 32);
}

/* Assigns each node its first lane, and allocates the lines. A fork has one line from its first
 * row, and room for another wherever a source below it ends. The last line is level, because a lane
 * can ask about a row past the end. */
static fl_status lay_out(fl_schedule *schedule, const flow *flows, fl_error *error) {
    int64_t lines = 0;
    for (int64_t at = schedule->root; at >= schedule->sources; at--) {
        node *fork = &schedule->nodes[at], *light = &schedule->nodes[fork->sides[LIGHT]];
        light->first_lane = fork->first_lane;
        schedule->nodes[fork->sides[HEAVY]].first_lane =
            (fork->first_lane + light->rows) % schedule->lanes;
        fork->first_line = lines;
        fork->line_count = 1;
        lines += flows[at].leaves + 1;
    }
    schedule->lines = calloc((size_t)lines + 1, sizeof *schedule->lines);
    schedule->line_starts = calloc((size_t)lines + 1, sizeof *schedule->line_starts);
    return schedule->lines && schedule->line_starts ? FL_OK : FL_OUT_OF_MEMORY(error);
}

/* Sets the slope of the fork's last line so that it reaches the point (rows, heavy), and starts a
 * new line there. */
static void add_bend(fl_schedule *schedule, node *fork, int64_t rows, int64_t heavy) {
    int64_t last = fork->first_line + fork->line_count - 1;
    int64_t length = rows - schedule->line_starts[last];
    if (length == 0)
        return;
    line *piece = &schedule->lines[last];
    piece->slope = (int64_t)(((wide)(heavy - piece->heavy_rows) << SLOPE_BITS) / length);
    schedule->line_starts[last + 1] = rows;
    piece[1] = (line){heavy, 0};
    fork->line_count++;
}
// NOLINTEND(clang-analyzer-security.ArrayBound)

/* Bends a fork so that `side` has had at least `due` rows by about the fork's `ideal`th row.
 * Returns the row at which the bend was placed. That is a multiple of the number of lanes, or else
 * the fork's end, so that no lane is left short. */
static int64_t deliver(fl_schedule *schedule, node *fork, int side, int64_t due, double ideal) {
    int64_t last = fork->first_line + fork->line_count - 1, lanes = schedule->lanes;
    int64_t given[2] = {schedule->line_starts[last], schedule->lines[last].heavy_rows};
    given[LIGHT] -= given[HEAVY];
    due = fl_max(due, given[side]);
    int64_t rows = fl_max(llround(ideal / (double)lanes), fl_divide_up(due + given[!side], lanes));
    rows = fl_min(rows * lanes, fork->rows);
    given[!side] = fl_min(rows - due, schedule->nodes[fork->sides[!side]].rows);
    given[side] = rows - given[!side];
    add_bend(schedule, fork, rows, given[HEAVY]);
    return rows;
}

/* Bends every fork above a source that has run out. The source's last row must pass through each
 * fork before the fork's share for that side drops, or the row would come long after the others. */
static void end_source(fl_schedule *schedule, flow *flows, ranked end) {
    int64_t due = flows[end.source].spent = schedule->nodes[end.source].rows;
    flows[end.source].rate = 0;
    for (int64_t from = end.source; flows[from].parent != NO_NODE; from = flows[from].parent) {
        node *fork = &schedule->nodes[flows[from].parent];
        const flow *light = &flows[fork->sides[LIGHT]], *heavy = &flows[fork->sides[HEAVY]];
        flow *both = &flows[flows[from].parent];
        both->rate = light->rate + heavy->rate;
        both->spent = light->spent + heavy->spent;
        due = deliver(schedule, fork, from == fork->sides[HEAVY], due,
                      (double)both->spent + end.value * both->rate);
    }
}

static fl_status build(fl_schedule *schedule, fl_portions portions, flow *flows, ranked *running,
                       fl_error *error) {
    size_t count = 0;
    for (int64_t i = 0; i < schedule->sources; i++) {
        double rate = portions.weights ? portions.weights[i] : (double)portions.counts[i];
        schedule->nodes[i].rows = portions.counts[i];
        flows[i] = (flow){.rate = rate, .parent = NO_NODE, .leaves = 1};
        if (portions.counts[i] > 0)
            running[count++] = (ranked){rate, i};
    }
    qsort(running, count, sizeof *running, compare_ranked);
    grow_tree(schedule, flows, running, (int64_t)count);
    FL_TRY(lay_out(schedule, flows, error));

    if (portions.weights) {
        for (size_t i = 0; i < count; i++)
            running[i].value = (double)portions.counts[running[i].source] / running[i].value;
        qsort(running, count, sizeof *running, compare_ranked);
        for (size_t i = 0; i < count; i++)
            end_source(schedule, flows, running[i]);
    }
    for (int64_t at = schedule->sources; at <= schedule->root; at++) {
        node *fork = &schedule->nodes[at];
        add_bend(schedule, fork, fork->rows, schedule->nodes[fork->sides[HEAVY]].rows);
    }
    return FL_OK;
}

fl_status fl_schedule_create(fl_portions portions, int64_t lanes, uint64_t key, fl_schedule **out,
                             fl_error *error) {
    fl_schedule *schedule = calloc(1, sizeof *schedule);
    if (!schedule)
        return FL_OUT_OF_MEMORY(error);
    size_t sources = (size_t)portions.sources;
    *schedule = (fl_schedule){
        .sources = portions.sources, .lanes = lanes, .nodes = calloc(2 * sources, sizeof(node))};
    flow *flows = calloc(2 * sources, sizeof *flows);
    ranked *running = calloc(sources, sizeof *running);
    fl_status status = schedule->nodes && flows && running
                           ? build(schedule, portions, flows, running, error)
                           : FL_OUT_OF_MEMORY(error);
    for (int64_t at = schedule->sources; status == FL_OK && at <= schedule->root; at++)
        vary_rounding(schedule, &schedule->nodes[at], key);
    free(flows);
    free(running);
    if (status == FL_OK)
        *out = schedule;
    else
        fl_schedule_destroy(schedule);
    return status;
}

void fl_schedule_destroy(fl_schedule *schedule) {
    if (!schedule)
        return;
    free(schedule->nodes);
    free(schedule->lines);
    free(schedule->line_starts);
    free(schedule);
}
