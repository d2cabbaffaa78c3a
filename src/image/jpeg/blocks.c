/* Decoding a region from the marks. Each lane takes a piece of a row, from a mark or a restart up
 * to the next, whose blocks are still in the first-level cache when the sink gets them.
 *
 * Whatever the marks hold, nothing is read or written out of bounds. */
#include "base/numbers.h"
#include "image/jpeg/scan.h"

typedef struct piece {
    int64_t first, wanted, end; /* units of the whole scan; the last is 0 for none */
    int64_t x, y;               /* of the first that is wanted */
    int16_t dc[FL_MOST_COMPONENTS];
} piece;

typedef struct decoding {
    const fl_jpeg_scan *scan;
    fl_region units;
    int64_t x, y; /* the first unit that no lane has taken */
    size_t unit_size;
} decoding;

/* Returns the position of its first unit. */
static uint32_t cut_piece(decoding *self, piece *out) {
    const fl_jpeg_scan *scan = self->scan;
    int64_t row = self->y * scan->layout.units_across, right = self->units.x + self->units.width;
    int64_t wanted = row + self->x, mark = wanted / scan->spacing;
    int64_t interval = wanted < scan->interval ? 0 : wanted / scan->interval;
    *out = (piece){
        fl_max(mark * scan->spacing, interval * scan->interval), wanted,
        fl_min(fl_min((mark + 1) * scan->spacing, (interval + 1) * scan->interval), row + right),
        self->x, self->y};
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

static void add_up_dc(const fl_scan_layout *layout, piece *piece, int16_t *block) {
    for (int64_t unit = piece->first; unit < piece->end; unit++) {
        for (int i = 0; i < layout->blocks_in_unit; i++, block += FL_BLOCK_SIZE) {
            int16_t *dc = &piece->dc[layout->components[i]];
            *block = *dc = (int16_t)(*dc + *block);
        }
    }
}

/* With no piece left to take, it decodes the start of the scan for nothing. */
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
    decoding self = {scan, units, units.x, units.y,
                     (size_t)scan->layout.blocks_in_unit * FL_BLOCK_SIZE};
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
