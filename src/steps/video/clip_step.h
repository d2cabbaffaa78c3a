/* What the two steps that decode video share. Each heads a chain of image steps, which it runs on
 * every frame as that comes out of the decoder. */
#pragma once

#include "steps/image/image_step.h"
#include "video/clips.h"
#include "video/video.h"

/* The first member of each one's own struct. */
typedef struct fl_clip_step {
    fl_step base;
    fl_clip_rule rule;
} fl_clip_step;

fl_type fl_type_of_clips(const fl_clip_rule *rule);
/* Writes the clip to the row in hand of the work's first output. `followed_to` is as in an
 * fl_frame_request. */
FL_CHECKED fl_status fl_paint_clip(fl_step_work *work, fl_video *video, fl_clip clip,
                                   int64_t followed_to, fl_error *error);

/* The step that read_videos puts on its source. It reads the columns that sources/videos/videos.h
 * describes, and gives video and start. */
FL_CHECKED fl_status fl_read_clip_create(const fl_clip_rule *rule, fl_storage *storage,
                                         fl_step **out, fl_error *error);
