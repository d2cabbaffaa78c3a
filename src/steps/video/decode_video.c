#include "steps/video/clip_step.h"

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule frames_rule = {"a whole number", FL_COUNT_OF(1), -1e15, 1e15, true};
    static const fl_number_rule step_rule = {"a whole number", FL_OPTIONAL | FL_COUNT_OF(1), -1e15,
                                             1e15, true};
    static const fl_number_rule fps_rule = {"a positive number", FL_OPTIONAL | FL_COUNT_OF(1),
                                            1e-300, 1e300, false};
    static const char *const choices[] = {"random", "center"};
    fl_numbers frames, frame_step = {1, {1}}, fps = {0};
    int clips = FL_CLIPS_RANDOM;
    FL_TRY(fl_argument_numbers(arguments, "frames", &frames_rule, &frames, error));
    FL_TRY(fl_argument_numbers(arguments, "frame_step", &step_rule, &frame_step, error));
    FL_TRY(fl_argument_numbers(arguments, "fps", &fps_rule, &fps, error));
    FL_TRY(fl_argument_choice(arguments, "clips", (fl_names){choices, FL_COUNT(choices)}, &clips,
                              error));
    fl_clip_rule *rule = &((fl_clip_step *)step)->rule;
    *rule = (fl_clip_rule){.frames = (int64_t)frames.values[0],
                           .frame_step = (int64_t)frame_step.values[0],
                           .fps = fps.values[0],
                           .clips = (fl_clips)clips};
    step->traits.is_random = clips == FL_CLIPS_RANDOM;
    FL_TRY(fl_clip_rule_check(rule, error));
    const fl_video_module *module;
    return fl_video_module_load(&module, error);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    if (type->dtype != FL_BYTES || type->ndim != 0)
        return FL_REFUSE(
            error, "it needs encoded bytes, not %s%s", fl_type_label(type).text,
            type->dtype == FL_TEXT ? "; if those are paths or URLs, put Download() before it" : "");
    *type = fl_type_of_clips(&((const fl_clip_step *)step)->rule);
    return FL_OK;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    for (; work->done < work->count; work->done++) {
        int64_t slot = work->slots[work->done];
        fl_array value = fl_column_get(work->inputs[0], slot);
        if (!value.data)
            return FL_FAIL(
                error, FL_ERROR_DATA,
                "the video is missing; if the row has a path in place of bytes, read the file "
                "first, as in transform(\"video.path\", Download(), into=\"video.bytes\")");
        fl_video_bytes bytes = {
            .owner = value.owner, .data = value.data, .file.size = (int64_t)value.size};
        fl_video *video;
        FL_TRY(fl_video_open(&bytes, work->budget, &video, error));
        fl_clip clip = fl_clip_choose(&((const fl_clip_step *)step)->rule, &video->timeline,
                                      fl_step_key(work, 0, slot));
        fl_status status = fl_paint_clip(work, video, clip, 0, error);
        fl_video_close(video);
        FL_TRY(status);
    }
    return FL_OK;
}

const fl_step_class fl_decode_video_class = {
    .name = "DecodeVideo",
    .size = sizeof(fl_clip_step),
    FL_CLIP_STEP,
    .run = run,
    .configure = configure,
    .bind = fl_bind_one_column,
    .bind_type = bind_type,
};
