#include "image/jpeg/memory.h"

#include <string.h>

#include "base/numbers.h"
#include "image/codecs/codec.h"

/* An array's buffer holds a pointer to each row, followed by the rows. */
fl_status fl_jpeg_memory_add(fl_jpeg_memory *memory, JDIMENSION columns, JDIMENSION rows,
                             jvirt_barray_ptr *out, fl_error *error) {
    if (memory->count == MAX_COMPONENTS)
        return FL_DAMAGED(error, "JPEG", "it has too many components");
    int64_t pointers = fl_round_up(rows * (int64_t)sizeof(JBLOCKROW), FL_ALIGNMENT);
    int64_t blocks = (int64_t)columns * rows * (int64_t)sizeof(JBLOCK);
    FL_TRY(
        fl_buffer_create(memory->budget, pointers + blocks, &memory->arrays[memory->count], error));
    uint8_t *data = memory->arrays[memory->count++]->data;
    JBLOCKROW first = memset(data + pointers, 0, (size_t)blocks);
    for (size_t row = 0; row < rows; row++)
        ((JBLOCKARRAY)data)[row] = first + row * columns;
    *out = (jvirt_barray_ptr)data;
    return FL_OK;
}

JBLOCKARRAY fl_jpeg_memory_rows(j_common_ptr jpeg, jvirt_barray_ptr array, JDIMENSION first,
                                JDIMENSION count, boolean writable) {
    return (JBLOCKARRAY)array + first;
}

void fl_jpeg_memory_free(fl_jpeg_memory *memory) {
    while (memory->count > 0)
        fl_buffer_release(memory->arrays[--memory->count]);
}
