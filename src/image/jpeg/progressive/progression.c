/* Opens a progression: unstuffs its scans, builds their tables, and finds or builds its index. */
#include <stdlib.h>

#include "image/jpeg/progressive/internal.h"

/* This is hashed into the key of each index. Change it whenever a file's index would change. */
#define INDEX_VERSION "progressive marks 1"

/* Hands out the parts of a buffer. With no buffer yet, it only adds up their sizes. */
typedef struct carving {
    uint8_t *data;
    int64_t size;
} carving;

static void *carve(carving *self, int64_t count, size_t item_size) {
    void *part = self->data ? self->data + self->size : NULL;
    self->size += fl_round_up(count * (int64_t)item_size, FL_ALIGNMENT);
    return part;
}

static void carve_scans(fl_progression *self, carving *from) {
    for (fl_progressive_scan *scan = self->scans; scan < self->scans + self->scan_count; scan++) {
        scan->bytes = carve(from, (int64_t)scan->stored.size + FL_OVERRUN_BYTES, 1);
        scan->intervals = carve(from, fl_interval_count(scan) + 1, sizeof *scan->intervals);
        scan->bands = carve(from, fl_is_coded(scan) ? scan->component_count : 0, sizeof(fl_band));
    }
}

static void carve_scratch(fl_progression *self, carving *from) {
    const fl_scan_layout *layout = &self->layout;
    int64_t units = fl_min(FL_ROWS_AT_ONCE, layout->units_down) * layout->units_across;
    self->marks = carve(from, (int64_t)(self->index_size + sizeof(uint64_t)), 1);
    self->finished = carve(from, FL_UNITS_FOR_SINK * layout->blocks_in_unit,
                           FL_BLOCK_SIZE * sizeof *self->finished);
    for (int i = 0; i < layout->component_count; i++) {
        int64_t blocks = units * layout->frame[i].across * layout->frame[i].down;
        self->dc[i] = carve(from, blocks, sizeof *self->dc[i]);
        self->blocks[i] = carve(from, blocks + self->spacing, sizeof *self->blocks[i]);
    }
}

static fl_status allocate(fl_progression *self, void (*carve_all)(fl_progression *, carving *),
                          fl_budget *budget, fl_buffer **out, fl_error *error) {
    carving sizes = {0};
    carve_all(self, &sizes);
    FL_TRY(fl_buffer_create(budget, sizes.size, out, error));
    carve_all(self, &(carving){(*out)->data});
    return FL_OK;
}

static bool open_scan(const fl_progressive_scan *scan) {
    fl_bytes rest = scan->stored;
    if (!fl_jpeg_unstuff(&rest, fl_interval_count(scan), scan->bytes, scan->intervals) ||
        rest.size > 0)
        return false;
    memset(scan->bytes + fl_bit_count(scan) / 8, 0xff, FL_OVERRUN_BYTES);
    for (int i = 0; fl_is_coded(scan) && i < scan->component_count; i++) {
        fl_band *band = &scan->bands[i];
        band->bytes = scan->bytes;
        band->bit_count = fl_bit_count(scan);
        band->first = scan->first;
        band->last = scan->last;
        band->shift = scan->shift;
        band->refines = scan->refines;
        if (!fl_jpeg_count_codes(&band->codes, scan->codes[i], fl_is_dc_scan(scan)))
            return false;
        fl_band_fill_tables(band);
    }
    return true;
}

static fl_status walk(const fl_progression *self) {
    memset(self->marks, 0, self->index_size);
    for (int i = 0; i < self->scan_count; i++)
        if (fl_is_dc_scan(&self->scans[i]) && !fl_progression_walk_dc(self, &self->scans[i]))
            return FL_DECLINED;
    for (int i = 0; i < self->layout.component_count; i++)
        if (!fl_progression_walk_ac(self, i))
            return FL_DECLINED;
    return FL_OK;
}

static fl_status find_marks(const fl_progression *self, fl_jpeg_indexes *indexes) {
    memset(self->marks + self->index_size, 0, sizeof(uint64_t));
    if (!self->is_indexed || !indexes || !indexes->kv)
        return walk(self);
    fl_cache_key key = fl_cache_key_add((fl_cache_key){0}, INDEX_VERSION, sizeof INDEX_VERSION);
    key = fl_cache_key_add(key, self->layout.file.data, self->used);
    if (fl_kv_find(indexes->kv, key, self->marks, self->index_size)) {
        indexes->found++;
        return FL_OK;
    }
    FL_TRY(walk(self));
    fl_kv_add(indexes->kv, key, self->marks, self->index_size);
    indexes->built++;
    return FL_OK;
}

static fl_status prepare(fl_progression *self, const fl_decode_request *request, fl_error *error) {
    if (!fl_progression_read_script(self) || self->used - self->layout.start > FL_LONGEST_SCAN)
        return FL_DECLINED;
    FL_TRY(allocate(self, carve_scans, request->budget, &self->storage, error));
    for (int i = 0; i < self->scan_count; i++)
        if (!open_scan(&self->scans[i]))
            return FL_DECLINED;
    fl_progression_plan_marks(self);
    FL_TRY(allocate(self, carve_scratch, request->budget, &self->scratch, error));
    for (int i = 0; i < FL_BLOCK_SIZE; i++)
        self->order[fl_jpeg_place(&self->layout, i)] = (uint8_t)i;
    return find_marks(self, request->indexes);
}

fl_status fl_progression_open(const fl_scan_layout *layout, const fl_decode_request *request,
                              fl_progression **out, fl_error *error) {
    fl_progression *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->layout = *layout;
    self->kernels = fl_band_kernels_for(fl_best_tiers());
    fl_status status = prepare(self, request, error);
    if (status != FL_OK) {
        fl_progression_close(self);
        *out = NULL;
    }
    return status;
}

void fl_progression_close(fl_progression *self) {
    if (!self)
        return;
    fl_buffer_release(self->storage);
    fl_buffer_release(self->scratch);
    free(self);
}

uint8_t *fl_progression_index(const fl_progression *self, size_t *size) {
    *size = self->index_size;
    return self->marks;
}
