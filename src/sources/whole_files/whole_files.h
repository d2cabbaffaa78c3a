/* The sources for image files, and for files of any kind. A row is one file: its bytes, its label
 * if there are classes, and its path. */
#pragma once

#include "sources/source.h"

/* Opens the source for fl_read_images. The caller puts the monitor in the thread's cancel scope. */
FL_CHECKED fl_status fl_images_open(fl_names paths, const fl_image_options *options,
                                    fl_source **out, fl_error *error);
