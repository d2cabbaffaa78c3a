#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/augment.h"
#include "kernels/jpeg/jpeg.h"
#include "kernels/kernels.h"
#include "kernels/png/png.h"
#include "kernels/progressive/progressive.h"
#include "kernels/samples/samples.h"
#include "kernels/tables/fields.h"
#include "kernels/tables/stripes.h"

#ifdef FL_HAVE_AVX2
#include <cpuid.h>

static bool has_avx2(void) {
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
           __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C) && (c & bit_MOVBE) &&
           __get_cpuid(0x80000001, &a, &b, &c, &d) && (c & bit_LZCNT);
}

/* Requiring VBMI2 also rules out the CPUs that lower their clock speed for 512-bit vectors. */
static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512vbmi") &&
           __builtin_cpu_supports("avx512vbmi2");
}
#endif

unsigned fl_cpu_tiers(void) {
#ifdef FL_HAVE_AVX2
    if (!has_avx2())
        return FL_TIER_SSE2;
    return FL_TIER_SSE2 | FL_TIER_AVX2 | (has_avx512() ? FL_TIER_AVX512 : 0);
#elif defined FL_HAVE_NEON
    return FL_TIER_NEON;
#else
    return 0;
#endif
}

fl_kernels fl_kernels_for(unsigned tiers) {
    fl_kernels kernels = fl_kernels_plain;
#ifdef FL_HAVE_AVX2
    if (tiers & FL_TIER_SSE2)
        fl_kernels_add_sse2(&kernels);
    if (tiers & FL_TIER_AVX2)
        fl_kernels_add_avx2(&kernels);
    if (tiers & FL_TIER_AVX512)
        fl_kernels_add_avx512(&kernels);
#endif
#ifdef FL_HAVE_NEON
    if (tiers & FL_TIER_NEON)
        fl_kernels_add_neon(&kernels);
#endif
    return kernels;
}

fl_field_kernels fl_field_kernels_for(unsigned tiers) {
    fl_field_kernels kernels = fl_field_kernels_plain;
#ifdef FL_HAVE_AVX2
    if (tiers & FL_TIER_AVX2)
        fl_field_kernels_add_avx2(&kernels);
    if (tiers & FL_TIER_AVX512)
        fl_field_kernels_add_avx512(&kernels);
#endif
    return kernels;
}

const fl_stripe_kernels *fl_stripe_kernels_for(unsigned tiers) {
#ifdef FL_HAVE_AVX2
    if (tiers & FL_TIER_AVX512)
        return &fl_stripe_kernels_avx512;
    if (tiers & FL_TIER_AVX2)
        return &fl_stripe_kernels_avx2;
#endif
#ifdef FL_HAVE_NEON
    if (tiers & FL_TIER_NEON)
        return &fl_stripe_kernels_neon;
#endif
    return &fl_stripe_kernels_plain;
}

fl_jpeg_kernels fl_jpeg_kernels_for(unsigned tiers) {
    fl_jpeg_kernels kernels = fl_jpeg_kernels_plain;
#ifdef FL_HAVE_AVX2
    if (tiers & FL_TIER_SSE2)
        fl_jpeg_kernels_add_sse2(&kernels);
    if (tiers & FL_TIER_AVX2)
        fl_jpeg_kernels_add_avx2(&kernels);
    if (tiers & FL_TIER_AVX512)
        fl_jpeg_kernels_add_avx512(&kernels);
#endif
#ifdef FL_HAVE_NEON
    if (tiers & FL_TIER_NEON)
        fl_jpeg_kernels_add_neon(&kernels);
#endif
    return kernels;
}

fl_band_kernels fl_band_kernels_for(unsigned tiers) {
    fl_band_kernels kernels = fl_band_kernels_plain;
#ifdef FL_HAVE_AVX2
    if (tiers & FL_TIER_AVX2)
        return fl_band_kernels_avx2;
    if (tiers & FL_TIER_SSE2)
        fl_band_kernels_add_sse2(&kernels);
#endif
#ifdef FL_HAVE_NEON
    if (tiers & FL_TIER_NEON)
        return fl_band_kernels_neon;
#endif
    return kernels;
}

fl_augment_kernels fl_augment_kernels_for(unsigned tiers) {
#ifdef FL_HAVE_AVX2
    if (tiers & FL_TIER_AVX512)
        return fl_augment_kernels_avx512;
    if (tiers & FL_TIER_AVX2)
        return fl_augment_kernels_avx2;
#endif
    return fl_augment_kernels_plain;
}

const fl_sample_kernels *fl_sample_kernels_for(unsigned tiers) {
#ifdef FL_HAVE_AVX2
    if (tiers & FL_TIER_AVX2)
        return &fl_sample_kernels_avx2;
#endif
    return &fl_sample_kernels_plain;
}

const fl_png_kernels *fl_png_kernels_for(unsigned tiers) {
#ifdef FL_HAVE_AVX2
    if (tiers & FL_TIER_AVX2)
        return &fl_png_kernels_avx2;
#endif
#ifdef FL_HAVE_NEON
    if (tiers & FL_TIER_NEON)
        return &fl_png_kernels_neon;
#endif
    return &fl_png_kernels_plain;
}

static unsigned best_tiers;
static fl_augment_kernels best_augment;
static fl_jpeg_kernels best_jpeg;
static fl_kernels best;
static pthread_once_t best_once = PTHREAD_ONCE_INIT;

static void choose_best(void) {
    const char *choice = getenv("FEEDLINE_CPU");
    best_tiers =
        choice && strcmp(choice, "plain") == 0 ? fl_cpu_tiers() & FL_TIER_SSE2 : fl_cpu_tiers();
    best = fl_kernels_for(best_tiers);
    best_augment = fl_augment_kernels_for(best_tiers);
    best_jpeg = fl_jpeg_kernels_for(best_tiers);
}

unsigned fl_best_tiers(void) {
    pthread_once(&best_once, choose_best);
    return best_tiers;
}

const fl_jpeg_kernels *fl_best_jpeg_kernels(void) {
    pthread_once(&best_once, choose_best);
    return &best_jpeg;
}

const fl_augment_kernels *fl_best_augment_kernels(void) {
    pthread_once(&best_once, choose_best);
    return &best_augment;
}

const fl_kernels *fl_best_kernels(void) {
    pthread_once(&best_once, choose_best);
    return &best;
}
