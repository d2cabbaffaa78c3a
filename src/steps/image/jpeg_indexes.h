/* The state that a loader's image steps share: the key-value files that hold JPEG indexes.
 *
 * An index is looked up by the bytes of its JPEG, so any file would give right answers. Each file
 * is named after the place where its dataset lies. A later run then opens the same file, even if
 * images have been added or the pipeline has changed. */
#pragma once

#include "io/cache/kv.h"
#include "steps/state.h"

extern const fl_loader_state_class fl_jpeg_index_state;

/* Returns the file for the rows of a route, or NULL if there is none. `state` may be NULL. */
fl_kv *fl_jpeg_index_file(const void *state, int64_t route);
