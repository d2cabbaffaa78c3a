#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/kernels.h"

#ifdef FL_HAVE_AVX2
#include <cpuid.h>
#endif

unsigned fl_cpu_tiers(void) {
#ifdef FL_HAVE_AVX2
    unsigned a, b, c, d;
    if (__builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C))
        return FL_TIER_AVX2;
#endif
    return 0;
}

fl_kernels fl_kernels_for(unsigned tiers) {
    fl_kernels kernels = fl_kernels_plain;
#ifdef FL_HAVE_AVX2
    if (tiers & FL_TIER_AVX2)
        fl_kernels_add_avx2(&kernels);
#endif
    return kernels;
}

static fl_kernels best;
static pthread_once_t best_once = PTHREAD_ONCE_INIT;

static void choose_best(void) {
    const char *choice = getenv("FEEDLINE_CPU");
    best = fl_kernels_for(choice && strcmp(choice, "plain") == 0 ? 0 : fl_cpu_tiers());
}

const fl_kernels *fl_best_kernels(void) {
    pthread_once(&best_once, choose_best);
    return &best;
}
