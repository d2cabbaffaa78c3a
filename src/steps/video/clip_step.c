#include "steps/video/clip_step.h"

#include "base/clock.h"
#include "steps/image/painter.h"

typedef struct clip_painter {
    fl_painter painter;
    int64_t time; /* The time spent on painting, which does not count as decoding. */
} clip_painter;

fl_type fl_type_of_clips(const fl_clip_rule *rule) {
    return fl_type_of_image(&(fl_image_type){.dtype = FL_UINT8,
                                             .channels = 3,
                                             .height = FL_UNEVEN,
                                             .width = FL_UNEVEN,
                                             .frames = rule->frames});
}

static fl_status paint_frame(void *context, int64_t index, const fl_image *frame, fl_error *error) {
    clip_painter *self = context;
    int64_t start = fl_now();
    fl_status status = fl_paint(&self->painter, index, frame, error);
    self->time += fl_now() - start;
    return status;
}

fl_status fl_paint_clip(fl_step_work *work, fl_video *video, fl_clip clip, int64_t followed_to,
                        fl_error *error) {
    const fl_clip_rule *rule = &((const fl_clip_step *)work->chain[0].step)->rule;
    fl_buffer *room;
    FL_TRY(fl_buffer_create(work->budget, rule->frames * (int64_t)sizeof(int64_t), &room, error));
    int64_t *numbers = (int64_t *)room->data;
    for (int64_t i = 0; i < rule->frames; i++)
        numbers[i] = fl_clip_frame(rule, &video->timeline, clip, i);

    clip_painter self = {
        .painter = {.work = work, .slot = work->slots[work->done], .frames = rule->frames}};
    fl_frame_request request = {.numbers = numbers,
                                .count = rule->frames,
                                .followed_to = followed_to,
                                .take = paint_frame,
                                .context = &self};
    int64_t start = fl_now(), decoded_before = video->frames_decoded;
    fl_status status = fl_video_play(video, &request, error);
    work->decode_time += fl_now() - start - self.time;
    work->counters[FL_FRAMES_DECODED] += video->frames_decoded - decoded_before;
    fl_painter_free(&self.painter);
    fl_buffer_release(room);
    return status;
}
