/* The source for WebDataset shards, which are tar files. A row is a sample: the members whose names
 * are the same up to the first dot. The columns are the sample's key, and one for
 * each extension. */
#pragma once

#include "sources/source.h"

/* Opens the source for fl_read_tar. The caller puts the monitor in the thread's cancel scope. */
FL_CHECKED fl_status fl_tar_open(fl_names paths, const fl_tar_options *options, fl_source **out,
                                 fl_error *error);
