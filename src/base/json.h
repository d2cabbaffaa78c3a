/* Wrappers for Jansson's parser and writer. Jansson ignores some failed allocations and carries on
 * with bytes missing, whereas these functions fail. They detect the failure through an allocator
 * that json.c gives to Jansson when the library is loaded. `flags` are Jansson's. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"
#include "base/error.h"

/* Parses `text` into a value that the caller owns. The call fails only if memory runs out. If the
 * text is not JSON, the call succeeds with `*out` set to NULL, and `problem` says what is wrong.
 * `problem` may be NULL. */
FL_CHECKED fl_status fl_json_parse(fl_bytes text, size_t flags, json_t **out, json_error_t *problem,
                                   fl_error *error);
/* Returns text that the caller must free, or NULL if memory ran out. */
char *fl_json_write(const json_t *value, size_t flags);
