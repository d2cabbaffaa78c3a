/* The JPEG codec. libjpeg-turbo always reads the header. It also produces RGBA pixels, with the
 * Huffman decoders of coefficients.h in place of its own where the file allows. Planes are produced
 * by planes.c, without libjpeg-turbo. */
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

/* This must follow jpeglib.h, whose settings decide how the messages are numbered. */
#include <jerror.h>

#include "base/numbers.h"
#include "image/codecs/codec.h"
#include "image/jpeg/memory.h"
#include "image/jpeg/planes.h"
#include "image/jpeg/units.h"

enum {
    /* Chroma is interpolated from neighbouring samples. A crop needs this many extra pixels on each
     * side to equal the same part of the whole image. */
    CROP_MARGIN = 2,
    /* libjpeg upsamples differently when a row has fewer than three chroma samples. */
    MIN_CROP_WIDTH = 6,
    ROWS_AT_ONCE = 4, /* libjpeg returns no more rows than this in one call. */
    /* Encoders write about ten scans. Each scan costs a pass over the image, however few bytes it
     * has. */
    MAX_SCANS = 500,
};

typedef struct decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    fl_error *error;
    fl_status status;
    int64_t charged;
    fl_jpeg_memory coefficients;
    fl_jpeg_units units;
} decoder;

static _Noreturn void escape_with(j_common_ptr jpeg, fl_status status) {
    decoder *self = jpeg->client_data;
    self->status = status;
    longjmp(self->escape, 1);
}

static _Noreturn void on_error(j_common_ptr jpeg) {
    fl_error *error = ((decoder *)jpeg->client_data)->error;
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        escape_with(jpeg, FL_OUT_OF_MEMORY(error));
    char cause[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, cause);
    escape_with(jpeg, FL_DAMAGED(error, "JPEG", cause));
}

/* After these warnings libjpeg would make pixels up, so they are errors here. Its other warnings
 * are harmless. */
static void on_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    bool invents_pixels = code == JWRN_HIT_MARKER || code == JWRN_JPEG_EOF ||
                          code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC;
#ifdef D_ARITH_CODING_SUPPORTED
    invents_pixels |= code == JWRN_ARITH_BAD_CODE;
#endif
    if (level < 0 && invents_pixels)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    decoder *self = jpeg->client_data;
    if (self->jpeg.input_scan_number > MAX_SCANS)
        escape_with(jpeg, FL_FAIL(self->error, FL_ERROR_DATA, "the JPEG has more than %d scans",
                                  MAX_SCANS));
}

static jvirt_barray_ptr on_array(j_common_ptr jpeg, int pool, boolean zeroed, JDIMENSION columns,
                                 JDIMENSION rows, JDIMENSION rows_at_once) {
    decoder *self = jpeg->client_data;
    jvirt_barray_ptr array;
    fl_status status = fl_jpeg_memory_add(&self->coefficients, columns, rows, &array, self->error);
    if (status != FL_OK)
        escape_with(jpeg, status);
    return array;
}

/* The inks are stored inverted, as Photoshop writes them and Pillow assumes. */
static void cmyk_to_rgba(uint8_t *pixels, int64_t count) {
    for (uint8_t *pixel = pixels; pixel < pixels + count * FL_PIXEL_BYTES;
         pixel += FL_PIXEL_BYTES) {
        for (int channel = 0; channel < 3; channel++)
            pixel[channel] = (uint8_t)((pixel[channel] * pixel[3] + 127) / 255);
        pixel[3] = 255;
    }
}

static fl_region crop_columns(struct jpeg_decompress_struct *jpeg, fl_region wanted) {
    int64_t left = fl_max(wanted.x - CROP_MARGIN, 0);
    int64_t right = fl_max(wanted.x + wanted.width + CROP_MARGIN, left + MIN_CROP_WIDTH);
    right = fl_min(right, jpeg->output_width);
    left = fl_max(fl_min(left, right - MIN_CROP_WIDTH), 0);
    JDIMENSION x = (JDIMENSION)left, width = (JDIMENSION)(right - left);
    jpeg_crop_scanline(jpeg, &x, &width);
    return (fl_region){x, wanted.y, width, wanted.height};
}

