#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Correctly rounded, whatever the locale. False unless all the text is one number. */
bool fl_parse_float64(const char *text, size_t size, char point, double *out);
bool fl_parse_float32(const char *text, size_t size, char point, float *out);

#ifdef __cplusplus
}
#endif
