/* Chooses the frames that make up a clip. This is arithmetic on a timeline: nothing is decoded.
 *
 * A video is first sampled, either at every frame or at a fixed rate. At a fixed rate, a sample is
 * the frame that is on screen at that moment. A clip is `frames` samples that lie `frame_step`
 * samples apart. A sample past the end of the video is the video's last frame. */
#pragma once

#include "base/hash.h"
#include "video/timeline.h"

typedef struct fl_clip_rule {
    int64_t frames, frame_step;
    double fps;     /* Samples per second. With 0, every frame is a sample. */
    fl_clips clips; /* Which clips a video gives: a random clip, the central clip, or all. */
} fl_clip_rule;

typedef struct fl_clip {
    int64_t origin;       /* The number of the frame that is sample 0. */
    int64_t first_sample; /* The sample at which the clip begins. */
} fl_clip;

/* Fails if a field of the rule is out of range. */
FL_CHECKED fl_status fl_clip_rule_check(const fl_clip_rule *rule, fl_error *error);
/* These two serialise a rule and read it back. Reading also checks the rule. */
void fl_clip_rule_write(const fl_clip_rule *rule, fl_vector *out);
FL_CHECKED fl_status fl_clip_rule_read(fl_reader *in, fl_clip_rule *rule, fl_error *error);

/* Returns how many clips fit end to end from the start of the video. A video that is too short for
 * a whole clip still counts as one. */
int64_t fl_clips_count(const fl_clip_rule *rule, const fl_timeline *timeline);
/* Picks a clip. With FL_CLIPS_ALL, `choice` is the clip's number, below fl_clips_count(). With
 * FL_CLIPS_RANDOM, `choice` is the random seed. FL_CLIPS_CENTER ignores `choice`. */
fl_clip fl_clip_choose(const fl_clip_rule *rule, const fl_timeline *timeline, uint64_t choice);
/* Returns the number in the video of the clip's frame `index`. */
int64_t fl_clip_frame(const fl_clip_rule *rule, const fl_timeline *timeline, fl_clip clip,
                      int64_t index);
