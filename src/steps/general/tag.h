/* The step that adds the column which says from which of a mix's datasets a row came. */
#pragma once

#include "steps/step.h"

#define FL_TAG_COLUMN "source"

/* The step gives every row this number, in FL_TAG_COLUMN. */
FL_CHECKED fl_status fl_tag_step_create(int64_t number, fl_step **out, fl_error *error);
