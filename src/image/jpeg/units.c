#include "image/jpeg/units.h"

#include "base/numbers.h"
#include "image/jpeg/segments.h"

enum { ROWS_IN_BAND = 4 }; /* This many MCU rows keep all the lanes busy. */

static fl_huffman_code code_of(JHUFF_TBL *const tables[NUM_HUFF_TBLS], int number) {
    const JHUFF_TBL *table = number >= 0 && number < NUM_HUFF_TBLS ? tables[number] : NULL;
    return table ? (fl_huffman_code){table->bits + 1, table->huffval} : (fl_huffman_code){0};
}

bool fl_jpeg_describe_scan(struct jpeg_decompress_struct *jpeg, fl_bytes file,
                           fl_scan_layout *out) {
    if (jpeg->arith_code || (jpeg_has_multiple_scans(jpeg) && !jpeg->progressive_mode) ||
        jpeg->num_components > FL_MOST_COMPONENTS)
        return false;
    bool is_alone = jpeg->num_components == 1;
    *out = (fl_scan_layout){
        .file = file,
        .is_progressive = jpeg->progressive_mode,
        .component_count = jpeg->num_components,
        .start = file.size - jpeg->src->bytes_in_buffer,
        .restart_interval = jpeg->restart_interval,
        .units_across = fl_divide_up(jpeg->image_width, is_alone ? 8 : 8 * jpeg->max_h_samp_factor),
        .units_down = fl_divide_up(jpeg->image_height, is_alone ? 8 : 8 * jpeg->max_v_samp_factor),
    };
    for (int i = 0; i < jpeg->num_components; i++) {
        const jpeg_component_info *component = &jpeg->comp_info[i];
        out->frame[i] = (fl_jpeg_component){.id = component->component_id,
                                            .across = is_alone ? 1 : component->h_samp_factor,
                                            .down = is_alone ? 1 : component->v_samp_factor,
                                            .columns = component->width_in_blocks,
                                            .rows = component->height_in_blocks};
        int blocks = out->frame[i].across * out->frame[i].down;
        if ((!out->is_progressive && jpeg->cur_comp_info[i] != component) ||
            out->blocks_in_unit + blocks > FL_MOST_BLOCKS_IN_UNIT)
            return false;
        while (blocks-- > 0)
            out->components[out->blocks_in_unit++] = i;
        out->dc[i] = code_of(jpeg->dc_huff_tbl_ptrs, component->dc_tbl_no);
        out->ac[i] = code_of(jpeg->ac_huff_tbl_ptrs, component->ac_tbl_no);
    }
    return true;
}

fl_status fl_jpeg_units_open(fl_jpeg_units *units, struct jpeg_decompress_struct *jpeg,
                             fl_bytes file, const fl_decode_request *request, fl_error *error) {
    if (!fl_jpeg_describe_scan(jpeg, file, &units->layout))
        return FL_DECLINED;
    return fl_jpeg_coefficients_open(&units->coefficients, &units->layout, request, error);
}

/* Writes a number of `size` bytes, big-endian, and returns the address after it. */
static uint8_t *put(uint8_t *out, int size, int64_t number) {
    while (size-- > 0)
        *out++ = (uint8_t)(number >> 8 * size);
    return out;
}

/* libjpeg is given the header of a second image, which keeps the quantisation tables of the first.
 * The standard Huffman tables replace the file's, but the decoder that has them is never run. */
