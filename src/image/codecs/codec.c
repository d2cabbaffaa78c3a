#include "image/codecs/codec.h"

#include <math.h>
#include <string.h>

#include "base/input_limits.h"
#include "base/numbers.h"

typedef struct signature {
    size_t offset, length;
    const char *bytes;
    const fl_codec *codec;
    const char *description; /* Names a format that has no codec, for the error message. */
} signature;

#define AT(offset, literal) offset, sizeof(literal) - 1, literal

static const signature signatures[] = {
    {AT(0, "\xff\xd8\xff"), &fl_jpeg_codec, NULL},
    {AT(0, "\x89PNG\r\n\x1a\n"), &fl_png_codec, NULL},
    {AT(8, "WEBP"), &fl_webp_codec, NULL},
    {AT(0, "BM"), &fl_bmp_codec, NULL},
    {AT(0, "GIF8"), &fl_gif_codec, NULL},
    {AT(0, "II*\0"), &fl_tiff_codec, NULL},
    {AT(0, "MM\0*"), &fl_tiff_codec, NULL},
    {AT(0, "II+\0"), &fl_tiff_codec, NULL},
    {AT(0, "MM\0+"), &fl_tiff_codec, NULL},
    {AT(0, "P1"), &fl_netpbm_codec, NULL},
    {AT(0, "P2"), &fl_netpbm_codec, NULL},
    {AT(0, "P3"), &fl_netpbm_codec, NULL},
    {AT(0, "P4"), &fl_netpbm_codec, NULL},
    {AT(0, "P5"), &fl_netpbm_codec, NULL},
    {AT(0, "P6"), &fl_netpbm_codec, NULL},
    {AT(4, "ftypavi"), &fl_avif_codec, NULL},
    {AT(4, "ftyphe"), NULL, "a HEIC"},
    {AT(4, "ftypmif"), NULL, "a HEIF"},
    {AT(4, "ftyp"), NULL, "an MP4 or QuickTime video, which DecodeVideo reads"},
    {AT(4, "jP  "), NULL, "a JPEG 2000"},
    {AT(0, "\xff\x4f\xff\x51"), NULL, "a JPEG 2000"},
    {AT(4, "JXL "), NULL, "a JPEG XL"},
    {AT(0, "\xff\x0a"), NULL, "a JPEG XL"},
    {AT(0, "8BPS"), NULL, "a Photoshop PSD"},
    {AT(0, "\0\0\1\0"), NULL, "an ICO"},
    {AT(0, "\x76\x2f\x31\x01"), NULL, "an OpenEXR"},
    {AT(128, "DICM"), NULL, "a DICOM"},
    {AT(0, "%PDF"), NULL, "a PDF"},
    {AT(0, "PK\3\4"), NULL, "a ZIP archive"},
    {AT(0, "\x1f\x8b"), NULL, "a gzip archive"},
    {AT(0, "\x93NUMPY"), NULL, "a NumPy array, which DecodeNpy reads"},
    {AT(0, "version https://git-lfs"), NULL, "a Git LFS pointer"},
    {AT(0, "<svg"), NULL, "an SVG"},
    {AT(0, "<"), NULL, "an HTML or XML page"},
};

static const signature *recognise(const uint8_t *data, size_t size) {
    for (const signature *known = signatures; known < signatures + FL_COUNT(signatures); known++)
        if (size >= known->offset + known->length &&
            memcmp(data + known->offset, known->bytes, known->length) == 0)
            return known;
    return NULL;
}

fl_status fl_image_check_size(const char *verb, int64_t width, int64_t height, fl_error *error) {
    fl_status status = fl_min(width, height) < 1 || fl_max(width, height) > FL_LONGEST_SIDE
                           ? FL_FAIL(error, FL_ERROR_DATA, "a side must have from 1 to %lld pixels",
                                     (long long)FL_LONGEST_SIDE)
                           : fl_limit_check(FL_LIMIT_PIXELS, width * height, "that", error);
    if (status != FL_OK)
        fl_error_prefix(error, "the image %s %lldx%lld", verb, (long long)width, (long long)height);
    return status;
}

fl_status fl_image_open(fl_image *image, const void *data, size_t size, fl_error *error) {
    if (size == 0)
        return FL_FAIL(error, FL_ERROR_DATA, "the file is empty");
    const signature *format = recognise(data, size);
    if (!format || !format->codec)
        return FL_FAIL(
            error, FL_ERROR_DATA,
            "this is %s; Feedline decodes JPEG, PNG, WebP, BMP, TIFF, PPM, PGM, PBM, GIF and AVIF",
            format ? format->description : "in an unknown format");
    *image = (fl_image){
        .codec = format->codec, .data = data, .size = size, .orientation = 1, .max_shrink = 1};
    FL_TRY(format->codec->inspect(image, error));
    return fl_image_check_size("is", image->width, image->height, error);
}

void fl_pixels_keep_channels(const fl_pixels *pixels, fl_region region, int channels) {
    for (size_t y = 0; channels < FL_PIXEL_BYTES && y < (size_t)region.height; y++) {
        uint8_t *row = pixels->data + y * pixels->stride;
        for (int64_t x = 1; x < region.width; x++)
            for (int channel = 0; channel < channels; channel++)
                row[x * channels + channel] = row[x * FL_PIXEL_BYTES + channel];
    }
}

fl_status fl_image_decode_samples(const fl_image *image, const fl_decode_request *request,
                                  fl_pixels *out, fl_error *error) {
    if (image->codec->decode_samples)
        return image->codec->decode_samples(image, request, out, error);
    FL_TRY(image->codec->decode(image, request, out, error));
    fl_pixels_keep_channels(out, request->region, image->stored.channels);
    return FL_OK;
}

fl_colour_matrix fl_colour_matrix_for(double red, double blue, bool is_full_range) {
    double chroma = (is_full_range ? 1 : 255.0 / 224) * (1 << 13), green = 1 - red - blue;
    double to_red = 2 * (1 - red) * chroma, to_blue = 2 * (1 - blue) * chroma;
    return (fl_colour_matrix){
        .black = is_full_range ? 0 : 16,
        .luma = (int16_t)lrint((is_full_range ? 1 : 255.0 / 219) * (1 << 14)),
        .red_from_cr = (int16_t)lrint(to_red),
        .green_from_cb = (int16_t)lrint(-to_blue * blue / green),
        .green_from_cr = (int16_t)lrint(-to_red * red / green),
        .blue_from_cb = (int16_t)lrint(to_blue),
    };
}

fl_status fl_samples_create(fl_pixels *out, fl_region held, fl_region wanted, int64_t pixel_size,
                            fl_budget *budget, fl_error *error) {
    int64_t stride = fl_round_up(held.width * pixel_size, FL_ALIGNMENT);
    FL_TRY(fl_buffer_create(budget, fl_size_product(stride, held.height), &out->buffer, error));
    out->stride = (size_t)stride;
    out->data = out->buffer->data + (wanted.y - held.y) * stride + (wanted.x - held.x) * pixel_size;
    return FL_OK;
}

fl_status fl_pixels_create(fl_pixels *out, fl_region held, fl_region wanted, fl_budget *budget,
                           fl_error *error) {
    return fl_samples_create(out, held, wanted, FL_PIXEL_BYTES, budget, error);
}
