/* Undoes a response's Content-Encoding. libcurl can do that too, but it accepts a compressed stream
 * that is cut short, and its builds differ in the codings that they know. */
#pragma once

#include "base/memory.h"

/* `codings` is the header's value: a list, in the order in which the codings were applied. On
 * success `body` may have been replaced by a buffer from `budget`. The caller always releases it.
 */
FL_CHECKED fl_status fl_content_decode(const char *codings, fl_budget *budget, fl_buffer **body,
                                       fl_error *error);
