#include "image/png/metadata.h"

#include <stdlib.h>
#include <zlib.h>

#include "image/codecs/orientation.h"

/* Pillow refuses text that inflates to more than this. Feedline searches the first part of it. */
#define LONGEST_TEXT FL_MIB
enum { DEFLATE_MOST_RATIO = 1032, RAW_PROFILE_HEADER_LINES = 3 };

/* Consumes a field and the byte that ends it, and returns the field. */
static fl_bytes take_field(fl_bytes *in, uint8_t ending) {
    const uint8_t *end = memchr(in->data, ending, in->size);
    fl_bytes field = {in->data, end ? (size_t)(end - in->data) : in->size};
    fl_bytes_take(in, field.size + (end != NULL));
    return field;
}

/* `rest` is what follows the keyword in a tEXt, zTXt or iTXt chunk. */
static fl_png_text text_after_keyword(const fl_png_chunk *chunk, fl_bytes rest) {
    if (fl_png_chunk_is(chunk, "tEXt"))
        return (fl_png_text){rest, false};
    if (fl_png_chunk_is(chunk, "zTXt")) {
        fl_bytes_take(&rest, 1); /* The compression method. */
        return (fl_png_text){rest, true};
    }
    const uint8_t *compression = fl_bytes_take(&rest, 2);
    take_field(&rest, 0); /* The language. */
    take_field(&rest, 0); /* The translated keyword. */
    return (fl_png_text){rest, compression && *compression};
}

bool fl_png_note_metadata(fl_png_metadata *metadata, const fl_png_chunk *chunk) {
    if (fl_png_chunk_is(chunk, "eXIf")) {
        metadata->exif = (fl_png_text){chunk->data, false};
        return true;
    }
    bool is_plain = fl_png_chunk_is(chunk, "tEXt");
    if (!is_plain && !fl_png_chunk_is(chunk, "zTXt") && !fl_png_chunk_is(chunk, "iTXt"))
        return false;
    fl_bytes rest = chunk->data, keyword = take_field(&rest, 0);
    fl_png_text *text = fl_bytes_are(keyword, "XML:com.adobe.xmp")       ? &metadata->xmp
                        : fl_bytes_are(keyword, "Raw profile type exif") ? &metadata->raw_profile
                        : fl_bytes_are(keyword, "exif") && is_plain      ? &metadata->exif
                                                                         : NULL;
    if (text)
        *text = text_after_keyword(chunk, rest);
    return text != NULL;
}

/* Sets `out` to the plain text, which lives in `*storage` if it had to be inflated. Damaged text
 * gives the part before the damage. The caller frees `*storage`, even after a failure. */
static fl_status expand(fl_png_text text, uint8_t **storage, fl_bytes *out, fl_error *error) {
    *out = text.bytes;
    if (!text.is_compressed || text.bytes.size == 0)
        return FL_OK;
    uLongf size = (uLongf)fl_min((int64_t)text.bytes.size * DEFLATE_MOST_RATIO, LONGEST_TEXT);
    *storage = malloc(size);
    if (!*storage || uncompress(*storage, &size, text.bytes.data, text.bytes.size) == Z_MEM_ERROR)
        return FL_OUT_OF_MEMORY(error);
    *out = (fl_bytes){*storage, size};
    return FL_OK;
}

static int digit_value(uint8_t digit) {
    int letter = (digit | 0x20) - 'a';
    return digit >= '0' && digit <= '9' ? digit - '0'
           : letter >= 0 && letter < 6  ? 10 + letter
                                        : -1;
}

/* Skips the profile's header, and appends the bytes that the digits after it stand for. */
static void decode_raw_profile(fl_bytes text, fl_vector *out) {
    for (int line = 0; line < RAW_PROFILE_HEADER_LINES && text.size > 0; line++)
        take_field(&text, '\n');
    int high = -1;
    for (size_t i = 0; i < text.size; i++) {
        int value = digit_value(text.data[i]);
        if (value < 0)
            continue;
        if (high >= 0)
            fl_vector_add(out, &(uint8_t){(uint8_t)(high << 4 | value)}, 1);
        high = high < 0 ? value : -1;
    }
}

static fl_status read_raw_profile(fl_png_text profile, fl_vector *out, fl_error *error) {
    uint8_t *storage = NULL;
    fl_bytes text;
    fl_status status = expand(profile, &storage, &text, error);
    if (status == FL_OK)
        decode_raw_profile(text, out);
    free(storage);
    return status == FL_OK ? fl_vector_check(out, error) : status;
}

fl_status fl_png_find_orientation(const fl_png_metadata *metadata, int *out, fl_error *error) {
    fl_bytes exif = metadata->exif.bytes, xmp;
    fl_vector profile = {0};
    uint8_t *xmp_storage = NULL;
    fl_status status = expand(metadata->xmp, &xmp_storage, &xmp, error);
    /* An EXIF chunk hides the raw profile, even if the chunk has no orientation. */
    if (status == FL_OK && !exif.data) {
        status = read_raw_profile(metadata->raw_profile, &profile, error);
        exif = (fl_bytes){profile.data, profile.size};
    }
    if (status == FL_OK)
        *out = fl_find_orientation(exif, xmp);
    fl_vector_free(&profile);
    free(xmp_storage);
    return status;
}
