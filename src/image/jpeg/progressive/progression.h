/* Huffman decoding of any region of a progressive JPEG. A "progression" is all of a file's scans.
 *
 * Each scan adds some bits of some coefficients to every block. A scan depends on the earlier scans
 * only within the same block. So every scan has marks (see ../scan.h), and a component's AC scans
 * have their marks at the same blocks. A few rows of the region are then taken through all the
 * scans, and no other block is decoded or stored.
 *
 * The marks come from a key-value file or, the first time, from a walk through every scan. Decoding
 * always starts from the marks. The coefficients equal libjpeg-turbo's. */
#pragma once

#include "image/jpeg/scan.h"

typedef struct fl_progression fl_progression;

/* Returns FL_DECLINED if the file must be left to libjpeg, which depends on the file alone. That is
 * so if the file is damaged, if its scans leave out a bit of any coefficient, or if it is unusual
 * in some other way. libjpeg then reports the damage, or smooths the unfinished blocks.
 *
 * `*out` is NULL after a failure. The progression borrows the file. It holds scratch space, so only
 * one thread may use it at a time. */
FL_CHECKED fl_status fl_progression_open(const fl_scan_layout *layout,
                                         const fl_decode_request *request, fl_progression **out,
                                         fl_error *error);
/* `self` may be NULL. */
void fl_progression_close(fl_progression *self);
/* Returns the index that decoding will use, and sets `*size` to its size in bytes. */
uint8_t *fl_progression_index(const fl_progression *self, size_t *size);

/* Decodes a region, given in MCUs. This cannot fail, since the walk has checked the data. Nothing
 * is read or written out of bounds, even if the marks are corrupt. */
void fl_progression_decode(const fl_progression *progression, fl_region units, fl_unit_sink *sink,
                           void *context);
