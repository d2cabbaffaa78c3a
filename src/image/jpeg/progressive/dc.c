/* Walks and decodes the DC scans. They have few of a file's symbols, so one lane is enough. */
#include "image/jpeg/progressive/internal.h"

enum { DC_BOUND = 1 << (FL_MARK_DC_BITS - 1) };

/* One of the blocks of a scan's unit. */
typedef struct unit_block {
    int member;   /* The index of the block's component among those of the scan. */
    int16_t *out; /* Where the block of the region's top left unit goes. */
    int64_t to_next_unit, to_next_row;
} unit_block;

typedef struct cursor {
    const fl_progressive_scan *scan;
    int block_count;
    unit_block blocks[FL_MOST_BLOCKS_IN_UNIT];
    int64_t unit;
    fl_progressive_mark at;
} cursor;

/* `width` is that of the region, in MCUs. */
static void open_cursor(cursor *self, const fl_progression *progression,
                        const fl_progressive_scan *scan, int64_t width) {
    *self = (cursor){.scan = scan};
    bool is_alone = scan->component_count == 1;
    for (int member = 0; member < scan->component_count; member++) {
        const fl_jpeg_component *component = &progression->layout.frame[scan->components[member]];
        int across = is_alone ? 1 : component->across, down = is_alone ? 1 : component->down;
        int64_t stride = width * component->across;
        for (int y = 0; y < down; y++)
            for (int x = 0; x < across; x++)
                self->blocks[self->block_count++] =
                    (unit_block){member, progression->dc[scan->components[member]] + y * stride + x,
                                 across, down * stride};
    }
}

/* Decodes units of one restart interval, to the region's units from (x, y) on. With a `step` of 0,
 * they all go to that one unit. Returns false if a code is invalid, if the data ends, or if a value
 * does not fit in a mark. No real picture has such a value. */
static bool decode_units(cursor *self, int64_t count, int64_t x, int64_t y, int64_t step) {
    const fl_band *bands = self->scan->bands;
    fl_progressive_mark at = self->at;
    for (int64_t unit = 0; unit < count; unit++, x += step) {
        for (const unit_block *block = self->blocks; block < self->blocks + self->block_count;
             block++) {
            const fl_band *band = &bands[block->member];
            if (at.position > band->bit_count)
                return false;
            uint64_t window = fl_bits_at(band->bytes, at.position);
            fl_band_symbol symbol = band->symbols[window >> (64 - FL_BAND_LOOKUP_BITS)];
            if (symbol.bits == FL_SLOW)
                symbol = fl_band_find_symbol(band, window);
            int value = at.dc[block->member] += (int16_t)fl_band_number(&symbol, window);
            if (symbol.bits == 0 || value < -DC_BOUND || value >= DC_BOUND)
                return false;
            at.position += symbol.bits;
            block->out[y * block->to_next_row + x * block->to_next_unit] =
                (int16_t)(value * symbol.scale);
        }
    }
    self->at = at;
    return true;
}

/* The same for a refining scan. The walk has checked that the data is long enough. */
static void refine_units(const cursor *self, int64_t count, int64_t x, int64_t y) {
    const fl_progressive_scan *scan = self->scan;
    size_t first = scan->intervals[self->unit / scan->interval] +
                   (size_t)(self->unit % scan->interval * self->block_count);
    for (int i = 0; i < self->block_count; i++) {
        const unit_block *block = &self->blocks[i];
        int16_t *out = block->out + y * block->to_next_row + x * block->to_next_unit;
        size_t position = first + (size_t)i;
        for (int64_t unit = 0; unit < count; unit++, position += (size_t)self->block_count) {
            int bit = scan->bytes[position / 8] >> (~position & 7) & 1;
            out[unit * block->to_next_unit] |= (int16_t)(bit << scan->shift);
        }
    }
}

/* Advances the cursor to the unit `end`, across any restarts. The other arguments and the result
 * are as for decode_units(). */
static bool advance(cursor *self, int64_t end, int64_t x, int64_t y, int64_t step) {
    const fl_progressive_scan *scan = self->scan;
    while (self->unit < end) {
        int64_t next = self->unit / scan->interval + 1;
        int64_t count = fl_min(end, next * scan->interval) - self->unit;
        if (scan->refines)
            refine_units(self, count, x, y);
        else if (!decode_units(self, count, x, y, step) ||
                 self->at.position > scan->intervals[next])
            return false;
        self->unit += count;
        x += count * step;
        if (self->unit == next * scan->interval)
            self->at = (fl_progressive_mark){scan->intervals[next]};
    }
    return true;
}

static bool has_a_bit_for_each_block(const cursor *self) {
    const fl_progressive_scan *scan = self->scan;
    for (int64_t i = 0, left = scan->units; left > 0; i++, left -= scan->interval)
        if (scan->intervals[i + 1] - scan->intervals[i] <
            fl_min(left, scan->interval) * self->block_count)
            return false;
    return true;
}

bool fl_progression_walk_dc(const fl_progression *progression, const fl_progressive_scan *scan) {
    cursor self;
    open_cursor(&self, progression, scan, 1);
    if (scan->refines)
        return has_a_bit_for_each_block(&self);
    while (self.unit < scan->units) {
        fl_progression_put_mark(progression, scan, self.unit, self.at);
        if (!advance(&self, fl_min(self.unit + progression->spacing, scan->units), 0, 0, 0))
            return false;
    }
    return true;
}

static void decode_scan(const fl_progression *progression, const fl_progressive_scan *scan,
                        fl_region units) {
    cursor self;
    open_cursor(&self, progression, scan, units.width);
    if (scan->component_count == 1)
        units = fl_blocks_under(&progression->layout.frame[scan->components[0]], units);
    for (int64_t y = 0; y < units.height; y++) {
        int64_t first = (units.y + y) * scan->units_across + units.x;
        int64_t mark = first - first % progression->spacing;
        if (scan->refines) {
            self.unit = first;
        } else if (mark > self.unit) {
            self.unit = mark;
            self.at = fl_progression_get_mark(progression, scan, mark);
        }
        if (!advance(&self, first, 0, y, 0) || !advance(&self, first + units.width, 0, y, 1))
            return;
    }
}

void fl_progression_decode_dc(const fl_progression *self, fl_region units) {
    for (int i = 0; i < self->layout.component_count; i++) {
        const fl_jpeg_component *component = &self->layout.frame[i];
        int64_t count = units.width * units.height * component->across * component->down;
        memset(self->dc[i], 0, (size_t)count * sizeof *self->dc[i]);
    }
    for (int i = 0; i < self->scan_count; i++)
        if (fl_is_dc_scan(&self->scans[i]))
            decode_scan(self, &self->scans[i], units);
}
