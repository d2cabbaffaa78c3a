/* Builds a scan's index. The walk finds the bit position at which each block starts, and makes the
 * marks from those positions.
 *
 * If the scan has short restart intervals, they are shared out among the lanes. Otherwise each lane
 * starts at its share of the data and guesses that an MCU begins there. Huffman codes are
 * self-synchronising, so the lane soon falls into step with the true codes. Its results are correct
 * from the first MCU boundary on which it agrees with the previous lane. A long scan takes several
 * such rounds, which bounds the memory. */
#include "base/numbers.h"
#include "image/jpeg/scan.h"

enum {
    LANES = FL_MEASURING_LANES,
    OVERLAP_BITS = 4096, /* After this many bits a lane is nearly always in step. */
    MOST_ROOM = 8192,
    IDLE_BLOCKS = 256,
    SPARE_STARTS = 1 + FL_OVERRUN_BLOCKS,
};

typedef struct walk {
    const fl_jpeg_scan *scan;
    int64_t blocks_in_unit, room; /* `room` is how many block positions each lane can record. */
    uint32_t *starts[LANES];
    fl_lane lanes[LANES];
    uint32_t idle_starts[IDLE_BLOCKS + SPARE_STARTS];
} walk;

/* The next MCU to be marked, and the DC predictors at that MCU. */
typedef struct mark_cursor {
    int64_t unit;
    int16_t dc[FL_MOST_COMPONENTS];
} mark_cursor;

static void start_lane(walk *self, int lane, uint32_t position, int64_t blocks) {
    self->starts[lane][0] = position;
    self->lanes[lane] = fl_jpeg_lane(self->scan, position, self->starts[lane] + 1, 4 * blocks);
}

static int64_t blocks_measured(const walk *self, int lane) {
    return (const uint32_t *)self->lanes[lane].out - self->starts[lane] - 1;
}

/* Runs the lanes until one stops. The kernel always runs every lane, so a lane that has already
 * stopped is given dummy work. */
static void run_lanes(walk *self) {
    fl_lane running[LANES],
        idle = fl_jpeg_lane(self->scan, 0, self->idle_starts + 1, 4 * (int64_t)IDLE_BLOCKS);
    for (int i = 0; i < LANES; i++)
        running[i] = fl_lane_has_stopped(&self->lanes[i]) ? idle : self->lanes[i];
    self->scan->kernels->measure_blocks(self->scan->huffman, running);
    for (int i = 0; i < LANES; i++)
        if (!fl_lane_has_stopped(&self->lanes[i]))
            self->lanes[i] = running[i];
}

/* Returns false if a DC value does not fit in a mark. No real picture has such a value. */
static bool make_mark(const mark_cursor *at, uint32_t position, uint64_t *out) {
    enum { BOUND = 1 << (FL_MARK_DC_BITS - 1) };
    *out = position;
    for (int i = 0; i < FL_MOST_COMPONENTS; i++) {
        if (at->dc[i] < -BOUND || at->dc[i] >= BOUND)
            return false;
        *out |= (uint64_t)(at->dc[i] + BOUND) << (FL_MARK_POSITION_BITS + i * FL_MARK_DC_BITS);
    }
    return true;
}

static int16_t dc_difference(const fl_huffman *huffman, uint32_t table, uint32_t position) {
    uint64_t window = fl_bits_at(huffman->bytes, position);
    fl_symbol symbol = huffman->symbols[table + (window >> (64 - FL_LOOKUP_BITS))];
    return (int16_t)fl_symbol_value(
        symbol.bits < FL_SLOW ? symbol : fl_find_symbol(huffman, table, window), window);
}

/* Advances `at` over `units` MCUs, checking their blocks and writing the marks that fall among
 * them. `starts` must hold the true positions of their blocks. */
