/* Takes a path on the Hugging Face Hub apart, as huggingface_hub does. */
#pragma once

#include "base/error.h"

/* The parts of hf://datasets/OWNER/NAME[@REVISION][/FILE]. */
typedef struct fl_hub_path {
    char repository[256]; /* "OWNER/NAME". It needs no encoding in a URL. */
    char revision[256];   /* Decoded. It is "main" if the path names no revision. */
    const char *file;     /* Points into the path that was parsed. It is empty for the root. */
} fl_hub_path;

FL_CHECKED fl_status fl_hub_parse(const char *path, fl_hub_path *out, fl_error *error);

/* Whether the revision is a commit's whole hash, whose files can never change. */
bool fl_hub_is_commit(const char *revision);
