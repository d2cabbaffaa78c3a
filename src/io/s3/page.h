/* Parses one page of a listing: the XML that S3's ListObjectsV2 returns. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"
#include "io/object.h"

/* Gives the lister the page's files and folders, with names relative to `prefix`.
 *
 * On entry, `token` is the continuation token that asked for this page. On return it is the next
 * page's token, or is empty after the last page. If `lister` is NULL, the token is left alone, and
 * the call only checks that something lies under the prefix.
 *
 * A page that is cut short gives FL_NEED_INPUT, and changes neither the token nor the lister. */
FL_CHECKED fl_status fl_s3_page_read(fl_bytes body, const char *prefix, const fl_lister *lister,
                                     fl_vector *token, fl_error *error);
