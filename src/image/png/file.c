#include "image/png/file.h"

#include <libdeflate.h>
#include <png.h>

#include "kernels/png/png.h"

enum { TYPE_SIZE = 4, LOWER_CASE = 0x20 };

/* Consumes a chunk. Returns false unless all of it is there, with its checksum. */
static bool take_whole_chunk(fl_bytes *rest, fl_png_chunk *out) {
    size_t before = rest->size;
    return fl_png_next_chunk(rest, out) &&
           before - rest->size == FL_PNG_CHUNK_HEADER_SIZE + out->data.size + FL_PNG_CHECKSUM_SIZE;
}

static bool is_intact(const fl_png_chunk *chunk) {
    return libdeflate_crc32(0, chunk->type, TYPE_SIZE + chunk->data.size) ==
           fl_load_be32(chunk->data.data + chunk->data.size);
}

/* A decoder may skip a chunk whose type is four letters, of which the first is in lower case and
 * the third in upper case. */
static bool may_be_skipped(const fl_png_chunk *chunk) {
    for (int i = 0; i < TYPE_SIZE; i++)
        if ((chunk->type[i] | LOWER_CASE) < 'a' || (chunk->type[i] | LOWER_CASE) > 'z')
            return false;
    return (chunk->type[0] & LOWER_CASE) && !(chunk->type[2] & LOWER_CASE);
}

static bool is_standard_depth(int type, int depth) {
    bool is_packed = depth == 1 || depth == 2 || depth == 4;
    switch (type) {
    case PNG_COLOR_TYPE_PALETTE: return is_packed || depth == 8;
    case PNG_COLOR_TYPE_GRAY: return is_packed || depth == 8 || depth == 16;
    case PNG_COLOR_TYPE_GRAY_ALPHA:
    case PNG_COLOR_TYPE_RGB:
    case PNG_COLOR_TYPE_RGB_ALPHA: return depth == 8 || depth == 16;
    default: return false;
    }
}

/* fl_png_inspect() has checked the header's type and size. */
static bool read_header(const fl_image *image, const fl_png_chunk *chunk, fl_png_file *out) {
    const uint8_t *header = chunk->data.data;
    int depth = header[8], type = header[9];
    *out = (fl_png_file){.width = image->width,
                         .height = image->height,
                         .depth = depth,
                         .channels = image->stored.channels,
                         .has_palette = type == PNG_COLOR_TYPE_PALETTE};
    return is_intact(chunk) && is_standard_depth(type, depth) &&
           fl_pixel_size(image->stored) <= FL_PNG_LARGEST_PIXEL &&
           header[10] == PNG_COMPRESSION_TYPE_BASE && header[11] == PNG_FILTER_TYPE_BASE &&
           header[12] == PNG_INTERLACE_NONE;
}

/* Takes note of a chunk that comes before the pixels. */
static bool read_early_chunk(const fl_png_chunk *chunk, fl_png_file *file) {
    size_t size = chunk->data.size;
    if (fl_png_chunk_is(chunk, "PLTE")) {
        bool is_expected = file->has_palette && !file->colours.data;
        file->colours = chunk->data;
        return is_expected && size % 3 == 0 && size / 3 <= 1U << file->depth && is_intact(chunk);
    }
    if (fl_png_chunk_is(chunk, "tRNS")) {
        bool is_first = !file->alphas.data;
        file->alphas = chunk->data;
        return is_first && size > 0 && size <= file->colours.size / 3 && is_intact(chunk);
    }
    return may_be_skipped(chunk);
}

static bool starts_with_pixels(fl_bytes rest) {
    fl_png_chunk chunk;
    return fl_png_next_chunk(&rest, &chunk) && fl_png_chunk_is(&chunk, "IDAT");
}

bool fl_png_file_read(const fl_image *image, fl_png_file *out) {
    fl_bytes rest = fl_png_chunks(image);
    fl_png_chunk chunk;
    if (!take_whole_chunk(&rest, &chunk) || !read_header(image, &chunk, out))
        return false;
    while (!starts_with_pixels(rest))
        if (!take_whole_chunk(&rest, &chunk) || !read_early_chunk(&chunk, out))
            return false;
    out->pixel_chunks = rest;
    for (; starts_with_pixels(rest); out->stream_size += chunk.data.size)
        if (!take_whole_chunk(&rest, &chunk) || !is_intact(&chunk))
            return false;
    out->pixel_chunks.size -= rest.size;
    return !out->has_palette || out->colours.size > 0;
}