/* The first members of libjpeg's Huffman decoder, which have not changed since libjpeg 6b. The
 * whole struct is in jpegint.h, which most distributions do not install. */
struct jpeg_entropy_decoder {
    void (*start_pass)(j_decompress_ptr jpeg);
    boolean (*decode_mcu)(j_decompress_ptr jpeg, JBLOCKROW *blocks);
};

static boolean on_unit(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
    fl_jpeg_units_next(&((decoder *)jpeg->client_data)->units, blocks);
    return TRUE;
}

static void start_libjpeg(struct jpeg_decompress_struct *jpeg, int shrink) {
    jpeg->out_color_space = jpeg->num_components == 4 ? JCS_CMYK : JCS_EXT_RGBA;
    jpeg->scale_num = 1;
    jpeg->scale_denom = (unsigned)shrink;
    jpeg_start_decompress(jpeg);
}

/* Starts libjpeg, with our Huffman decoder in place of its own. If the file must be left to
 * libjpeg's decoder, this still starts libjpeg, and returns FL_DECLINED. */
static fl_status start_with_units(decoder *self, fl_bytes file, const fl_decode_request *request) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    /* Starting supplies the standard Huffman tables that Motion JPEG leaves out, so it comes first.
     * But for a progressive JPEG, starting would decode every scan. */
    bool starts_first = !jpeg->progressive_mode;
    if (starts_first)
        start_libjpeg(jpeg, request->shrink);
    fl_status status = fl_jpeg_units_open(&self->units, jpeg, file, request, self->error);
    if (!starts_first && status == FL_OK)
        fl_jpeg_units_hide_progression(&self->units, jpeg);
    if (!starts_first && (status == FL_OK || status == FL_DECLINED))
        start_libjpeg(jpeg, request->shrink);
    if (status == FL_OK)
        jpeg->entropy->decode_mcu = on_unit;
    return status;
}

static void read_rows(struct jpeg_decompress_struct *jpeg, fl_region held, const fl_pixels *out) {
    if (held.y > 0)
        jpeg_skip_scanlines(jpeg, (JDIMENSION)held.y);
    for (int64_t done = 0; done < held.height;) {
        JSAMPROW rows[ROWS_AT_ONCE];
        int64_t count = fl_min(ROWS_AT_ONCE, held.height - done);
        for (int64_t i = 0; i < count; i++)
            rows[i] = out->buffer->data + (size_t)(done + i) * out->stride;
        int64_t got = jpeg_read_scanlines(jpeg, rows, (JDIMENSION)count);
        if (got == 0)
            ERREXIT(jpeg, JERR_INPUT_EOF);
        for (int64_t i = 0; i < got && i < count && jpeg->out_color_space == JCS_CMYK; i++)
            cmyk_to_rgba(rows[i], held.width);
        done += got;
    }
}

static fl_status make_pixels(decoder *self, const fl_image *image, const fl_decode_request *request,
                             fl_pixels *out) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    if (jpeg_has_multiple_scans(jpeg))
        jpeg->progress = &self->progress;
    jpeg->mem->request_virt_barray = on_array;
    jpeg->mem->access_virt_barray = fl_jpeg_memory_rows;
    /* libjpeg allocates its tables and some rows itself. */
    int64_t memory = 32 * FL_KIB + image->width * jpeg->num_components * 32;
    FL_TRY(fl_budget_charge(request->budget, memory, self->error));
    self->charged = memory;

    fl_status status = start_with_units(self, (fl_bytes){image->data, image->size}, request);
    if (status != FL_OK && status != FL_DECLINED)
        return status;
    fl_region held = crop_columns(jpeg, request->region);
    FL_TRY(fl_pixels_create(out, held, request->region, request->budget, self->error));
    if (status == FL_OK)
        FL_TRY(fl_jpeg_units_start(&self->units, jpeg, held, request, self->error));
    read_rows(jpeg, held, out);
    return FL_OK;
}

