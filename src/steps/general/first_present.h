/* The step that gives each row the first of its inputs that is not null. */
#pragma once

#include "steps/step.h"

FL_CHECKED fl_status fl_first_present_create(fl_step **out, fl_error *error);
