/* Builds a scan's index. The walk finds the bit position at which each block starts, and makes the
 * marks from those positions.
 *
 * If the scan has short restart intervals, they are shared out among the lanes. Otherwise each lane
 * starts at its share of the data and guesses that an MCU begins there. Huffman codes are
 * self-synchronising, so the lane soon falls into step with the true codes. Its results are correct
 * from the first MCU boundary on which it agrees with the previous lane. A long scan takes several
 * such rounds, which bounds the memory.
 *
 * The number of lanes depends on the CPU. MCUs are checked in the order of the file, so a damaged
 * file gets the same error however they were shared out. */
#include "base/numbers.h"
#include "image/jpeg/scan.h"

enum {
    OVERLAP_BITS = 1024, /* After this many bits a lane is usually in step. */
    /* A round uses a vector of lanes only if each gets at least this much data. */
    SHORTEST_SHARE = 2 * OVERLAP_BITS,
    ALL_ROOM = 32768, /* The block positions that the lanes can record, together. */
    SPARE_STARTS = 1 + FL_OVERRUN_MEASURED,
};

typedef struct walk {
    const fl_jpeg_scan *scan;
    int64_t blocks_in_unit, room; /* `room` is how many block positions each lane can record. */
    fl_lanes lanes;
} walk;

/* The next MCU to be marked, and the DC predictors at that MCU. */
typedef struct mark_cursor {
    int64_t unit;
    int16_t dc[FL_MOST_COMPONENTS];
} mark_cursor;

/* Returns the bit positions at which the lane's blocks start. */
static uint32_t *starts_of(const walk *self, size_t lane) {
    return (uint32_t *)self->lanes.output + lane * (size_t)(self->room + SPARE_STARTS);
}

static void start_lane(walk *self, size_t lane, uint32_t position, int64_t stop) {
    uint32_t *starts = starts_of(self, lane);
    *starts = position;
    fl_start_lane(&self->lanes, lane, position,
                  (uint32_t)fl_min(stop, fl_jpeg_bit_count(self->scan) + 1),
                  (size_t)((uint8_t *)(starts + 1) - self->lanes.output),
                  (size_t)self->room * sizeof *starts);
}

static int64_t blocks_measured(const walk *self, size_t lane) {
    return (const uint32_t *)(self->lanes.output + self->lanes.outs[lane]) - starts_of(self, lane) -
           1;
}

