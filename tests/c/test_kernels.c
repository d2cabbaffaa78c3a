/* Checks each tier of each kernel against plain C, on random input whose lengths straddle the
 * vector widths. Inputs are allocated exactly, so a sanitizer sees an over-read. `--time` times
 * them. It needs no library, so that it can be built for another architecture. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "image/jpeg/scan.h"
#include "kernels/augment.h"
#include "kernels/jpeg/jpeg.h"
#include "kernels/kernels.h"
#include "kernels/png/png.h"
#include "kernels/progressive/progressive.h"
#include "kernels/samples/samples.h"
#include "kernels/tables/stripes.h"

typedef struct tier {
    fl_kernels pixels;
    fl_jpeg_kernels jpeg;
    fl_augment_kernels augment;
    fl_band_kernels bands;
    const fl_sample_kernels *samples;
    const fl_png_kernels *png;
    const fl_stripe_kernels *stripes;
} tier;

enum { GUARD = 64, OUTPUT = 8192, TIMED_LENGTH = 224, SKIPPED = 77 };

typedef struct trial {
    size_t length, taps, channels, offset;
    uint8_t *in;
    int16_t *weights, *small;
    int32_t *starts;
    fl_stretch_block *blocks;
    fl_scaling scaling;
} trial;

static size_t whole_blocks(const trial *t) {
    return (size_t)fl_round_up((int64_t)t->length, FL_PIXEL_BLOCK);
}
static size_t groups(const trial *t) {
    return (size_t)fl_divide_up((int64_t)t->taps, FL_TAP_GROUP);
}

static size_t down_input(const trial *t) { return t->length * 4 * t->taps; }
static size_t across_input(const trial *t) {
    return 4 * (t->length + groups(t) * FL_TAP_GROUP - 1);
}
static size_t pixel_input(const trial *t) { return 4 * t->length; }
static size_t byte_input(const trial *t) { return t->length; }

static void down(const tier *k, uint8_t *out, const trial *t) {
    k->pixels.resize_down(out, t->in, t->length * 4, t->weights, t->taps, t->length * 4);
}
static void across(const tier *k, uint8_t *out, const trial *t) {
    k->pixels.resize_across(out, t->in, t->starts, t->weights, groups(t), whole_blocks(t));
}
static size_t stretch_blocks(const trial *t) {
    return (size_t)fl_divide_up((int64_t)t->length, FL_STRETCH_BLOCK);
}
static size_t stretch_input(const trial *t) { return t->length + FL_STRETCH_WINDOW - 1; }
static void stretch(const tier *k, uint8_t *out, const trial *t) {
    k->pixels.stretch_across(out, t->in, t->blocks, stretch_blocks(t));
}
static void copy_lines(const tier *k, uint8_t *out, const trial *t) {
    k->pixels.copy_past_cache(out - t->offset, t->in, t->taps % 2 * FL_CACHE_LINE,
                              t->length / FL_CACHE_LINE);
}
enum { SQUARES_SIDE = 20 };

static size_t squares_input(const trial *t) { return (size_t)4 * SQUARES_SIDE * SQUARES_SIDE; }

/* The ray runs between two points whose squares lie inside the image. */
static void sample_squares(const tier *k, uint8_t *out, const trial *t) {
    static fl_phase_table table;
    for (int phase = 0; table.weights[FL_PHASES - 1][1] == 0 && phase < FL_PHASES; phase++)
        for (int tap = 0; tap < FL_TAP_GROUP; tap++)
            table.weights[phase][tap] =
                (int16_t)(fl_hash((uint64_t)phase, (uint64_t)tap) % 9000 - 1300);
    fl_fixed_ray ray;
    double reach = (SQUARES_SIDE - 3.001) / 2 * (double)(INT64_C(1) << FL_RAY_BITS);
    for (int i = 0; i < 2; i++) {
        ray.start[i] = (int64_t)((t->scaling.mean[i] + 1) * reach);
        int64_t end = (int64_t)((t->scaling.mean[i + 2] + 1) * reach);
        ray.step[i] = (end - ray.start[i]) / (int64_t)t->length;
    }
    k->pixels.sample_squares(out, t->in, (size_t)4 * SQUARES_SIDE, ray, &table, t->length);
}

