/* Which frames make a clip. A video is sampled at each of its frames or, given `fps`, at that rate,
 * taking the frame that is on show. A clip is `frames` samples, `frame_step` apart. Those past the
 * end are the last frame. */
#pragma once

#include "base/hash.h"
#include "video/timeline.h"

typedef struct fl_clip_rule {
    int64_t frames, frame_step;
    double fps; /* 0: each frame */
    fl_clips clips;
} fl_clip_rule;

typedef struct fl_clip {
    int64_t origin; /* the frame at which sampling starts */
    int64_t first_sample;
} fl_clip;

FL_CHECKED fl_status fl_clip_rule_check(const fl_clip_rule *rule, fl_error *error);
void fl_clip_rule_write(const fl_clip_rule *rule, fl_vector *out);
FL_CHECKED fl_status fl_clip_rule_read(fl_reader *in, fl_clip_rule *rule, fl_error *error);

/* How many follow one another from the start; at least one. */
int64_t fl_clips_count(const fl_clip_rule *rule, const fl_timeline *timeline);
/* `choice` is its number among those, or the key of a random one. */
fl_clip fl_clip_choose(const fl_clip_rule *rule, const fl_timeline *timeline, uint64_t choice);
int64_t fl_clip_frame(const fl_clip_rule *rule, const fl_timeline *timeline, fl_clip clip,
                      int64_t index);
