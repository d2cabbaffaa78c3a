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

static void read_progression(reference *self) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    const fl_scan_layout *layout = &self->layout;
    int64_t units = layout->units_across * layout->units_down;
    /* Each block takes at least a bit. libjpeg would be slow to find that the data is too short. */
    if (units > 8 * (int64_t)layout->file.size)
        return;
    /* A missing quantisation table is no concern of the Huffman stage. */
    for (int i = 0; i < jpeg->num_components; i++)
        jpeg->comp_info[i].quant_tbl_no = 0;
    jpeg->quant_tbl_ptrs[0] = jpeg_alloc_quant_table((j_common_ptr)jpeg);
    JBLOCK *out = self->blocks = calloc((size_t)(units * layout->blocks_in_unit), sizeof(JBLOCK));
    NEED(self->blocks);
    self->is_damaged = true;
    jvirt_barray_ptr *arrays = jpeg_read_coefficients(jpeg);
    for (int64_t unit = 0; unit < units; unit++) {
        for (int i = 0; i < layout->component_count; i++) {
            int across = layout->frame[i].across, down = layout->frame[i].down;
            JBLOCKARRAY rows = jpeg->mem->access_virt_barray(
                (j_common_ptr)jpeg, arrays[i], (JDIMENSION)(unit / layout->units_across * down),
                (JDIMENSION)down, FALSE);
            for (int y = 0; y < down; y++, out += across)
                memcpy(out, rows[y] + unit % layout->units_across * across,
                       (size_t)across * sizeof *out);
        }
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
    if (self->layout.is_progressive) {
        read_progression(self);
        return;
    }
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

static void damage_marks(const fl_jpeg_coefficients *ours, fl_random *random) {
    size_t size = ours->progression ? 0 : ours->scan.marks->size;
    uint8_t *marks =
        ours->progression ? fl_progression_index(ours->progression, &size) : ours->scan.marks->data;
    for (size_t i = 0; i < size; i += 1 + (size_t)fl_random_below(random, 9))
        marks[i] = (uint8_t)fl_random_bits(random);
}

static fl_status check_scan(reference *self, fl_jpeg_indexes *indexes, fl_random *random) {
    const fl_scan_layout *layout = &self->layout;
    fl_jpeg_coefficients ours;
    fl_status status =
        fl_jpeg_coefficients_open(&ours, layout, &(fl_decode_request){.indexes = indexes}, NULL);
    NEED(status == FL_DECLINED || status == (self->is_damaged ? FL_ERROR_DATA : FL_OK));
    if (status == FL_OK) {
        fl_region region = indexes ? random_region(layout->units_across, layout->units_down, random)
                                   : (fl_region){0, 0, layout->units_across, layout->units_down};
        self->units_seen = 0;
        fl_jpeg_coefficients_decode(&ours, region, compare_units, self);
        NEED(self->units_seen == region.width * region.height);
        if (indexes) {
            damage_marks(&ours, random);
            fl_jpeg_coefficients_decode(&ours, region, ignore_units, NULL);
        }
    }
    fl_jpeg_coefficients_close(&ours);
    return status;
}

/* Returns false if libjpeg refuses the file. It must have read the header before. */
static bool matches_rows(reference *self, fl_bytes file, const fl_decode_request *request,
                         const fl_pixels *ours) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    if (setjmp(self->escape) != 0)
        return false;
    jpeg_abort_decompress(jpeg);
    jpeg_mem_src(jpeg, file.data, file.size);
    jpeg_read_header(jpeg, TRUE);
    jpeg->out_color_space = JCS_EXT_RGBA;
    jpeg->scale_denom = (unsigned)request->shrink;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE,
                                             jpeg->output_width * FL_PIXEL_BYTES, 1);
    fl_region crop = request->region;
    for (int64_t y = -crop.y; y < crop.height; y++) {
        jpeg_read_scanlines(jpeg, row, 1);
        if (y >= 0 &&
            memcmp(row[0] + crop.x * FL_PIXEL_BYTES, ours->data + (size_t)y * ours->stride,
                   (size_t)crop.width * FL_PIXEL_BYTES) != 0)
            return false;
    }
    return true;
}

