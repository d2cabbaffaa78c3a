/* The first step of a transform that has annotations. It runs the transform's image steps on a
 * canvas that only measures, so it needs just the image's header. Its result is a column of
 * measurements, which followers replay on the annotations.
 *
 * The image steps themselves come directly after it in the dataset. It gives each of them the
 * random numbers that the step will have there. */
#pragma once

#include "image/annotations/boxes.h"
#include "image/annotations/geometry.h"
#include "steps/image/image_step.h"

/* Stands for the number of objects when no boxes say what the objects are. */
enum { FL_NO_OBJECTS = -2 };

/* What the steps did to one row. */
typedef struct fl_measurement {
    fl_geometry geometry;
    const fl_box *boxes; /* The boxes that remain, in their first order. */
    int64_t box_count;
    int64_t objects; /* How many there were at first, or FL_NO_OBJECTS. */
} fl_measurement;

/* The step reads the image, and then the boxes if there are any. `steps` must be image steps. */
FL_CHECKED fl_status fl_measure_step_create(fl_step *const *steps, size_t count,
                                            fl_box_format format, fl_step **out, fl_error *error);
/* Returns a view of one row of that step's result. */
fl_measurement fl_measurement_at(const fl_column *column, int64_t slot);

/* Makes the step that heads a chain of image steps when one of them needs the boxes. It reads the
 * image and then the boxes. */
FL_CHECKED fl_status fl_with_boxes_create(fl_box_format format, fl_step **out, fl_error *error);

/* ---- Columns of boxes */

FL_CHECKED fl_status fl_check_box_type(const fl_type *type, const char *name, fl_error *error);
/* Returns the number of objects in each row, which may be FL_UNEVEN. Boxes that are given for each
 * frame of a clip do not say what the objects are, and have FL_NO_OBJECTS. */
int64_t fl_objects_in_type(const fl_type *type);
/* Starts `out` from a row's boxes. A missing value is an image without boxes. */
FL_CHECKED fl_status fl_boxes_of_row(const fl_column *column, int64_t slot, fl_box_format format,
                                     fl_boxes *out, fl_error *error);
