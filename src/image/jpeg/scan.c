/* Opens a scan: removes the byte stuffing from its data, and finds or builds its index. */
#include "image/jpeg/scan.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "image/jpeg/segments.h"

enum {
    /* These two set the number of marks. They keep an index under 3% of the JPEG's size, including
     * the overhead of its entry in the key-value file. */
    BYTES_FOR_EACH_MARK = 275,
    BYTES_FOR_THE_REST = 850,
    /* A shorter scan is walked in less time than it takes to find its index. */
    SHORTEST_INDEXED = 4096,
    SPACING_WITHOUT_INDEX = 8,
    /* More lanes than the scalar ones are used only as far as their output fits in this. */
    MOST_LANE_BYTES = 512 * 1024,
};

/* Copies one entropy-coded segment without its stuffing, and returns the end of the copy. `*cursor`
 * is left at the code of the marker that follows. A data byte of 0xff is stored as 0xff 0x00, and
 * any 0xff may be repeated as fill. */
static uint8_t *unstuff(const fl_jpeg_kernels *kernels, uint8_t *out, const uint8_t **cursor,
                        const uint8_t *end) {
    const uint8_t *in = *cursor;
    while (in < end) {
        size_t plain = kernels->copy_plain_bytes(out, in, (size_t)(end - in));
        out += plain;
        for (in += plain; in < end && *in == 0xff;)
            in++;
        if (in == end || *in != 0)
            break;
        *out++ = 0xff;
        in++;
    }
    *cursor = in;
    return out;
}

bool fl_jpeg_unstuff(fl_bytes *in, int64_t count, uint8_t *bytes, uint32_t *starts) {
    const fl_jpeg_kernels *kernels = fl_best_jpeg_kernels();
    const uint8_t *at = in->data, *end = at + in->size;
    uint8_t *out = bytes;
    starts[0] = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i > 0 && (at == end || *at++ != FL_JPEG_FIRST_RESTART + (i - 1) % 8))
            return false;
        out = unstuff(kernels, out, &at, end);
        starts[i + 1] = (uint32_t)(out - bytes) * 8;
    }
    memset(out, 0, FL_OVERRUN_BYTES);
    *in = (fl_bytes){at, (size_t)(end - at)};
    return true;
}

static fl_status find_marks(fl_jpeg_scan *scan, size_t used, const fl_decode_request *request,
                            fl_error *error) {
    int64_t size = fl_jpeg_bit_count(scan) / 8;
    bool is_indexed = size >= SHORTEST_INDEXED;
    scan->spacing =
        is_indexed ? fl_divide_up(scan->units, (size - BYTES_FOR_THE_REST) / BYTES_FOR_EACH_MARK)
                   : SPACING_WITHOUT_INDEX;
    scan->spacing += scan->spacing % 2; /* Blocks are transformed in pairs. */
    int64_t count = fl_divide_up(scan->units, scan->spacing);
    FL_TRY(
        fl_buffer_create(request->budget, count * (int64_t)sizeof(uint64_t), &scan->marks, error));
    /* The size depends neither on the CPU nor on whether the index is found, so that neither
     * decides whether an image fits in the budget. */
    int64_t lane_bytes = fl_jpeg_lane_blocks(scan) * FL_BLOCK_BYTES;
    scan->lanes =
        fl_clamp(fl_min(MOST_LANE_BYTES / lane_bytes, count), FL_DECODING_LANES, FL_VECTOR_LANES);
    int64_t room = fl_max(scan->lanes * lane_bytes, fl_jpeg_walk_memory(scan));
    FL_TRY(fl_buffer_create(request->budget, room, &scan->blocks, error));
    fl_jpeg_indexes *indexes = is_indexed ? request->indexes : NULL;
    if (!indexes || !indexes->kv)
        return fl_jpeg_walk(scan, error);

    fl_cache_key key = fl_cache_key_add((fl_cache_key){0}, scan->layout.file.data, used);
    if (fl_kv_find(indexes->kv, key, scan->marks->data, scan->marks->size)) {
        indexes->found++;
        return FL_OK;
    }
    FL_TRY(fl_jpeg_walk(scan, error));
    fl_kv_add(indexes->kv, key, scan->marks->data, scan->marks->size);
    indexes->built++;
    return FL_OK;
}

fl_status fl_jpeg_scan_open(fl_jpeg_scan *scan, const fl_scan_layout *layout,
                            const fl_decode_request *request, fl_error *error) {
    *scan = (fl_jpeg_scan){.layout = *layout,
                           .kernels = fl_best_jpeg_kernels(),
                           .units = layout->units_across * layout->units_down};
    scan->interval = layout->restart_interval > 0 ? layout->restart_interval : scan->units;
    int64_t size = (int64_t)(layout->file.size - layout->start);
    if (size > FL_LONGEST_SCAN)
        return FL_DECLINED;
    /* A block takes at least two bits. This check therefore keeps every allocation in proportion to
     * the file's size. */
    if (scan->units * layout->blocks_in_unit > 4 * size)
        return FL_DAMAGED(error, "JPEG", FL_ENDS_EARLY);
    int64_t intervals = fl_jpeg_interval_count(scan) + 1;
    FL_TRY(fl_buffer_create(request->budget,
                            (int64_t)sizeof(fl_huffman) + 4 * intervals + size + FL_OVERRUN_BYTES,
                            &scan->storage, error));
    scan->huffman = (fl_huffman *)scan->storage->data;
    scan->intervals = (uint32_t *)(scan->huffman + 1);
    if (!fl_jpeg_build_tables(scan))
        return FL_DECLINED;
    uint8_t *bytes = (uint8_t *)(scan->intervals + intervals);
    fl_bytes rest = {layout->file.data + layout->start, (size_t)size};
    if (!fl_jpeg_unstuff(&rest, intervals - 1, bytes, scan->intervals))
        return FL_DAMAGED(error, "JPEG", "a restart marker is missing");
    scan->huffman->bytes = bytes;
    FL_TRY(find_marks(scan, layout->file.size - rest.size, request, error));

    fl_jpeg_prepare_decoding(scan);
    return FL_OK;
}

void fl_jpeg_scan_close(fl_jpeg_scan *scan) {
    fl_buffer_release(scan->storage);
    fl_buffer_release(scan->marks);
    fl_buffer_release(scan->blocks);
    *scan = (fl_jpeg_scan){0};
}
