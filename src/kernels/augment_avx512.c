#include "kernels/augment_loops.h"

const fl_augment_kernels fl_augment_kernels_avx512 = FL_AUGMENT_LOOPS;
