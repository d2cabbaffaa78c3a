/* Presents a decoded video frame as an fl_image, so that the image renderer can draw it. Planes of
 * 8 bits are lent without a copy. Deeper planes are first narrowed to 8 bits. */
#include "base/numbers.h"
#include "video/video.h"

/* `factor` is a fixed-point number with 16 fractional bits. */
static void narrow_row(uint8_t *restrict out, const uint16_t *in, size_t count, uint16_t factor) {
    for (size_t x = 0; x < count; x++) {
        uint32_t level = ((uint32_t)in[x] * factor + (1U << 15)) >> 16;
        out[x] = (uint8_t)(level > UINT8_MAX ? UINT8_MAX : level);
    }
}

/* Limited-range samples and chroma are narrowed by a shift, which keeps black, white and neutral at
 * their standard levels. Full-range samples are scaled so that their maximum becomes 255. */
static uint16_t narrowing_factor(const fl_picture *picture, int plane) {
    bool keeps_top = picture->is_rgb || (plane == 0 && picture->is_full_range);
    return (uint16_t)(keeps_top ? (255 << 16) / ((1 << picture->bits) - 1)
                                : 1 << (24 - picture->bits));
}

static fl_status lend_planes(const fl_image *image, const fl_decode_request *request,
                             fl_strip_sink *sink, fl_error *error) {
    const fl_picture *picture = (const fl_picture *)image->data;
    size_t sample_size = picture->bits > 8 ? 2 : 1;
    int64_t room = request->region.width * request->region.height;
    fl_buffer *narrowed = NULL;
    if (sample_size > 1)
        FL_TRY(fl_buffer_create(request->budget, picture->planes * room, &narrowed, error));
    uint8_t *narrow = narrowed ? narrowed->data : NULL;
    fl_strip whole = {.rows = {{0, request->region.height}, {0, request->chroma.height}}};
    for (int plane = 0; plane < picture->planes; plane++) {
        fl_region region = plane > 0 ? request->chroma : request->region;
        size_t stride = picture->strides[plane], width = (size_t)region.width;
        const uint8_t *first =
            picture->data[plane] + (size_t)region.y * stride + (size_t)region.x * sample_size;
        for (size_t y = 0; narrow && y < (size_t)region.height; y++)
            narrow_row(narrow + y * width, (const uint16_t *)(first + y * stride), width,
                       narrowing_factor(picture, plane));
        whole.data[plane] = narrow ? narrow : first;
        whole.strides[plane] = narrow ? width : stride;
        narrow = narrow ? narrow + room : NULL;
    }
    sink->take(sink, &whole);
    fl_buffer_release(narrowed);
    return FL_OK;
}

fl_image fl_image_from_picture(const fl_picture *picture, int orientation) {
    static const fl_codec codec = {.decode_planes = lend_planes};
    return (fl_image){
        .codec = &codec,
        .data = (const uint8_t *)picture,
        .width = picture->width,
        .height = picture->height,
        .orientation = orientation,
        .max_shrink = 1,
        .planar = {.count = picture->planes,
                   .shifts = {picture->shifts[0], picture->shifts[1]},
                   .is_rgb = picture->is_rgb,
                   .matrix =
                       fl_colour_matrix_for(picture->red, picture->blue, picture->is_full_range)},
    };
}
