/* Bytes that do not fit in memory, in a file in the cache folder. It has no name, so it goes when
 * the process does, however that ends. */
#pragma once

#include "base/error.h"

#define FL_NO_SPILL (-1)

FL_CHECKED fl_status fl_spill_open(int *spill, fl_error *error);
void fl_spill_close(int spill);
FL_CHECKED fl_status fl_spill_write(int spill, int64_t offset, const void *data, size_t size,
                                    fl_error *error);
FL_CHECKED fl_status fl_spill_read(int spill, int64_t offset, void *data, size_t size,
                                   fl_error *error);
