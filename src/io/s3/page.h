/* One answer to ListObjectsV2. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"
#include "io/object.h"

/* Gives the lister what is under `prefix`, and replaces the token that asked for this page with the
 * next one's, or empties it. Without a lister, only checks that there is something. */
FL_CHECKED fl_status fl_s3_page_read(fl_bytes body, const char *prefix, const fl_lister *lister,
                                     fl_vector *token, fl_error *error);