/* libjpeg is told that a progressive file is sequential, which must not change its pixels. */
static void check_pixels(reference *self, fl_bytes file, fl_random *random) {
    fl_image image;
    if (fl_image_open(&image, file.data, file.size, NULL) != FL_OK)
        return;
    int shrink = (int)fl_min(image.max_shrink, 1 << fl_random_below(random, 4));
    fl_decode_request request = {random_region(fl_divide_up(image.width, shrink),
                                               fl_divide_up(image.height, shrink), random),
                                 .shrink = shrink};
    fl_pixels ours = {0};
    if (image.codec->decode(&image, &request, &ours, NULL) == FL_OK)
        NEED(matches_rows(self, file, &request, &ours));
    fl_buffer_release(ours.buffer);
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
    if (self->layout.is_progressive && status == FL_OK)
        check_pixels(self, file, random);
    /* A damaged progressive file is left to libjpeg, which reports it. */
    if (self->layout.is_progressive && self->is_damaged)
        status = FL_ERROR_DATA;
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
        /* Flat parts give a progressive file long runs of empty blocks. */
        if (y % 32 == 31 && fl_random_below(random, 4) == 0)
            noise = noise > 1 ? 1 : 64;
        for (size_t i = 0; i < size; i++)
            row[i] =
                (JSAMPLE)((int64_t)(i / 3 + y * (i % 3)) * slope + fl_random_below(random, noise));
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    free(row);
}

static void keep_quiet(j_common_ptr jpeg) {}

/* A line of a script. `components` has a bit for each component. A DC scan interleaves them, and an
 * AC scan is repeated for each. */
typedef struct script_line {
    int components, first, last, previous_shift, shift;
} script_line;

enum { Y = 1, CB = 2, CR = 4, ALL = 7, MOST_LINES = 12 };

static const script_line scripts[][MOST_LINES] = {
    /* mozjpeg chooses among scripts like these two. */
    {{ALL, 0, 0},
     {Y, 1, 8, 0, 2},
     {CB | CR, 1, 8},
     {Y, 9, 63, 0, 2},
     {Y, 1, 63, 2, 1},
     {Y, 1, 63, 1, 0},
     {CB | CR, 9, 63}},
    {{Y, 0, 0}, {CB | CR, 0, 0}, {Y, 1, 2}, {Y, 3, 63}, {CB | CR, 1, 63}},
    /* This one only divides the spectrum. */
    {{ALL, 0, 0}, {ALL, 1, 5}, {ALL, 6, 63}},
    /* This is jpegli's script for subsampled chroma. */
    {{Y, 0, 0},
     {CB, 0, 0},
     {CR, 0, 0},
     {ALL, 1, 2},
     {ALL, 3, 63, 0, 2},
     {ALL, 3, 63, 2, 1},
     {ALL, 3, 63, 1, 0}},
    /* Nobody writes this, but it is valid. */
    {{Y | CR, 0, 0, 0, 2},
     {CB, 0, 0, 0, 1},
     {Y, 0, 0, 2, 1},
     {CR, 0, 0, 2, 1},
     {ALL, 63, 63, 0, 1},
     {ALL, 1, 62, 0, 3},
     {ALL, 1, 62, 3, 2},
     {ALL, 1, 1, 2, 1},
     {ALL, 2, 62, 2, 1},
     {ALL, 30, 63, 1, 0},
     {ALL, 1, 29, 1, 0},
     {ALL, 0, 0, 1, 0}},
};

static void choose_script(struct jpeg_compress_struct *jpeg, jpeg_scan_info *scans,
                          fl_random *random) {
    size_t choice = (size_t)fl_random_below(random, FL_COUNT(scripts) + 2);
    if (choice >= FL_COUNT(scripts)) {
        jpeg_simple_progression(jpeg);
        return;
    }
    jpeg->scan_info = scans;
    for (const script_line *line = scripts[choice]; line < scripts[choice] + MOST_LINES; line++) {
        jpeg_scan_info *scan = NULL;
        for (int i = 0; i < jpeg->num_components; i++) {
            if (!(line->components >> i & 1))
                continue;
            if (!scan || line->first > 0) {
                scan = &scans[jpeg->num_scans++];
                *scan = (jpeg_scan_info){
                    0, {0}, line->first, line->last, line->previous_shift, line->shift};
            }
            scan->component_index[scan->comps_in_scan++] = i;
        }
    }
}

void encode_any_jpeg(fl_vector *out, int longest_side, bool is_progressive, fl_random *random) {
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
    jpeg_scan_info scans[FL_MOST_COMPONENTS * MOST_LINES];
    if (is_progressive) {
        choose_script(&jpeg, scans, random);
        /* An interval in rows differs from scan to scan. */
        jpeg.restart_in_rows = fl_random_below(random, 6) == 0;
        if (sampling == 0x22 && fl_random_below(random, 4) == 0)
            jpeg.comp_info[1].h_samp_factor = jpeg.comp_info[2].v_samp_factor = 2;
    }
    jpeg_start_compress(&jpeg, TRUE);
    write_rows(&jpeg, random);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fl_vector_add(out, bytes, size);
    free(bytes);
}