static void split(const tier *k, uint8_t *out, const trial *t) {
    k->pixels.split_channels(out, t->length + 5, t->in, t->channels, t->length);
}
static void pack(const tier *k, uint8_t *out, const trial *t) {
    k->pixels.pack_channels(out, t->in, t->channels, t->length);
}
static void merge(const tier *k, uint8_t *out, const trial *t) {
    const uint8_t *in = t->in;
    size_t n = t->length;
    k->pixels.merge_channels(out, (const uint8_t *[]){in, in + n, in + 2 * n, in + 3 * n}, n);
}
static void convert(const tier *k, uint8_t *out, const trial *t) {
    fl_colour_matrix matrix = {t->taps % 2 ? 16 : 0, 19077, 13752, -1535, -5328, 17545};
    size_t n = t->length;
    k->pixels.convert_colour(out, n + 5, (const uint8_t *[]){t->in, t->in + n, t->in + 3 * n},
                             &matrix, n);
}
static void to_float32(const tier *k, uint8_t *out, const trial *t) {
    k->pixels.scale_to_float32(out, t->in, t->length, &t->scaling);
}
static void to_float16(const tier *k, uint8_t *out, const trial *t) {
    k->pixels.scale_to_float16(out, t->in, t->length, &t->scaling);
}
static void to_bfloat16(const tier *k, uint8_t *out, const trial *t) {
    k->pixels.scale_to_bfloat16(out, t->in, t->length, &t->scaling);
}

static size_t block_count(const trial *t) { return (t->length + 7) / 8; }
static size_t block_input(const trial *t) {
    return (2 * block_count(t) + 1) * sizeof(fl_quantiser);
}

/* Some trials have coefficients that no picture has, so that the sums saturate. */
static void transform(const tier *k, uint8_t *out, const trial *t) {
    fl_quantiser quantiser;
    for (size_t i = 0; i < FL_BLOCK_SIZE; i++)
        quantiser.steps[i] = (int16_t)(t->in[i] % 4 << (t->taps % 8));
    fl_block_row row = {t->small, block_count(t), FL_BLOCK_SIZE, 3 * (size_t)FL_BLOCK_SIZE};
    k->jpeg.transform_blocks(out, 400, &row, &quantiser, t->channels == 3 ? 2 : (int)t->channels);
}

enum {
    LONGEST_LANE = 3,
    LANE_BYTES = LONGEST_LANE * FL_BLOCK_SIZE * 4,
    AC_SYMBOLS = 162,
    DC_SYMBOLS = 19
};

/* The data is followed by the symbols of two DC tables and two AC tables. */
static size_t huffman_input(const trial *t) {
    return 256 + LANE_BYTES + FL_OVERRUN_BYTES + 2 * (DC_SYMBOLS + AC_SYMBOLS);
}

/* Every table has codes of up to 16 bits. The only invalid code is 16 ones. An MCU has one to six
 * blocks. */
static fl_jpeg_scan make_scan(const trial *t, bool may_be_invalid) {
    static const uint8_t dc_counts[16] = {0, 1, 5, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    static const uint8_t ac_counts[16] = {0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125};
    static fl_huffman huffman;
    static uint8_t bytes[256 + LANE_BYTES + FL_OVERRUN_BYTES], dc[2][DC_SYMBOLS], ac[2][AC_SYMBOLS];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] =
            (t->in[i] % 8 == 0 ? 0xff : t->in[i + 1]) & (may_be_invalid || i % 2 ? 0xff : 0xef);
    fl_jpeg_scan scan = {.layout = {.blocks_in_unit = 1 + (int)t->taps % 6, .transposes = true},
                         .huffman = &huffman};
    const uint8_t *in = t->in + sizeof bytes;
    for (size_t table = 0; table < 2; table++) {
        for (size_t i = 0; i < DC_SYMBOLS; i++)
            dc[table][i] = *in++ % 16;
        for (size_t i = 0; i < AC_SYMBOLS; i++)
            ac[table][i] = *in++ & (i < 8 ? 0x13 : 0xff);
        scan.layout.dc[table] = (fl_huffman_code){dc_counts, dc[table]};
        scan.layout.ac[table] = (fl_huffman_code){ac_counts, ac[table]};
    }
    for (int block = 1; block < scan.layout.blocks_in_unit; block++)
        scan.layout.components[block] = block + 2 >= scan.layout.blocks_in_unit;
    huffman.bytes = bytes;
    if (!fl_jpeg_build_tables(&scan) || !huffman.compact.fits)
        abort();
    return scan;
}

enum { LANE_OUTPUT = (LONGEST_LANE + FL_OVERRUN_BLOCKS) * FL_BLOCK_BYTES };

/* Runs `count` lanes to their ends, and writes a hash of each lane's output. The output of a block
 * takes `step` bytes, and a lane's output begins `before` bytes ahead of its first block's. */
