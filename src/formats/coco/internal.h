/* What the files that build a COCO index share. entries.c reads the file's entries into drafts,
 * with the help of values.c and segmentation.c. The file's lists may come in any order, so join.c
 * joins the drafts only at the end. */
#pragma once

#include "formats/coco/coco.h"
#include "formats/json/document.h"

#define FL_COCO_NONE (-1)
#define FL_MALFORMED(error, ...) FL_FAIL(error, FL_ERROR_DATA, __VA_ARGS__)

/* The ids of images or of categories, numbered as they are first met. An id is kept as text, so
 * that 7, 7.0 and "7" are the same id. */
typedef struct fl_coco_ids {
    fl_strings texts;
    fl_vector owners;    /* of int32_t; the image or category that has each id, or FL_COCO_NONE */
    fl_vector shortcuts; /* of int32_t; indexed by a small id, its number or FL_COCO_NONE */
} fl_coco_ids;

typedef struct fl_coco_category {
    int32_t id;   /* a number of `category_ids` */
    int64_t name; /* an offset in the pool */
    int64_t label;
    uint32_t keypoints; /* how many it names */
} fl_coco_category;

typedef struct fl_coco_annotation {
    fl_coco_object object;
    int32_t image_id, category_id; /* numbers of ids, or FL_COCO_NONE */
    bool is_malformed;             /* the object's `details` are then a message */
    bool has_mask;
} fl_coco_annotation;

typedef struct fl_coco_draft {
    fl_coco_contents contents;
    fl_vector *pool;
    fl_coco_ids image_ids, category_ids;
    fl_vector images;      /* of fl_coco_image */
    fl_vector categories;  /* of fl_coco_category */
    fl_vector annotations; /* of fl_coco_annotation */
    fl_coco_summary summary;

    fl_json_parser *parser; /* of the current entry */
    fl_vector words;        /* room for an id, or for one part of an outline */
    unsigned lists_begun;   /* a bit for each of the file's lists */
} fl_coco_draft;

static inline int32_t *fl_coco_owner(const fl_coco_ids *ids, int32_t id) {
    return (int32_t *)ids->owners.data + id;
}

static inline const char *fl_coco_id_text(const fl_coco_ids *ids, int32_t id) {
    return fl_strings_view(&ids->texts).items[id];
}

/* Adds one of the file's entries to a draft. */
FL_CHECKED fl_status fl_coco_add_entry(void *draft, const fl_json_entry *entry, fl_error *error);
/* Appends a `segmentation` to the pool, as the parts of an outline. `value` may be NULL. */
FL_CHECKED fl_status fl_coco_add_segmentation(fl_coco_draft *draft, const fl_json_token *value,
                                              fl_coco_annotation *annotation, fl_error *error);

/* ---- Values. `field` names the value in messages. */

/* Appends a text to the pool, and returns its offset. */
int64_t fl_coco_add_text(fl_coco_draft *draft, fl_bytes text);
/* Sets values[i] to the object's member called names[i], or to NULL if that is absent or null. */
FL_CHECKED fl_status fl_coco_find_fields(const fl_json_token *object, fl_names names,
                                         const fl_json_token **values, fl_error *error);
/* Reads a number, or a string that spells one. It must be finite, even as a float. */
FL_CHECKED fl_status fl_coco_read_number(const fl_json_token *value, const char *field, double *out,
                                         fl_error *error);
/* Reads such a number, which must be whole and fit in 32 bits without a sign. */
FL_CHECKED fl_status fl_coco_read_count(const fl_json_token *value, const char *field,
                                        uint32_t *out, fl_error *error);
/* Gives the number of an id, which is entered in `ids` if it is new. `value` may be NULL. */
FL_CHECKED fl_status fl_coco_read_id(fl_coco_draft *draft, fl_coco_ids *ids,
                                     const fl_json_token *value, const char *field, int32_t *out,
                                     fl_error *error);
/* Returns true if an id is a whole number in its plainest spelling. */
bool fl_coco_id_is_number(const char *id, int64_t *out);
