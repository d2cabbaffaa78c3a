/* Checks each tier of each kernel against plain C, on random input whose lengths straddle the
 * vector widths. Inputs are allocated exactly, so a sanitizer sees an over-read. `--time` times
 * them. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "image/codec.h"
#include "kernels/half.h"
#include "kernels/kernels.h"
#include "support.h"

enum { GUARD = 64, OUTPUT = 8192, TIMED_LENGTH = 224 };

typedef struct trial {
    size_t length, taps, channels, offset;
    uint8_t *in;
    int16_t *weights;
    int32_t *starts;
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

static void down(const fl_kernels *k, uint8_t *out, const trial *t) {
    k->resize_down(out, t->in, t->length * 4, t->weights, t->taps, t->length * 4);
}
static void across(const fl_kernels *k, uint8_t *out, const trial *t) {
    k->resize_across(out, t->in, t->starts, t->weights, groups(t), whole_blocks(t));
}
static void split(const fl_kernels *k, uint8_t *out, const trial *t) {
    k->split_channels(out, t->length + 5, t->in, t->channels, t->length);
}
static void pack(const fl_kernels *k, uint8_t *out, const trial *t) {
    k->pack_channels(out, t->in, t->channels, t->length);
}
static void merge(const fl_kernels *k, uint8_t *out, const trial *t) {
    const uint8_t *in = t->in;
    size_t n = t->length;
    k->merge_channels(out, (const uint8_t *[]){in, in + n, in + 2 * n, in + 3 * n}, n);
}
static void convert(const fl_kernels *k, uint8_t *out, const trial *t) {
    fl_colour_matrix matrix = fl_colour_matrix_for(0.2627, 0.0593, t->taps % 2);
    size_t n = t->length;
    k->convert_colour(out, n + 5, (const uint8_t *[]){t->in, t->in + n, t->in + 3 * n}, &matrix, n);
}
static void to_float32(const fl_kernels *k, uint8_t *out, const trial *t) {
    k->scale_to_float32(out, t->in, t->length, &t->scaling);
}
static void to_float16(const fl_kernels *k, uint8_t *out, const trial *t) {
    k->scale_to_float16(out, t->in, t->length, &t->scaling);
}
static void to_bfloat16(const fl_kernels *k, uint8_t *out, const trial *t) {
    k->scale_to_bfloat16(out, t->in, t->length, &t->scaling);
}

static const struct kernel {
    const char *name;
    void (*call)(const fl_kernels *, uint8_t *, const trial *);
    size_t (*input_size)(const trial *);
} kernels[] = {
    {"resize_down", down, down_input},
    {"resize_across", across, across_input},
    {"split_channels", split, pixel_input},
    {"pack_channels", pack, pixel_input},
    {"merge_channels", merge, pixel_input},
    {"convert_colour", convert, pixel_input},
    {"scale_to_float32", to_float32, byte_input},
    {"scale_to_float16", to_float16, byte_input},
    {"scale_to_bfloat16", to_bfloat16, byte_input},
};

static void *random_bytes(size_t size, fl_random *random) {
    uint8_t *bytes = malloc(size);
    if (!bytes)
        abort();
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)fl_random_bits(random);
    return bytes;
}

static void fill_trial(trial *t, const struct kernel *kernel, fl_random *random) {
    t->in = random_bytes(kernel->input_size(t), random);
    size_t weights = whole_blocks(t) * groups(t) * FL_TAP_GROUP;
    t->weights = test_calloc(weights, sizeof *t->weights);
    for (size_t i = 0; i < weights; i++) /* some sums fall outside 0 to 255, as bicubic ones do */
        t->weights[i] = (int16_t)((fl_random_below(random, 40000) - 8000) / (int64_t)t->taps);
    t->starts = test_calloc(whole_blocks(t), sizeof *t->starts);
    for (size_t i = 0; i < whole_blocks(t); i++)
        t->starts[i] = (int32_t)fl_random_below(random, (int64_t)t->length);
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
    test_free(t->weights);
    test_free(t->starts);
}

static _Alignas(64) uint8_t outputs[2][GUARD + OUTPUT + GUARD];

static void every_tier_equals_plain_c(void **state) {
    if (fl_cpu_tiers() == 0)
        skip();
    fl_random random = seeded_random();
    fl_kernels tiers[2] = {fl_kernels_plain, fl_kernels_for(fl_cpu_tiers())};
    for (const struct kernel *kernel = kernels; kernel < kernels + FL_COUNT(kernels); kernel++) {
        for (size_t round = 0; round < 1200; round++) {
            trial t = {.length = round % 300 + 1, .taps = (size_t)fl_random_below(&random, 13) + 1};
            t.channels = (size_t[]){1, 3, 4}[fl_random_below(&random, 3)];
            t.offset = round % 600 < 300 ? 0 : 4 * (size_t)fl_random_below(&random, 16);
            fill_trial(&t, kernel, &random);
            memset(outputs, 0xa5, sizeof outputs);
            for (int tier = 0; tier < 2; tier++) {
                kernel->call(&tiers[tier], outputs[tier] + GUARD + t.offset, &t);
                tiers[tier].finish_stores();
            }
            free_trial(&t);
            if (memcmp(outputs[0], outputs[1], sizeof outputs[0]) != 0)
                fail_msg("%s differs at length %zu with %zu taps", kernel->name, t.length, t.taps);
        }
    }
}

static void halves_survive_a_round_trip(void **state) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        float half = fl_float_from_float16((uint16_t)bits),
              brain = fl_float_from_bfloat16((uint16_t)bits);
        assert_true(half != half || fl_float16_from_float(half) == bits);
        assert_true(brain != brain || fl_bfloat16_from_float(brain) == bits);
    }
    assert_true(fl_float_from_float16(0x3c00) == 1.0F);
    assert_true(fl_float_from_float16(1) == 0x1p-24F);
}

static void time_kernels(void) {
    enum { CALLS = 20000 };
    fl_random random = seeded_random();
    fl_kernels tiers[2] = {fl_kernels_plain, fl_kernels_for(fl_cpu_tiers())};
    printf("ns for a row of %d %12s %8s\n", TIMED_LENGTH, "plain", "best");
    for (const struct kernel *kernel = kernels; kernel < kernels + FL_COUNT(kernels); kernel++) {
        trial t = {.length = TIMED_LENGTH, .taps = 3, .channels = 3};
        fill_trial(&t, kernel, &random);
        printf("%-23s", kernel->name);
        for (int tier = 0; tier < 2; tier++) {
            int64_t start = fl_now();
            for (int call = 0; call < CALLS; call++)
                kernel->call(&tiers[tier], outputs[0], &t);
            printf(" %8.0f", (double)(fl_now() - start) / CALLS);
        }
        putchar('\n');
        free_trial(&t);
    }
}

int main(int count, char **words) {
    if (count > 1 && strcmp(words[1], "--time") == 0) {
        time_kernels();
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tier_equals_plain_c),
        cmocka_unit_test(halves_survive_a_round_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
