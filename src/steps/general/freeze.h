/* A step that passes every column on unchanged. It claims to keep rows but never has one, so the
 * random steps before it depend only on the row, exactly as they do before a cache. */
#pragma once

#include "steps/step.h"

extern const fl_step_class fl_freeze_class;
