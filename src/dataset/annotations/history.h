/* Questions about what has been done to a dataset's annotations so far. A column's type cannot
 * answer them, so they are answered by walking down the dataset's tree. */
#pragma once

#include "dataset/dataset.h"
#include "image/annotations/boxes.h"

/* Finds the format in which earlier transforms left a column of boxes. It is FL_XYXY if there were
 * none. Fails if a function may have written boxes of another format, or if joined datasets differ
 * in their formats. */
FL_CHECKED fl_status fl_dataset_box_format(const fl_dataset *dataset, const char *column,
                                           fl_box_format *out, fl_error *error);
/* Fails if the step would leave images as they are stored, while their source gives annotations in
 * the upright image. */
FL_CHECKED fl_status fl_dataset_check_orientation(const fl_dataset *dataset, const fl_step *step,
                                                  fl_error *error);
