/* A spill file holds bytes that do not fit in memory. It lies in the cache folder, or failing that
 * in the temporary folder. The file has no name, so it disappears however the process ends.
 *
 * A spill is a file descriptor. Every failure here is FL_ERROR_IO. */
#pragma once

#include "base/error.h"

#define FL_NO_SPILL (-1)

FL_CHECKED fl_status fl_spill_open(int *spill, fl_error *error);
/* Does nothing if `spill` is FL_NO_SPILL. */
void fl_spill_close(int spill);
FL_CHECKED fl_status fl_spill_write(int spill, int64_t offset, const void *data, size_t size,
                                    fl_error *error);
FL_CHECKED fl_status fl_spill_read(int spill, int64_t offset, void *data, size_t size,
                                   fl_error *error);
