/* The C interface to fast_float. */
#include "formats/common/real.h"

#include <fast_float/fast_float.h>

/* Releases of fast_float disagree on whether an out-of-range number is an error, but agree on its
 * value. Such a number is therefore accepted. */
template <typename Real> static bool parse(const char *text, size_t size, char point, Real *out) {
    fast_float::parse_options options{fast_float::chars_format::general, point};
    auto result = fast_float::from_chars_advanced(text, text + size, *out, options);
    return result.ec != std::errc::invalid_argument && result.ptr == text + size;
}

bool fl_parse_float64(const char *text, size_t size, char point, double *out) {
    return parse(text, size, point, out);
}

bool fl_parse_float32(const char *text, size_t size, char point, float *out) {
    return parse(text, size, point, out);
}
