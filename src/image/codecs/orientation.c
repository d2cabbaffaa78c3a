#include "image/codecs/orientation.h"

#include "base/numbers.h"

enum { NO_TAG = 0, UPRIGHT = 1, LAST_ORIENTATION = 8 };
enum { HEADER_SIZE = 8, ENTRY_SIZE = 12, INLINE_SIZE = 4, TAG_ORIENTATION = 0x0112 };

/* Pillow does not take bytes or text for a number. */
typedef enum value_kind { NOT_A_NUMBER, UNSIGNED, SIGNED, REAL } value_kind;

typedef struct tiff_type {
    value_kind kind;
    uint8_t size; /* The bytes in one value, or 0 for a type that Pillow skips. */
    bool is_fraction;
} tiff_type;

static const tiff_type types[] = {
    [1] = {NOT_A_NUMBER, 1},   /* BYTE */
    [2] = {NOT_A_NUMBER, 1},   /* ASCII */
    [3] = {UNSIGNED, 2},       /* SHORT, which is what the standard asks for */
    [4] = {UNSIGNED, 4},       /* LONG */
    [5] = {UNSIGNED, 8, true}, /* RATIONAL */
    [6] = {SIGNED, 1},         /* SBYTE */
    [7] = {NOT_A_NUMBER, 1},   /* UNDEFINED */
    [8] = {SIGNED, 2},         /* SSHORT */
    [9] = {SIGNED, 4},         /* SLONG */
    [10] = {SIGNED, 8, true},  /* SRATIONAL */
    [11] = {REAL, 4},          /* FLOAT */
    [12] = {REAL, 8},          /* DOUBLE */
    [13] = {UNSIGNED, 4},      /* IFD */
    [16] = {UNSIGNED, 8},      /* LONG8 */
};

/* An EXIF block is a small TIFF file. Its first byte gives the byte order. */
static uint64_t load(fl_bytes tiff, size_t offset, size_t size) {
    uint64_t bits = 0;
    for (size_t i = 0; i < size; i++)
        bits = bits << 8 | tiff.data[offset + (tiff.data[0] == 'M' ? i : size - 1 - i)];
    return bits;
}

static double load_number(fl_bytes tiff, size_t offset, value_kind kind, size_t size) {
    union {
        uint64_t bits;
        double real;
    } wide = {load(tiff, offset, size)};
    union {
        uint32_t bits;
        float real;
    } narrow = {(uint32_t)wide.bits};
    switch (kind) {
    case UNSIGNED: return (double)wide.bits;
    case SIGNED: return (double)wide.bits - (double)(wide.bits >> (8 * size - 1) << 8 * size);
    case REAL: return size == sizeof narrow ? narrow.real : wide.real;
    default: return 0;
    }
}

static int orientation_in_value(fl_bytes tiff, size_t offset, tiff_type type) {
    size_t size = type.is_fraction ? type.size / 2 : type.size;
    double numerator = load_number(tiff, offset, type.kind, size);
    double denominator = type.is_fraction ? load_number(tiff, offset + size, type.kind, size) : 1;
    for (int orientation = UPRIGHT; orientation <= LAST_ORIENTATION; orientation++)
        if (numerator == orientation * denominator)
            return orientation;
    return UPRIGHT;
}

static int orientation_in_directory(fl_bytes tiff, size_t directory) {
    uint64_t outside = 0; /* The total size of the values that are too large for their entries. */
    size_t entry = directory + 2;
    for (uint64_t left = load(tiff, directory, 2); left > 0 && tiff.size - entry >= ENTRY_SIZE;
         left--, entry += ENTRY_SIZE) {
        uint64_t code = load(tiff, entry + 2, 2);
        tiff_type type = code < FL_COUNT(types) ? types[code] : (tiff_type){0};
        uint64_t size = load(tiff, entry + 4, 4) * type.size, offset = entry + 8;
        if (size > INLINE_SIZE) {
            offset = load(tiff, offset, 4);
            outside += size;
            /* Pillow skips values that cannot all fit in the block. It gives up on the directory at
             * a value that could fit, but lies beyond the end. */
            if (outside > tiff.size)
                continue;
            if (offset + size > tiff.size)
                break;
        }
        if (size > 0 && load(tiff, entry, 2) == TAG_ORIENTATION)
            return orientation_in_value(tiff, offset, type);
    }
    return NO_TAG;
}

static bool has_tiff_header(fl_bytes tiff) {
    /* The last three break the standard, but Pillow accepts them. */
    static const char *const starts[] = {"II*\0", "MM\0*", "II\0*", "MM*\0", "MM\0+"};
    for (size_t i = 0; tiff.size >= HEADER_SIZE && i < FL_COUNT(starts); i++)
        if (memcmp(tiff.data, starts[i], 4) == 0)
            return true;
    return false;
}

static int orientation_in_exif(fl_bytes exif) {
    /* JPEG requires this prefix. PNG and WebP forbid it, but writers leave it in or repeat it. */
    while (exif.size >= 6 && memcmp(exif.data, "Exif\0\0", 6) == 0)
        fl_bytes_take(&exif, 6);
    if (exif.size == 0)
        return NO_TAG;
    if (!has_tiff_header(exif))
        return UPRIGHT;
    uint64_t directory = load(exif, 4, 4);
    return directory <= exif.size - 2 ? orientation_in_directory(exif, directory) : NO_TAG;
}

/* XMP is XML, in which the orientation is either an attribute or an element. */
static int orientation_in_xmp(fl_bytes xmp) {
    static const char name[] = "tiff:Orientation";
    const uint8_t *found;
    while (xmp.size > 0 && (found = memmem(xmp.data, xmp.size, name, strlen(name)))) {
        fl_bytes_take(&xmp, (size_t)(found - xmp.data) + strlen(name));
        size_t digit = xmp.size > 2 && memcmp(xmp.data, "=\"", 2) == 0 ? 2
                       : xmp.size > 1 && xmp.data[0] == '>'            ? 1
                                                                       : 0;
        int value = digit > 0 ? xmp.data[digit] - '0' : -1;
        if (value >= 0 && value <= 9)
            return value >= UPRIGHT && value <= LAST_ORIENTATION ? value : UPRIGHT;
    }
    return UPRIGHT;
}

int fl_find_orientation(fl_bytes exif, fl_bytes xmp) {
    int orientation = orientation_in_exif(exif);
    return orientation == NO_TAG ? orientation_in_xmp(xmp) : orientation;
}