static fl_status mark_units(const fl_jpeg_scan *scan, mark_cursor *at, const uint32_t *starts,
                            int64_t units, fl_error *error) {
    const fl_scan_layout *layout = &scan->layout;
    uint64_t *marks = (uint64_t *)scan->marks->data;
    int64_t next_mark = fl_divide_up(at->unit, scan->spacing);
    for (int64_t end = at->unit + units; at->unit < end; at->unit++) {
        if (at->unit == next_mark * scan->spacing && !make_mark(at, *starts, &marks[next_mark++]))
            return FL_DECLINED;
        for (int block = 0; block < layout->blocks_in_unit; block++, starts++) {
            if (*starts & FL_BAD_BLOCK)
                return FL_DAMAGED(error, "JPEG", "it holds a code that is not in its tables");
            int component = layout->components[block];
            at->dc[component] =
                (int16_t)(at->dc[component] +
                          dc_difference(scan->huffman, scan->dc_tables[component], *starts));
        }
    }
    return FL_OK;
}

static uint32_t start_of(const walk *self, int lane, int64_t unit) {
    return self->starts[lane][unit * self->blocks_in_unit] & ~FL_BAD_BLOCK;
}

/* Accepts up to `most` of the MCUs that the lane has measured, starting with its MCU `first`. Moves
 * `*position` past them. Fails if they run past the bit position `end`. */
static fl_status take_units(const walk *self, int lane, mark_cursor *at, int64_t first,
                            int64_t most, uint32_t end, uint32_t *position, fl_error *error) {
    int64_t units = fl_min(blocks_measured(self, lane) / self->blocks_in_unit - first, most);
    *position = start_of(self, lane, first + units);
    if (*position > end)
        return FL_DAMAGED(error, "JPEG", FL_ENDS_EARLY);
    return mark_units(self->scan, at, self->starts[lane] + first * self->blocks_in_unit, units,
                      error);
}

static int64_t end_of_interval(const fl_jpeg_scan *scan, int64_t interval) {
    return fl_min((interval + 1) * scan->interval, scan->units);
}

static fl_status finish_interval(const walk *self, int lane, int64_t interval, fl_error *error) {
    mark_cursor at = {interval * self->scan->interval};
    int64_t end = end_of_interval(self->scan, interval);
    FL_TRY(take_units(self, lane, &at, 0, end - at.unit, self->scan->intervals[interval + 1],
                      &(uint32_t){0}, error));
    return at.unit == end ? FL_OK : FL_DAMAGED(error, "JPEG", FL_ENDS_EARLY);
}

static fl_status walk_intervals(walk *self, fl_error *error) {
    const fl_jpeg_scan *scan = self->scan;
    int64_t held[LANES], count = fl_jpeg_interval_count(scan), next = 0;
    for (int i = 0; i < LANES; i++)
        held[i] = -1;
    for (int64_t finished = 0;; run_lanes(self)) {
        for (int i = 0; i < LANES; i++) {
            if (!fl_lane_has_stopped(&self->lanes[i]))
                continue;
            if (held[i] >= 0)
                FL_TRY(finish_interval(self, i, held[i], error));
            finished += held[i] >= 0;
            held[i] = next < count ? next++ : -1;
            if (held[i] >= 0)
                start_lane(self, i, scan->intervals[held[i]],
                           scan->interval * self->blocks_in_unit);
        }
        if (finished == count)
            return FL_OK;
    }
}

/* Runs the lane on until it reaches `position` or the end of the data, or has no room left. */
static void extend_lane(walk *self, int lane, int64_t position) {
    self->lanes[lane].stop = (uint32_t)fl_min(position, fl_jpeg_bit_count(self->scan) + 1);
    while (!fl_lane_has_stopped(&self->lanes[lane]))
        run_lanes(self);
}

/* Looks for an MCU of `lane` and an MCU of `other` that start at the same bit, and leaves their
 * numbers in `found`. The search in `lane` begins at found[0]. Returns false if the lanes never
 * meet. */
