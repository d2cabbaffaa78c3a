#include "formats/outlines/outlines.h"

enum { WORD = sizeof(uint32_t), LAST_ORIENTATION = 8 };

/* ---- Writing */

static void add_word(fl_vector *out, int64_t word) {
    fl_vector_add(out, &(uint32_t){(uint32_t)word}, WORD);
}

void fl_outlines_begin(fl_vector *value, fl_sheet sheet, int64_t count) {
    value->size = 0;
    fl_vector_add(value, &sheet, sizeof sheet);
    add_word(value, count);
}

size_t fl_outline_begin(fl_vector *value) {
    add_word(value, 0);
    return value->size;
}

void fl_outline_end(fl_vector *value, size_t begun) {
    if (!value->failed)
        memcpy((char *)value->data + begun - WORD, &(uint32_t){(uint32_t)(value->size - begun)},
               WORD);
}

void fl_outline_add_part(fl_vector *out, fl_part_kind kind, const void *words, int64_t count) {
    add_word(out, kind);
    add_word(out, count);
    fl_vector_add(out, words, (size_t)count * WORD);
}

fl_status fl_outlines_store(const fl_vector *value, fl_column *column, int64_t slot,
                            fl_error *error) {
    FL_TRY(fl_vector_check(value, error));
    void *words;
    FL_TRY(fl_column_reserve(column, slot, &(int64_t){(int64_t)value->size / WORD}, &words, error));
    memcpy(words, value->data, value->size);
    return FL_OK;
}

/* ---- Reading */

fl_bytes fl_outlines_next(fl_outlines *outlines) {
    const uint8_t *header = fl_bytes_take(&outlines->unread, WORD);
    size_t size = header ? fl_load_le32(header) : 0;
    const uint8_t *parts = header ? fl_bytes_take(&outlines->unread, size) : NULL;
    return (fl_bytes){parts, parts ? size : 0};
}

bool fl_outline_next_part(fl_bytes *outline, fl_outline_part *out) {
    const uint8_t *header = fl_bytes_take(outline, (size_t)2 * WORD);
    if (!header)
        return false;
    out->kind = fl_load_le32(header) == FL_POLYGON ? FL_POLYGON : FL_RUNS;
    out->count = fl_load_le32(header + WORD);
    out->words = fl_bytes_take(outline, (size_t)out->count * WORD);
    return out->words != NULL;
}

static fl_status check_runs(const fl_outline_part *runs, fl_sheet sheet, fl_error *error) {
    if (runs->count < FL_FIRST_RUN)
        return FL_DAMAGED_DATASET(error);
    int64_t width = fl_part_word(runs, FL_RUNS_WIDTH), height = fl_part_word(runs, FL_RUNS_HEIGHT);
    if (width != sheet.width || height != sheet.height)
        return FL_FAIL(error, FL_ERROR_DATA, "its mask is %lldx%lld, but the image is %dx%d",
                       (long long)width, (long long)height, sheet.width, sheet.height);
    int64_t covered = 0, area = width * height;
    for (int64_t i = FL_FIRST_RUN; i < runs->count; i++)
        covered += fl_part_word(runs, i);
    if (covered != area)
        return FL_FAIL(error, FL_ERROR_DATA, "its mask's counts add up to %lld pixels, not %lld",
                       (long long)covered, (long long)area);
    return FL_OK;
}

fl_status fl_outline_check(fl_bytes outline, fl_sheet sheet, fl_error *error) {
    for (fl_outline_part part; fl_outline_next_part(&outline, &part);)
        if (part.kind == FL_RUNS)
            FL_TRY(check_runs(&part, sheet, error));
    return FL_OK;
}

fl_status fl_outlines_open(fl_outlines *out, const fl_array *value, fl_error *error) {
    *out = (fl_outlines){.unread = {value->data, value->size}};
    const uint8_t *header = fl_bytes_take(&out->unread, sizeof out->sheet + WORD);
    if (!header)
        return FL_DAMAGED_DATASET(error);
    memcpy(&out->sheet, header, sizeof out->sheet);
    out->count = fl_load_le32(header + sizeof out->sheet);
    if (out->sheet.orientation < 1 || out->sheet.orientation > LAST_ORIENTATION)
        return FL_DAMAGED_DATASET(error);
    fl_outlines rest = *out;
    for (int64_t i = 0; i < out->count; i++) {
        fl_bytes outline = fl_outlines_next(&rest);
        FL_TRY(outline.data ? fl_outline_check(outline, out->sheet, error)
                            : FL_DAMAGED_DATASET(error));
    }
    return FL_OK;
}

/* ---- Sheets. Orientations 5 to 8 are 1 to 4 after a transposition. */

static bool is_transposed(fl_sheet sheet) { return sheet.orientation >= 5; }

fl_sheet fl_sheet_upright(fl_sheet sheet) {
    return is_transposed(sheet) ? (fl_sheet){sheet.height, sheet.width, 1}
                                : (fl_sheet){sheet.width, sheet.height, 1};
}

void fl_sheet_turn(fl_sheet sheet, double point[2]) {
    fl_sheet upright = fl_sheet_upright(sheet);
    double x = point[is_transposed(sheet)], y = point[!is_transposed(sheet)];
    int flips = (sheet.orientation - 1) % 4;
    point[0] = flips == 1 || flips == 2 ? upright.width - x : x;
    point[1] = flips == 2 || flips == 3 ? upright.height - y : y;
}
