#include "video/clips.h"

#include <math.h>

#include "base/numbers.h"

enum { MOST_FRAMES = 1 << 20, HIGHEST_FPS = 100000 };

fl_status fl_clip_rule_check(const fl_clip_rule *rule, fl_error *error) {
    if (rule->frames < 1 || rule->frames > MOST_FRAMES)
        return FL_REFUSE(error, "frames must be from 1 to %d, not %lld", MOST_FRAMES,
                         (long long)rule->frames);
    if (rule->frame_step < 1 || rule->frame_step > MOST_FRAMES)
        return FL_REFUSE(error, "frame_step must be from 1 to %d, not %lld", MOST_FRAMES,
                         (long long)rule->frame_step);
    if (!(rule->fps >= 0 && rule->fps <= HIGHEST_FPS))
        return FL_REFUSE(error, "fps must be over 0 and at most %d, not %g", HIGHEST_FPS,
                         rule->fps);
    if ((unsigned)rule->clips > FL_CLIPS_ALL)
        return FL_REFUSE(error, "%d is no way to choose clips", (int)rule->clips);
    return FL_OK;
}

void fl_clip_rule_write(const fl_clip_rule *rule, fl_vector *out) {
    int64_t fps_bits;
    memcpy(&fps_bits, &rule->fps, sizeof fps_bits);
    fl_write_number(out, rule->frames);
    fl_write_number(out, rule->frame_step);
    fl_write_number(out, fps_bits);
    fl_write_number(out, rule->clips);
}

fl_status fl_clip_rule_read(fl_reader *in, fl_clip_rule *rule, fl_error *error) {
    rule->frames = fl_read_number(in);
    rule->frame_step = fl_read_number(in);
    int64_t fps_bits = fl_read_number(in);
    memcpy(&rule->fps, &fps_bits, sizeof fps_bits);
    rule->clips = (fl_clips)fl_read_bounded(in, 0, FL_CLIPS_ALL);
    in->failed |= fl_clip_rule_check(rule, NULL) != FL_OK;
    return fl_reader_check(in, error);
}

/* Returns the tolerance, in seconds, for comparing times. Matroska rounds times to milliseconds, so
 * a frame that is due can seem to be almost a millisecond away. */
static double leeway(const fl_timeline *timeline) { return 0.999 * fmin(timeline->tick, 1e-3); }

static double seconds_since(const fl_timeline *timeline, int64_t origin, int64_t time) {
    return (double)(time - timeline->frames[origin].time) * timeline->tick;
}

/* Returns how many samples are left over after a clip that starts at frame `origin`. The result is
 * negative if the clip does not fit. */
static int64_t samples_to_spare(const fl_clip_rule *rule, const fl_timeline *timeline,
                                int64_t origin) {
    double seconds = seconds_since(timeline, origin, timeline->end) - leeway(timeline);
    int64_t samples = rule->fps > 0 ? (int64_t)fmin(ceil(seconds * rule->fps), 1e15)
                                    : timeline->frame_count - origin;
    return samples - ((rule->frames - 1) * rule->frame_step + 1);
}

int64_t fl_clips_count(const fl_clip_rule *rule, const fl_timeline *timeline) {
    return fl_max(samples_to_spare(rule, timeline, 0), 0) / (rule->frames * rule->frame_step) + 1;
}

fl_clip fl_clip_choose(const fl_clip_rule *rule, const fl_timeline *timeline, uint64_t choice) {
    if (rule->clips == FL_CLIPS_ALL)
        return (fl_clip){0, (int64_t)choice * rule->frames * rule->frame_step};
    /* Search for the last frame at which a whole clip can start. */
    int64_t latest = 0;
    for (int64_t end = timeline->frame_count; end - latest > 1;) {
        int64_t middle = (latest + end) / 2;
        *(samples_to_spare(rule, timeline, middle) >= 0 ? &latest : &end) = middle;
    }
    return (fl_clip){rule->clips == FL_CLIPS_CENTER
                         ? latest / 2
                         : fl_random_below(&(fl_random){choice}, latest + 1)};
}

int64_t fl_clip_frame(const fl_clip_rule *rule, const fl_timeline *timeline, fl_clip clip,
                      int64_t index) {
    int64_t sample = clip.first_sample + index * rule->frame_step;
    if (rule->fps == 0 || sample == 0)
        return fl_min(clip.origin + sample, timeline->frame_count - 1);
    double seconds = (double)sample / rule->fps + leeway(timeline);
    int64_t shown = clip.origin;
    for (int64_t end = timeline->frame_count; end - shown > 1;) {
        int64_t middle = (shown + end) / 2;
        bool has_begun =
            seconds_since(timeline, clip.origin, timeline->frames[middle].time) <= seconds;
        *(has_begun ? &shown : &end) = middle;
    }
    return shown;
}
