/* Walks and decodes the AC scans of one component.
 *
 * A "piece" is a range of the component's blocks that begins at a mark. A group of pieces goes
 * through each scan in turn, with a lane for each piece. The walk has to find where each piece
 * begins, so it takes one piece at a time. */
#include "image/jpeg/progressive/internal.h"

enum { PIECES_IN_GROUP = 2 * FL_BAND_LANES };

typedef struct piece {
    int64_t first, end;    /* The numbers of the blocks that no lane has begun. */
    fl_band_block *blocks; /* Where block `first` goes. */
} piece;

/* Pieces whose blocks lie side by side in memory. */
typedef struct group {
    piece pieces[PIECES_IN_GROUP];
    size_t count;
    fl_band_block *blocks, *end;
} group;

static bool is_ac_scan_of(const fl_progressive_scan *scan, int component) {
    return !fl_is_dc_scan(scan) && scan->components[0] == component;
}

static void clear_blocks(fl_band_block *blocks, const fl_band_block *end) {
    for (fl_band_block *block = blocks; block < end; block++)
        for (size_t i = 0; i < FL_BLOCK_SIZE; i += FL_BLOCK_SIZE / 4)
            memset(block->coefficients + i, 0, sizeof block->coefficients / 4);
}

static void run_lanes(const fl_progression *self, const fl_progressive_scan *scan,
                      fl_band_lane *lanes, size_t count) {
    (scan->refines ? self->kernels.decode_refining : self->kernels.decode_first)(scan->bands, lanes,
                                                                                 count);
}

/* Takes the piece's blocks up to the next restart, and returns a lane for them. The lane begins in
 * the state `at`, unless a restart comes just before its first block. */
static fl_band_lane start_lane(const fl_progressive_scan *scan, piece *piece,
                               fl_progressive_mark at) {
    int64_t interval = piece->first < scan->interval ? 0 : piece->first / scan->interval;
    if (piece->first == interval * scan->interval)
        at = (fl_progressive_mark){scan->intervals[interval]};
    int64_t count = fl_min(piece->end, (interval + 1) * scan->interval) - piece->first;
    fl_band_lane lane = {(uint32_t)fl_min(at.position, scan->bands->bit_count), at.run,
                         piece->blocks, piece->blocks + count};
    piece->first += count;
    piece->blocks += count;
    return lane;
}

/* ---- Walking */

/* Corrections never make a coefficient zero, so the walk does not apply them. */
static bool walk_piece(const fl_progression *self, const fl_progressive_scan *scan, piece piece,
                       fl_progressive_mark *at) {
    fl_progression_put_mark(self, scan, piece.first, *at);
    if (scan->refines)
        self->kernels.list_zeros(scan->bands, piece.blocks, (size_t)(piece.end - piece.first));
    while (piece.first < piece.end) {
        uint32_t limit = scan->intervals[piece.first / scan->interval + 1];
        fl_band_lane lane = start_lane(scan, &piece, *at);
        run_lanes(self, scan, &lane, 1);
        if (lane.position > limit)
            return false;
        *at = (fl_progressive_mark){lane.position, lane.run};
    }
    return true;
}

bool fl_progression_walk_ac(const fl_progression *self, int component) {
    int64_t count = self->layout.frame[component].columns * self->layout.frame[component].rows;
    fl_progressive_mark cursors[FL_MOST_SCANS] = {0};
    for (int64_t first = 0; first < count; first += self->spacing) {
        piece piece = {first, fl_min(first + self->spacing, count), self->blocks[component]};
        clear_blocks(piece.blocks, piece.blocks + (piece.end - first));
        for (int i = 0; i < self->scan_count; i++)
            if (is_ac_scan_of(&self->scans[i], component) &&
                !walk_piece(self, &self->scans[i], piece, &cursors[i]))
                return false;
    }
    return true;
}

/* ---- Decoding */

static void decode_pieces(const fl_progression *self, const fl_progressive_scan *scan,
                          const group *group) {
    fl_band_lane lanes[FL_BAND_LANES];
    piece pieces[FL_BAND_LANES];
    for (size_t busy = 0, taken = 0;;) {
        for (; busy < FL_BAND_LANES && taken < group->count; busy++) {
            pieces[busy] = group->pieces[taken++];
            lanes[busy] = start_lane(scan, &pieces[busy],
                                     fl_progression_get_mark(self, scan, pieces[busy].first));
        }
        if (busy == 0)
            return;
        run_lanes(self, scan, lanes, busy);
        for (size_t i = busy; i-- > 0;) {
            if (!fl_band_lane_has_stopped(&lanes[i]))
                continue;
            if (pieces[i].first < pieces[i].end) {
                lanes[i] = start_lane(scan, &pieces[i], (fl_progressive_mark){0});
            } else {
                lanes[i] = lanes[--busy];
                pieces[i] = pieces[busy];
            }
        }
    }
}

/* Takes the group through all the component's scans, and then empties the group. */
static void decode_group(const fl_progression *self, int component, group *group) {
    size_t count = (size_t)(group->end - group->blocks);
    clear_blocks(group->blocks, group->end);
    for (const fl_progressive_scan *scan = self->scans; scan < self->scans + self->scan_count;
         scan++) {
        if (!is_ac_scan_of(scan, component))
            continue;
        if (scan->refines)
            self->kernels.list_zeros(scan->bands, group->blocks, count);
        decode_pieces(self, scan, group);
        if (scan->refines)
            self->kernels.apply_corrections(scan->bands, group->blocks, count);
    }
    group->count = 0;
    group->blocks = group->end;
}

/* A row is decoded from the mark before its first block. If the next row's mark comes before the
 * row's end, the next row's pieces finish the row, so that no block is decoded twice. */
void fl_progression_decode_ac(const fl_progression *self, int component, fl_region blocks,
                              const fl_band_block *rows[]) {
    int64_t columns = self->layout.frame[component].columns, spacing = self->spacing;
    int64_t longest = ((1 << self->run_bits) - 1) / spacing * spacing;
    group group = {.blocks = self->blocks[component], .end = self->blocks[component]};
    for (int64_t y = 0; y < blocks.height; y++) {
        int64_t wanted = (blocks.y + y) * columns + blocks.x, first = wanted - wanted % spacing;
        int64_t end = wanted + blocks.width;
        if (y + 1 < blocks.height)
            end = fl_min(end, (wanted + columns) / spacing * spacing);
        rows[y] = group.end + (wanted - first);
        for (; first < end; first += longest) {
            if (group.count == PIECES_IN_GROUP)
                decode_group(self, component, &group);
            int64_t count = fl_min(longest, end - first);
            group.pieces[group.count++] = (piece){first, first + count, group.end};
            group.end += count;
        }
    }
    decode_group(self, component, &group);
}
