/* Carries bytes that are not UTF-8 through Jansson, whose parser refuses them.
 *
 * Before parsing, each such byte is replaced by the character U+0001 and two hexadecimal digits. A
 * genuine U+0001 is replaced in the same way, so every string can be restored exactly. */
#pragma once

#include "base/vector.h"

/* Appends a JSON text to `out`, with the bytes replaced. */
void fl_raw_bytes_escape(const char *json, fl_vector *out);
/* Restores, in place, a string that was parsed from such a text. */
void fl_raw_bytes_restore(char *text);
