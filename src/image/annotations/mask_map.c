#include "image/annotations/mask_map.h"

#include <string.h>

#include "base/numbers.h"
#include "image/canvas/warp.h"

/* ---- One axis */

/* Replaces pixels of a resized line with their sources. The position is a running sum, as Pillow's
 * is, so that ties fall the same way. */
static fl_status undo_resize(int32_t *pixels, int64_t count, int64_t before, int64_t after,
                             fl_budget *budget, fl_error *error) {
    int64_t first = after, end = 0;
    for (int64_t i = 0; i < count; i++) {
        first = pixels[i] == FL_FILL_PIXEL ? first : fl_min(first, pixels[i]);
        end = fl_max(end, pixels[i] + 1);
    }
    if (before == after || end == 0)
        return FL_OK;
    fl_buffer *table;
    FL_TRY(fl_buffer_create(budget, (end - first) * (int64_t)sizeof(int32_t), &table, error));
    int32_t *sources = (int32_t *)table->data;
    double step = (double)before / (double)after, position = step / 2;
    for (int64_t pixel = 0; pixel < end; pixel++) {
        if (pixel >= first)
            sources[pixel - first] = (int32_t)fl_min((int64_t)position, before - 1);
        position += step;
    }
    for (int64_t i = 0; i < count; i++)
        if (pixels[i] != FL_FILL_PIXEL)
            pixels[i] = sources[pixels[i] - first];
    fl_buffer_release(table);
    return FL_OK;
}

/* Returns the source of a pixel, for a crop, a flip or a pad. */
static int64_t source_of(const fl_move *move, int axis, int64_t pixel) {
    if (move->kind == FL_MOVE_FLIP)
        return (int)move->flip == axis ? move->before[axis] - 1 - pixel : pixel;
    pixel -= move->shift[axis];
    return move->kind == FL_MOVE_PAD ? fl_padded_index(pixel, move->before[axis], move->pad_mode)
                                     : pixel;
}

/* Traces each pixel of the result back through the moves, none of which may be a warp. */
static fl_status trace_axis(int32_t *pixels, const fl_geometry *geometry, int axis,
                            fl_budget *budget, fl_error *error) {
    int64_t count = geometry->after[axis];
    for (int64_t i = 0; i < count; i++)
        pixels[i] = (int32_t)i;
    for (size_t left = geometry->move_count; left > 0; left--) {
        const fl_move *move = &geometry->moves[left - 1];
        if (move->kind == FL_MOVE_RESIZE) {
            FL_TRY(
                undo_resize(pixels, count, move->before[axis], move->after[axis], budget, error));
            continue;
        }
        for (int64_t i = 0; i < count; i++)
            if (pixels[i] != FL_FILL_PIXEL)
                pixels[i] = (int32_t)source_of(move, axis, pixels[i]);
    }
    return FL_OK;
}

static fl_status trace_axes(fl_mask_map *map, const fl_geometry *geometry, fl_budget *budget,
                            fl_error *error) {
    int64_t width = geometry->after[FL_ACROSS], height = geometry->after[FL_DOWN];
    FL_TRY(
        fl_buffer_create(budget, (width + height) * (int64_t)sizeof(int32_t), &map->buffer, error));
    int32_t *columns = (int32_t *)map->buffer->data, *rows = columns + width;
    map->columns = columns;
    map->rows = rows;
    FL_TRY(trace_axis(columns, geometry, FL_ACROSS, budget, error));
    return trace_axis(rows, geometry, FL_DOWN, budget, error);
}

/* ---- Warps. The offsets are treated as an image, which goes through the moves in the mask's
 * place. */

/* Makes `offsets` the map's, and releases what the map held. */
static void replace_offsets(fl_mask_map *map, fl_buffer *offsets) {
    fl_buffer_release(map->buffer);
    map->buffer = offsets;
    map->offsets = (const int32_t *)offsets->data;
}

static void pick_offsets(int32_t *out, int64_t stride, const int32_t *earlier,
                         const fl_mask_map *axes, const fl_geometry *part) {
    for (int64_t y = 0; y < part->after[FL_DOWN]; y++, out += stride) {
        if (axes->rows[y] == FL_FILL_PIXEL)
            continue;
        int32_t row = axes->rows[y] * (int32_t)part->before[FL_ACROSS];
        for (int64_t x = 0; x < part->after[FL_ACROSS]; x++)
            if (axes->columns[x] != FL_FILL_PIXEL)
                out[x] = earlier ? earlier[row + axes->columns[x]] : row + axes->columns[x];
    }
}

