/* One pass of the inverse DCT, over eight vectors. Every tier shares this source.
 *
 * Before including this file, a tier defines the type `vector` and four functions on it: add,
 * subtract, halve and multiply. `multiply` takes a constant with 15 fractional bits, and rounds. */
#pragma once

#include "kernels/jpeg/jpeg.h"

static inline __attribute__((always_inline)) void transform_pass(vector v[8]) {
    vector sum = add(v[0], v[4]), difference = subtract(v[0], v[4]);
    vector outer = add(v[2], multiply(v[6], FL_TAN_2));
    vector inner = subtract(multiply(v[2], FL_TAN_2), v[6]);
    vector even[4] = {add(sum, outer), add(difference, inner), subtract(difference, inner),
                      subtract(sum, outer)};

    vector a = add(v[1], multiply(v[7], FL_TAN_1)), b = subtract(multiply(v[1], FL_TAN_1), v[7]);
    vector c = add(v[3], multiply(v[5], FL_TAN_3)), d = subtract(v[5], multiply(v[3], FL_TAN_3));
    vector p = multiply(subtract(a, c), FL_COS_4), q = multiply(subtract(b, d), FL_COS_4);
    vector odd[4] = {add(a, c), add(p, q), subtract(p, q), add(b, d)};
    for (int i = 0; i < 4; i++) {
        v[i] = add(even[i], odd[i]);
        v[7 - i] = subtract(even[i], odd[i]);
    }
}

/* Averages each group of `shrink` vectors, and leaves the results in the first 8 / shrink
 * vectors. */
static inline __attribute__((always_inline)) void average(vector v[8], int shrink) {
    for (size_t count = 4; count * (size_t)shrink >= 8; count /= 2)
        for (size_t i = 0; i < count; i++)
            v[i] = add(halve(v[2 * i]), halve(v[2 * i + 1]));
}
