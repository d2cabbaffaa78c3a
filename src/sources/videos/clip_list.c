/* Lists every consecutive clip of the listed videos, from the videos' timelines. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/threads/parallel.h"
#include "sources/files/files.h"
#include "sources/videos/internal.h"
#include "video/video.h"

typedef struct clip_search {
    const fl_listing *listing;
    const fl_clip_rule *rule;
    fl_vector *clips; /* one vector for each file */
} clip_search;

static void add_clips(const fl_clip_rule *rule, const fl_timeline *timeline, fl_listed_clip listed,
                      fl_vector *clips) {
    for (int64_t last_packet = -1; listed.number < listed.count; listed.number++) {
        fl_clip clip = fl_clip_choose(rule, timeline, (uint64_t)listed.number);
        listed.start = (int32_t)fl_clip_frame(rule, timeline, clip, 0);
        bool carries_on = fl_timeline_key(timeline, listed.start) <= last_packet;
        listed.place_in_group = carries_on ? listed.place_in_group + 1 : 0;
        fl_vector_add(clips, &listed, sizeof listed);
        int64_t last = fl_clip_frame(rule, timeline, clip, rule->frames - 1);
        last_packet = timeline->frames[last].packet;
    }
}

static fl_status probe_file(void *context, int64_t file, bool patient, fl_error *error) {
    const clip_search *self = context;
    char path[PATH_MAX];
    fl_timeline timeline = {0};
    fl_status status =
        fl_video_probe(self->listing->storage, fl_listing_object(self->listing, file, path),
                       patient, &timeline, error);
    int64_t count = status == FL_OK ? fl_clips_count(self->rule, &timeline) : 0;
    fl_listed_clip first = {.file = (int32_t)file,
                            .count = (int32_t)fl_clamp(count, 1, FL_MOST_PACKETS)};
    if (count > FL_MOST_PACKETS)
        status = FL_REFUSE(error, "at that fps it would have %lld clips", (long long)count);
    if (status == FL_OK)
        add_clips(self->rule, &timeline, first, &self->clips[file]);
    fl_timeline_free(&timeline);
    /* A broken file becomes one bad row. Any other failure is an error: a file that is only missing
     * might come back, and would then have lost all its clips but the first. */
    if (status == FL_ERROR_DATA) {
        fl_vector_add(&self->clips[file], &first, sizeof first);
        status = FL_OK;
    }
    if (status != FL_OK && status != FL_BUSY)
        fl_error_prefix(error, "%s", path);
    return status == FL_OK ? fl_vector_check(&self->clips[file], error) : status;
}

static void find_group_ends(fl_vector *clips) {
    fl_listed_clip *clip = clips->data;
    for (size_t i = FL_VECTOR_COUNT(clips, fl_listed_clip); i-- > 1;)
        if (clip[i].number > 0)
            clip[i - 1].group_end = clip[i].place_in_group > 0 ? clip[i].group_end : clip[i].start;
}

fl_status fl_clips_list(const fl_listing *listing, const fl_clip_rule *rule, fl_vector *clips,
                        fl_error *error) {
    int64_t files = fl_listing_rows(listing);
    clip_search self = {
        .listing = listing, .rule = rule, .clips = calloc((size_t)files + 1, sizeof(fl_vector))};
    if (!self.clips)
        return FL_OUT_OF_MEMORY(error);
    fl_shared_work work = {.doing = "Counting frames",
                           .count = files,
                           .threads = fl_opening_threads(fl_listing_is_remote(listing)),
                           .run = probe_file,
                           .context = &self};
    fl_status status = fl_share_work(&work, error);
    for (int64_t file = 0; file < files; file++) {
        if (status == FL_OK)
            fl_vector_add(clips, self.clips[file].data, self.clips[file].size);
        fl_vector_free(&self.clips[file]);
    }
    free(self.clips);
    fl_vector_trim(clips);
    find_group_ends(clips);
    return status == FL_OK ? fl_vector_check(clips, error) : status;
}

/* Each clip is saved as one number: twice its distance from the previous clip's start, plus 1 if it
 * continues an affinity group. A file's clips are preceded by their count. */
void fl_clips_save(const fl_vector *clips, fl_vector *out) {
    const fl_listed_clip *clip = clips->data;
    fl_write_small(out, clips->size > 0);
    for (size_t i = 0; i < FL_VECTOR_COUNT(clips, fl_listed_clip); i++, clip++) {
        if (clip->number == 0)
            fl_write_small(out, clip->count);
        int64_t step = clip->start - (clip->number > 0 ? clip[-1].start : 0);
        fl_write_small(out, 2 * step + (clip->place_in_group > 0));
    }
}

fl_status fl_clips_load(fl_reader *in, int64_t files, fl_vector *clips, fl_error *error) {
    bool has_clips = fl_read_small(in, 1);
    for (int32_t file = 0; has_clips && file < files && !in->failed; file++) {
        fl_listed_clip clip = {.file = file, .count = (int32_t)fl_read_small(in, FL_MOST_PACKETS)};
        for (; clip.number < clip.count && !in->failed; clip.number++) {
            int64_t step = fl_read_small(in, 2 * (int64_t)(FL_MOST_PACKETS - clip.start) + 1);
            clip.start += (int32_t)(step / 2);
            clip.place_in_group = step % 2 && clip.number > 0 ? clip.place_in_group + 1 : 0;
            fl_vector_add(clips, &clip, sizeof clip);
        }
    }
    find_group_ends(clips);
    FL_TRY(fl_vector_check(clips, error));
    return fl_reader_check(in, error);
}
