/* What ReadClip and DecodeVideo share. Each runs a chain of image steps on every frame, as the
 * frame comes out of the decoder, so a clip never exists at its full size. */
#pragma once

#include "steps/image/image_step.h"
#include "video/clips.h"
#include "video/video.h"

/* The first member of either step's own struct. */
typedef struct fl_clip_step {
    fl_step base;
    fl_clip_rule rule;
} fl_clip_step;

/* The part of a class that both steps have in common. */
#define FL_CLIP_STEP                                                                               \
    .traits = {.is_heavy = true, .runs_chain_of = FL_IMAGE_FAMILY},                                \
    .frozen_warning =                                                                              \
        "cache() freezes the random clip of each video, so it will be the same in "                \
        "every epoch; pass clips=\"all\" to read_videos, or clips=\"center\" if one is enough"

fl_type fl_type_of_clips(const fl_clip_rule *rule);
/* Decodes a clip into the first output of row `work->done`. The comment on fl_frame_request
 * explains `followed_to`. */
FL_CHECKED fl_status fl_paint_clip(fl_step_work *work, fl_video *video, fl_clip clip,
                                   int64_t followed_to, fl_error *error);

/* Makes the step that read_videos puts on its source. It reads the columns that
 * sources/videos/videos.h describes, and gives the columns `video` and `start`. */
FL_CHECKED fl_status fl_read_clip_create(const fl_clip_rule *rule, fl_storage *storage,
                                         fl_step **out, fl_error *error);
