/* The sources for image files, and for files of any kind. A row is one file: its bytes, its label
 * if there are classes, and its path. */
#pragma once

#include "sources/source.h"

/* Opens the source for fl_read_images. The caller puts the monitor in the thread's cancel scope. */
FL_CHECKED fl_status fl_images_open(fl_names paths, const fl_image_options *options,
                                    fl_source **out, fl_error *error);

/* Returns the argument `metadata` of a source of images that has just been opened, or NULL. */
const char *fl_images_metadata(const fl_source *source);
/* Makes a source of some of the images, in the given order. */
FL_CHECKED fl_status fl_images_choose(const fl_source *source, const int64_t *rows, int64_t count,
                                      bool keeps_labels, fl_source **out, fl_error *error);
