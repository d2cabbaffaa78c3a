/* The fused pass over planes. Each plane is resized from its own resolution, and colour is
 * converted last, at the size of the result. A plane's rows are processed in bands of four, which
 * resize_across treats as the four channels of one row. A plane that is being enlarged has at most
 * two taps, and takes the faster stretch_across. */
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "image/render/render.h"

enum { BAND = FL_PIXEL_BYTES };

typedef struct pass {
    fl_strip_sink sink;
    const fl_writer *writer;
    const fl_planar *planar;
    const fl_plane_taps *taps;
    bool copy_across, goes_up;
    int64_t bands_written, time;

    fl_buffer *rows;     /* Holds the scratch rows below. */
    size_t wide, narrow; /* A band's row stride before and after the horizontal resize. */
    uint8_t *after_down, *merged, *after_across, *bands[3], *colours;
} pass;

void fl_plane_taps_free(fl_plane_taps *taps) {
    for (int i = 0; i < 2; i++) {
        fl_buffer_release(taps->across[i].buffer);
        fl_buffer_release(taps->down[i].buffer);
    }
    *taps = (fl_plane_taps){0};
}

static uint64_t hash_geometry(const fl_canvas *canvas, int shrink) {
    uint64_t hash = fl_hash(canvas->filter, (uint64_t)shrink);
    for (int i = 0; i < 2; i++) {
        const fl_axis *axis = &canvas->axes[i];
        int64_t facts[] = {axis->source.start,    axis->source.length,
                           axis->source.mirrored, axis->scaled_length,
                           axis->window.start,    axis->window.length,
                           axis->window.mirrored, canvas->source.planar.shifts[i]};
        hash = fl_hash_bytes(hash, facts, sizeof facts);
    }
    return hash;
}

/* Returns the taps for the second and third planes, which share the first plane's taps unless they
 * are subsampled. */
static const fl_taps *chroma_taps(const fl_taps taps[2]) { return &taps[taps[1].buffer != NULL]; }

static fl_status make_taps(fl_plane_taps *taps, const fl_canvas *canvas, int shrink,
                           fl_error *error) {
    uint64_t geometry = hash_geometry(canvas, shrink);
    if (taps->geometry == geometry)
        return FL_OK;
    fl_plane_taps_free(taps);
    for (int i = 0; i < 2; i++) {
        fl_taps *pair = i == FL_ACROSS ? taps->across : taps->down;
        int shift = canvas->source.planar.shifts[i];
        FL_TRY(
            fl_taps_create(pair, &canvas->axes[i], canvas->filter, shrink, canvas->budget, error));
        if (shift > 0)
            FL_TRY(fl_taps_subsample(pair + 1, pair, shift, canvas->budget, error));
    }
    for (int i = 0; i < 2 && taps->across[i].buffer; i++)
        FL_TRY(fl_taps_arrange_for_plane(&taps->across[i], canvas->budget, error));
    taps->geometry = geometry;
    return FL_OK;
}

static fl_region region_of(const fl_taps *across, const fl_taps *down) {
    return (fl_region){across->first, down->first, across->length, down->length};
}

static fl_status create_rows(pass *pass, fl_budget *budget, fl_error *error) {
    const fl_taps *across = pass->taps->across;
    int64_t wide =
        fl_max(fl_room_before_across(across), fl_room_before_across(chroma_taps(across)));
    int64_t narrow = fl_row_room(fl_max(across->count, chroma_taps(across)->count));
    FL_TRY(fl_buffer_create(budget, 2 * wide + 5 * narrow, &pass->rows, error));
    pass->wide = (size_t)wide / BAND;
    pass->narrow = (size_t)narrow / BAND;
    pass->after_down = pass->rows->data;
    pass->merged = memset(pass->after_down + wide, 0, (size_t)wide);
    pass->after_across = pass->merged + wide;
    pass->colours = pass->after_across + narrow;
    for (int plane = 0; plane < 3; plane++)
        pass->bands[plane] = pass->colours + (plane + 1) * narrow;
    if (pass->planar->count == 1)
        memset(pass->bands[1], 128, 2 * (size_t)narrow);
    return FL_OK;
}

static void resize_band_across(const pass *pass, const fl_taps *across,
                               const uint8_t *const rows[BAND], uint8_t *out) {
    const fl_kernels *kernels = pass->writer->kernels;
    if (across->blocks) {
        for (size_t i = 0; i < BAND; i++)
            kernels->stretch_across(out + i * pass->narrow, rows[i], across->blocks,
                                    (size_t)across->count / FL_STRETCH_BLOCK);
        return;
    }
    kernels->merge_channels(pass->merged, rows, (size_t)across->length);
    kernels->resize_across(pass->after_across, pass->merged, across->starts, across->weights,
                           across->stride, (size_t)across->count);
    kernels->split_channels(out, pass->narrow, pass->after_across, BAND,
                            pass->writer->stored_width);
}

/* Resizes the band of one plane that starts at output row `top`, and points `rows` at the results.
 * Past the bottom of the image, the last row repeats. */
