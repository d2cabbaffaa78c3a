#include "kernels/samples/samples_loops.h"

static void transpose_plain(float *restrict out, size_t out_stride, const float *restrict in,
                            size_t in_stride, size_t rows, size_t columns) {
    for (size_t top = 0; top < rows; top += FL_BAND_ROWS)
        for (size_t column = 0; column < columns; column++)
            for (size_t lane = 0; lane < FL_BAND_ROWS; lane++)
                out[column * out_stride + top + lane] = in[(top + lane) * in_stride + column];
}

static void store_float16_plain(void *out, const float *in, size_t count) {
    for (size_t i = 0; i < count; i++)
        ((uint16_t *)out)[i] = fl_float16_from_float(in[i]);
}

const fl_sample_kernels fl_sample_kernels_plain = {
    FL_SAMPLE_LOOPS,
    .transpose = transpose_plain,
    .store_float16 = store_float16_plain,
};