/* Takes the map's offsets through moves that are not warps. With `has_border`, the result is laid
 * out as an fl_bordered. */
static fl_status move_offsets(fl_mask_map *map, const fl_geometry *part, bool has_border,
                              fl_budget *budget, fl_error *error) {
    int64_t border = has_border ? FL_BORDER_PIXELS : 0, stride = part->after[FL_ACROSS] + border;
    int64_t size = stride * (part->after[FL_DOWN] + border) * (int64_t)sizeof(int32_t);
    fl_mask_map axes = {0};
    fl_buffer *result;
    fl_status status = trace_axes(&axes, part, budget, error);
    if (status == FL_OK)
        status = fl_buffer_create(budget, size, &result, error);
    if (status == FL_OK) {
        int32_t *out = memset(result->data, FL_FILL_PIXEL, (size_t)size);
        pick_offsets(has_border ? out + stride + 1 : out, stride, map->offsets, &axes, part);
        replace_offsets(map, result);
    }
    fl_mask_map_free(&axes);
    return status;
}

/* The map's offsets must have a border. */
static fl_status warp_offsets(fl_mask_map *map, const fl_move *warp, fl_budget *budget,
                              fl_error *error) {
    int64_t width = warp->after[FL_ACROSS], height = warp->after[FL_DOWN];
    fl_buffer *result;
    FL_TRY(fl_buffer_create(budget, width * height * (int64_t)sizeof(int32_t), &result, error));
    fl_bordered in = {(const uint32_t *)map->offsets, (int32_t)warp->before[FL_ACROSS],
                      (int32_t)warp->before[FL_DOWN]};
    for (int64_t y = 0; y < height; y++) {
        fl_ray ray = fl_warp_ray(warp, y);
        fl_best_augment_kernels()->warp_nearest((uint32_t *)result->data + y * width, &in, &ray,
                                                (size_t)width);
    }
    replace_offsets(map, result);
    return FL_OK;
}

static size_t find_warp(const fl_geometry *geometry, size_t first) {
    while (first < geometry->move_count && geometry->moves[first].kind != FL_MOVE_WARP)
        first++;
    return first;
}

/* Returns the geometry of the moves from `first` up to `end`, of which there may be none. */
static fl_geometry part_of(const fl_geometry *whole, size_t first, size_t end) {
    fl_geometry part = {.moves = whole->moves + first, .move_count = end - first};
    memcpy(part.before, first > 0 ? whole->moves[first - 1].after : whole->before,
           sizeof part.before);
    memcpy(part.after, end > 0 ? whole->moves[end - 1].after : whole->before, sizeof part.after);
    return part;
}

static fl_status trace_pixels(fl_mask_map *map, const fl_geometry *geometry, fl_budget *budget,
                              fl_error *error) {
    for (size_t first = 0, end; first < geometry->move_count; first = end + 1) {
        end = find_warp(geometry, first);
        fl_geometry part = part_of(geometry, first, end);
        if (part.before[FL_ACROSS] * part.before[FL_DOWN] > INT32_MAX)
            return FL_FAIL(error, FL_ERROR_DATA, "a mask of over %d pixels cannot be warped",
                           INT32_MAX);
        bool ends_in_warp = end < geometry->move_count;
        FL_TRY(move_offsets(map, &part, ends_in_warp, budget, error));
        if (ends_in_warp)
            FL_TRY(warp_offsets(map, &geometry->moves[end], budget, error));
    }
    return FL_OK;
}

/* ---- Spans. Masks are mostly flat, so a span whose sources are all equal is filled at once. */

enum { LONGEST_SPAN = 64 };

/* Neighbouring columns of the result, which are either all fill or all from the source. */
typedef struct span {
    int32_t start, length;
    int32_t low, high; /* The least and the greatest of their sources. */
} span;

static fl_status find_spans(fl_mask_map *map, fl_error *error) {
    const int32_t *columns = map->columns;
    for (int32_t x = 0; x < map->after[FL_ACROSS];) {
        span next = {x, 0, columns[x], columns[x]};
        for (; x < map->after[FL_ACROSS] && next.length < LONGEST_SPAN &&
               (columns[x] == FL_FILL_PIXEL) == (next.low == FL_FILL_PIXEL);
             x++, next.length++) {
            next.low = (int32_t)fl_min(next.low, columns[x]);
            next.high = (int32_t)fl_max(next.high, columns[x]);
        }
        fl_vector_add(&map->spans, &next, sizeof next);
    }
    return fl_vector_check(&map->spans, error);
}