void fl_jpeg_units_hide_progression(fl_jpeg_units *units, struct jpeg_decompress_struct *jpeg) {
    int count = jpeg->num_components;
    uint8_t *at = put(units->sequential_header, 2, 0xff00 | FL_JPEG_START_OF_IMAGE);
    at = put(put(at, 2, 0xff00 | FL_JPEG_FIRST_FRAME), 2, 8 + 3 * count);
    at = put(put(put(at, 1, jpeg->data_precision), 2, jpeg->image_height), 2, jpeg->image_width);
    at = put(at, 1, count);
    for (int i = 0; i < count; i++) {
        const jpeg_component_info *component = &jpeg->comp_info[i];
        int sampling = component->h_samp_factor << 4 | component->v_samp_factor;
        at = put(put(put(at, 1, i + 1), 1, sampling), 1, component->quant_tbl_no);
    }
    at = put(put(put(at, 2, 0xff00 | FL_JPEG_START_OF_SCAN), 2, 6 + 2 * count), 1, count);
    for (int i = 0; i < count; i++)
        at = put(put(at, 1, i + 1), 1, 0);
    at = put(put(put(at, 1, 0), 1, FL_BLOCK_SIZE - 1), 1, 0);

    J_COLOR_SPACE colours = jpeg->jpeg_color_space;
    jpeg_abort_decompress(jpeg);
    jpeg->dc_huff_tbl_ptrs[0] = jpeg->ac_huff_tbl_ptrs[0] = NULL;
    jpeg_mem_src(jpeg, units->sequential_header, (size_t)(at - units->sequential_header));
    jpeg_read_header(jpeg, TRUE);
    jpeg->jpeg_color_space = colours;
}

fl_status fl_jpeg_units_start(fl_jpeg_units *units, const struct jpeg_decompress_struct *jpeg,
                              fl_region pixels, const fl_decode_request *request, fl_error *error) {
    bool is_alone = jpeg->num_components == 1;
    int64_t side = DCTSIZE / request->shrink;
    int64_t width = side * (is_alone ? 1 : jpeg->max_h_samp_factor);
    int64_t height = side * (is_alone ? 1 : jpeg->max_v_samp_factor);
    units->wanted = (fl_region){pixels.x / width, 0,
                                fl_divide_up(pixels.x + pixels.width, width) - pixels.x / width,
                                fl_divide_up(pixels.y + pixels.height + 1, height)};
    int64_t blocks = ROWS_IN_BAND * units->wanted.width * units->layout.blocks_in_unit;
    return fl_buffer_create(request->budget, blocks * (int64_t)sizeof(JBLOCK), &units->blocks,
                            error);
}

void fl_jpeg_units_close(fl_jpeg_units *units) {
    fl_jpeg_coefficients_close(&units->coefficients);
    fl_buffer_release(units->blocks);
}

static JBLOCK *place_in_band(const fl_jpeg_units *units, int64_t x, int64_t y) {
    int64_t unit = (y - units->band.y) * units->band.width + x - units->band.x;
    return (JBLOCK *)units->blocks->data + unit * units->layout.blocks_in_unit;
}

static void keep_units(void *context, int64_t x, int64_t y, int64_t count, const int16_t *blocks) {
    const fl_jpeg_units *units = context;
    memcpy(place_in_band(units, x, y), blocks,
           (size_t)(count * units->layout.blocks_in_unit) * sizeof(JBLOCK));
}

void fl_jpeg_units_next(fl_jpeg_units *units, JBLOCKROW *blocks) {
    const fl_scan_layout *layout = &units->layout;
    fl_region wanted = units->wanted;
    int64_t x = units->x++, y = units->y;
    if (units->x == layout->units_across) {
        units->x = 0;
        units->y++;
    }
    if (!blocks || x < wanted.x || x >= wanted.x + wanted.width || y >= layout->units_down)
        return;
    if (y >= units->band.y + units->band.height) {
        int64_t rows = fl_min(fl_clamp(wanted.height - y, 1, ROWS_IN_BAND), layout->units_down - y);
        units->band = (fl_region){wanted.x, y, wanted.width, rows};
        fl_jpeg_coefficients_decode(&units->coefficients, units->band, keep_units, units);
    }
    for (int i = 0; i < layout->blocks_in_unit; i++)
        memcpy(blocks[i], place_in_band(units, x, y) + i, sizeof(JBLOCK));
}
