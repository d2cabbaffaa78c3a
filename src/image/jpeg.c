/* JPEG through libjpeg-turbo. Blocks above and beside the region are only stepped over, and those
 * below it are not looked at. */
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

/* After jpeglib.h, whose settings decide how the messages are numbered. */
#include <jerror.h>

/* libjpeg's stages are replaceable, where the header that describes them is installed. */
#if __has_include(<jpegint.h>)
#include <jpegint.h>
#define CAN_REPLACE_HUFFMAN
#endif

#include "base/numbers.h"
#include "image/codec.h"
#include "image/jpeg_memory.h"
#include "image/jpeg_scan.h"

enum {
    /* Chroma is interpolated from its neighbours, so a crop needs this much on either side to equal
     * the same part of the whole. */
    CROP_MARGIN = 2,
    /* Below three chroma samples a row, libjpeg turns to another way of upsampling. */
    MIN_CROP_WIDTH = 6,
    ROWS_AT_ONCE = 4, /* libjpeg gives no more in one call */
    /* Encoders write about ten. Each costs a pass over the image, however few bytes it has. */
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
    fl_buffer *scan; /* holds an fl_jpeg_scan, if that has taken over from libjpeg's */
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

/* After these warnings libjpeg makes pixels up. The others are about harmless untidiness. */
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

#ifdef CAN_REPLACE_HUFFMAN
static boolean on_unit(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
    decoder *self = jpeg->client_data;
    const char *fault = fl_jpeg_scan_next((fl_jpeg_scan *)self->scan->data, (int16_t **)blocks);
    if (fault)
        escape_with((j_common_ptr)jpeg, FL_DAMAGED(self->error, "JPEG", fault));
    return TRUE;
}

static fl_huffman_code code_of(const JHUFF_TBL *table) {
    return (fl_huffman_code){table->bits + 1, table->huffval};
}

/* libjpeg has checked the tables by now, and supplied those that Motion JPEG leaves out. */
static fl_status replace_huffman(decoder *self, fl_region held, const fl_decode_request *request) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    if (jpeg->arith_code || jpeg_has_multiple_scans(jpeg))
        return FL_OK;
    int64_t unit_width =
        DCTSIZE / request->shrink * (jpeg->comps_in_scan > 1 ? jpeg->max_h_samp_factor : 1);
    fl_scan_layout layout = {
        .data = jpeg->src->next_input_byte,
        .size = jpeg->src->bytes_in_buffer,
        .restart_interval = jpeg->restart_interval,
        .units_in_row = jpeg->MCUs_per_row,
        .first_wanted = held.x / unit_width,
        .last_wanted = (held.x + held.width - 1) / unit_width,
        .blocks_in_unit = jpeg->blocks_in_MCU,
    };
    for (int i = 0; i < jpeg->blocks_in_MCU; i++) {
        int component = layout.components[i] = jpeg->MCU_membership[i];
        layout.dc[component] =
            code_of(jpeg->dc_huff_tbl_ptrs[jpeg->cur_comp_info[component]->dc_tbl_no]);
        layout.ac[component] =
            code_of(jpeg->ac_huff_tbl_ptrs[jpeg->cur_comp_info[component]->ac_tbl_no]);
    }
    FL_TRY(fl_jpeg_scan_create(&layout, request->budget, &self->scan, self->error));
    jpeg->entropy->decode_mcu = on_unit;
    return FL_OK;
}
#endif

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

static fl_status decode_region(decoder *self, const fl_image *image,
                               const fl_decode_request *request, fl_pixels *out) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, image->data, image->size);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->image_width != image->width || jpeg->image_height != image->height)
        return FL_DAMAGED(self->error, "JPEG", "it gives two different sizes");
    if (jpeg_has_multiple_scans(jpeg))
        jpeg->progress = &self->progress;
    jpeg->mem->request_virt_barray = on_array;
    jpeg->mem->access_virt_barray = fl_jpeg_memory_rows;
    /* libjpeg allocates its tables and some rows itself. */
    int64_t memory = 32 * FL_KIB + image->width * jpeg->num_components * 32;
    FL_TRY(fl_budget_charge(request->budget, memory, self->error));
    self->charged = memory;

    jpeg->out_color_space = jpeg->num_components == 4 ? JCS_CMYK : JCS_EXT_RGBA;
    jpeg->scale_num = 1;
    jpeg->scale_denom = (unsigned)request->shrink;
    jpeg_start_decompress(jpeg);
    fl_region held = crop_columns(jpeg, request->region);
    FL_TRY(fl_pixels_create(out, held, request->region, request->budget, self->error));
#ifdef CAN_REPLACE_HUFFMAN
    FL_TRY(replace_huffman(self, held, request));
#endif
    read_rows(jpeg, held, out);
    return FL_OK;
}

/* A function of its own, so that the jump finds no local variable that has changed. */
static void decode_or_escape(decoder *self, const fl_image *image, const fl_decode_request *request,
                             fl_pixels *out) {
    if (setjmp(self->escape) == 0)
        self->status = decode_region(self, image, request, out);
}

static fl_status decode_jpeg(const fl_image *image, const fl_decode_request *request,
                             fl_pixels *out, fl_error *error) {
    decoder self = {.error = error,
                    .coefficients.budget = request->budget,
                    .progress.progress_monitor = on_progress};
    self.jpeg.client_data = &self;
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = on_error;
    self.errors.emit_message = on_message;
    decode_or_escape(&self, image, request, out);
    jpeg_destroy_decompress(&self.jpeg);
    fl_jpeg_memory_free(&self.coefficients);
    fl_buffer_release(self.scan);
    fl_budget_refund(request->budget, self.charged);
    return self.status;
}

const fl_codec fl_jpeg_codec = {fl_jpeg_inspect, decode_jpeg};
