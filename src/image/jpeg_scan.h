/* The Huffman stage of a JPEG that has one sequential scan, which is two thirds of decoding it.
 *
 * It gives libjpeg-turbo's coefficients in less time: byte stuffing is removed beforehand, one
 * look-up takes a code together with its value, and units outside the crop are only measured. A
 * unit is the standard's MCU. */
#pragma once

#include "base/memory.h"

enum { FL_MOST_COMPONENTS = 4, FL_MOST_BLOCKS_IN_UNIT = 10 };

/* As in a DHT segment. It must be a prefix code, and a DC code's symbols at most 15. */
typedef struct fl_huffman_code {
    const uint8_t *counts; /* of the codes of each length from 1 to 16 */
    const uint8_t *symbols;
} fl_huffman_code;

typedef struct fl_scan_layout {
    const uint8_t *data; /* from the scan's first byte to the end of the file */
    size_t size;
    int64_t restart_interval;
    int64_t units_in_row, first_wanted, last_wanted;
    int blocks_in_unit;
    int components[FL_MOST_BLOCKS_IN_UNIT];
    fl_huffman_code dc[FL_MOST_COMPONENTS], ac[FL_MOST_COMPONENTS];
} fl_scan_layout;

typedef struct fl_jpeg_scan fl_jpeg_scan;

/* The buffer's data is the scan. It borrows what the layout points to. */
FL_CHECKED fl_status fl_jpeg_scan_create(const fl_scan_layout *layout, fl_budget *budget,
                                         fl_buffer **out, fl_error *error);

/* Decodes the next unit into `blocks`, which are zeroed; or steps over it, if that is NULL or its
 * column is not wanted. Returns what is wrong with the data, or NULL. */
const char *fl_jpeg_scan_next(fl_jpeg_scan *scan, int16_t *const *blocks);
