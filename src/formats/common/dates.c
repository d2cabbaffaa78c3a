#include "formats/common/dates.h"

#include <time.h>

enum { SECONDS_IN_DAY = 86400, MICROSECONDS = 1000000 };

static bool take_mark(fl_bytes *in, const char *marks) {
    return in->size > 0 && in->data[0] && strchr(marks, in->data[0]) && fl_bytes_take(in, 1);
}

static bool take_number(fl_bytes *in, size_t digits, int highest, int *out) {
    *out = 0;
    for (size_t i = 0; i < digits; i++) {
        if (in->size == 0 || (unsigned)(in->data[0] - '0') > 9)
            return false;
        *out = *out * 10 + *fl_bytes_take(in, 1) - '0';
    }
    return *out <= highest;
}

static bool take_date(fl_bytes *in, int64_t *days) {
    int year, month, day;
    if (!take_number(in, 4, 9999, &year) || !take_mark(in, "-/") ||
        !take_number(in, 2, 12, &month) || !take_mark(in, "-/") || !take_number(in, 2, 31, &day))
        return false;
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *days = timegm(&date) / SECONDS_IN_DAY;
    /* timegm moves a day that does not exist, such as 30 February, into another month. */
    return date.tm_mon == month - 1;
}

bool fl_parse_date(fl_bytes field, int64_t *days) {
    return take_date(&field, days) && field.size == 0;
}

static bool take_time(fl_bytes *in, int64_t *microseconds) {
    int hours, minutes, seconds = 0, digit;
    if (!take_number(in, 2, 23, &hours) || !take_mark(in, ":") ||
        !take_number(in, 2, 59, &minutes) ||
        (take_mark(in, ":") && !take_number(in, 2, 59, &seconds)))
        return false;
    *microseconds += (int64_t)((hours * 60 + minutes) * 60 + seconds) * MICROSECONDS;
    bool has_fraction = take_mark(in, ".,");
    for (int worth = MICROSECONDS / 10; has_fraction && take_number(in, 1, 9, &digit); worth /= 10)
        *microseconds += digit * worth;
    return true;
}

static bool take_zone(fl_bytes *in, int64_t *microseconds) {
    int sign = in->size > 0 && in->data[0] == '-' ? -1 : 1, hours, minutes = 0;
    if (take_mark(in, "Z") || !take_mark(in, "+-"))
        return true;
    if (!take_number(in, 2, 23, &hours) ||
        ((take_mark(in, ":") || in->size > 0) && !take_number(in, 2, 59, &minutes)))
        return false;
    *microseconds -= (int64_t)sign * (hours * 60 + minutes) * 60 * MICROSECONDS;
    return true;
}

bool fl_parse_timestamp(fl_bytes field, int64_t *microseconds) {
    if (!take_date(&field, microseconds))
        return false;
    *microseconds *= (int64_t)SECONDS_IN_DAY * MICROSECONDS;
    return field.size == 0 || (take_mark(&field, "T ") && take_time(&field, microseconds) &&
                               take_zone(&field, microseconds) && field.size == 0);
}
