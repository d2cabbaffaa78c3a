/* The codec for a JPEG that lacks its end marker. It decodes a copy that has the marker.
 *
 * Such a file is whole if its last MCU can be decoded. Trailing zeros complicate that. They may be
 * the end of the data, padding after the data, or the part of a preallocated file that was never
 * written. Zeros are valid Huffman codes, so the last case would decode to made-up pixels. Zeros
 * therefore count as data only if the data then ends exactly where an encoder would have ended it.
 * Each question about where the data ends costs one trial decode. */
#include <string.h>

#include "image/codecs/codec.h"

static const uint8_t end_marker[] = {0xff, 0xd9};

typedef struct repair {
    const fl_image *original;
    fl_image image; /* Its bytes are in `copy`. */
    fl_buffer *copy;
    fl_budget *budget;
    fl_status status; /* The first failure that is not the file's fault. */
    fl_error *error;
} repair;

/* Makes the copy the first `size` bytes of the file, followed by the end marker. */
static void cut_at(repair *self, size_t size) {
    memcpy(self->copy->data, self->original->data, size);
    memcpy(self->copy->data + size, end_marker, sizeof end_marker);
    self->image.size = size + sizeof end_marker;
}

static bool has_last_pixel(repair *self) {
    if (self->status != FL_OK)
        return false;
    fl_decode_request request = {.region = {self->image.width - 1, self->image.height - 1, 1, 1},
                                 .shrink = 1,
                                 .budget = self->budget};
    fl_pixels pixels = {0};
    fl_status status = fl_jpeg_codec.decode(&self->image, &request, &pixels, self->error);
    fl_buffer_release(pixels.buffer);
    if (status != FL_ERROR_DATA)
        self->status = status;
    return status == FL_OK;
}

static bool is_enough(repair *self, size_t size) {
    cut_at(self, size);
    return has_last_pixel(self);
}

/* An encoder fills the last byte with ones, so data that ends in a zero byte uses all of that byte.
 * Setting the last bit then leaves the last Huffman code unfinished. */
static bool needs_last_bit(repair *self, size_t size) {
    cut_at(self, size);
    self->copy->data[size - 1] |= 1;
    return !has_last_pixel(self);
}

/* Returns the size of the file without its padding, or 0 if the file lacks pixels. */
static size_t find_end(repair *self) {
    size_t size = self->original->size, zeros_at = size;
    while (self->original->data[zeros_at - 1] == 0)
        zeros_at--;
    if (is_enough(self, zeros_at))
        return zeros_at;
    if (zeros_at == size)
        return 0;
    /* With the standard tables, an MCU of flat colour ends in one zero byte. */
    if (size > zeros_at + 1 && is_enough(self, zeros_at + 1))
        return needs_last_bit(self, zeros_at + 1) ? zeros_at + 1 : 0;
    /* With optimised tables it may end in many, which are believed only if they end the file. */
    return is_enough(self, size) && !is_enough(self, size - 1) ? size : 0;
}

/* The caller releases self->copy, even after a failure. */
static fl_status mend(repair *self, const fl_image *image, fl_budget *budget, fl_error *error) {
    *self = (repair){.original = image, .image = *image, .budget = budget, .error = error};
    FL_TRY(
        fl_buffer_create(budget, (int64_t)(image->size + sizeof end_marker), &self->copy, error));
    self->image.data = self->copy->data;
    size_t size = find_end(self);
    FL_TRY(self->status);
    if (size == 0)
        return FL_TRUNCATED(error, "JPEG");
    cut_at(self, size);
    return FL_OK;
}

static fl_status decode_pixels(const fl_image *image, const fl_decode_request *request,
                               fl_pixels *out, fl_error *error) {
    repair self;
    fl_status status = mend(&self, image, request->budget, error);
    if (status == FL_OK)
        status = fl_jpeg_codec.decode(&self.image, request, out, error);
    fl_buffer_release(self.copy);
    return status;
}

static fl_status decode_planes(const fl_image *image, const fl_decode_request *request,
                               fl_strip_sink *sink, fl_error *error) {
    repair self;
    fl_status status = mend(&self, image, request->budget, error);
    if (status == FL_OK)
        status = fl_jpeg_codec.decode_planes(&self.image, request, sink, error);
    fl_buffer_release(self.copy);
    return status;
}

const fl_codec fl_unterminated_jpeg_codec = {.decode = decode_pixels,
                                             .decode_planes = decode_planes};
