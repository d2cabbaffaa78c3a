/* The Huffman stage of a JPEG that has one sequential scan, for any part of it.
 *
 * Opening a scan gives it an index: every few units, a mark with the position and the DC values
 * there. That comes from a key-value file or, the first time, from a walk through the whole scan,
 * which also finds any damage. Decoding then starts from the marks, so nothing depends on where
 * they came from. The coefficients are libjpeg-turbo's. */
#pragma once

#include "base/bytes.h"
#include "image/codecs/codec.h"
#include "kernels/jpeg.h"

enum { FL_MOST_COMPONENTS = 3 };

/* As in a DHT segment. */
typedef struct fl_huffman_code {
    const uint8_t *counts; /* of the codes of each length from 1 to 16 */
    const uint8_t *symbols;
} fl_huffman_code;

typedef struct fl_scan_layout {
    fl_bytes file;
    size_t start;             /* of the scan in the file */
    int64_t restart_interval; /* 0 if there are no restarts */
    int64_t units_across, units_down;
    int blocks_in_unit;
    int components[FL_MOST_BLOCKS_IN_UNIT];
    fl_huffman_code dc[FL_MOST_COMPONENTS], ac[FL_MOST_COMPONENTS];
    bool transposes; /* each block, as transform_blocks needs */
} fl_scan_layout;

typedef struct fl_jpeg_scan {
    fl_scan_layout layout;
    const fl_jpeg_kernels *kernels;
    int64_t units, interval, spacing; /* of restarts and of marks, in units */
    fl_buffer *storage;               /* holds the next two, and the bytes */
    fl_huffman *huffman;
    uint32_t *intervals; /* where each starts, and where the last ends; in bits */
    uint32_t dc_tables[FL_MOST_COMPONENTS], ac_tables[FL_MOST_COMPONENTS];
    fl_buffer *marks;  /* of uint64_t */
    fl_buffer *blocks; /* room for each lane */
} fl_jpeg_scan;

/* FL_DECLINED if it is too odd or too large, and so is left to libjpeg. The scan borrows what the
 * layout points to, and must be closed on failure too. */
FL_CHECKED fl_status fl_jpeg_scan_open(fl_jpeg_scan *scan, const fl_scan_layout *layout,
                                       const fl_decode_request *request, fl_error *error);
void fl_jpeg_scan_close(fl_jpeg_scan *scan);

/* It is given some units of a row at a time, in any order. */
typedef void fl_unit_sink(void *context, int64_t x, int64_t y, int64_t count,
                          const int16_t *blocks);

void fl_jpeg_scan_decode(const fl_jpeg_scan *scan, fl_region units, fl_unit_sink *sink,
                         void *context);

/* ---- Between the files of the scan */

#define FL_ENDS_EARLY "its data ends before its last pixel"

/* A mark is the position, and above it each DC value plus 1024. */
enum { FL_MARK_DC_BITS = 11, FL_MARK_POSITION_BITS = 31 };

/* False unless each table is a prefix code that libjpeg would take. */
bool fl_jpeg_build_tables(fl_jpeg_scan *scan);
/* Each sets the tables up for one of the two kernels. */
void fl_jpeg_prepare_measuring(const fl_jpeg_scan *scan);
void fl_jpeg_prepare_decoding(const fl_jpeg_scan *scan);
/* Makes the marks. It needs that many bytes of `blocks`. */
FL_CHECKED fl_status fl_jpeg_walk(const fl_jpeg_scan *scan, fl_error *error);
int64_t fl_jpeg_walk_memory(const fl_jpeg_scan *scan);

static inline int64_t fl_jpeg_interval_count(const fl_jpeg_scan *scan) {
    return (scan->units + scan->interval - 1) / scan->interval;
}

/* The room that a lane needs to decode from one mark to the next. */
static inline int64_t fl_jpeg_lane_blocks(const fl_jpeg_scan *scan) {
    return scan->spacing * scan->layout.blocks_in_unit + FL_OVERRUN_BLOCKS;
}

static inline uint32_t fl_jpeg_bit_count(const fl_jpeg_scan *scan) {
    return scan->intervals[fl_jpeg_interval_count(scan)];
}

/* A lane at the start of a unit, which stops after `size` bytes or past the end of the data. */
static inline fl_lane fl_jpeg_lane(const fl_jpeg_scan *scan, uint32_t position, void *out,
                                   int64_t size) {
    size_t after_unit =
        (size_t)(scan->layout.blocks_in_unit - 1) * FL_STATES_IN_BLOCK + FL_BLOCK_SIZE;
    return (fl_lane){position, fl_jpeg_bit_count(scan) + 1, after_unit, out, (uint8_t *)out + size};
}

static inline bool fl_lane_has_stopped(const fl_lane *lane) {
    return lane->position >= lane->stop || lane->out >= lane->end;
}
