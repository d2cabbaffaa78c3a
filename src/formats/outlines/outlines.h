/* Outlines are instance masks that have yet to be drawn. A source gives a row's masks in this form,
 * which is thousands of times smaller than their pixels. image/outlines/draw.h draws them.
 *
 * An outline belongs to one object. It has any number of parts, and covers their union. A part is a
 * polygon, or the lengths of runs of pixels.
 *
 * A row's value is a list of 32-bit words. It has the sheet and the number of outlines, and then
 * each outline after its size in bytes. A part has its kind, its number of words, and the words.
 * Indexes in the cache folder hold parts. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"
#include "column/column.h"

#define FL_OUTLINES_TYPE ((fl_type){.dtype = FL_UINT32, .ndim = 1, .shape = {FL_UNEVEN}})

/* A sheet is the picture that some annotations were drawn on. */
typedef struct fl_sheet {
    int32_t width, height;
    int32_t orientation; /* the EXIF orientation that turns the picture upright; 1 if it is */
} fl_sheet;

typedef enum fl_part_kind {
    /* The words are floats: x and y for each vertex, in pixels from the top left corner. */
    FL_POLYGON,
    /* The words are a width, a height and then lengths. The runs go down each column from the left,
     * and are outside and inside the object in turn. */
    FL_RUNS,
} fl_part_kind;

typedef struct fl_outline_part {
    fl_part_kind kind;
    int64_t count;        /* of words */
    const uint8_t *words; /* at any alignment */
} fl_outline_part;

enum { FL_RUNS_WIDTH, FL_RUNS_HEIGHT, FL_FIRST_RUN };

static inline uint32_t fl_part_word(const fl_outline_part *part, int64_t index) {
    return fl_load_le32(part->words + 4 * index);
}

static inline float fl_part_float(const fl_outline_part *part, int64_t index) {
    float value;
    memcpy(&value, part->words + 4 * index, sizeof value);
    return value;
}

/* ---- Writing. Failures are sticky, as they are for any vector. */

/* Empties `value`, and begins a row of `count` outlines in it. */
void fl_outlines_begin(fl_vector *value, fl_sheet sheet, int64_t count);
/* An outline's parts are added between these two calls. */
size_t fl_outline_begin(fl_vector *value);
void fl_outline_end(fl_vector *value, size_t begun);
void fl_outline_add_part(fl_vector *out, fl_part_kind kind, const void *words, int64_t count);
/* Copies the row to a column of FL_OUTLINES_TYPE. */
FL_CHECKED fl_status fl_outlines_store(const fl_vector *value, fl_column *column, int64_t slot,
                                       fl_error *error);

/* ---- Reading */

typedef struct fl_outlines {
    fl_sheet sheet;
    int64_t count;
    fl_bytes unread;
} fl_outlines;

static inline bool fl_type_is_outlines(const fl_type *type) {
    return type->dtype == FL_UINT32 && type->ndim == 1;
}

/* Checks a whole row, which `out` then borrows. */
FL_CHECKED fl_status fl_outlines_open(fl_outlines *out, const fl_array *value, fl_error *error);
/* Consumes the next outline, and returns its parts. */
fl_bytes fl_outlines_next(fl_outlines *outlines);
/* Consumes an outline's next part. Returns false if it has no more. */
bool fl_outline_next_part(fl_bytes *outline, fl_outline_part *out);
/* Fails unless the outline's runs fill exactly this sheet. */
FL_CHECKED fl_status fl_outline_check(fl_bytes outline, fl_sheet sheet, fl_error *error);

/* ---- Sheets */

/* Returns the sheet's size once it is upright. */
fl_sheet fl_sheet_upright(fl_sheet sheet);
/* Moves a point of the sheet to its place in the upright picture. Both are measured from the top
 * left corner, so that a pixel's middle lies at a half. */
void fl_sheet_turn(fl_sheet sheet, double point[2]);
