/* Finds the shapes that image steps will give, from the images' headers and without decoding.
 *
 * The column is first turned into a column of shapes, which any scan can make cheaply. If the
 * images lie in their files as they are, no scan is needed, and only the start of each JPEG is
 * read. */
#pragma once

#include "passes/shapes/measure.h"
#include "plan/plan.h"

/* `plan` has one output. If a chain of image steps makes that column on every route, gives a plan
 * in which the column has each image's shape in place of its pixels. Otherwise returns FL_DECLINED.
 */
FL_CHECKED fl_status fl_plan_image_shapes(const fl_plan *plan, const fl_plan **out,
                                          fl_error *error);

/* Writes the storage of an fl_row_shapes, given a plan from fl_plan_image_shapes. Returns
 * FL_DECLINED if some image must go through its source or another step first, or is too large for
 * the request's memory. */
FL_CHECKED fl_status fl_read_image_headers(const fl_measuring *request, const fl_plan *plan,
                                           fl_vector *storage, fl_error *error);