/* Runs the busy lanes until all have stopped. */
static void run_lanes(walk *self) {
    while (self->lanes.busy)
        self->lanes.busy &= ~self->scan->kernels->measure_blocks(self->scan->huffman, &self->lanes);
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
    return (int16_t)fl_symbol_value(fl_find_symbol(huffman, table, window), window);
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

static uint32_t start_of(const walk *self, size_t lane, int64_t unit) {
    return starts_of(self, lane)[unit * self->blocks_in_unit] & ~FL_BAD_BLOCK;
}

/* Accepts up to `most` of the MCUs that the lane has measured, starting with its MCU `first`. Moves
 * `*position` past them. Fails if they run past the bit position `end`. */
static fl_status take_units(const walk *self, size_t lane, mark_cursor *at, int64_t first,
                            int64_t most, uint32_t end, uint32_t *position, fl_error *error) {
    int64_t units = fl_min(blocks_measured(self, lane) / self->blocks_in_unit - first, most);
    *position = start_of(self, lane, first + units);
    while (units > 0 && start_of(self, lane, first + units) > end)
        units--;
    FL_TRY(mark_units(self->scan, at, starts_of(self, lane) + first * self->blocks_in_unit, units,
                      error));
    return *position > end ? FL_DAMAGED(error, "JPEG", FL_ENDS_EARLY) : FL_OK;
}

static int64_t end_of_interval(const fl_jpeg_scan *scan, int64_t interval) {
    return fl_min((interval + 1) * scan->interval, scan->units);
}

static fl_status finish_interval(const walk *self, size_t lane, int64_t interval, fl_error *error) {
    mark_cursor at = {interval * self->scan->interval};
    int64_t end = end_of_interval(self->scan, interval);
    FL_TRY(take_units(self, lane, &at, 0, end - at.unit, self->scan->intervals[interval + 1],
                      &(uint32_t){0}, error));
    return at.unit == end ? FL_OK : FL_DAMAGED(error, "JPEG", FL_ENDS_EARLY);
}

/* Gives each interval a lane of its own, `lanes` intervals at a time. */
static fl_status walk_intervals(walk *self, int64_t lanes, fl_error *error) {
    const fl_jpeg_scan *scan = self->scan;
    for (int64_t first = 0, all = fl_jpeg_interval_count(scan); first < all; first += lanes) {
        int64_t count = fl_min(lanes, all - first);
        for (int64_t i = 0; i < count; i++)
            start_lane(self, (size_t)i, scan->intervals[first + i],
                       scan->intervals[first + i + 1] + 1);
        run_lanes(self);
        for (int64_t i = 0; i < count; i++)
            FL_TRY(finish_interval(self, (size_t)i, first + i, error));
    }
    return FL_OK;
}

/* Runs the lane on until it reaches `position` or the end of the data, or has no room left. */
static void extend_lane(walk *self, size_t lane, int64_t position) {
    self->lanes.stops[lane] = (uint32_t)fl_min(position, fl_jpeg_bit_count(self->scan) + 1);
    self->lanes.busy = (uint64_t)!fl_lane_has_stopped(&self->lanes, lane) << lane;
    run_lanes(self);
}

/* Looks for an MCU of `lane` and an MCU of `other` that start at the same bit, and leaves their
 * numbers in `found`. The search in `lane` begins at found[0]. Returns false if the lanes never
 * meet. */
static bool find_meeting(walk *self, size_t lane, size_t other, int64_t found[2]) {
    int64_t others = blocks_measured(self, other) / self->blocks_in_unit;
    /* This quick loop passes over the MCUs that come before the other lane's share. */
    int64_t next = found[0], owned = blocks_measured(self, lane) / self->blocks_in_unit;
    while (next < owned && start_of(self, lane, next) < start_of(self, other, 0))
        next++;
    for (found[0] = next, found[1] = 0; found[1] <= others;) {
        while (found[0] * self->blocks_in_unit > blocks_measured(self, lane)) {
            uint32_t before = self->lanes.positions[lane];
            extend_lane(self, lane, before + OVERLAP_BITS / 2);
            if (self->lanes.positions[lane] == before)
                return false;
        }
        uint32_t own = start_of(self, lane, found[0]), theirs = start_of(self, other, found[1]);
        if (own == theirs)
            return true;
        found[own > theirs]++;
    }
    return false;
}

/* Returns the number of lanes that should share this much data. */
static int64_t count_guessing_lanes(const fl_jpeg_scan *scan, int64_t bits) {
    int64_t count = fl_min(bits / SHORTEST_SHARE, FL_MOST_LANES);
    return scan->kernels->has_vector_lanes && count >= FL_VECTOR_LANES ? count : FL_MEASURING_LANES;
}

/* Runs each lane through its share of the data between two bit positions, which holds `blocks`
 * blocks. Returns the number of lanes. */
static size_t measure_shares(walk *self, uint32_t position, uint32_t end, int64_t blocks) {
    int64_t count = count_guessing_lanes(self->scan, end - position);
    /* The shares are sized to fill at most half of each lane's room, on average. */
    int64_t share = (end - position) / (count * fl_divide_up(2 * blocks, count * self->room));
    for (int64_t i = 0, start = position; i < count; i++, start += share)
        start_lane(self, (size_t)i, (uint32_t)start, fl_min(start + share + OVERLAP_BITS, end + 1));
    run_lanes(self);
    return (size_t)count;
}

/* Walks one round from `*position`, where an MCU starts, towards MCU `last_unit` and the bit
 * position `end`. Advances `at` and `*position` as far as the round gets. */
static fl_status guess_a_round(walk *self, mark_cursor *at, uint32_t *position, int64_t last_unit,
                               uint32_t end, fl_error *error) {
    size_t count =
               measure_shares(self, *position, end, (last_unit - at->unit) * self->blocks_in_unit),
           lane = 0;
    int64_t first = 0; /* The MCU of `lane` that `at` has reached. */
    for (size_t other = 1; other < count; other++) {
        /* In a flat part of the picture, a lane's room fills before it reaches the next share. */
        while (blocks_measured(self, lane) >= self->room &&
               self->lanes.positions[lane] < start_of(self, other, 0)) {
            FL_TRY(take_units(self, lane, at, first, last_unit - at->unit, end, position, error));
            if (at->unit == last_unit)
                return FL_OK;
            start_lane(self, lane, *position, start_of(self, other, 0) + OVERLAP_BITS);
            run_lanes(self);
            first = 0;
        }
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

static int64_t blocks_in_interval(const fl_jpeg_scan *scan) {
    return fl_min(scan->interval, scan->units) * scan->layout.blocks_in_unit;
}

/* Returns the most lanes that a walk uses on any CPU. */
static int64_t count_lanes(const fl_jpeg_scan *scan) {
    int64_t shares = fl_max(fl_jpeg_bit_count(scan) / SHORTEST_SHARE, fl_jpeg_interval_count(scan));
    return fl_clamp(shares, FL_MEASURING_LANES, FL_MOST_LANES);
}

int64_t fl_jpeg_walk_memory(const fl_jpeg_scan *scan) {
    int64_t lanes = count_lanes(scan), room = fl_min(lanes * blocks_in_interval(scan), ALL_ROOM);
    return (room + lanes * SPARE_STARTS) * (int64_t)sizeof(uint32_t);
}

fl_status fl_jpeg_walk(const fl_jpeg_scan *scan, fl_error *error) {
    walk self = {.scan = scan,
                 .blocks_in_unit = scan->layout.blocks_in_unit,
                 .room = blocks_in_interval(scan),
                 .lanes.output = scan->blocks->data};
    fl_jpeg_prepare_measuring(scan);
    int64_t intervals = fl_jpeg_interval_count(scan);
    int64_t lanes = fl_min(count_lanes(scan), ALL_ROOM / self.room);
    if (intervals > 1 && lanes >= FL_MEASURING_LANES)
        return walk_intervals(&self, lanes, error);
    lanes = count_guessing_lanes(scan, fl_jpeg_bit_count(scan));
    self.room = fl_min(self.room, ALL_ROOM / lanes);
    for (int64_t interval = 0; interval < intervals; interval++)
        FL_TRY(walk_by_guessing(&self, interval, error));
    return FL_OK;
}
