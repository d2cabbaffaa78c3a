#include "jpeg_check.h"

#include <setjmp.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "image/canvas/canvas.h"
#include "image/jpeg/units.h"

#include <jerror.h>
#include <jpegint.h>

#define NEED(is_so) ((is_so) ? (void)0 : (fprintf(stderr, "Not so: %s\n", #is_so), abort()))

enum { MOST_PIXELS = 1 << 24 };

typedef struct reference {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    fl_bytes rest;
    jmp_buf escape;
    bool is_damaged;
    fl_scan_layout layout;
    JBLOCK *blocks; /* by unit */
    int64_t units_seen;
} reference;

static _Noreturn void escape(j_common_ptr jpeg) { longjmp(((reference *)jpeg)->escape, 1); }

static void note_warning(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 &&
        (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        escape(jpeg);
}

/* A little at a time, since libjpeg's fast path, for a full buffer, does not report a bad code. */
static boolean give_bytes(j_decompress_ptr jpeg) {
    reference *self = (reference *)jpeg;
    if (self->rest.size == 0)
        self->rest = (fl_bytes){(const uint8_t *)"\xff\xd9", 2};
    self->source.bytes_in_buffer = (size_t)fl_min((int64_t)self->rest.size, 256);
    self->source.next_input_byte = fl_bytes_take(&self->rest, self->source.bytes_in_buffer);
    return TRUE;
}

static void decode_units(reference *self) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    self->rest = (fl_bytes){jpeg->src->next_input_byte, jpeg->src->bytes_in_buffer};
    self->source = (struct jpeg_source_mgr){.fill_input_buffer = give_bytes,
                                            .resync_to_restart = jpeg_resync_to_restart};
    jpeg->src = &self->source;
    const fl_scan_layout *layout = &self->layout;
    int64_t units = layout->units_across * layout->units_down;
    self->blocks = calloc((size_t)(units * layout->blocks_in_unit), sizeof(JBLOCK));
    NEED(self->blocks);
    self->is_damaged = true;
    for (int64_t unit = 0; unit < units; unit++) {
        JBLOCKROW blocks[FL_MOST_BLOCKS_IN_UNIT];
        for (int i = 0; i < layout->blocks_in_unit; i++)
            blocks[i] = &self->blocks[unit * layout->blocks_in_unit + i];
        jpeg->entropy->decode_mcu(jpeg, blocks);
    }
    self->is_damaged = false;
}

/* It has blocks if the file is one for us. */
static void run_libjpeg(reference *self, fl_bytes file) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    jpeg->err = jpeg_std_error(&self->errors);
    self->errors.error_exit = escape;
    self->errors.emit_message = note_warning;
    jpeg_create_decompress(jpeg);
    if (setjmp(self->escape) != 0)
        return;
    jpeg_mem_src(jpeg, file.data, file.size);
    jpeg_read_header(jpeg, TRUE);
    if ((int64_t)jpeg->image_width * jpeg->image_height > MOST_PIXELS ||
        !fl_jpeg_describe_scan(jpeg, file, &self->layout))
        return;
    jpeg_start_decompress(jpeg);
    NEED(fl_jpeg_describe_scan(jpeg, file, &self->layout));
    decode_units(self);
}

static void compare_units(void *context, int64_t x, int64_t y, int64_t count,
                          const int16_t *blocks) {
    reference *self = context;
    int64_t size = self->layout.blocks_in_unit;
    NEED(memcmp(blocks, self->blocks[(y * self->layout.units_across + x) * size],
                (size_t)(count * size) * sizeof(JBLOCK)) == 0);
    self->units_seen += count;
}

static void ignore_units(void *context, int64_t x, int64_t y, int64_t count,
                         const int16_t *blocks) {}

static fl_region random_region(int64_t width, int64_t height, fl_random *random) {
    fl_region region = {fl_random_below(random, width), fl_random_below(random, height)};
    region.width = 1 + fl_random_below(random, width - region.x);
    region.height = 1 + fl_random_below(random, height - region.y);
    return region;
}

static fl_status check_scan(reference *self, fl_jpeg_indexes *indexes, fl_random *random) {
    const fl_scan_layout *layout = &self->layout;
    fl_jpeg_scan scan;
    fl_status status =
        fl_jpeg_scan_open(&scan, layout, &(fl_decode_request){.indexes = indexes}, NULL);
    NEED(status == FL_DECLINED || status == (self->is_damaged ? FL_ERROR_DATA : FL_OK));
    if (status == FL_OK) {
        fl_region region = indexes ? random_region(layout->units_across, layout->units_down, random)
                                   : (fl_region){0, 0, layout->units_across, layout->units_down};
        self->units_seen = 0;
        fl_jpeg_scan_decode(&scan, region, compare_units, self);
        NEED(self->units_seen == region.width * region.height);
        for (size_t i = 0; indexes && i < scan.marks->size;
             i += 1 + (size_t)fl_random_below(random, 9))
            scan.marks->data[i] = (uint8_t)fl_random_bits(random);
        if (indexes)
            fl_jpeg_scan_decode(&scan, region, ignore_units, NULL);
    }
    fl_jpeg_scan_close(&scan);
    return status;
}

