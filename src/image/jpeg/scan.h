/* Huffman decoding of any region of a JPEG that has one sequential scan.
 *
 * A "unit" is an MCU. An "interval" is a restart interval, which is stored as one entropy-coded
 * segment. A "mark" is a point from which decoding can start: it holds an MCU's bit position and
 * the DC predictors at that MCU. A scan's index is an array with a mark every few MCUs.
 *
 * Opening a scan copies its data without the byte stuffing, and obtains its index. The index comes
 * from a key-value file or, the first time, from a walk through the whole scan, which also detects
 * any damage. Decoding always starts from the marks, so the result does not depend on where they
 * came from. The coefficients equal libjpeg-turbo's. */
#pragma once

#include "base/bytes.h"
#include "image/codecs/codec.h"
#include "kernels/jpeg/jpeg.h"

enum { FL_MOST_COMPONENTS = 3 };

/* A Huffman table, as a DHT segment stores it. */
typedef struct fl_huffman_code {
    const uint8_t *counts; /* The number of codes of each length from 1 to 16. */
    const uint8_t *symbols;
} fl_huffman_code;

/* What the frame header says about a component. */
typedef struct fl_jpeg_component {
    int id;
    int across, down;      /* The component's blocks in an MCU. */
    int64_t columns, rows; /* The component's blocks in the image. */
} fl_jpeg_component;

/* What the JPEG's headers say about the scan. For a progressive JPEG, the MCUs are those of a scan
 * with every component, and the restart interval and the tables are not used. */
typedef struct fl_scan_layout {
    fl_bytes file;
    bool is_progressive;
    int component_count;
    fl_jpeg_component frame[FL_MOST_COMPONENTS];
    size_t start;             /* The offset in the file of the scan's entropy-coded data. */
    int64_t restart_interval; /* In MCUs, or 0 if there are no restart markers. */
    int64_t units_across, units_down;
    int blocks_in_unit;
    int components[FL_MOST_BLOCKS_IN_UNIT]; /* The component of each block of an MCU. */
    fl_huffman_code dc[FL_MOST_COMPONENTS], ac[FL_MOST_COMPONENTS]; /* Each component's tables. */
    bool transposes; /* If true, blocks are written transposed, as transform_blocks needs them. */
} fl_scan_layout;

/* An open scan. It holds scratch space, so only one thread may use it at a time. */
typedef struct fl_jpeg_scan {
    fl_scan_layout layout;
    const fl_jpeg_kernels *kernels;
    int64_t units;      /* The MCUs in the scan. */
    int64_t interval;   /* The MCUs in a restart interval; all of them if there are no restarts. */
    int64_t spacing;    /* The MCUs from one mark to the next. */
    int64_t lanes;      /* The decoding lanes for which `blocks` has room. */
    fl_buffer *storage; /* Holds `huffman`, `intervals` and the unstuffed data. */
    fl_huffman *huffman;
    /* The bit position at which each interval starts, followed by the end of the last. */
    uint32_t *intervals;
    /* Where each component's look-up tables start in `huffman->symbols`. */
    uint32_t dc_tables[FL_MOST_COMPONENTS], ac_tables[FL_MOST_COMPONENTS];
    fl_buffer *marks;  /* The index, with a uint64_t for each mark. */
    fl_buffer *blocks; /* Scratch space for each lane's output. */
} fl_jpeg_scan;

/* Opens a scan. Returns FL_DECLINED if the file must be left to libjpeg, because the scan is over
 * 128 MiB, a Huffman table is missing or invalid, or a DC value does not fit in a mark. The scan
 * borrows what the layout points to. Call fl_jpeg_scan_close() afterwards, even after a failure. */
FL_CHECKED fl_status fl_jpeg_scan_open(fl_jpeg_scan *scan, const fl_scan_layout *layout,
                                       const fl_decode_request *request, fl_error *error);
void fl_jpeg_scan_close(fl_jpeg_scan *scan);

/* Receives the coefficients of `count` consecutive MCUs of one row, starting at MCU (x, y). The
 * calls come in any order, and `blocks` is valid only during the call. */
typedef void fl_unit_sink(void *context, int64_t x, int64_t y, int64_t count,
                          const int16_t *blocks);

/* Decodes a region, given in MCUs. This cannot fail, since the walk has checked the data. */
void fl_jpeg_scan_decode(const fl_jpeg_scan *scan, fl_region units, fl_unit_sink *sink,
                         void *context);

/* ---- Private to the files that implement the scan, and to progressive/ */

#define FL_LONGEST_SCAN (INT64_C(128) << 20)

#define FL_ENDS_EARLY "its data ends before its last pixel"

/* A mark has the bit position in its low bits. Above that is each component's DC predictor plus
 * 1024. */
enum { FL_MARK_DC_BITS = 11, FL_MARK_POSITION_BITS = 31 };

/* Copies `count` restart intervals to `bytes` without their stuffing, followed by FL_OVERRUN_BYTES
 * zeros. Sets `starts` to the bit position of each interval and of the end of the last. Consumes
 * `in` up to the code of the next marker. Returns false if a restart marker is missing. */
bool fl_jpeg_unstuff(fl_bytes *in, int64_t count, uint8_t *bytes, uint32_t *starts);
/* Returns the index in a decoded block of the coefficient with this index in zigzag order. */
int fl_jpeg_place(const fl_scan_layout *layout, int zigzag);
/* Puts a Huffman table in canonical form. Returns false unless the table is present and is a prefix
 * code that libjpeg would accept. */
bool fl_jpeg_count_codes(fl_long_codes *codes, fl_huffman_code code, bool is_dc);
/* Builds the look-up tables. Returns false if fl_jpeg_count_codes() does. */
bool fl_jpeg_build_tables(fl_jpeg_scan *scan);
/* These set up the state table for the kernel measure_blocks or decode_blocks. Each undoes the
 * other. */
void fl_jpeg_prepare_measuring(const fl_jpeg_scan *scan);
void fl_jpeg_prepare_decoding(const fl_jpeg_scan *scan);
/* Walks through the whole scan and fills `marks`. `blocks` must hold at least fl_jpeg_walk_memory()
 * bytes. */
FL_CHECKED fl_status fl_jpeg_walk(const fl_jpeg_scan *scan, fl_error *error);
int64_t fl_jpeg_walk_memory(const fl_jpeg_scan *scan);

static inline int64_t fl_jpeg_interval_count(const fl_jpeg_scan *scan) {
    return (scan->units + scan->interval - 1) / scan->interval;
}

/* Returns how many blocks of scratch space a lane needs to decode from one mark to the next. */
static inline int64_t fl_jpeg_lane_blocks(const fl_jpeg_scan *scan) {
    return scan->spacing * scan->layout.blocks_in_unit + FL_OVERRUN_BLOCKS;
}

static inline uint32_t fl_jpeg_bit_count(const fl_jpeg_scan *scan) {
    return scan->intervals[fl_jpeg_interval_count(scan)];
}
