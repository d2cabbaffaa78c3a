/* Video files, before they are decoded. The columns are video (the file's bytes, or missing if it
 * is too large to read whole), label if there are classes, path, start if each clip is a row, and
 * FL_PLACE_COLUMN. */
#pragma once

#include "sources/source.h"
#include "video/clips.h"

#define FL_PLACE_COLUMN "place"

typedef struct fl_clip_place {
    int64_t size, version; /* of the file */
    int64_t clip;          /* its number, if each is a row */
    int64_t is_followed;   /* the next row is the next clip, and needs frames that this decodes */
    int64_t group_end;     /* the frame at which that stops being so; 0 if at none */
} fl_clip_place;

FL_CHECKED fl_status fl_videos_open(fl_names paths, const fl_clip_rule *rule,
                                    const fl_video_options *options, fl_source **out,
                                    fl_error *error);
