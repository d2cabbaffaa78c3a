/* Finds annotations that have been left behind by their image or by their boxes. Only columns whose
 * source gives them a role are known, and only until a function rewrites them. */
#pragma once

#include "dataset/delivery.h"

/* One of the checks of fl_delivery_check. Fails if boxes may have been dropped without their
 * entries in another column. Appends to `warning`, if that is empty, when the image has moved
 * without an annotation, or keypoints are flipped without pairs. The user may have meant either of
 * those two. */
FL_CHECKED fl_status fl_check_alignment(const fl_delivery *delivery, fl_vector *warning,
                                        fl_error *error);