static void run_lanes(fl_huffman_kernel *kernel, const fl_jpeg_scan *scan, size_t count,
                      size_t step, size_t before, uint8_t *out, const trial *t) {
    static _Alignas(64) uint8_t output[FL_MOST_LANES][LANE_OUTPUT];
    fl_lanes lanes = {.output = memset(output, 0, sizeof output), .spare = LANE_OUTPUT - 2};
    for (size_t i = 0; i < count; i++)
        fl_start_lane(&lanes, i, 7U * t->in[i], 8 * (256 + LANE_BYTES), i * LANE_OUTPUT + before,
                      (1 + i % LONGEST_LANE) * step);
    while (lanes.busy)
        lanes.busy &= ~kernel(scan->huffman, &lanes);
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = 0;
        for (size_t at = 0; at < (1 + i % LONGEST_LANE) * step; at += sizeof(uint32_t))
            hash = fl_hash(hash, *(uint32_t *)(output[i] + at));
        memcpy(out + i * sizeof hash, &hash, sizeof hash);
    }
}

static void measure_blocks(const tier *k, uint8_t *out, const trial *t) {
    fl_jpeg_scan scan = make_scan(t, true);
    fl_jpeg_prepare_measuring(&scan);
    run_lanes(k->jpeg.measure_blocks, &scan, 1 + t->length % FL_MOST_LANES, sizeof(uint32_t),
              sizeof(uint32_t), out, t);
}

static void decode_blocks(const tier *k, uint8_t *out, const trial *t) {
    fl_jpeg_scan scan = make_scan(t, false);
    fl_jpeg_prepare_decoding(&scan);
    run_lanes(k->jpeg.decode_blocks, &scan, FL_VECTOR_LANES - t->length % FL_VECTOR_LANES,
              FL_BLOCK_BYTES, 0, out, t);
}

static void copy_plain(const tier *k, uint8_t *out, const trial *t) {
    size_t copied = k->jpeg.copy_plain_bytes(out, t->in, t->length);
    memset(out + copied, 0, t->length - copied);
}

static size_t chroma_count(const trial *t) { return (size_t)fl_round_up((int64_t)t->length, 16); }
static size_t chroma_input(const trial *t) { return 2 * chroma_count(t) + 4; }

static void upsample(const tier *k, uint8_t *out, const trial *t) {
    k->jpeg.upsample(out, t->in + 1, t->in + chroma_count(t) + 3, chroma_count(t));
}

/* A band's rows, each with one byte of its left margin, fill the output at most. */
static size_t filtered_size(const trial *t) {
    return t->length % (OUTPUT / FL_PNG_BAND_ROWS - 4) + 1;
}
static size_t filtered_stride(const trial *t) {
    return FL_PNG_MARGIN + filtered_size(t) + FL_PNG_MARGIN;
}
static size_t filtered_input(const trial *t) { return (1 + FL_PNG_BAND_ROWS) * filtered_stride(t); }

/* Some trials have few levels, so that Paeth's distances often tie. */
static void unfilter(const tier *k, uint8_t *out, const trial *t) {
    uint8_t *memory = malloc(filtered_input(t)), levels = t->channels == 1 ? 3 : UINT8_MAX;
    if (!memory)
        abort();
    fl_png_band band = {.first = memory + filtered_stride(t) + FL_PNG_MARGIN,
                        .stride = filtered_stride(t),
                        .rows = t->taps % 2 ? FL_PNG_BAND_ROWS : 1U + t->in[0] % FL_PNG_BAND_ROWS,
                        .size = filtered_size(t),
                        .pixel_size = t->taps % FL_PNG_LARGEST_PIXEL + 1};
    for (size_t i = 0, size = filtered_input(t); i < size; i++)
        memory[i] = t->in[i] & levels;
    for (size_t y = 0; y <= FL_PNG_BAND_ROWS; y++)
        memset(memory + y * band.stride, 0, FL_PNG_MARGIN);
    for (size_t y = 0; y < band.rows; y++)
        band.filters[y] = t->in[1 + y] % (FL_PNG_PAETH + 1);
    k->png->unfilter(&band);
    for (size_t y = 0; y < band.rows; y++)
        memcpy(out + y * (band.size + 1), band.first + y * band.stride - 1, band.size + 1);
    free(memory);
}

static size_t rgb_input(const trial *t) { return 3 * t->length; }
static void add_alpha(const tier *k, uint8_t *out, const trial *t) {
    k->png->add_alpha(out, t->in, t->length);
}

