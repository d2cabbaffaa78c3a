/* Parses floating-point numbers with the fast_float library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These parse `size` bytes, with `point` as the decimal mark. The result is correctly rounded, and
 * does not depend on the locale. They return false unless the whole text is one number. */
bool fl_parse_float64(const char *text, size_t size, char point, double *out);
bool fl_parse_float32(const char *text, size_t size, char point, float *out);

#ifdef __cplusplus
}
#endif
