/* The step that turns a source's outlines into masks, at the size of the upright image. */
#pragma once

#include "steps/step.h"

FL_CHECKED fl_status fl_draw_masks_create(fl_step **out, fl_error *error);