enum { BLOCKS_IN_LANE = 3, BAND_BLOCKS = FL_BAND_LANES * BLOCKS_IN_LANE, BAND_BYTES = 256 };

static size_t scan_input(const trial *t) { return BAND_BYTES + BAND_BLOCKS * FL_BLOCK_SIZE; }

/* The code has 31 symbols of 5 bits, and one of each greater length. */
static void make_band(fl_band *band, bool refines, const trial *t) {
    static const uint8_t symbols[42] = {0,    0,    0,    0x10, 0x30, 0xf0, 0x41, 0x21, 0x11, 0x11,
                                        0x11, 1,    1,    1,    1,    1,    1,    1,    1,    1,
                                        1,    1,    1,    1,    1,    1,    1,    1,    1,    1,
                                        0x81, 0x12, 0x01, 0x0f, 0xe0, 0x01, 0x20};
    static uint8_t bytes[BAND_BYTES + FL_OVERRUN_BYTES];
    memset(bytes + BAND_BYTES, 0xff, FL_OVERRUN_BYTES);
    *band = (fl_band){memcpy(bytes, t->in, BAND_BYTES),
                      8 * BAND_BYTES,
                      .first = t->length % 2 ? 1 : 1 + t->in[0] % 32U,
                      .last = t->length % 3 ? 63 : 32 + t->in[1] % 32U,
                      .shift = (int)t->taps,
                      .refines = refines,
                      .codes.symbols = symbols};
    for (int length = 5; length <= 16; length++) {
        band->codes.end[length] = (1 << length) - 1;
        band->codes.offset[length] = 26 + length - band->codes.end[length];
    }
    fl_band_fill_tables(band);
}

/* From none to all of the coefficients are zero. */
static void make_blocks(fl_band_block *blocks, const trial *t) {
    for (size_t i = 0; i < BAND_BLOCKS; i++) {
        blocks[i] = (fl_band_block){0};
        for (size_t k = 0, at = BAND_BYTES + i * FL_BLOCK_SIZE; k < FL_BLOCK_SIZE; k++, at++)
            if (t->in[at] % 12 < t->taps - 1)
                blocks[i].coefficients[k] = (int16_t)(t->small[at] * (i % 2 ? 256 : 2));
    }
}

static void decode_band(const tier *k, uint8_t *out, const trial *t, bool refines) {
    static fl_band band;
    make_band(&band, refines, t);
    fl_band_block blocks[BAND_BLOCKS];
    make_blocks(blocks, t);
    fl_band_lane lanes[FL_BAND_LANES];
    for (size_t i = 0; i < FL_BAND_LANES; i++)
        lanes[i] = (fl_band_lane){8U * t->in[i], t->in[i] % 8 == 0, blocks + i * BLOCKS_IN_LANE,
                                  blocks + (i + 1) * BLOCKS_IN_LANE};
    if (refines)
        k->bands.list_zeros(&band, blocks, BAND_BLOCKS);
    (refines ? k->bands.decode_refining : k->bands.decode_first)(&band, lanes,
                                                                 1 + t->in[5] % FL_BAND_LANES);
    if (refines)
        k->bands.apply_corrections(&band, blocks, BAND_BLOCKS);
    for (size_t i = 0; i < FL_BAND_LANES; i++, out += 2 * sizeof(uint32_t))
        memcpy(out, (uint32_t[]){lanes[i].position, lanes[i].run}, 2 * sizeof(uint32_t));
    for (size_t i = 0; i < BAND_BLOCKS; i++, out += sizeof blocks->coefficients)
        memcpy(out, blocks[i].coefficients, sizeof blocks->coefficients);
}
static void first_scan(const tier *k, uint8_t *out, const trial *t) {
    decode_band(k, out, t, false);
}
static void refining_scan(const tier *k, uint8_t *out, const trial *t) {
    decode_band(k, out, t, true);
}

static void reorder(const tier *k, uint8_t *out, const trial *t) {
    fl_band_block blocks[BAND_BLOCKS];
    make_blocks(blocks, t);
    uint8_t order[FL_BLOCK_SIZE];
    for (size_t i = 0; i < FL_BLOCK_SIZE; i++)
        order[i] = t->in[i] % FL_BLOCK_SIZE;
    k->bands.reorder_blocks((int16_t *)out, t->channels * FL_BLOCK_SIZE, blocks, 1 + t->length % 2,
                            1 + t->length % 5, order);
}

/* The kernels that work in place get three planes of the input. */
static uint8_t *planes(uint8_t *out, const trial *t) { return memcpy(out, t->in, 3 * t->length); }
static float factor(const trial *t) { return 1 + t->scaling.mean[0]; }

