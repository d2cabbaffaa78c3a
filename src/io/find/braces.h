/* Brace expansion, as in a shell: ranges such as {000..127}, and lists such as {a,b}. */
#pragma once

#include "base/text.h"

/* Adds to `paths` each path that the pattern stands for, in order. Braces that hold neither a range
 * nor a list are ordinary characters. */
FL_CHECKED fl_status fl_expand_braces(const char *pattern, fl_strings *paths, fl_error *error);
