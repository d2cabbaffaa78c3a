/* The step that turns a column of images into a column of their shapes, as int64.
 *
 * It joins the chain of the steps that make the images. The painter then gives that chain a canvas
 * which only measures, so nothing is decoded. The step serves one pass, and is never saved. */
#pragma once

#include "steps/image/image_step.h"

FL_CHECKED fl_status fl_shape_step_create(fl_step **out, fl_error *error);

/* Returns true if the work's chain ends in this step. */
bool fl_work_wants_shapes(const fl_step_work *work);
/* Writes the shape of `image` as the work's result for the row in `slot`. */
void fl_work_set_shape(const fl_step_work *work, int64_t slot, const fl_type *image);