/* A hash of a resized crop, or of why there is none. */
static uint64_t render(fl_bytes file, fl_jpeg_indexes *indexes, fl_random random) {
    enum { SIDE = 40 };
    fl_image image;
    fl_error error;
    if (fl_image_open(&image, file.data, file.size, NULL) != FL_OK)
        return 0;
    fl_canvas canvas;
    fl_canvas_init(&canvas, &image, NULL);
    canvas.indexes = indexes;
    fl_canvas_crop(&canvas, random_region(fl_canvas_length(&canvas, FL_ACROSS),
                                          fl_canvas_length(&canvas, FL_DOWN), &random));
    fl_canvas_flip(&canvas, (fl_direction)fl_random_below(&random, 2));
    int64_t side = 1 + fl_random_below(&random, fl_random_below(&random, 2) ? SIDE : 4);
    uint8_t pixels[3 * SIDE * SIDE] = {0};
    fl_status status =
        fl_canvas_resize(&canvas, side, side, (fl_filter)fl_random_below(&random, 3), &error);
    if (status == FL_OK)
        status = fl_canvas_render(&canvas, &canvas.format, pixels, &error);
    fl_canvas_free(&canvas);
    return status == FL_OK ? fl_hash_bytes(0, pixels, sizeof pixels)
                           : fl_hash_text(0, error.message);
}

jpeg_verdict check_jpeg(fl_bytes file, fl_kv *kv, fl_random *random) {
    reference *self = calloc(1, sizeof *self);
    NEED(self);
    run_libjpeg(self, file);
    fl_status status = self->blocks ? check_scan(self, NULL, random) : FL_DECLINED;
    fl_jpeg_indexes indexes = {kv};
    for (int visit = 0; self->blocks && visit < 2; visit++)
        NEED(check_scan(self, &indexes, random) == status);
    fl_random crop = {fl_random_bits(random)};
    NEED(!self->blocks || render(file, NULL, crop) == render(file, &indexes, crop));
    jpeg_destroy_decompress(&self->jpeg);
    free(self->blocks);
    free(self);
    return status == FL_DECLINED ? JPEG_NOT_OURS : status == FL_OK ? JPEG_SOUND : JPEG_DAMAGED;
}

static void write_rows(struct jpeg_compress_struct *jpeg, fl_random *random) {
    size_t size = (size_t)jpeg->image_width * (size_t)jpeg->input_components;
    JSAMPROW row = malloc(size);
    NEED(row);
    int64_t noise = INT64_C(1) << fl_random_below(random, 9), slope = fl_random_below(random, 4);
    for (size_t y = 0; y < jpeg->image_height; y++) {
        for (size_t i = 0; i < size; i++)
            row[i] =
                (JSAMPLE)((int64_t)(i / 3 + y * (i % 3)) * slope + fl_random_below(random, noise));
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    free(row);
}

static void keep_quiet(j_common_ptr jpeg) {}

void encode_any_jpeg(fl_vector *out, int longest_side, fl_random *random) {
    static const int samplings[] = {0x11, 0x11, 0x22, 0x22, 0x21, 0x12, 0x41, 0x24};
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    errors.output_message = keep_quiet;
    jpeg_create_compress(&jpeg);
    unsigned char *bytes = NULL;
    unsigned long size = 0;
    jpeg_mem_dest(&jpeg, &bytes, &size);
    jpeg.image_width = 1 + (JDIMENSION)fl_random_below(random, longest_side);
    jpeg.image_height = 1 + (JDIMENSION)fl_random_below(random, longest_side);
    jpeg.input_components = fl_random_below(random, 6) == 0 ? 1 : 3;
    jpeg.in_color_space = jpeg.input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&jpeg);
    if (jpeg.input_components == 3 && fl_random_below(random, 10) == 0)
        jpeg_set_colorspace(&jpeg, JCS_RGB); /* one code for all, so no guess can fall into step */
    jpeg_set_quality(&jpeg, (int)fl_min(1 + fl_random_below(random, 120), 100), FALSE);
    int sampling = samplings[fl_random_below(random, FL_COUNT(samplings))];
    jpeg.comp_info[0].h_samp_factor = sampling >> 4;
    jpeg.comp_info[0].v_samp_factor = sampling & 15;
    jpeg.optimize_coding = (boolean)fl_random_below(random, 2);
    jpeg.restart_interval =
        fl_random_below(random, 3) > 0 ? 0 : (unsigned)(1 + fl_random_below(random, 40));
    jpeg_start_compress(&jpeg, TRUE);
    write_rows(&jpeg, random);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fl_vector_add(out, bytes, size);
    free(bytes);
}
