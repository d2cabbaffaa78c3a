/* Decodes a clip of a file that read_videos has listed. Consecutive clips are an affinity group,
 * and hand the open video on, so that its decoder need not seek. */
#include <stdio.h>
#include <stdlib.h>

#include "sources/videos/videos.h"
#include "steps/video/clip_step.h"

extern const fl_step_class fl_read_clip_class;

enum { VIDEO_INPUT, PATH_INPUT, PLACE_INPUT };
enum { VIDEO_OUTPUT, START_OUTPUT };

typedef struct read_clip {
    fl_clip_step base;
    fl_storage *storage;
} read_clip;

typedef struct open_video {
    fl_carried_state base;
    fl_video *video;
} open_video;

static void close_video(fl_carried_state *carried) {
    fl_video_close(((open_video *)carried)->video);
    free(carried);
}

static fl_status open_file(const read_clip *self, const fl_step_work *work,
                           const fl_clip_place *place, fl_carried_state **out, fl_error *error) {
    int64_t slot = work->slots[work->done];
    fl_array contents = fl_column_get(work->inputs[VIDEO_INPUT], slot);
    fl_array name = fl_column_get(work->inputs[PATH_INPUT], slot);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)name.size, (const char *)name.data);
    fl_video_bytes bytes = {
        .owner = contents.owner,
        .data = contents.data,
        .storage = self->storage,
        .file = (fl_object){.path = path,
                            .size = contents.data ? (int64_t)contents.size : place->size,
                            .version = (uint32_t)place->version}};
    open_video *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FL_OUT_OF_MEMORY(error);
    opened->base.destroy = close_video;
    *out = &opened->base;
    return fl_video_open(&bytes, work->budget, &opened->video, error);
}

static fl_status read_row(const read_clip *self, fl_step_work *work, const fl_clip_place *place,
                          fl_video *video, fl_error *error) {
    const fl_clip_rule *rule = &self->base.rule;
    int64_t slot = work->slots[work->done];
    bool is_numbered = rule->clips == FL_CLIPS_ALL;
    if (is_numbered && (uint64_t)place->clip >= (uint64_t)fl_clips_count(rule, &video->timeline))
        return FL_FAIL(error, FL_ERROR_DATA, "the video has changed since it was opened");
    fl_clip clip = fl_clip_choose(rule, &video->timeline,
                                  is_numbered ? (uint64_t)place->clip : fl_step_key(work, 0, slot));
    if (!is_numbered && work->outputs[START_OUTPUT])
        *(int64_t *)fl_column_slot(work->outputs[START_OUTPUT], slot) = clip.origin;
    int64_t followed_to = place->group_end > 0 ? place->group_end : video->timeline.frame_count;
    fl_status status = FL_OK;
    if (work->outputs[VIDEO_OUTPUT])
        status = fl_paint_clip(work, video, clip,
                               work->group_state && place->is_followed ? followed_to : 0, error);
    work->counters[FL_BYTES_READ] += video->input.bytes_read;
    video->input.bytes_read = 0;
    return status;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    const read_clip *self = (const read_clip *)step;
    fl_carried_state *own = NULL, **carried = work->group_state ? work->group_state : &own;
    for (; work->done < work->count; work->done++) {
        const fl_clip_place *place =
            fl_column_get(work->inputs[PLACE_INPUT], work->slots[work->done]).data;
        fl_status status = *carried ? FL_OK : open_file(self, work, place, carried, error);
        if (status == FL_OK)
            status = read_row(self, work, place, ((open_video *)*carried)->video, error);
        if (status != FL_OK || !work->group_state || !place->is_followed)
            fl_carried_state_drop(carried);
        FL_TRY(status);
    }
    return FL_OK;
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const fl_schema *inputs = context->inputs;
    if (fl_schema_count(inputs) != PLACE_INPUT + 1 ||
        fl_schema_type(inputs, PATH_INPUT)->dtype != FL_TEXT ||
        fl_column_row_cost(fl_schema_type(inputs, PLACE_INPUT), true) != sizeof(fl_clip_place))
        return FL_DAMAGED_DATASET(error);
    const fl_clip_rule *rule = &((const fl_clip_step *)step)->rule;
    fl_type clips = fl_type_of_clips(rule);
    FL_TRY(fl_schema_add(results, "video", &clips, error));
    /* With clips="all", the source gives the column `start`. */
    return rule->clips == FL_CLIPS_ALL
               ? FL_OK
               : fl_schema_add(results, "start", &(fl_type){.dtype = FL_INT64}, error);
}

fl_status fl_read_clip_create(const fl_clip_rule *rule, fl_storage *storage, fl_step **out,
                              fl_error *error) {
    const fl_video_module *module;
    FL_TRY(fl_video_module_load(&module, error));
    read_clip *self = fl_step_allocate(&fl_read_clip_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base.rule = *rule;
    self->base.base.traits.is_random = rule->clips == FL_CLIPS_RANDOM;
    self->storage = fl_storage_retain(storage);
    *out = &self->base.base;
    return FL_OK;
}

static void save(const fl_step *step, bool portable, fl_vector *out) {
    fl_clip_rule_write(&((const fl_clip_step *)step)->rule, out);
    if (!portable)
        fl_storage_save(((const read_clip *)step)->storage, out);
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    fl_clip_rule rule;
    fl_storage *storage;
    FL_TRY(fl_clip_rule_read(in, &rule, error));
    FL_TRY(fl_storage_load(in, &storage, error));
    fl_status status = fl_read_clip_create(&rule, storage, out, error);
    fl_storage_release(storage);
    return status;
}

static void destroy(fl_step *step) { fl_storage_release(((read_clip *)step)->storage); }

const fl_step_class fl_read_clip_class = {
    .name = "ReadClip",
    .size = sizeof(read_clip),
    FL_CLIP_STEP,
    .run = run,
    .bind = bind,
    .save = save,
    .load = load,
    .destroy = destroy,
};
