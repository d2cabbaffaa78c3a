/* The list of clips that a video source has when each clip is a row. */
#pragma once

#include "sources/folders/listing.h"
#include "video/clips.h"

/* A clip may need frames that decoding the clip before it has already produced. Clips that are
 * linked in this way form an affinity group, which one decoder works through in order. */
typedef struct fl_listed_clip {
    int32_t file;           /* the file's row in the listing */
    int32_t number;         /* the clip's number within the file */
    int32_t count;          /* how many clips the file has */
    int32_t start;          /* the clip's first frame */
    int32_t place_in_group; /* how many clips of its affinity group come before this clip */
    int32_t group_end; /* the first frame of the file's next affinity group; 0 if there is none */
} fl_listed_clip;

/* Appends an fl_listed_clip to `clips` for each clip of each file. A broken video gets one clip,
 * which is a bad row when it is read. */
FL_CHECKED fl_status fl_clips_list(const fl_listing *listing, const fl_clip_rule *rule,
                                   fl_vector *clips, fl_error *error);
void fl_clips_save(const fl_vector *clips, fl_vector *out);
/* `files` is the number of files in the listing. */
FL_CHECKED fl_status fl_clips_load(fl_reader *in, int64_t files, fl_vector *clips, fl_error *error);
