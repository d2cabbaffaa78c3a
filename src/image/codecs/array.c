/* Presents an array of decoded pixels through the codec interface. */
#include <string.h>

#include "image/codecs/codec.h"

static void interleave_row(uint8_t *out, const fl_image *image, int64_t x, int64_t y,
                           int64_t width) {
    int64_t pixel_step = image->channels_last ? image->channels : 1;
    int64_t channel_step = image->channels_last ? 1 : image->width * image->height;
    const uint8_t *in = image->data + (y * image->width + x) * pixel_step;
    if (pixel_step == FL_PIXEL_BYTES) {
        memcpy(out, in, (size_t)width * FL_PIXEL_BYTES);
        return;
    }
    if (image->channels == 1)
        channel_step = 0;
    for (int64_t i = 0; i < width; i++, in += pixel_step, out += FL_PIXEL_BYTES) {
        out[0] = in[0];
        out[1] = in[channel_step];
        out[2] = in[2 * channel_step];
        out[3] = image->channels == 4 ? in[3 * channel_step] : 255;
    }
}

static fl_status decode_array(const fl_image *image, const fl_decode_request *request,
                              fl_pixels *out, fl_error *error) {
    fl_region region = request->region;
    FL_TRY(fl_pixels_create(out, region, region, request->budget, error));
    for (int64_t y = 0; y < region.height; y++)
        interleave_row(out->data + (size_t)y * out->stride, image, region.x, region.y + y,
                       region.width);
    return FL_OK;
}

static fl_status lend_planes(const fl_image *image, const fl_decode_request *request,
                             fl_strip_sink *sink, fl_error *error) {
    fl_strip whole = {.rows = {{0, request->region.height}, {0, request->region.height}}};
    for (int64_t plane = 0; plane < 3; plane++) {
        int64_t row = plane * image->height + request->region.y;
        whole.data[plane] = image->data + row * image->width + request->region.x;
        whole.strides[plane] = (size_t)image->width;
    }
    sink->take(sink, &whole);
    return FL_OK;
}

static const fl_codec array_codec = {.decode = decode_array, .decode_planes = lend_planes};

bool fl_image_is_array(const fl_image *image) { return image->codec == &array_codec; }

fl_image fl_image_from_array(const void *data, fl_dtype dtype, int64_t width, int64_t height,
                             int channels, bool channels_last) {
    return (fl_image){
        .codec = &array_codec,
        .data = data,
        .size = (size_t)(width * height * channels * fl_dtype_size(dtype)),
        .width = width,
        .height = height,
        .orientation = 1,
        .max_shrink = 1,
        .channels = channels,
        .channels_last = channels_last,
        .stored = {.dtype = dtype, .channels = channels, .model = FL_MODEL_OTHER},
        .planar = {.count = channels == 3 && !channels_last ? 3 : 0, .is_rgb = true},
    };
}
