#include "column/time_units.h"

#include <stdio.h>
#include <string.h>

#include "kernels/cast.h"

static const struct {
    const char *symbol, *name;
    int64_t nanoseconds;
} units[] = {
    [FL_DAYS] = {"D", "days", 86400000000000},
    [FL_HOURS] = {"h", "hours", 3600000000000},
    [FL_MINUTES] = {"m", "minutes", 60000000000},
    [FL_SECONDS] = {"s", "seconds", 1000000000},
    [FL_MILLISECONDS] = {"ms", "milliseconds", 1000000},
    [FL_MICROSECONDS] = {"us", "microseconds", 1000},
    [FL_NANOSECONDS] = {"ns", "nanoseconds", 1},
};

bool fl_time_parse(const char *name, fl_time *out) {
    for (fl_time_kind kind = FL_INSTANT; kind <= FL_DURATION; kind++) {
        for (fl_time_unit unit = FL_DAYS; unit <= FL_NANOSECONDS; unit++) {
            char known[32];
            snprintf(known, sizeof known, "%s64[%s]", kind == FL_INSTANT ? "datetime" : "timedelta",
                     units[unit].symbol);
            if (strcmp(name, known) == 0) {
                *out = (fl_time){kind, unit};
                return true;
            }
        }
    }
    return false;
}

fl_label fl_time_label(fl_time time) {
    fl_label label = {"plain numbers"};
    if (time.kind != FL_NOT_TIME)
        snprintf(label.text, sizeof label.text,
                 time.kind == FL_INSTANT ? "%s since 1970" : "a duration in %s",
                 units[time.unit].name);
    return label;
}

bool fl_common_time_add(fl_common_time *common, fl_time time) {
    fl_common_time next = *common;
    if (time.kind == FL_NOT_TIME) {
        next.has_plain_numbers = true;
    } else if (common->time.kind == FL_NOT_TIME) {
        next.time = time;
    } else if (time.kind != common->time.kind) {
        return false;
    } else if (time.unit != common->time.unit) {
        next.has_several_units = true;
        next.time.unit = time.unit > common->time.unit ? time.unit : common->time.unit;
    }
    if (next.has_plain_numbers && next.has_several_units)
        return false;
    *common = next;
    return true;
}

const char *fl_common_time_remark(const fl_common_time *common) {
    if (common->has_several_units)
        return " and in other units";
    return common->has_plain_numbers && common->time.kind != FL_NOT_TIME ? " and plain numbers"
                                                                         : "";
}

/* Returns false, and leaves the number as it is, if its dtype cannot hold the product. */
static bool multiply(void *number, fl_dtype dtype, int64_t factor) {
    if (fl_dtype_is_float(dtype)) {
        double product = fl_number_at(number, dtype, 0) * (double)factor;
        return fl_cast(number, dtype, &product, FL_FLOAT64, 1, true) == 1;
    }
    int64_t whole;
    return fl_cast(&whole, FL_INT64, number, dtype, 1, true) == 1 &&
           !__builtin_mul_overflow(whole, factor, &whole) &&
           fl_cast(number, dtype, &whole, FL_INT64, 1, true) == 1;
}

fl_status fl_time_convert(const fl_array *value, fl_time_unit from, fl_time_unit to,
                          fl_error *error) {
    int64_t factor = units[from].nanoseconds / units[to].nanoseconds;
    size_t size = (size_t)fl_dtype_size(value->dtype);
    for (size_t i = 0; factor > 1 && i < value->size / size; i++) {
        void *number = (uint8_t *)value->data + i * size;
        if (!(value->missing && value->missing[i]) && !multiply(number, value->dtype, factor))
            return FL_FAIL(error, FL_ERROR_DATA,
                           "%.17g %s overflows %s in %s, the unit that other rows have; store all "
                           "the rows in %s",
                           fl_number_at(number, value->dtype, 0), units[from].name,
                           fl_dtype_name(value->dtype), units[to].name, units[from].name);
    }
    return FL_OK;
}
