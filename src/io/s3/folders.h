/* Folders in a bucket. A bucket has only keys, so a folder is a prefix that some keys share.
 *
 * These functions take any fl_http_store whose paths are scheme://bucket/key, and whose service
 * answers S3's ListObjectsV2. When the store's fl_http_send is given a query, it must send that
 * query to the path's bucket. */
#pragma once

#include "io/store.h"

/* Describes an object. A path that is no object is a folder if some keys lie under it. */
FL_CHECKED fl_status fl_s3_stat(fl_store *store, const char *path, fl_entry *out, fl_error *error);
/* Lists the folder. If `lister` is NULL, only checks that the folder holds something. */
FL_CHECKED fl_status fl_s3_list(fl_store *store, const char *folder, const fl_lister *lister,
                                fl_error *error);
