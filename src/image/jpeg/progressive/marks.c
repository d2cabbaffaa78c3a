/* Lays out a progression's index, and packs the marks into it. The index has the marks of each scan
 * in turn. A scan's first unit needs no mark. Change INDEX_VERSION in progression.c whenever a
 * file's index would change. */
#include "image/jpeg/progressive/internal.h"

enum {
    /* These two keep an index under 6% of the JPEG's size, including the overhead of its entry in
     * the key-value file. */
    BYTES_FOR_EACH_INDEX_BYTE = 17,
    INDEX_OVERHEAD = 32,
    /* Less data than this is walked in about the time that it takes to find its index. */
    SHORTEST_INDEXED = 2048,
    SPACING_WITHOUT_INDEX = 16,
    USUAL_RUN_BITS = 7,
    MOST_RUN_BITS = 15,
    DC_BIAS = 1 << (FL_MARK_DC_BITS - 1),
};

static int bits_to_hold(uint32_t largest) { return 32 - __builtin_clz(largest | 1); }

/* Sizes each scan's marks, and returns the bits that a mark at every unit would take. */
static int64_t size_marks(fl_progression *self, int run_bits) {
    int64_t total = 0;
    self->run_bits = run_bits;
    for (fl_progressive_scan *scan = self->scans; scan < self->scans + self->scan_count; scan++) {
        int state_bits = fl_is_dc_scan(scan) ? scan->component_count * FL_MARK_DC_BITS : run_bits;
        scan->position_bits = bits_to_hold(fl_bit_count(scan));
        scan->mark_bits = fl_is_coded(scan) ? scan->position_bits + state_bits : 0;
        total += scan->units * scan->mark_bits;
    }
    return total;
}

/* Returns false if the file is too small for an index that would save time. */
static bool choose_spacing(fl_progression *self) {
    int64_t size = (int64_t)(self->used - self->layout.start);
    if (size < SHORTEST_INDEXED)
        return false;
    int64_t room = 8 * (size / BYTES_FOR_EACH_INDEX_BYTE - INDEX_OVERHEAD);
    self->spacing = size_marks(self, USUAL_RUN_BITS) / room + 1;
    if (self->spacing >= 1 << USUAL_RUN_BITS)
        self->spacing = size_marks(self, MOST_RUN_BITS) / room + 1;
    const fl_jpeg_component *luma = self->layout.frame;
    return self->spacing <= FL_ROWS_AT_ONCE * luma->down * luma->columns &&
           self->spacing < 1 << MOST_RUN_BITS;
}

void fl_progression_plan_marks(fl_progression *self) {
    self->is_indexed = choose_spacing(self);
    if (!self->is_indexed) {
        self->spacing = SPACING_WITHOUT_INDEX;
        size_marks(self, USUAL_RUN_BITS);
    }
    int64_t bits = 0;
    for (fl_progressive_scan *scan = self->scans; scan < self->scans + self->scan_count; scan++) {
        scan->first_mark = bits;
        bits += (scan->units - 1) / self->spacing * scan->mark_bits;
    }
    self->index_size = (size_t)fl_divide_up(bits, 8);
}

/* These two advance `*at`, which is a bit offset. They touch up to 8 bytes beyond the index. */
static void put_bits(uint8_t *marks, int64_t *at, int count, uint32_t value) {
    uint64_t word = fl_bits_at(marks + *at / 8, 0) | (uint64_t)value << (64 - count - *at % 8);
    word = __builtin_bswap64(word);
    memcpy(marks + *at / 8, &word, sizeof word);
    *at += count;
}

static uint32_t get_bits(const uint8_t *marks, int64_t *at, int count) {
    uint64_t window = fl_bits_at(marks + (*at >> 3), *at & 7);
    *at += count;
    return (uint32_t)(window >> (64 - count));
}

static int64_t offset_of(const fl_progression *self, const fl_progressive_scan *scan,
                         int64_t unit) {
    return scan->first_mark + (unit / self->spacing - 1) * scan->mark_bits;
}

void fl_progression_put_mark(const fl_progression *self, const fl_progressive_scan *scan,
                             int64_t unit, fl_progressive_mark mark) {
    if (unit == 0)
        return;
    int64_t at = offset_of(self, scan, unit);
    put_bits(self->marks, &at, scan->position_bits, mark.position);
    if (!fl_is_dc_scan(scan))
        put_bits(self->marks, &at, self->run_bits,
                 (uint32_t)fl_min(mark.run, (1 << self->run_bits) - 1));
    for (int i = 0; fl_is_dc_scan(scan) && i < scan->component_count; i++)
        put_bits(self->marks, &at, FL_MARK_DC_BITS, (uint32_t)(mark.dc[i] + DC_BIAS));
}

fl_progressive_mark fl_progression_get_mark(const fl_progression *self,
                                            const fl_progressive_scan *scan, int64_t unit) {
    fl_progressive_mark mark = {0};
    if (unit == 0)
        return mark;
    int64_t at = offset_of(self, scan, unit);
    mark.position = get_bits(self->marks, &at, scan->position_bits);
    if (!fl_is_dc_scan(scan))
        mark.run = get_bits(self->marks, &at, self->run_bits);
    for (int i = 0; fl_is_dc_scan(scan) && i < scan->component_count; i++)
        mark.dc[i] = (int)get_bits(self->marks, &at, FL_MARK_DC_BITS) - DC_BIAS;
    return mark;
}