static void scale_levels(const tier *k, uint8_t *out, const trial *t) {
    k->augment.scale_levels(planes(out, t), t->length, factor(t), 99 * t->scaling.mean[1]);
}
static void fold_levels(const tier *k, uint8_t *out, const trial *t) {
    k->augment.fold_levels(planes(out, t), t->length, (int)t->taps * 20, t->in[0]);
}
static void extremes(const tier *k, uint8_t *out, const trial *t) {
    k->augment.find_extremes(t->in, t->length, out);
}
static void sum_greys(const tier *k, uint8_t *out, const trial *t) {
    memcpy(out, &(uint64_t){k->augment.sum_greys(t->in, t->length, t->length)}, sizeof(uint64_t));
}
static void saturate(const tier *k, uint8_t *out, const trial *t) {
    k->augment.saturate(planes(out, t), t->length, t->length, factor(t));
}
static void sum_lumas(const tier *k, uint8_t *out, const trial *t) {
    memcpy(out, &(uint64_t){k->augment.sum_lumas(t->in, t->length, t->length)}, sizeof(uint64_t));
}
static void saturate_from_luma(const tier *k, uint8_t *out, const trial *t) {
    k->augment.saturate_from_luma(planes(out, t), t->length, t->length, factor(t));
}
static void lift_dark_levels(const tier *k, uint8_t *out, const trial *t) {
    k->augment.lift_dark_levels(planes(out, t), t->length, t->in[0] / 2);
}
static void weigh_four(const tier *k, uint8_t *out, const trial *t) {
    const uint8_t *in = t->in;
    size_t n = t->length;
    k->augment.weigh_four(out, (const uint8_t *[]){in, in + n, in + 2 * n, in + 3 * n}, t->weights,
                          n);
}
static void mix_levels(const tier *k, uint8_t *out, const trial *t) {
    k->augment.mix_levels(out, t->in, t->in + 3 * t->length, t->length, factor(t) / 2);
}
static void mix_floats(const tier *k, uint8_t *out, const trial *t) {
    k->augment.mix_floats((float *)out, t->scaling.mean, t->scaling.deviation,
                          t->length % FL_SCALING_PERIOD, factor(t) / 2);
}
static void shift_hue(const tier *k, uint8_t *out, const trial *t) {
    k->augment.shift_hue(planes(out, t), t->length, t->length,
                         (int16_t)(t->scaling.mean[0] * FL_HUE_TURN / 2));
}
static void shift_hsv_hue(const tier *k, uint8_t *out, const trial *t) {
    k->augment.shift_hsv_hue(planes(out, t), t->length, t->length,
                             (uint8_t)(int)(t->scaling.mean[0] * UINT8_MAX));
}
static size_t neighbours_input(const trial *t) { return 3 * (t->length + 2); }
static void sharpen(const tier *k, uint8_t *out, const trial *t) {
    k->augment.sharpen(out, t->in + t->length + 3, t->length + 2, t->length, factor(t));
}

enum { WARPED = 20 };

static size_t bordered_input(const trial *t) {
    return (size_t)4 * (WARPED + FL_BORDER_PIXELS) * (WARPED + FL_BORDER_PIXELS);
}
static void warp(fl_warp_kernel *kernel, uint8_t *out, const trial *t) {
    const float *any = t->scaling.mean;
    kernel((uint32_t *)out, &(fl_bordered){(uint32_t *)t->in, WARPED, WARPED},
           &(fl_ray){WARPED * any[0], WARPED * any[1], any[2], any[3]}, t->length);
}
static void warp_nearest(const tier *k, uint8_t *out, const trial *t) {
    warp(k->augment.warp_nearest, out, t);
}
static void warp_bilinear(const tier *k, uint8_t *out, const trial *t) {
    warp(k->augment.warp_bilinear, out, t);
}

/* Random bytes make floats of every kind, and that includes NaN and infinity. */
static void sum_wide(const tier *k, uint8_t *out, const trial *t) {
    fl_sum_kernel *sums[] = {k->samples->sum_uint8, k->samples->sum_uint16,
                             k->samples->sum_float32};
    sums[t->length % 3]((float *)out, t->in, (ptrdiff_t)t->length * 4, t->scaling.mean, t->taps,
                        t->length);
    k->samples->unify_nans((float *)out, t->length);
}

enum { MOST_BAND_PIXELS = OUTPUT / 2 / FL_BAND_ROWS / sizeof(float) };

