/* Reads objects from a bucket, as fl_http_store_read and fl_http_store_read_whole do, but also
 * retries a 403 for a short while if the bucket has served this store before. New keys and changed
 * policies take a moment to reach all of a service's servers, and the other servers answer 403.
 *
 * These functions take any fl_http_store whose paths are scheme://bucket/key. */
#pragma once

#include "io/store.h"

FL_CHECKED fl_status fl_s3_read(fl_store *store, fl_object object, int64_t offset, void *data,
                                size_t size, fl_error *error);
FL_CHECKED fl_status fl_s3_read_whole(fl_store *store, const char *path, fl_budget *budget,
                                      fl_buffer **out, fl_error *error);
