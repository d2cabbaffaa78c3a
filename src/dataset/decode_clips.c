/* Completes read_videos by putting the step that decodes clips on top of the video source. Decoding
 * is a step, and not the source's work, so that the image steps after it can share its pass. */

#include "base/numbers.h"
#include "dataset/dataset.h"
#include "sources/list.h"
#include "sources/videos/videos.h"
#include "steps/video/clip_step.h"

fl_status fl_dataset_decode_clips(fl_dataset *rows, fl_dataset **out, fl_error *error) {
    static const char *const reads[] = {"video", "path", FL_PLACE_COLUMN};
    fl_step *step;
    FL_TRY(fl_read_clip_create(fl_videos_rule(rows->source), rows->source->storage, &step, error));
    fl_dataset *clips = NULL;
    fl_status status =
        fl_dataset_apply(rows, step, (fl_names){reads, FL_COUNT(reads)}, NULL, &clips, error);
    if (status == FL_OK)
        status = fl_dataset_drop(clips, (fl_names){&reads[2], 1}, out, error);
    fl_dataset_release(clips);
    fl_step_release(step);
    return status;
}
