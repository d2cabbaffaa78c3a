#include <string.h>

#include "base/bytes.h"
#include "image/codecs/codec.h"

enum { HEADER_SIZE = 8, ENTRY_SIZE = 12, TAG_ORIENTATION = 0x0112, TYPE_SHORT = 3, TYPE_LONG = 4 };

static uint32_t load16(const uint8_t *at, bool big_endian) {
    return big_endian ? fl_load_be16(at) : fl_load_le16(at);
}

static uint32_t load32(const uint8_t *at, bool big_endian) {
    return big_endian ? fl_load_be32(at) : fl_load_le32(at);
}

static int orientation_in_entry(const uint8_t *entry, bool big_endian) {
    uint32_t type = load16(entry + 2, big_endian);
    if (type != TYPE_SHORT && type != TYPE_LONG)
        return 1;
    uint32_t value = (type == TYPE_SHORT ? load16 : load32)(entry + 8, big_endian);
    return value >= 1 && value <= 8 ? (int)value : 1;
}

int fl_exif_orientation(const uint8_t *data, size_t size) {
    /* JPEG requires this prefix; PNG and WebP forbid it, but writers leave it in. */
    if (size >= 6 && memcmp(data, "Exif\0", 5) == 0) {
        data += 6;
        size -= 6;
    }
    if (size < HEADER_SIZE || (memcmp(data, "MM", 2) != 0 && memcmp(data, "II", 2) != 0))
        return 1;
    bool big_endian = data[0] == 'M';
    size_t directory = load32(data + 4, big_endian);
    if (directory > size - 2)
        return 1;
    size_t at = directory + 2;
    for (uint32_t left = load16(data + directory, big_endian); left > 0 && size - at >= ENTRY_SIZE;
         left--, at += ENTRY_SIZE)
        if (load16(data + at, big_endian) == TAG_ORIENTATION)
            return orientation_in_entry(data + at, big_endian);
    return 1;
}
