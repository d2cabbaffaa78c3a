/* Turns an annotation's `segmentation` into the parts of an outline. It is a list of polygons, or
 * an object with the lengths of runs. The lengths are a list of numbers, or a compressed string. */
#include <math.h>

#include "formats/coco/internal.h"
#include "formats/outlines/outlines.h"

static void add_part(fl_coco_draft *draft, fl_part_kind kind) {
    fl_outline_add_part(draft->pool, kind, draft->words.data,
                        (int64_t)FL_VECTOR_COUNT(&draft->words, uint32_t));
}

/* ---- Polygons */

/* Beyond this many pixels, a float cannot tell fifths of a pixel apart. */
enum { FARTHEST_EXACT = 1 << 20 };

/* A vertex is rounded to a fifth of a pixel when it is drawn, and a number such as 12.3 lies just
 * between two fifths. This returns a float that will be rounded as the file's number would be. */
static float narrow_vertex(double number) {
    float near = (float)number;
    if (fabs(number) > FARTHEST_EXACT || (int32_t)(5 * number + 0.5) == (int32_t)(5.0 * near + 0.5))
        return near;
    return nextafterf(near, near < number ? INFINITY : -INFINITY);
}

static fl_status add_polygon(fl_coco_draft *draft, const fl_json_token *list,
                             fl_coco_annotation *annotation, fl_error *error) {
    enum { NUMBERS_OF_TRIANGLE = 6 };
    draft->words.size = 0;
    float *vertices = fl_vector_extend(&draft->words, list->size * sizeof *vertices);
    if (!vertices)
        return FL_OUT_OF_MEMORY(error);
    for (uint32_t i = 0; i < list->size; i++) {
        /* Most of a file is vertices, so the usual kind is taken without a call. */
        const fl_json_token *item = list + 1 + i;
        double number = item->kind == FL_JSON_REAL ? item->real : NAN;
        if (isnan(number) || fabs(number) > FARTHEST_EXACT)
            FL_TRY(fl_coco_read_number(item, "polygon", &number, error));
        vertices[i] = narrow_vertex(number);
    }
    if (list->size % 2 != 0)
        return FL_MALFORMED(error, "its polygon has %u numbers, which do not make pairs",
                            list->size);
    if (list->size >= NUMBERS_OF_TRIANGLE) {
        add_part(draft, FL_POLYGON);
        annotation->has_mask = true;
    }
    return FL_OK;
}

/* ---- Runs */

static void add_word(fl_coco_draft *draft, uint32_t word) {
    fl_vector_add(&draft->words, &word, sizeof word);
}

static fl_status add_counts(fl_coco_draft *draft, const fl_json_token *list, const char *field,
                            fl_error *error) {
    for (uint32_t i = 0; i < list->size; i++) {
        uint32_t count;
        FL_TRY(fl_coco_read_count(list + 1 + i, field, &count, error));
        add_word(draft, count);
    }
    return FL_OK;
}

/* Consumes a signed number. Each character, counted from "0", has five of its bits, lowest first.
 * The sixth bit says that another character follows. */
static bool take_compressed(fl_bytes *text, int64_t *out) {
    enum { BITS = 5, SIGN = 16, MORE = 32, MOST_BITS = 40 };
    *out = 0;
    for (int shift = 0; shift < MOST_BITS && text->size > 0; shift += BITS) {
        int group = *fl_bytes_take(text, 1) - '0';
        if (group < 0 || group >= 2 * MORE)
            return false;
        bool is_last = group < MORE;
        *out += (group % MORE - (is_last && group >= SIGN ? MORE : 0)) * (INT64_C(1) << shift);
        if (is_last)
            return true;
    }
    return false;
}

/* From the fourth run on, the string has the difference from the run before last. */
static fl_status add_compressed(fl_coco_draft *draft, fl_bytes text, fl_error *error) {
    int64_t earlier[2] = {0};
    for (int64_t run = 0, length; text.size > 0; run++) {
        bool is_whole = take_compressed(&text, &length);
        length += run > 2 ? earlier[run % 2] : 0;
        if (!is_whole || length < 0 || length > UINT32_MAX)
            return FL_MALFORMED(error, "its mask's counts are not a string that pycocotools wrote");
        earlier[run % 2] = length;
        add_word(draft, (uint32_t)length);
    }
    return FL_OK;
}

static fl_status add_runs(fl_coco_draft *draft, const fl_json_token *object,
                          fl_coco_annotation *annotation, fl_error *error) {
    enum { SIZE, COUNTS, FIELDS };
    static const char *const names[FIELDS] = {"size", "counts"};
    const fl_json_token *fields[FIELDS];
    FL_TRY(fl_coco_find_fields(object, (fl_names){names, FIELDS}, fields, error));
    const fl_json_token *size = fields[SIZE], *counts = fields[COUNTS];
    if (!size || size->kind != FL_JSON_LIST || size->size != 2)
        return FL_MALFORMED(error, "its mask has no size of the form [height, width]");
    if (!counts || (counts->kind != FL_JSON_LIST && counts->kind != FL_JSON_TEXT))
        return FL_MALFORMED(error, "its mask has no list or string of counts");
    uint32_t height, width;
    FL_TRY(fl_coco_read_count(size + 1, "mask's size", &height, error));
    FL_TRY(fl_coco_read_count(size + 2, "mask's size", &width, error));
    draft->words.size = 0;
    add_word(draft, width);
    add_word(draft, height);
    FL_TRY(counts->kind == FL_JSON_LIST ? add_counts(draft, counts, "mask", error)
                                        : add_compressed(draft, fl_json_text(counts), error));
    FL_TRY(fl_vector_check(&draft->words, error));
    add_part(draft, FL_RUNS);
    annotation->has_mask = true;
    return FL_OK;
}

/* ---- Either kind */

static fl_status add_one(fl_coco_draft *draft, const fl_json_token *value,
                         fl_coco_annotation *annotation, fl_error *error) {
    if (value->kind < FL_JSON_LIST)
        return FL_MALFORMED(error, "its segmentation has %s in place of a polygon or a mask",
                            fl_json_kind_name(value->kind));
    if (value->size == 0)
        return FL_OK;
    return value->kind == FL_JSON_LIST ? add_polygon(draft, value, annotation, error)
                                       : add_runs(draft, value, annotation, error);
}

/* Some writers leave out the outer list of a single polygon. */
fl_status fl_coco_add_segmentation(fl_coco_draft *draft, const fl_json_token *value,
                                   fl_coco_annotation *annotation, fl_error *error) {
    if (!value)
        return FL_OK;
    if (value->kind != FL_JSON_LIST || value->size == 0 || value[1].kind < FL_JSON_LIST)
        return add_one(draft, value, annotation, error);
    for (const fl_json_token *part = value + 1; part < fl_json_after(value);
         part = fl_json_after(part))
        FL_TRY(add_one(draft, part, annotation, error));
    return FL_OK;
}
