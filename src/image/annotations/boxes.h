/* The boxes of one image, as they follow a canvas. The arithmetic is torchvision's, in float32.
 *
 * A canvas only records its moves. The boxes catch up with that record when a step asks for them,
 * and once more after the last step. */
#pragma once

#include "image/canvas/moves.h"

/* What a box's four numbers mean. Normalised numbers are shares of the image's width and height. */
typedef enum fl_box_format {
    FL_XYXY,
    FL_XYWH,
    FL_CXCYWH,
    FL_XYXY_NORMALISED,
    FL_XYWH_NORMALISED,
    FL_CXCYWH_NORMALISED,
    FL_BOX_FORMATS,
} fl_box_format;

/* The names that users give, in the order of the enumeration. */
extern const char *const fl_box_format_names[FL_BOX_FORMATS];

typedef struct fl_box {
    float low[2], high[2]; /* The top left and bottom right corners, in pixels. */
    int64_t index;         /* The box's place among those that were given. */
} fl_box;

/* The caller sets `given` and `format`, and zeroes the rest. */
typedef struct fl_boxes {
    fl_array given; /* Borrowed numbers of any dtype, four to a box. */
    fl_box_format format;

    fl_vector moves;      /* The canvas's record. */
    size_t moves_applied; /* How many of those moves `items` has been through. */
    bool is_loaded;       /* False until `items` has been made from `given`. */
    fl_vector items;      /* Of fl_box. A step may change or remove them. */
} fl_boxes;

/* Makes the boxes follow a new canvas, starting again from those that were given. */
void fl_canvas_attach_boxes(fl_canvas *canvas, fl_boxes *boxes);
/* Brings the canvas's boxes up to date, and gives their vector of fl_box. Fails if the canvas has
 * no boxes attached, or if a given number is not finite. */
FL_CHECKED fl_status fl_canvas_boxes(const fl_canvas *canvas, fl_vector **out, fl_error *error);
void fl_boxes_free(fl_boxes *boxes);

/* In these two, `size` is the width and the height of the box's image. */
void fl_box_clamp(fl_box *box, const int64_t size[2]);
void fl_box_write(const fl_box *box, fl_box_format format, const int64_t size[2], float out[4]);
