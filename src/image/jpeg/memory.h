/* A JPEG with several scans needs all its coefficients at once, which can be a hundred megabytes.
 * This has libjpeg take them from the budget; malloc would keep them, in each thread, once freed.
 */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "base/memory.h"

/* Start from one with only its budget set. */
typedef struct fl_jpeg_memory {
    fl_budget *budget;
    int count;
    fl_buffer *arrays[MAX_COMPONENTS];
} fl_jpeg_memory;

/* Makes a zeroed array, for libjpeg's request_virt_barray. */
FL_CHECKED fl_status fl_jpeg_memory_add(fl_jpeg_memory *memory, JDIMENSION columns, JDIMENSION rows,
                                        jvirt_barray_ptr *out, fl_error *error);
/* Serves as libjpeg's access_virt_barray. */
JBLOCKARRAY fl_jpeg_memory_rows(j_common_ptr jpeg, jvirt_barray_ptr array, JDIMENSION first,
                                JDIMENSION count, boolean writable);
void fl_jpeg_memory_free(fl_jpeg_memory *memory);
