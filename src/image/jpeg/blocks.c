/* Decodes a region of a scan, starting from the marks.
 *
 * Each lane takes a piece of an MCU row, which runs from one mark or restart to the next. A piece
 * is small, so its blocks are still in the L1 cache when the sink receives them.
 *
 * Nothing is read or written out of bounds, even if the marks are corrupt. */
#include "base/numbers.h"
#include "image/jpeg/scan.h"

typedef struct piece {
    /* MCU numbers in the scan: where decoding starts, the first MCU that the sink wants, and where
     * the piece ends. `end` is 0 if the lane has no piece. */
    int64_t first, wanted, end;
    int64_t x, y; /* The column and row of MCU `wanted`. */
    int16_t dc[FL_MOST_COMPONENTS];
} piece;

typedef struct decoding {
    const fl_jpeg_scan *scan;
    fl_region units;
    int64_t x, y; /* The first MCU that no lane has taken. */
    size_t unit_size;
} decoding;

/* Takes the next piece of the region, and returns the bit position of its first MCU. */
static uint32_t cut_piece(decoding *self, piece *out) {
    const fl_jpeg_scan *scan = self->scan;
    int64_t row = self->y * scan->layout.units_across, right = self->units.x + self->units.width;
    int64_t wanted = row + self->x, mark = wanted / scan->spacing;
    int64_t interval = wanted < scan->interval ? 0 : wanted / scan->interval;
    *out =
        (piece){.first = fl_max(mark * scan->spacing, interval * scan->interval),
                .wanted = wanted,
                .end = fl_min(fl_min((mark + 1) * scan->spacing, (interval + 1) * scan->interval),
                              row + right),
                .x = self->x,
                .y = self->y};
    self->x = out->end - row;
    if (self->x == right) {
        self->x = self->units.x;
        self->y++;
    }
    if (out->first == interval * scan->interval)
        return scan->intervals[interval];
    uint64_t bits = ((const uint64_t *)scan->marks->data)[mark];
    for (int i = 0; i < FL_MOST_COMPONENTS; i++) {
        uint64_t dc = bits >> (FL_MARK_POSITION_BITS + i * FL_MARK_DC_BITS);
        out->dc[i] = (int16_t)((int)(dc % (1 << FL_MARK_DC_BITS)) - (1 << (FL_MARK_DC_BITS - 1)));
    }
    return (uint32_t)(bits % (UINT64_C(1) << FL_MARK_POSITION_BITS));
}

/* Turns the DC differences that the kernel wrote into DC values. */
static void add_up_dc(const fl_scan_layout *layout, piece *piece, int16_t *block) {
    for (int64_t unit = piece->first; unit < piece->end; unit++) {
        for (int i = 0; i < layout->blocks_in_unit; i++, block += FL_BLOCK_SIZE) {
            int16_t *dc = &piece->dc[layout->components[i]];
            *block = *dc = (int16_t)(*dc + *block);
        }
    }
}

/* Starts a lane on the next piece. The kernel always runs every lane, so if no piece is left, the
 * lane decodes the start of the scan and its output is ignored. */
static fl_lane start_lane(decoding *self, piece *piece, int16_t *blocks) {
    *piece = (struct piece){0};
    bool is_idle = self->y == self->units.y + self->units.height;
    uint32_t position = is_idle ? 0 : cut_piece(self, piece);
    int64_t units = is_idle ? self->scan->spacing : piece->end - piece->first;
    size_t size = (size_t)units * self->unit_size * sizeof *blocks;
    memset(blocks, 0, is_idle ? 0 : size);
    return fl_jpeg_lane(self->scan, position, blocks, (int64_t)size);
}

void fl_jpeg_scan_decode(const fl_jpeg_scan *scan, fl_region units, fl_unit_sink *sink,
                         void *context) {
    decoding self = {.scan = scan,
                     .units = units,
                     .x = units.x,
                     .y = units.y,
                     .unit_size = (size_t)scan->layout.blocks_in_unit * FL_BLOCK_SIZE};
    fl_lane lanes[FL_LANES] = {0};
    piece pieces[FL_LANES] = {0};
    for (;; scan->kernels->decode_blocks(scan->huffman, lanes)) {
        bool is_busy = false;
        for (size_t i = 0; i < FL_LANES; i++) {
            piece *piece = &pieces[i];
            int16_t *blocks = (int16_t *)scan->blocks->data +
                              i * (size_t)fl_jpeg_lane_blocks(scan) * FL_BLOCK_SIZE;
            bool has_stopped = fl_lane_has_stopped(&lanes[i]);
            if (has_stopped && piece->end > 0) {
                add_up_dc(&scan->layout, piece, blocks);
                sink(context, piece->x, piece->y, piece->end - piece->wanted,
                     blocks + (size_t)(piece->wanted - piece->first) * self.unit_size);
            }
            if (has_stopped)
                lanes[i] = start_lane(&self, piece, blocks);
            is_busy |= piece->end > 0;
        }
        if (!is_busy)
            return;
    }
}
