/* The source for YOLO datasets, in the layout that Ultralytics reads. A row is one image, together
 * with the objects in its label file.
 *
 * Opening lists the images and the label files. A label file is read and parsed with its image, so
 * that a malformed line is a bad row. */
#pragma once

#include "formats/yolo/yolo.h"
#include "sources/folders/listing.h"

/* This is far more than any dataset has. It keeps the sizes of rows from overflowing. */
enum { FL_YOLO_MOST_KEYPOINTS = 100000 };

typedef struct fl_yolo_source {
    fl_source base;
    fl_listing images;
    /* Has each image's label file at the image's own row, and the classes' names. A label file that
     * does not exist is listed as empty. */
    fl_listing labels;
    fl_yolo_rules rules;
    bool has_masks;
} fl_yolo_source;

/* ---- open.c */

fl_status fl_yolo_open(fl_names paths, fl_arguments *arguments, const fl_open_context *context,
                       fl_source **out, fl_error *error);

/* ---- label_files.c */

/* Fills a zeroed listing with the label file of each image. `annotations` is a resolved folder, or
 * NULL for Ultralytics' rule. Fails if the labels seem to be somewhere else. */
FL_CHECKED fl_status fl_yolo_find_labels(fl_listing *labels, const fl_listing *images,
                                         const char *annotations, fl_error *error);
/* Returns the last folder in `path` that has this name, or NULL. The result points into `path`. */
const char *fl_yolo_find_folder(const char *path, const char *name);

/* ---- rows.c */

/* Fills in the rest of a source from its listings and its options. */
FL_CHECKED fl_status fl_yolo_describe(fl_yolo_source *self, fl_error *error);
