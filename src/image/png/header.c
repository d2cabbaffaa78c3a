/* Reads a PNG's size and orientation. Every chunk is visited, because metadata may follow the
 * pixels. */
#include <png.h>

#include "image/png/metadata.h"

enum { HEADER_SIZE = 13 };

/* libpng refuses a depth or a colour type that the standard lacks, once it decodes. */
static fl_sample_format stored_format(int depth, int type) {
    fl_dtype dtype = depth == 16 ? FL_UINT16 : FL_UINT8;
    if (type == PNG_COLOR_TYPE_PALETTE)
        return (fl_sample_format){dtype, 1, FL_MODEL_OTHER};
    int colours = type & PNG_COLOR_MASK_COLOR ? 3 : 1;
    return fl_plain_samples(dtype, type & PNG_COLOR_MASK_ALPHA ? colours + 1 : colours);
}

static fl_status read_header(fl_image *image, fl_bytes *rest, fl_error *error) {
    fl_png_chunk chunk;
    if (!fl_png_next_chunk(rest, &chunk) || chunk.is_cut)
        return FL_TRUNCATED(error, "PNG");
    if (fl_png_chunk_is(&chunk, "CgBI"))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "this is Apple's CgBI variant of PNG, which Feedline does not decode");
    if (!fl_png_chunk_is(&chunk, "IHDR") || chunk.data.size != HEADER_SIZE)
        return FL_DAMAGED(error, "PNG", "it does not begin with a header");
    const uint8_t *header = chunk.data.data;
    image->width = fl_load_be32(header);
    image->height = fl_load_be32(header + 4);
    image->stored = stored_format(header[8], header[9]);
    return FL_OK;
}

fl_status fl_png_inspect(fl_image *image, fl_error *error) {
    fl_bytes rest = fl_png_chunks(image);
    FL_TRY(read_header(image, &rest, error));
    fl_png_metadata metadata = {0};
    bool has_pixels = false;
    for (fl_png_chunk chunk; fl_png_next_chunk(&rest, &chunk);) {
        /* In an animation, the first image ends where the next frame begins. */
        if (fl_png_chunk_is(&chunk, "IEND") || (has_pixels && fl_png_chunk_is(&chunk, "fcTL")))
            return fl_png_find_orientation(&metadata, &image->orientation, error);
        has_pixels |= fl_png_chunk_is(&chunk, "IDAT");
        /* The lost part of such a chunk may have held the orientation. */
        if (fl_png_note_metadata(&metadata, &chunk) && chunk.is_cut)
            return FL_TRUNCATED(error, "PNG");
    }
    if (!has_pixels)
        return FL_TRUNCATED(error, "PNG");
    image->codec = &fl_unterminated_png_codec;
    return fl_png_find_orientation(&metadata, &image->orientation, error);
}