/* Returns false unless the image is grey, or is YCbCr with 4:4:4, 4:2:2, 4:4:0 or 4:2:0 chroma
 * subsampling. */
static bool describe_frame(const struct jpeg_decompress_struct *jpeg, fl_jpeg_frame *out) {
    bool is_grey = jpeg->jpeg_color_space == JCS_GRAYSCALE;
    const jpeg_component_info *luma = jpeg->comp_info;
    *out = (fl_jpeg_frame){
        .width = jpeg->image_width,
        .height = jpeg->image_height,
        .components = jpeg->num_components,
        .shifts = {is_grey ? 0 : luma->h_samp_factor - 1, is_grey ? 0 : luma->v_samp_factor - 1}};
    bool is_usual = is_grey || (jpeg->jpeg_color_space == JCS_YCbCr && out->shifts[0] <= 1 &&
                                out->shifts[1] <= 1);
    for (int i = 0; is_usual && i < out->components; i++) {
        int table = luma[i].quant_tbl_no;
        is_usual = table < NUM_QUANT_TBLS && jpeg->quant_tbl_ptrs[table] &&
                   (i == 0 || luma[i].h_samp_factor * luma[i].v_samp_factor == 1);
        out->steps[i] = is_usual ? jpeg->quant_tbl_ptrs[table]->quantval : NULL;
    }
    return is_usual;
}

static fl_status make_planes(decoder *self, const fl_image *image, const fl_decode_request *request,
                             fl_strip_sink *sink) {
    fl_jpeg_frame frame;
    fl_scan_layout layout;
    if (!describe_frame(&self->jpeg, &frame) ||
        !fl_jpeg_describe_scan(&self->jpeg, (fl_bytes){image->data, image->size}, &layout))
        return FL_DECLINED;
    layout.transposes = true;
    return fl_jpeg_decode_planes(&layout, &frame, request, sink, self->error);
}

/* This is a separate function so that no local variable changes between setjmp and longjmp. */
static void decode_or_escape(decoder *self, const fl_image *image, const fl_decode_request *request,
                             fl_pixels *pixels, fl_strip_sink *planes) {
    if (setjmp(self->escape) != 0)
        return;
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, image->data, image->size);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->image_width != image->width || jpeg->image_height != image->height)
        self->status = FL_DAMAGED(self->error, "JPEG", "it gives two different sizes");
    else
        self->status = pixels ? make_pixels(self, image, request, pixels)
                              : make_planes(self, image, request, planes);
}

/* Decodes to `pixels` or to `planes`, whichever is not NULL. */
static fl_status decode(const fl_image *image, const fl_decode_request *request, fl_pixels *pixels,
                        fl_strip_sink *planes, fl_error *error) {
    decoder self = {.error = error,
                    .coefficients.budget = request->budget,
                    .progress.progress_monitor = on_progress};
    self.jpeg.client_data = &self;
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = on_error;
    self.errors.emit_message = on_message;
    decode_or_escape(&self, image, request, pixels, planes);
    jpeg_destroy_decompress(&self.jpeg);
    fl_jpeg_memory_free(&self.coefficients);
    fl_jpeg_units_close(&self.units);
    fl_budget_refund(request->budget, self.charged);
    return self.status;
}

static fl_status decode_pixels(const fl_image *image, const fl_decode_request *request,
                               fl_pixels *out, fl_error *error) {
    return decode(image, request, out, NULL, error);
}

static fl_status decode_planes(const fl_image *image, const fl_decode_request *request,
                               fl_strip_sink *sink, fl_error *error) {
    return decode(image, request, NULL, sink, error);
}

const fl_codec fl_jpeg_codec = {
    .inspect = fl_jpeg_inspect, .decode = decode_pixels, .decode_planes = decode_planes};
