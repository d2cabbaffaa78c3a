/* Parses ISO 8601 dates and timestamps. A slash may stand for the hyphens of a date, and a space
 * for the T before a time. Both functions return false if the text is anything else. */
#pragma once

#include "base/bytes.h"

/* Gives days since 1970. */
bool fl_parse_date(fl_bytes field, int64_t *days);
/* Gives microseconds since 1970, converted to UTC if the text has a time zone. */
bool fl_parse_timestamp(fl_bytes field, int64_t *microseconds);
