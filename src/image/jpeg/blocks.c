/* Decodes a region of a scan, starting from the marks.
 *
 * Each lane takes a piece of an MCU row, which runs from one mark or restart to the next. A piece
 * is small, so its blocks are still in the cache when the sink receives them.
 *
 * Nothing is read or written out of bounds, even if the marks are corrupt. */
#include "base/numbers.h"
#include "image/jpeg/scan.h"

typedef struct piece {
    /* MCU numbers in the scan: where decoding starts, the first MCU that the sink wants, and where
     * the piece ends. */
    int64_t first, wanted, end;
    int64_t x, y; /* The column and row of MCU `wanted`. */
    int16_t dc[FL_MOST_COMPONENTS];
} piece;

typedef struct decoding {
    const fl_jpeg_scan *scan;
    fl_region units;
    int64_t x, y;                /* The first MCU that no lane has taken. */
    size_t unit_size, lane_size; /* In bytes. */
    fl_lanes lanes;
    piece pieces[FL_VECTOR_LANES];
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

static bool has_pieces_left(const decoding *self) {
    return self->y < self->units.y + self->units.height;
}

static void start_lane(decoding *self, size_t lane) {
    piece *piece = &self->pieces[lane];
    uint32_t position = cut_piece(self, piece);
    size_t out = lane * self->lane_size,
           size = (size_t)(piece->end - piece->first) * self->unit_size;
    fl_start_lane(&self->lanes, lane, position, fl_jpeg_bit_count(self->scan) + 1, out, size);
    memset(self->lanes.output + out, 0, size);
}

static void finish_lane(decoding *self, size_t lane, fl_unit_sink *sink, void *context) {
    piece *piece = &self->pieces[lane];
    uint8_t *blocks = self->lanes.output + lane * self->lane_size;
    add_up_dc(&self->scan->layout, piece, (int16_t *)blocks);
    blocks += (size_t)(piece->wanted - piece->first) * self->unit_size;
    sink(context, piece->x, piece->y, piece->end - piece->wanted, (int16_t *)blocks);
    self->lanes.busy &= ~(UINT64_C(1) << lane);
}

void fl_jpeg_scan_decode(const fl_jpeg_scan *scan, fl_region units, fl_unit_sink *sink,
                         void *context) {
    decoding self = {.scan = scan,
                     .units = units,
                     .x = units.x,
                     .y = units.y,
                     .unit_size = (size_t)(scan->layout.blocks_in_unit * FL_BLOCK_BYTES),
                     .lane_size = (size_t)(fl_jpeg_lane_blocks(scan) * FL_BLOCK_BYTES),
                     .lanes.output = scan->blocks->data};
    /* The first lane's last coefficient lies past its end. */
    self.lanes.spare = (uint32_t)(self.lane_size - sizeof(int16_t));
    size_t count = scan->kernels->has_vector_lanes ? (size_t)scan->lanes : FL_DECODING_LANES;
    for (size_t lane = 0; lane < count && has_pieces_left(&self); lane++)
        start_lane(&self, lane);
    while (self.lanes.busy) {
        uint64_t stopped = scan->kernels->decode_blocks(scan->huffman, &self.lanes);
        for (; stopped; stopped &= stopped - 1) {
            size_t lane = (size_t)__builtin_ctzll(stopped);
            finish_lane(&self, lane, sink, context);
            if (has_pieces_left(&self))
                start_lane(&self, lane);
        }
    }
}