static size_t band_pixels(const trial *t) { return (whole_blocks(t) - 1) % MOST_BAND_PIXELS + 1; }
static size_t band_input(const trial *t) {
    return (whole_blocks(t) + t->taps - 1) * FL_BAND_ROWS * sizeof(float);
}
static void transpose_band(const tier *k, uint8_t *out, const trial *t) {
    size_t rows = t->taps % 2 ? FL_BAND_ROWS : band_pixels(t);
    size_t columns = t->taps % 2 ? band_pixels(t) : FL_BAND_ROWS;
    k->samples->transpose((float *)out, rows, (float *)t->in, columns, rows, columns);
}
static void resize_lanes(const tier *k, uint8_t *out, const trial *t) {
    int32_t lengths[MOST_BAND_PIXELS];
    for (size_t i = 0; i < band_pixels(t); i++)
        lengths[i] = (int32_t)(i % t->taps + 1);
    fl_real_taps taps = {band_pixels(t), 0, t->starts, lengths, (float *)t->scaling.mean};
    k->samples->resize_lanes((float *)out, (float *)t->in,
                             t->length % 2 ? FL_BAND_ROWS : -FL_BAND_ROWS, &taps);
    k->samples->unify_nans((float *)out, taps.count * FL_BAND_ROWS);
}

/* The first half of the output gets the floats, and the second half gets what is stored. */
static void store_integers(const tier *k, uint8_t *out, const trial *t) {
    k->samples->sum_uint16((float *)out, t->in, (ptrdiff_t)t->length * 2, t->scaling.mean, 2,
                           t->length);
    k->samples->round_samples((float *)out, t->length, t->taps % 2 ? UINT8_MAX : UINT16_MAX);
    (t->taps % 2 ? k->samples->store_uint8 : k->samples->store_uint16)(out + OUTPUT / 2,
                                                                       (float *)out, t->length);
}
static void store_floats(const tier *k, uint8_t *out, const trial *t) {
    float *values = memcpy(out, t->in, t->length * sizeof(float));
    k->samples->standardise(values, t->length, 255, t->scaling.mean[0], t->scaling.deviation[0]);
    k->samples->unify_nans(values, t->length);
    (t->taps % 2 ? k->samples->store_float16 : k->samples->store_bfloat16)(out + OUTPUT / 2, values,
                                                                           t->length);
}

static size_t stripe_width(const trial *t) { return (t->taps - 1) % FL_STRIPE_WIDTH + 1; }
static size_t stripe_input(const trial *t) { return t->length * stripe_width(t) * sizeof(fl_cell); }

/* The stripe's rows lie end to end, and repeat if the input is too short. */
static fl_stripe stripe_of(const trial *t, size_t count) {
    static const fl_cell *rows[FL_STRIPE_ROWS];
    for (size_t row = 0; row < count; row++)
        rows[row] = (const fl_cell *)t->in + (t->length - 1 - row % t->length) * stripe_width(t);
    return (fl_stripe){rows, count, 0, stripe_width(t)};
}

/* Some lanes fill their nulls, some clip, and some overflow. */
static void transform_stripe(const tier *k, uint8_t *out, const trial *t) {
    fl_stripe_arithmetic all;
    for (size_t lane = 0; lane < FL_STRIPE_WIDTH; lane++) {
        const float *any = t->scaling.mean + 3 * lane;
        double bound = any[0] < 0 ? INFINITY : 1000 * any[0];
        double unit = t->scaling.deviation[lane] * (any[2] < 0.8 ? 1 : 1e-36);
        fl_arithmetic_set_lane(
            &all, lane,
            (fl_arithmetic){any[1] < 0 ? NAN : any[1], any[2], unit, any[0], -bound, bound});
    }
    uint64_t left = k->stripes->transform((float *)(out + sizeof left), FL_STRIPE_WIDTH + 1,
                                          stripe_of(t, t->length % 65), &all);
    memcpy(out, &left, sizeof left);
}

/* Random cells would put a NaN in every column, so all but the first few become short numbers. */
static void measure_stripe(const tier *k, uint8_t *out, const trial *t) {
    fl_cell *cells = (fl_cell *)t->in;
    for (size_t i = t->channels - 1; i < stripe_input(t) / sizeof *cells; i++)
        cells[i] &= fl_cell_tag(cells[i]) > FL_CELL_MOST_DECIMALS ? ~8U : ~0U;
    size_t count = (t->length % (FL_STRIPE_ROWS / FL_PARTIAL_SUMS) + 1) * FL_PARTIAL_SUMS;
    fl_stripe_moments found;
    k->stripes->measure(&found, stripe_of(t, count));
    for (size_t i = 0; i < stripe_width(t); i++) {
        double all[] = {found.mean[i], found.squares[i], found.lowest[i], found.highest[i]};
        if (!isnan(found.mean[i]))
            memcpy(out + i * sizeof all, all, sizeof all);
    }
}

