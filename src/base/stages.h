/* The stages of making a batch that a loader's statistics time separately. */
#pragma once

typedef enum fl_stage {
    FL_STAGE_READ,
    FL_STAGE_DECODE,
    FL_STAGE_TRANSFORM,
    FL_STAGE_CALLBACK,
    FL_STAGE_COUNT,
} fl_stage;
