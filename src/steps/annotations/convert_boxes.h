/* ConvertBoundingBoxFormat. Boxes are corners in pixels while they follow an image, so this step
 * only chooses the format in which the transform writes them. */
#pragma once

#include "image/annotations/boxes.h"
#include "steps/step.h"

/* Returns the format that the step asks for, or NULL if it is another step. */
const fl_box_format *fl_box_conversion_of(const fl_step *step);