static void resize_band(const pass *pass, const fl_strip *strip, int plane, size_t top,
                        const uint8_t *rows[BAND]) {
    const fl_kernels *kernels = pass->writer->kernels;
    const fl_taps *across = plane > 0 ? chroma_taps(pass->taps->across) : pass->taps->across;
    const fl_taps *down = plane > 0 ? chroma_taps(pass->taps->down) : pass->taps->down;
    bool copies = pass->copy_across && across == pass->taps->across;
    size_t stride = strip->strides[plane];
    for (size_t i = 0; i < BAND; i++) {
        size_t y = (size_t)fl_min((int64_t)(top + i), down->count - 1);
        rows[i] =
            strip->data[plane] + (size_t)(down->starts[y] - strip->rows[plane > 0].top) * stride;
        if (down->lengths[y] == 1)
            continue;
        uint8_t *sums =
            copies ? pass->bands[plane] + i * pass->narrow : pass->after_down + i * pass->wide;
        kernels->resize_down(sums, rows[i], stride, down->weights + y * down->stride,
                             (size_t)down->lengths[y], (size_t)across->length);
        rows[i] = sums;
    }
    if (copies)
        return;
    resize_band_across(pass, across, rows, pass->bands[plane]);
    for (size_t i = 0; i < BAND; i++)
        rows[i] = pass->bands[plane] + i * pass->narrow;
}

static void write_band(const pass *pass, const fl_strip *strip, size_t top) {
    const fl_writer *writer = pass->writer;
    const uint8_t *rows[3][BAND] = {0};
    for (int plane = 0; plane < pass->planar->count; plane++)
        resize_band(pass, strip, plane, top, rows[plane]);
    for (size_t i = 0; i < BAND && top + i < writer->stored_height; i++) {
        const uint8_t *row[3];
        for (int plane = 0; plane < 3; plane++)
            row[plane] = plane < pass->planar->count ? rows[plane][i]
                         : pass->planar->is_rgb      ? rows[0][i]
                                                     : pass->bands[plane];
        if (!pass->planar->is_rgb) {
            writer->kernels->convert_colour(pass->colours, pass->narrow, row, &pass->planar->matrix,
                                            writer->stored_width);
            for (size_t plane = 0; plane < 3; plane++)
                row[plane] = pass->colours + plane * pass->narrow;
        }
        fl_write_planes(writer, top + i, row);
    }
}

static int64_t count_bands(const pass *pass) {
    return fl_divide_up((int64_t)pass->writer->stored_height, BAND);
}

/* Bands are written in the order in which their rows are decoded. */
static int64_t top_of_band(const pass *pass, int64_t turn) {
    return (pass->goes_up ? count_bands(pass) - 1 - turn : turn) * BAND;
}

/* Returns the source rows that a band needs. `kind` is 0 for the first plane and 1 for the other
 * two. */
static fl_rows rows_under(const pass *pass, int64_t turn, int kind) {
    const fl_taps *down = kind > 0 ? chroma_taps(pass->taps->down) : pass->taps->down;
    fl_rows rows = {INT64_MAX, 0};
    for (int64_t top = top_of_band(pass, turn), y = top; y < fl_min(top + BAND, down->count); y++)
        rows = (fl_rows){fl_min(rows.top, down->starts[y]),
                         fl_max(rows.end, down->starts[y] + down->lengths[y])};
    return rows;
}

/* Tells the codec which source rows the unwritten bands need. */
static void look_ahead(pass *pass) {
    for (int kind = 0; kind < 2; kind++) {
        int64_t first = INT32_MAX, tallest = 0;
        for (int64_t turn = count_bands(pass) - 1; turn >= pass->bands_written; turn--) {
            fl_rows rows = rows_under(pass, turn, kind);
            first = fl_min(first, rows.top);
            tallest = fl_max(tallest, rows.end - first);
        }
        pass->sink.needed[kind] = first;
        pass->sink.tallest[kind] = tallest;
    }
}

static void take_strip(fl_strip_sink *sink, const fl_strip *strip) {
    pass *pass = (struct pass *)sink;
    int64_t start = fl_now(), turn = pass->bands_written;
    for (; turn < count_bands(pass) && rows_under(pass, turn, 0).end <= strip->rows[0].end &&
           rows_under(pass, turn, 1).end <= strip->rows[1].end;
         turn++)
        write_band(pass, strip, (size_t)top_of_band(pass, turn));
    pass->bands_written = turn;
    look_ahead(pass);
    pass->time += fl_now() - start;
}

static fl_status run_pass(pass *pass, fl_canvas *canvas, int shrink, fl_error *error) {
    const fl_plane_taps *taps = pass->taps;
    fl_decode_request request = {
        .region = region_of(taps->across, taps->down),
        .chroma = region_of(chroma_taps(taps->across), chroma_taps(taps->down)),
        .shrink = shrink,
        .budget = canvas->budget,
        .indexes = canvas->indexes,
    };
    FL_TRY(create_rows(pass, canvas->budget, error));
    const fl_axis *down = &canvas->axes[FL_DOWN];
    pass->goes_up = down->source.mirrored != down->window.mirrored;
    look_ahead(pass);
    int64_t start = fl_now();
    fl_status status =
        canvas->source.codec->decode_planes(&canvas->source, &request, &pass->sink, error);
    canvas->decode_time += fl_now() - start - pass->time;
    return status;
}

fl_status fl_render_planes(fl_canvas *canvas, int shrink, const fl_writer *writer,
                           fl_error *error) {
    fl_plane_taps own = {0}, *taps = canvas->kept_taps ? canvas->kept_taps : &own;
    pass pass = {.sink = {.take = take_strip},
                 .writer = writer,
                 .planar = &canvas->source.planar,
                 .taps = taps,
                 .copy_across = fl_axis_is_copied(&canvas->axes[FL_ACROSS])};
    fl_status status = make_taps(taps, canvas, shrink, error);
    if (status == FL_OK)
        status = run_pass(&pass, canvas, shrink, error);
    fl_buffer_release(pass.rows);
    fl_plane_taps_free(&own);
    return status;
}