static bool find_meeting(walk *self, int lane, int other, int64_t found[2]) {
    int64_t others = blocks_measured(self, other) / self->blocks_in_unit;
    for (found[1] = 0; found[1] <= others;) {
        while (found[0] * self->blocks_in_unit > blocks_measured(self, lane)) {
            uint32_t before = self->lanes[lane].position;
            extend_lane(self, lane, before + OVERLAP_BITS);
            if (self->lanes[lane].position == before)
                return false;
        }
        uint32_t own = start_of(self, lane, found[0]), theirs = start_of(self, other, found[1]);
        if (own == theirs)
            return true;
        found[own > theirs]++;
    }
    return false;
}

/* Walks one round from `*position`, where an MCU starts, towards MCU `last_unit` and the bit
 * position `end`. Advances `at` and `*position` as far as the round gets. */
static fl_status guess_a_round(walk *self, mark_cursor *at, uint32_t *position, int64_t last_unit,
                               uint32_t end, fl_error *error) {
    /* The shares are sized to fill half of each lane's room, on average. */
    int64_t blocks = (last_unit - at->unit) * self->blocks_in_unit;
    int64_t share = (end - *position) / (LANES * fl_divide_up(blocks, LANES * MOST_ROOM / 2));
    for (int i = 0; i < LANES; i++) {
        int64_t start = *position + i * share;
        start_lane(self, i, (uint32_t)start, self->room);
        self->lanes[i].stop = (uint32_t)fl_min(start + share + OVERLAP_BITS, end + 1);
    }
    for (int i = 0; i < LANES; i++)
        extend_lane(self, i, self->lanes[i].stop);

    int lane = 0;
    int64_t first = 0; /* The MCU of `lane` that `at` has reached. */
    for (int other = 1; other < LANES; other++) {
        int64_t found[2] = {first};
        if (!find_meeting(self, lane, other, found) || found[0] - first >= last_unit - at->unit)
            continue;
        FL_TRY(take_units(self, lane, at, first, found[0] - first, end, position, error));
        lane = other;
        first = found[1];
    }
    /* The round must advance by at least one MCU. */
    if (blocks_measured(self, lane) < self->blocks_in_unit)
        extend_lane(self, lane, (int64_t)end + 1);
    return take_units(self, lane, at, first, last_unit - at->unit, end, position, error);
}

static fl_status walk_by_guessing(walk *self, int64_t interval, fl_error *error) {
    const fl_jpeg_scan *scan = self->scan;
    mark_cursor at = {interval * scan->interval};
    uint32_t position = scan->intervals[interval];
    for (int64_t last_unit = end_of_interval(scan, interval); at.unit < last_unit;) {
        int64_t before = at.unit;
        FL_TRY(
            guess_a_round(self, &at, &position, last_unit, scan->intervals[interval + 1], error));
        if (at.unit == before)
            return FL_DAMAGED(error, "JPEG", FL_ENDS_EARLY);
    }
    return FL_OK;
}

static int64_t room_for(const fl_jpeg_scan *scan) {
    return fl_min(scan->interval * scan->layout.blocks_in_unit, MOST_ROOM);
}

int64_t fl_jpeg_walk_memory(const fl_jpeg_scan *scan) {
    return (room_for(scan) + SPARE_STARTS) * LANES * (int64_t)sizeof(uint32_t);
}

fl_status fl_jpeg_walk(const fl_jpeg_scan *scan, fl_error *error) {
    walk self = {
        .scan = scan, .blocks_in_unit = scan->layout.blocks_in_unit, .room = room_for(scan)};
    for (int i = 0; i < LANES; i++)
        self.starts[i] = (uint32_t *)scan->blocks->data + i * (self.room + SPARE_STARTS);
    fl_jpeg_prepare_measuring(scan);
    int64_t intervals = fl_jpeg_interval_count(scan);
    if (intervals > 1 && scan->interval * self.blocks_in_unit <= MOST_ROOM)
        return walk_intervals(&self, error);
    for (int64_t interval = 0; interval < intervals; interval++)
        FL_TRY(walk_by_guessing(&self, interval, error));
    return FL_OK;
}
