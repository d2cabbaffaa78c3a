/* The source for video files. It gives each row's file undecoded. The step ReadClip, which
 * read_videos puts on top of the source, decodes the clip.
 *
 * A row is one file, or with FL_CLIPS_ALL one clip of a file. The columns are:
 *  - video: the file's bytes. The value is missing if the file is too large to read whole.
 *  - label, if there are classes.
 *  - path.
 *  - start, only with FL_CLIPS_ALL: the number of the clip's first frame.
 *  - FL_PLACE_COLUMN: an fl_clip_place, stored as int64 values. The user never sees this column. */
#pragma once

#include "sources/source.h"
#include "video/clips.h"

#define FL_PLACE_COLUMN "place"

/* What the decoder needs to know about a row, besides the file's bytes and path. */
typedef struct fl_clip_place {
    int64_t size, version; /* of the file, as it was listed */
    int64_t clip;          /* the clip's number within its file, if each clip is a row */
    /* Not 0 if the next row is the file's next clip, and needs frames that this clip decodes. The
     * two rows are then in one affinity group. */
    int64_t is_followed;
    int64_t group_end; /* the first frame of the file's next affinity group; 0 if there is none */
} fl_clip_place;

/* Opens the source for fl_read_videos. The caller puts the monitor in the thread's cancel scope. */
FL_CHECKED fl_status fl_videos_open(fl_names paths, const fl_video_options *options,
                                    fl_source **out, fl_error *error);
/* Returns the rule that the source was opened with. A loaded source has no rule. */
const fl_clip_rule *fl_videos_rule(const fl_source *source);