static const struct kernel {
    const char *name;
    void (*call)(const tier *, uint8_t *, const trial *);
    size_t (*input_size)(const trial *);
} kernels[] = {
    {"resize_down", down, down_input},
    {"resize_across", across, across_input},
    {"stretch_across", stretch, stretch_input},
    {"copy_past_cache", copy_lines, byte_input},
    {"sample_squares", sample_squares, squares_input},
    {"split_channels", split, pixel_input},
    {"pack_channels", pack, pixel_input},
    {"merge_channels", merge, pixel_input},
    {"convert_colour", convert, pixel_input},
    {"transform_blocks", transform, block_input},
    {"measure_blocks", measure_blocks, huffman_input},
    {"decode_blocks", decode_blocks, huffman_input},
    {"copy_plain_bytes", copy_plain, byte_input},
    {"upsample", upsample, chroma_input},
    {"unfilter a band", unfilter, filtered_input},
    {"add_alpha", add_alpha, rgb_input},
    {"first scan", first_scan, scan_input},
    {"refining scan", refining_scan, scan_input},
    {"reorder_blocks", reorder, scan_input},
    {"scale_levels", scale_levels, pixel_input},
    {"fold_levels", fold_levels, pixel_input},
    {"find_extremes", extremes, byte_input},
    {"sum_greys", sum_greys, pixel_input},
    {"saturate", saturate, pixel_input},
    {"sum_lumas", sum_lumas, pixel_input},
    {"saturate_from_luma", saturate_from_luma, pixel_input},
    {"lift_dark_levels", lift_dark_levels, pixel_input},
    {"weigh_four", weigh_four, pixel_input},
    {"mix_levels", mix_levels, pixel_input},
    {"mix_floats", mix_floats, byte_input},
    {"shift_hue", shift_hue, pixel_input},
    {"shift_hsv_hue", shift_hsv_hue, pixel_input},
    {"sharpen", sharpen, neighbours_input},
    {"warp_nearest", warp_nearest, bordered_input},
    {"warp_bilinear", warp_bilinear, bordered_input},
    {"scale_to_float32", to_float32, byte_input},
    {"scale_to_float16", to_float16, byte_input},
    {"scale_to_bfloat16", to_bfloat16, byte_input},
    {"sum of wide rows", sum_wide, down_input},
    {"transpose", transpose_band, band_input},
    {"resize_lanes", resize_lanes, band_input},
    {"round and store", store_integers, pixel_input},
    {"standardise and store", store_floats, pixel_input},
    {"transform a stripe", transform_stripe, stripe_input},
    {"measure a stripe", measure_stripe, stripe_input},
};

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory)
        abort();
    return memory;
}

static void *random_bytes(size_t size, fl_random *random) {
    uint8_t *bytes = allocate(size, 1);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)fl_random_bits(random);
    return bytes;
}

static fl_stretch_block *random_blocks(const trial *t, fl_random *random) {
    fl_stretch_block *blocks = random_bytes(stretch_blocks(t) * sizeof *blocks, random);
    for (fl_stretch_block *block = blocks; block < blocks + stretch_blocks(t); block++) {
        for (size_t i = 0; i < FL_COUNT(block->windows); i++)
            block->windows[i] = (int32_t)fl_random_below(random, (int64_t)t->length);
        for (size_t i = 0; i < 2 * FL_COUNT(block->pairs); i++)
            block->pairs[i / 2][i % 2] %= FL_STRETCH_WINDOW;
    }
    return blocks;
}

