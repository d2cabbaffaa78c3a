/* Allocates libjpeg's coefficient arrays from the memory budget.
 *
 * A JPEG with several scans, such as a progressive JPEG, needs all its coefficients at once, which
 * can take a hundred megabytes. If libjpeg used malloc, each thread would keep that much memory
 * after it was freed. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "base/memory.h"

/* Set `budget` and zero the other fields before the first use. */
typedef struct fl_jpeg_memory {
    fl_budget *budget;
    int count;
    fl_buffer *arrays[MAX_COMPONENTS];
} fl_jpeg_memory;

/* Allocates a zeroed array of blocks, for libjpeg's request_virt_barray. The array lives until
 * fl_jpeg_memory_free(). */
FL_CHECKED fl_status fl_jpeg_memory_add(fl_jpeg_memory *memory, JDIMENSION columns, JDIMENSION rows,
                                        jvirt_barray_ptr *out, fl_error *error);
/* Serves as libjpeg's access_virt_barray. */
JBLOCKARRAY fl_jpeg_memory_rows(j_common_ptr jpeg, jvirt_barray_ptr array, JDIMENSION first,
                                JDIMENSION count, boolean writable);
void fl_jpeg_memory_free(fl_jpeg_memory *memory);
