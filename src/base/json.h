/* Jansson's parser and writer pass over some failed allocations, and go on with bytes missing.
 * These do not. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"
#include "base/error.h"

/* Fails only for want of memory. If the text is not JSON, `out` is NULL and `problem`, which is
 * optional, says why. */
FL_CHECKED fl_status fl_json_parse(fl_bytes text, size_t flags, json_t **out, json_error_t *problem,
                                   fl_error *error);
/* NULL if memory ran out. */
char *fl_json_write(const json_t *value, size_t flags);