static void fill_trial(trial *t, const struct kernel *kernel, fl_random *random) {
    t->in = random_bytes(kernel->input_size(t), random);
    size_t weights = whole_blocks(t) * groups(t) * FL_TAP_GROUP;
    t->weights = allocate(weights, sizeof *t->weights);
    for (size_t i = 0; i < weights; i++) /* some sums fall outside 0 to 255, as bicubic ones do */
        t->weights[i] = (int16_t)((fl_random_below(random, 40000) - 8000) / (int64_t)t->taps);
    t->small = allocate(kernel->input_size(t), sizeof *t->small);
    for (size_t i = 0; i < kernel->input_size(t); i++)
        t->small[i] = (int16_t)(t->in[i] - 128);
    t->starts = allocate(whole_blocks(t), sizeof *t->starts);
    for (size_t i = 0; i < whole_blocks(t); i++)
        t->starts[i] = (int32_t)fl_random_below(random, (int64_t)t->length);
    t->blocks = random_blocks(t, random);
    t->scaling.to_unit_range = fl_random_below(random, 4) > 0;
    for (int i = 0; i < FL_SCALING_PERIOD; i++) {
        t->scaling.mean[i] = (float)fl_random_between(random, -1, 1);
        /* Down to float16's subnormals and up past its range. */
        t->scaling.deviation[i] = (float)fl_random_between(random, 1, 2) * 1e-6F *
                                  (float)(INT64_C(1) << fl_random_below(random, 44));
    }
}

static void free_trial(trial *t) {
    free(t->in);
    free(t->weights);
    free(t->small);
    free(t->starts);
    free(t->blocks);
}

static _Alignas(64) uint8_t outputs[2][GUARD + OUTPUT + GUARD];

static tier tier_for(unsigned tiers) {
    return (tier){fl_kernels_for(tiers),         fl_jpeg_kernels_for(tiers),
                  fl_augment_kernels_for(tiers), fl_band_kernels_for(tiers),
                  fl_sample_kernels_for(tiers),  fl_png_kernels_for(tiers),
                  fl_stripe_kernels_for(tiers)};
}

static bool agrees_with_plain(unsigned others, fl_random random) {
    tier tiers[2] = {tier_for(0), tier_for(others)};
    for (const struct kernel *kernel = kernels; kernel < kernels + FL_COUNT(kernels); kernel++) {
        for (size_t round = 0; round < 1200; round++) {
            trial t = {.length = round % 300 + 1, .taps = (size_t)fl_random_below(&random, 13) + 1};
            t.channels = (size_t[]){1, 3, 4}[fl_random_below(&random, 3)];
            t.offset = round % 600 < 300 ? 0 : 4 * (size_t)fl_random_below(&random, 16);
            fill_trial(&t, kernel, &random);
            memset(outputs, 0xa5, sizeof outputs);
            for (int i = 0; i < 2; i++) {
                kernel->call(&tiers[i], outputs[i] + GUARD + t.offset, &t);
                tiers[i].pixels.finish_stores();
            }
            free_trial(&t);
            if (memcmp(outputs[0], outputs[1], sizeof outputs[0]) != 0) {
                printf("%s of tiers %u differs at length %zu with %zu taps\n", kernel->name, others,
                       t.length, t.taps);
                return false;
            }
        }
    }
    return true;
}

static void time_kernels(unsigned narrow, fl_random random) {
    enum { CALLS = 20000 };
    tier tiers[] = {tier_for(0), tier_for(narrow), tier_for(fl_cpu_tiers())};
    printf("ns for a row of %d %12s %8s %8s\n", TIMED_LENGTH, "plain", "vector", "best");
    for (const struct kernel *kernel = kernels; kernel < kernels + FL_COUNT(kernels); kernel++) {
        trial t = {.length = TIMED_LENGTH, .taps = 3, .channels = 3};
        fill_trial(&t, kernel, &random);
        printf("%-23s", kernel->name);
        for (size_t i = 0; i < FL_COUNT(tiers); i++) {
            int64_t start = fl_now();
            for (int call = 0; call < CALLS; call++)
                kernel->call(&tiers[i], outputs[0], &t);
            printf(" %8.0f", (double)(fl_now() - start) / CALLS);
        }
        putchar('\n');
        free_trial(&t);
    }
}

int main(int count, char **words) {
    const char *seed = getenv("FEEDLINE_TEST_SEED");
    fl_random random = {seed ? strtoull(seed, NULL, 10) : 1};
    printf("Seed %llu, tiers %u\n", (unsigned long long)random.state, fl_cpu_tiers());
    if (fl_cpu_tiers() == 0)
        return SKIPPED;
    unsigned best = fl_cpu_tiers(), narrow = best & ~(unsigned)FL_TIER_AVX512;
    if (count > 1 && strcmp(words[1], "--time") == 0)
        time_kernels(narrow, random);
    unsigned base = best & FL_TIER_SSE2;
    bool agree = agrees_with_plain(best, random) &&
                 (narrow == best || agrees_with_plain(narrow, random)) &&
                 (base == 0 || base == narrow || agrees_with_plain(base, random));
    return agree ? EXIT_SUCCESS : EXIT_FAILURE;
}
