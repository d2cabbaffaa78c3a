#include "image/jpeg/segments.h"

static bool stands_alone(uint8_t code) {
    return code <= 1 || (code >= FL_JPEG_FIRST_RESTART && code <= FL_JPEG_START_OF_IMAGE);
}

const uint8_t *fl_jpeg_find_marker(const uint8_t *at, const uint8_t *end) {
    for (; end - at >= 2 && (at = memchr(at, 0xff, (size_t)(end - at - 1))); at++)
        if (at[1] != 0xff && !stands_alone(at[1]))
            return at;
    return NULL;
}

bool fl_jpeg_next_segment(const uint8_t **cursor, const uint8_t *end, fl_jpeg_segment *out) {
    const uint8_t *at = fl_jpeg_find_marker(*cursor, end);
    if (!at || end - at < 4 || at[1] == FL_JPEG_END_OF_IMAGE)
        return false;
    size_t length = fl_load_be16(at + 2);
    *out = (fl_jpeg_segment){at[1], at + 4, length < 2 ? 0 : length - 2};
    if (out->size > (size_t)(end - out->data))
        return false;
    *cursor = out->data + out->size;
    return true;
}
