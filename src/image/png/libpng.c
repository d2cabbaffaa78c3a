/* Like Pillow's, these RGBA pixels keep the high byte of 16-bit colour. Every row is decoded,
 * because the checksums come last. */
#include "image/png/libpng.h"

#include <png.h>
#include <string.h>

#include "base/bytes.h"
#include "image/codecs/depth.h"

typedef struct decoder {
    png_structp png;
    png_infop info;
    const uint8_t *at, *end;
    bool gives_samples;      /* If false, the decoder gives RGBA pixels. */
    fl_sample_census census; /* It stays empty unless the image has 16 bits. */
    fl_error *error;
    fl_status status;
} decoder;

static _Noreturn void on_error(png_structp png, png_const_charp cause) {
    decoder *self = png_get_error_ptr(png);
    self->status = strstr(cause, "memory") ? FL_OUT_OF_MEMORY(self->error)
                                           : FL_DAMAGED(self->error, "PNG", cause);
    png_longjmp(png, 1);
}

/* libpng only warns of a wrong checksum that it reads after the last row. */
static void on_warning(png_structp png, png_const_charp cause) {
    if (strstr(cause, "incorrect data check"))
        on_error(png, cause);
}

static void read_bytes(png_structp png, png_bytep into, size_t size) {
    decoder *self = png_get_io_ptr(png);
    if (size > (size_t)(self->end - self->at))
        png_error(png, "it ends too soon");
    memcpy(into, self->at, size);
    self->at += size;
}

/* Counts a row of big-endian 16-bit RGBA, and turns it into 8-bit RGBA in place. */
static void reduce_row(png_structp png, png_row_infop row, png_bytep pixels) {
    fl_sample_census *census = png_get_user_transform_ptr(png);
    for (size_t x = 0; x < row->width && !fl_census_is_sound(census); x++)
        for (size_t channel = 0; channel < 3; channel++)
            fl_census_count(census, fl_load_be16(pixels + 2 * (x * FL_PIXEL_BYTES + channel)));
    for (size_t i = 0; i < (size_t)row->width * FL_PIXEL_BYTES; i++)
        pixels[i] = pixels[2 * i];
}

static void ask_for_rgba(decoder *self) {
    png_set_expand(self->png);
    png_set_gray_to_rgb(self->png);
    png_set_add_alpha(self->png, UINT16_MAX, PNG_FILLER_AFTER);
    if (png_get_bit_depth(self->png, self->info) == 16) {
        png_set_read_user_transform_fn(self->png, reduce_row);
        png_set_user_transform_info(self->png, &self->census, 8, FL_PIXEL_BYTES);
    }
}

/* Reads the header and sets libpng's output format. Returns the number of interlace passes. */
static int ask_for_pixels(decoder *self) {
    png_set_read_fn(self->png, self, read_bytes);
    png_set_user_limits(self->png, FL_LONGEST_SIDE, FL_LONGEST_SIDE);
    /* Some encoders state too small a window. libdeflate and Pillow do not mind. */
    png_set_option(self->png, PNG_MAXIMUM_INFLATE_WINDOW, PNG_OPTION_ON);
    /* Profiles and text are of no use here, and can be large or broken. */
    png_set_keep_unknown_chunks(self->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(self->png, self->info);
    if (self->gives_samples) {
        png_set_packing(self->png);
        png_set_swap(self->png);
    } else {
        ask_for_rgba(self);
    }
    int passes = png_set_interlace_handling(self->png);
    png_read_update_info(self->png, self->info);
    return passes;
}

static void decode_or_escape(decoder *self, int64_t height, fl_region held, const fl_pixels *out) {
    if (setjmp(png_jmpbuf(self->png)) != 0)
        return;
    for (int passes = ask_for_pixels(self); passes > 0; passes--) {
        for (int64_t y = 0; y < height; y++) {
            bool kept = y >= held.y && y < held.y + held.height;
            png_read_row(self->png,
                         kept ? out->buffer->data + (size_t)(y - held.y) * out->stride : NULL,
                         NULL);
        }
    }
}

static fl_region rows_of(const fl_image *image, fl_region region) {
    return (fl_region){0, region.y, image->width, region.height};
}

static fl_status decode_rows(const fl_image *image, const fl_decode_request *request,
                             bool gives_samples, fl_pixels *out, fl_error *error) {
    int64_t working_memory = 65536 + image->width * 16; /* zlib's window and two 16-bit rows */
    FL_TRY(fl_budget_charge(request->budget, working_memory, error));

    decoder self = {.at = image->data,
                    .end = image->data + image->size,
                    .gives_samples = gives_samples,
                    .error = error};
    self.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &self, on_error, on_warning);
    self.info = self.png ? png_create_info_struct(self.png) : NULL;
    if (self.info)
        decode_or_escape(&self, image->height, rows_of(image, request->region), out);
    else
        self.status = FL_OUT_OF_MEMORY(error);
    out->warning = fl_census_warning(&self.census);
    png_destroy_read_struct(&self.png, &self.info, NULL);
    fl_budget_refund(request->budget, working_memory);
    return self.status;
}

fl_status fl_libpng_decode(const fl_image *image, const fl_decode_request *request, fl_pixels *out,
                           fl_error *error) {
    fl_region held = rows_of(image, request->region);
    FL_TRY(fl_pixels_create(out, held, request->region, request->budget, error));
    return decode_rows(image, request, false, out, error);
}

fl_status fl_libpng_decode_samples(const fl_image *image, const fl_decode_request *request,
                                   fl_pixels *out, fl_error *error) {
    FL_TRY(fl_samples_create(out, rows_of(image, request->region), request->region,
                             fl_pixel_size(image->stored), request->budget, error));
    return decode_rows(image, request, true, out, error);
}
