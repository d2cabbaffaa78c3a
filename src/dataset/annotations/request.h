/* The arguments of a transform that has annotations. */
#pragma once

#include "dataset/dataset.h"
#include "steps/annotations/follower.h"

/* Stands for a format of boxes that the user has not named. */
enum { FL_UNNAMED_FORMAT = -1 };

/* A request borrows its strings from the arguments that it was read from. */
typedef struct fl_annotation_request {
    const char *image;
    const char *into; /* NULL if the results replace their inputs. */
    /* The column of each follower, or NULL. Masks and labels, which may be many, are not here. */
    const char *columns[FL_FOLLOWER_KINDS];
    fl_names masks, labels;
    fl_vector mask_fills;               /* A double for each mask. */
    int mask_dtype;                     /* An fl_dtype, or FL_OWN_DTYPE. */
    int box_format;                     /* An fl_box_format, or FL_UNNAMED_FORMAT. */
    fl_vector pairs;                    /* Of int64_t, as in an fl_follower. */
    bool has_pairs;                     /* True if `pairs` was given, even as an empty list. */
    const char *lone_mask, *lone_label; /* A list of names points here if it was given as a name. */
} fl_annotation_request;

/* The caller must free the request even after a failure. */
FL_CHECKED fl_status fl_annotation_request_read(fl_annotation_request *self, const char *image,
                                                fl_arguments *arguments, fl_error *error);
void fl_annotation_request_free(fl_annotation_request *self);
