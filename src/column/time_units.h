/* Dates, timestamps, times of day and durations are plain numbers in a batch. A column's type
 * records the unit that those numbers count, so that columns in different units can be brought to
 * one unit before they are joined. */
#pragma once

#include "base/text.h"

/* Saved datasets hold the values of these two enums. */
typedef enum fl_time_kind {
    FL_NOT_TIME,
    FL_INSTANT,  /* a date or a timestamp, which counts from 1970 */
    FL_DURATION, /* a duration, or a time of day, which counts from midnight */
} fl_time_kind;

/* Each unit is a whole number of the units after it. */
typedef enum fl_time_unit {
    FL_DAYS,
    FL_HOURS,
    FL_MINUTES,
    FL_SECONDS,
    FL_MILLISECONDS,
    FL_MICROSECONDS,
    FL_NANOSECONDS,
} fl_time_unit;

/* What a column's numbers count. A zeroed fl_time stands for plain numbers. */
typedef struct fl_time {
    fl_time_kind kind;
    fl_time_unit unit;
} fl_time;

/* Reads one of NumPy's names, such as "datetime64[ms]" or "timedelta64[D]". Returns false for any
 * other text, and for units that fl_time_unit lacks. */
bool fl_time_parse(const char *name, fl_time *out);
/* Describes a column for a message, as in "a duration in seconds" or "plain numbers". */
fl_label fl_time_label(fl_time time);

/* Finds the unit for columns that are to be joined. Start from a zeroed struct. */
typedef struct fl_common_time {
    fl_time time; /* has the finest unit so far */
    bool has_plain_numbers, has_several_units;
} fl_common_time;

/* Takes in one more column. Plain numbers are taken to be in the unit of the other columns. Returns
 * false, and changes nothing, if that unit is in doubt or if instants would meet durations. */
bool fl_common_time_add(fl_common_time *common, fl_time time);
/* Returns what a message must add to the label of common->time, to describe all the columns so far.
 */
const char *fl_common_time_remark(const fl_common_time *common);

/* Converts numbers in place, from one unit to a unit that is at least as fine. Null items are left
 * alone. Fails if a result does not fit the array's dtype. */
FL_CHECKED fl_status fl_time_convert(const fl_array *value, fl_time_unit from, fl_time_unit to,
                                     fl_error *error);
