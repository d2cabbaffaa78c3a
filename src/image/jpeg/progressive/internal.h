/* What the files that implement progression.h share. */
#pragma once

#include "base/numbers.h"
#include "image/jpeg/progressive/progression.h"
#include "kernels/progressive/progressive.h"

enum {
    FL_MOST_SCANS = 32, /* Encoders write up to about 15. */
    /* This many MCU rows are decoded together, which keeps all the lanes busy. */
    FL_ROWS_AT_ONCE = 4,
    FL_MOST_BLOCK_ROWS = 4 * FL_ROWS_AT_ONCE,
    FL_UNITS_FOR_SINK = 16,
};

typedef struct fl_progressive_scan {
    fl_bytes stored; /* The entropy-coded data, as the file has it. */
    int component_count, components[FL_MOST_COMPONENTS];
    fl_huffman_code codes[FL_MOST_COMPONENTS];
    uint32_t first, last; /* These four are as in fl_band. */
    int shift;
    bool refines;
    /* A scan's "unit" is an MCU if the scan has several components, and otherwise one block. */
    int64_t units_across, units;
    int64_t interval; /* The units in a restart interval; all of them if there are no restarts. */

    uint8_t *bytes; /* The data without its stuffing. */
    /* The bit position at which each interval starts, followed by the end of the last. */
    uint32_t *intervals;
    fl_band *bands; /* One for each component, unless the scan needs no Huffman table. */

    /* Marks are packed into bits. Each has a position, and then the state of the decoder. */
    int64_t first_mark; /* The bit offset in the index of this scan's marks. */
    int position_bits, mark_bits;
} fl_progressive_scan;

struct fl_progression {
    fl_scan_layout layout;
    fl_band_kernels kernels;
    size_t used; /* The offset in the file of the marker that ends the image. */
    int scan_count;
    fl_progressive_scan scans[FL_MOST_SCANS];

    int64_t spacing; /* The units from one mark to the next, in every scan. */
    /* A mark has this many bits for the rest of an end-of-band run. A longer run is cut short, so
     * decoding may not go further from one mark than the largest number that fits. */
    int run_bits;
    uint8_t *marks;
    size_t index_size;
    bool is_indexed; /* False if the marks are not worth keeping. */

    uint8_t order[FL_BLOCK_SIZE]; /* The zigzag index of each coefficient that the sink gets. */
    /* Scratch space for the rows that are being decoded, and for the MCUs that the sink gets. */
    fl_band_block *blocks[FL_MOST_COMPONENTS];
    int16_t *dc[FL_MOST_COMPONENTS], *finished;
    fl_buffer *storage; /* Holds the scans' data and their tables. */
    fl_buffer *scratch; /* Holds the marks and the scratch space. */
};

static inline bool fl_is_dc_scan(const fl_progressive_scan *scan) { return scan->first == 0; }

/* A scan that refines the DC coefficients has one plain bit for each block. It needs neither a
 * table nor marks. */
static inline bool fl_is_coded(const fl_progressive_scan *scan) {
    return !(fl_is_dc_scan(scan) && scan->refines);
}

static inline int64_t fl_interval_count(const fl_progressive_scan *scan) {
    return fl_divide_up(scan->units, scan->interval);
}

static inline uint32_t fl_bit_count(const fl_progressive_scan *scan) {
    return scan->intervals[fl_interval_count(scan)];
}

/* ---- script.c */

/* Lists the file's scans, and sets `used`. Returns false if the file must be left to libjpeg. */
bool fl_progression_read_script(fl_progression *self);

/* ---- marks.c */

/* The state of a scan's decoder at the start of a unit. */
typedef struct fl_progressive_mark {
    uint32_t position;
    uint32_t run;               /* In an AC scan, as in fl_band_lane. */
    int dc[FL_MOST_COMPONENTS]; /* In a DC scan, the predictor of each of the scan's components. */
} fl_progressive_mark;

/* Chooses the spacing, and lays out the index. */
void fl_progression_plan_marks(fl_progression *self);
/* `unit` must be a multiple of the spacing. Each mark is written once, into an index of zeros. */
void fl_progression_put_mark(const fl_progression *self, const fl_progressive_scan *scan,
                             int64_t unit, fl_progressive_mark mark);
fl_progressive_mark fl_progression_get_mark(const fl_progression *self,
                                            const fl_progressive_scan *scan, int64_t unit);

/* ---- dc.c and ac.c */

/* These check the data and write the marks, of one DC scan or of all a component's AC scans. They
 * return false if the file must be left to libjpeg. */
bool fl_progression_walk_dc(const fl_progression *self, const fl_progressive_scan *scan);
bool fl_progression_walk_ac(const fl_progression *self, int component);

/* Decodes up to FL_ROWS_AT_ONCE rows of MCUs. Each array of `dc` gets the component's blocks under
 * the region, row by row. */
void fl_progression_decode_dc(const fl_progression *self, fl_region units);
/* Decodes a region of one component's blocks, and points `rows` at the first block of each row. */
void fl_progression_decode_ac(const fl_progression *self, int component, fl_region blocks,
                              const fl_band_block *rows[]);

/* Returns the blocks under a region of MCUs. It leaves out the blocks that only pad an MCU at the
 * image's edge, since a scan of one component does not have those. */
static inline fl_region fl_blocks_under(const fl_jpeg_component *component, fl_region units) {
    int64_t x = units.x * component->across, y = units.y * component->down;
    return (fl_region){x, y, fl_min(units.width * component->across, component->columns - x),
                       fl_min(units.height * component->down, component->rows - y)};
}
