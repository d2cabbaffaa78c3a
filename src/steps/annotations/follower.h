/* A follower makes one column follow an image, by replaying each row's measurement on it. Each kind
 * of annotation has a class of follower, and all of them run as one class of step.
 *
 * The step reads the annotation and then the measurements. A follower that only reports where the
 * image went reads the measurements alone. */
#pragma once

#include "steps/annotations/measure.h"

/* Saved datasets hold these numbers. */
typedef enum fl_follower_kind {
    FL_FOLLOW_MASK,
    FL_FOLLOW_BOXES,
    FL_FOLLOW_KEYPOINTS,
    FL_FOLLOW_LABELS,
    FL_REPORT_ORIGINAL_SIZE,
    FL_REPORT_SCALE,
    FL_REPORT_OFFSET,
    FL_REPORT_MATRIX,
    FL_FOLLOWER_KINDS,
} fl_follower_kind;

/* Stands for a dtype that the user has not chosen. */
enum { FL_OWN_DTYPE = -1 };

typedef struct fl_follower {
    fl_follower_kind kind;
    const char *name; /* The column, for messages. */

    /* ---- What is known of every row when the pipeline is built. A number may be FL_UNEVEN. */

    int64_t size[2];  /* The width and the height of the transformed image. */
    int64_t frames;   /* The length of a clip, or 0 for a single image. */
    int64_t objects;  /* How many boxes are given, or FL_NO_OBJECTS. */
    bool drops_boxes; /* True if some step may drop an object. */
    int64_t moves;    /* How many of the steps may move pixels. */
    /* True if some step may flip, and the user has not said which keypoints change places. */
    bool flips_without_pairs;

    /* ---- The options of single kinds */

    fl_box_format box_format; /* The format in which boxes are written. */
    int mask_dtype;           /* An fl_dtype, or FL_OWN_DTYPE. */
    double mask_fill;
    /* The keypoints that change places in a flip, two to a pair. */
    const int64_t *pairs;
    size_t pair_count;
} fl_follower;

/* One call of a follower. */
typedef struct fl_followed_row {
    fl_measurement measurement;
    const fl_column *in; /* NULL for a follower that only reports. */
    fl_column *out;
    int64_t slot;
    fl_budget *budget;
} fl_followed_row;

typedef struct fl_follower_class {
    /* Changes the annotation's type into the result's. A follower that only reports gets a zeroed
     * type. */
    fl_status (*bind)(const fl_follower *self, fl_type *type, fl_error *error);
    fl_status (*replay)(const fl_follower *self, const fl_followed_row *row, fl_error *error);
} fl_follower_class;

extern const fl_follower_class fl_mask_follower, fl_box_follower, fl_keypoint_follower,
    fl_label_follower, fl_size_reporter, fl_place_reporter;

/* The step copies what `follower` points to. */
FL_CHECKED fl_status fl_follower_step_create(const fl_follower *follower, fl_step **out,
                                             fl_error *error);
/* Returns NULL if the step is not a follower. */
const fl_follower *fl_follower_of(const fl_step *step);

/* ---- For annotations that have an entry for each object */

/* Fails unless the row has as many entries as it had boxes. */
FL_CHECKED fl_status fl_check_entries(const fl_followed_row *row, int64_t entries, fl_error *error);
/* Returns the row's value. If that is missing in a row without objects, returns an array of no
 * entries instead. */
fl_array fl_entries_of(const fl_followed_row *row);

/* Returns true if the first dimension of masks or keypoints counts a clip's frames, and not its
 * objects. Where it could count either, it counts the objects if any may be dropped. */
bool fl_begins_with_frames(const fl_follower *self, const fl_type *type);
/* Fails if objects may be dropped, and the type is (frames, objects, ...). */
FL_CHECKED fl_status fl_check_objects_are_first(const fl_follower *self, const fl_type *type,
                                                fl_error *error);

/* ---- For masks */

/* Fails unless a mask of this width and height fits the image before its moves. */
FL_CHECKED fl_status fl_check_mask_size(const int64_t size[2], const fl_geometry *geometry,
                                        fl_error *error);
/* Replays a row whose input is outlines. `fill` begins with a pixel of the result's dtype. */
FL_CHECKED fl_status fl_follow_outlines(const fl_followed_row *row, uint64_t fill, fl_error *error);
