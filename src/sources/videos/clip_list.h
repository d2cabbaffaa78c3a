/* Every consecutive clip of the listed videos, found from their timelines. */
#pragma once

#include "sources/folders/listing.h"
#include "video/clips.h"

typedef struct fl_listed_clip {
    int32_t file;
    int32_t number, count; /* among the file's */
    int32_t start;
    /* How many clips just before this one decode frames that the next of them needs. */
    int32_t place_in_group;
    int32_t group_end; /* the start of the first clip after this one that needs none; or 0 */
} fl_listed_clip;

/* A broken video has one clip, which is a bad row when it is read. */
FL_CHECKED fl_status fl_clips_list(const fl_listing *listing, const fl_clip_rule *rule,
                                   fl_vector *clips, fl_error *error);
void fl_clips_save(const fl_vector *clips, fl_vector *out);
FL_CHECKED fl_status fl_clips_load(fl_reader *in, int64_t files, fl_vector *clips, fl_error *error);
