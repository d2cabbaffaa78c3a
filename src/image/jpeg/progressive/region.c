/* Decodes a region a few rows at a time, and puts its components' blocks together as MCUs. */
#include "image/jpeg/progressive/internal.h"

/* The MCU rows that have been decoded. */
typedef struct decoded {
    const fl_progression *progression;
    fl_region units, blocks[FL_MOST_COMPONENTS];
    const fl_band_block *rows[FL_MOST_COMPONENTS][FL_MOST_BLOCK_ROWS];
} decoded;

/* Writes the same block of each of `count` MCUs. The first of those blocks is at (x, y) among the
 * component's decoded blocks. A block that only pads its MCU has no AC coefficients. */
static void gather_blocks(const decoded *self, int component, int64_t x, int64_t y, size_t count,
                          int16_t *out) {
    const fl_progression *progression = self->progression;
    size_t across = (size_t)progression->layout.frame[component].across;
    size_t unit_size = (size_t)progression->layout.blocks_in_unit * FL_BLOCK_SIZE, real = count;
    if (y >= self->blocks[component].height)
        real = 0;
    else if (x + (int64_t)((count - 1) * across) >= self->blocks[component].width)
        real--;
    if (real > 0)
        progression->kernels.reorder_blocks(out, unit_size, self->rows[component][y] + x, across,
                                            real, progression->order);
    for (size_t i = real; i < count; i++)
        memset(out + i * unit_size, 0, FL_BLOCK_SIZE * sizeof *out);
    const int16_t *dc = progression->dc[component] + y * self->units.width * (int64_t)across + x;
    for (size_t i = 0; i < count; i++)
        out[i * unit_size] = dc[i * across];
}

/* Writes `count` MCUs to `finished`, starting at (x, y) among the decoded MCUs. */
static void gather_units(const decoded *self, int64_t x, int64_t y, int64_t count) {
    const fl_scan_layout *layout = &self->progression->layout;
    int16_t *out = self->progression->finished;
    for (int i = 0; i < layout->component_count; i++) {
        int across = layout->frame[i].across, down = layout->frame[i].down;
        for (int row = 0; row < down; row++)
            for (int column = 0; column < across; column++, out += FL_BLOCK_SIZE)
                gather_blocks(self, i, x * across + column, y * down + row, (size_t)count, out);
    }
}

static void decode_rows(const fl_progression *progression, fl_region units, fl_unit_sink *sink,
                        void *context) {
    decoded self = {.progression = progression, .units = units};
    fl_progression_decode_dc(progression, units);
    for (int i = 0; i < progression->layout.component_count; i++) {
        self.blocks[i] = fl_blocks_under(&progression->layout.frame[i], units);
        fl_progression_decode_ac(progression, i, self.blocks[i], self.rows[i]);
    }
    for (int64_t y = 0; y < units.height; y++) {
        for (int64_t x = 0; x < units.width; x += FL_UNITS_FOR_SINK) {
            int64_t count = fl_min(FL_UNITS_FOR_SINK, units.width - x);
            gather_units(&self, x, y, count);
            sink(context, units.x + x, units.y + y, count, progression->finished);
        }
    }
}

void fl_progression_decode(const fl_progression *progression, fl_region units, fl_unit_sink *sink,
                           void *context) {
    for (int64_t y = 0; y < units.height; y += FL_ROWS_AT_ONCE) {
        int64_t rows = fl_min(FL_ROWS_AT_ONCE, units.height - y);
        decode_rows(progression, (fl_region){units.x, units.y + y, units.width, rows}, sink,
                    context);
    }
}