fl_status fl_mask_map_create(fl_mask_map *map, const fl_geometry *geometry, fl_budget *budget,
                             fl_error *error) {
    *map = (fl_mask_map){0};
    memcpy(map->before, geometry->before, sizeof map->before);
    memcpy(map->after, geometry->after, sizeof map->after);
    if (find_warp(geometry, 0) < geometry->move_count)
        return trace_pixels(map, geometry, budget, error);
    FL_TRY(trace_axes(map, geometry, budget, error));
    return find_spans(map, error);
}

void fl_mask_map_free(fl_mask_map *map) {
    fl_buffer_release(map->buffer);
    fl_vector_free(&map->spans);
}

/* ---- Moving a plane. These are inlined, so that `size` is a constant in their loops. */

#define INLINE static inline __attribute__((always_inline))

INLINE void repeat(uint8_t *out, size_t step, const void *pixel, size_t size, size_t count) {
    if (step == 1) {
        memset(out, *(const uint8_t *)pixel, count);
        return;
    }
    uint64_t copy;
    memcpy(&copy, pixel, size);
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * step, &copy, size);
}

/* Interleaved channels are compared too, which at worst hides that this channel is flat. */
INLINE bool is_flat(const uint8_t *in, size_t step, size_t size, size_t count) {
    return count == 1 || memcmp(in, in + step, (count - 2) * step + size) == 0;
}

INLINE void move_row(const fl_mask_map *map, fl_label_plane out, fl_label_plane in, size_t size,
                     const void *fill) {
    const span *spans = map->spans.data;
    bool is_all_flat = is_flat(in.data, in.step, size, (size_t)map->before[FL_ACROSS]);
    for (size_t i = 0; i < FL_VECTOR_COUNT(&map->spans, span); i++) {
        span next = spans[i];
        uint8_t *to = out.data + (size_t)next.start * out.step;
        const uint8_t *low =
            next.low == FL_FILL_PIXEL ? fill : in.data + (size_t)next.low * in.step;
        if (next.low == FL_FILL_PIXEL || is_all_flat ||
            is_flat(low, in.step, size, (size_t)(next.high - next.low) + 1)) {
            repeat(to, out.step, low, size, (size_t)next.length);
            continue;
        }
        const int32_t *columns = map->columns + next.start;
        for (size_t x = 0; x < (size_t)next.length; x++)
            memcpy(to + x * out.step, in.data + (size_t)columns[x] * in.step, size);
    }
}

INLINE void move_plane(const fl_mask_map *map, fl_label_plane out, fl_label_plane in, size_t size,
                       const void *fill) {
    size_t width = (size_t)map->after[FL_ACROSS], height = (size_t)map->after[FL_DOWN];
    const int32_t *offsets = map->offsets;
    if (offsets) {
        for (size_t i = 0; i < width * height; i++)
            memcpy(out.data + i * out.step,
                   offsets[i] == FL_FILL_PIXEL ? fill : in.data + (size_t)offsets[i] * in.step,
                   size);
        return;
    }
    size_t in_stride = (size_t)map->before[FL_ACROSS] * in.step, out_stride = width * out.step;
    for (size_t y = 0; y < height; y++, out.data += out_stride) {
        int32_t row = map->rows[y];
        if (y > 0 && row == map->rows[y - 1] && out.step == size)
            memcpy(out.data, out.data - out_stride, out_stride);
        else if (row == FL_FILL_PIXEL)
            repeat(out.data, out.step, fill, size, width);
        else
            move_row(map, out, (fl_label_plane){in.data + (size_t)row * in_stride, in.step}, size,
                     fill);
    }
}

void fl_mask_map_apply(const fl_mask_map *map, fl_label_plane out, fl_label_plane in, size_t size,
                       const void *fill) {
    switch (size) {
    case 1: move_plane(map, out, in, 1, fill); break;
    case 2: move_plane(map, out, in, 2, fill); break;
    case 4: move_plane(map, out, in, 4, fill); break;
    default: move_plane(map, out, in, 8, fill); break;
    }
}
