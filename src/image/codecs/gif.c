/* The GIF codec, which uses giflib. An animation gives its first frame. The whole of that frame is
 * decoded, because LZW can be read only from its start. */
#include <gif_lib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/numbers.h"
#include "image/codecs/colouring.h"

typedef struct reader {
    GifFileType *gif;
    fl_bytes rest;
    bool is_truncated;
    int transparent; /* The transparent index, or NO_TRANSPARENT_COLOR. */
} reader;

static int read_bytes(GifFileType *gif, GifByteType *into, int size) {
    reader *self = gif->UserData;
    const uint8_t *bytes = fl_bytes_take(&self->rest, (size_t)size);
    self->is_truncated |= !bytes;
    if (bytes)
        memcpy(into, bytes, (size_t)size);
    return bytes ? size : 0;
}

static fl_status explain(const reader *self, int code, fl_error *error) {
    if (self->is_truncated)
        return FL_TRUNCATED(error, "GIF");
    if (code == D_GIF_ERR_NOT_ENOUGH_MEM)
        return FL_OUT_OF_MEMORY(error);
    const char *cause = GifErrorString(code);
    return FL_DAMAGED(error, "GIF", cause ? cause : "its header cannot be read");
}

static fl_status check(const reader *self, int result, fl_error *error) {
    return result == GIF_OK ? FL_OK : explain(self, self->gif->Error, error);
}

static fl_status read_extension(reader *self, fl_error *error) {
    int kind;
    GifByteType *block; /* Its first byte is its size. */
    FL_TRY(check(self, DGifGetExtension(self->gif, &kind, &block), error));
    GraphicsControlBlock control;
    if (block && kind == GRAPHICS_EXT_FUNC_CODE &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
        self->transparent = control.TransparentColor;
    while (block)
        FL_TRY(check(self, DGifGetExtensionNext(self->gif, &block), error));
    return FL_OK;
}

/* Reads up to the first frame's pixels. Call close_reader() afterwards, even after a failure. */
static fl_status open_reader(reader *self, const fl_image *image, fl_error *error) {
    *self = (reader){.rest = {image->data, image->size}, .transparent = NO_TRANSPARENT_COLOR};
    int code = 0;
    self->gif = DGifOpen(self, read_bytes, &code);
    if (!self->gif)
        return explain(self, code, error);
    for (;;) {
        GifRecordType record;
        FL_TRY(check(self, DGifGetRecordType(self->gif, &record), error));
        if (record == IMAGE_DESC_RECORD_TYPE)
            return check(self, DGifGetImageDesc(self->gif), error);
        if (record != EXTENSION_RECORD_TYPE)
            return FL_DAMAGED(error, "GIF", "it has no frame");
        FL_TRY(read_extension(self, error));
    }
}

static void close_reader(const reader *self) { DGifCloseFile(self->gif, NULL); }

/* As in Pillow, the image grows to hold a frame that sticks out of it. */
static fl_status inspect_gif(fl_image *image, fl_error *error) {
    reader self;
    fl_status status = open_reader(&self, image, error);
    if (status == FL_OK) {
        const GifImageDesc *frame = &self.gif->Image;
        image->width = fl_max(self.gif->SWidth, frame->Left + frame->Width);
        image->height = fl_max(self.gif->SHeight, frame->Top + frame->Height);
        image->stored = (fl_sample_format){FL_UINT8, 1, FL_MODEL_OTHER};
    }
    close_reader(&self);
    return status;
}

static fl_status read_indexes(const reader *self, const fl_image *image,
                              const fl_decode_request *request, fl_pixels *out, fl_error *error) {
    /* The first pass is for a frame that is not interlaced, and the others for a frame that is. */
    static const struct {
        int first, step;
    } passes[] = {{0, 1}, {0, 8}, {4, 8}, {2, 4}, {1, 2}};
    fl_region whole = {0, 0, image->width, image->height};
    FL_TRY(fl_samples_create(out, whole, request->region, 1, request->budget, error));
    memset(out->buffer->data, (int)fl_max(self->transparent, 0), out->buffer->size);
    const GifImageDesc *frame = &self->gif->Image;
    for (int pass = frame->Interlace; pass < (frame->Interlace ? 5 : 1); pass++) {
        for (int y = passes[pass].first; y < frame->Height; y += passes[pass].step) {
            uint8_t *row = out->buffer->data + (size_t)(frame->Top + y) * out->stride + frame->Left;
            FL_TRY(check(self, DGifGetLine(self->gif, row, frame->Width), error));
        }
    }
    return FL_OK;
}

static fl_status decode_gif_indexes(const fl_image *image, const fl_decode_request *request,
                                    fl_pixels *out, fl_error *error) {
    reader self;
    fl_status status = open_reader(&self, image, error);
    if (status == FL_OK)
        status = read_indexes(&self, image, request, out, error);
    close_reader(&self);
    return status;
}

/* Without a palette the indexes are greys. Colours that a palette lacks stay black. */
static void read_palette(const reader *self, fl_colouring *colouring) {
    const GifFileType *gif = self->gif;
    const ColorMapObject *map = gif->Image.ColorMap ? gif->Image.ColorMap : gif->SColorMap;
    for (int i = 0; i < 256; i++) {
        if (!map)
            memset(colouring->palette[i], i, 3);
        else if (i < map->ColorCount)
            memcpy(colouring->palette[i], &map->Colors[i], 3);
        colouring->palette[i][3] = i == self->transparent ? 0 : 255;
    }
}

static fl_status decode_gif(const fl_image *image, const fl_decode_request *request, fl_pixels *out,
                            fl_error *error) {
    fl_colouring colouring = {FL_SHOW_PALETTE, FL_UINT8, .channels = 1, .white = UINT8_MAX};
    reader self;
    fl_status status = open_reader(&self, image, error);
    if (status == FL_OK)
        read_palette(&self, &colouring);
    close_reader(&self);
    return status == FL_OK ? fl_decode_and_colour(image, request, &colouring, out, error) : status;
}

const fl_codec fl_gif_codec = {
    .inspect = inspect_gif, .decode = decode_gif, .decode_samples = decode_gif_indexes};
