#include "base/input_limits.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/environment.h"
#include "base/numbers.h"
#include "base/text.h"

typedef struct rule {
    const char *variable;
    int64_t usual, most;
    const char *unit; /* NULL for bytes */
} rule;

static const rule rules[FL_LIMITS] = {
    [FL_LIMIT_PIXELS] = {"FEEDLINE_MAX_PIXELS", INT64_C(1) << 28, INT64_C(1) << 32, "pixels"},
    [FL_LIMIT_ROW] = {"FEEDLINE_MAX_ROW_BYTES", 2 * FL_GIB, FL_HUGE_SIZE},
    [FL_LIMIT_PAGE] = {"FEEDLINE_MAX_PAGE_BYTES", 2 * FL_GIB, FL_HUGE_SIZE},
    [FL_LIMIT_FOOTER] = {"FEEDLINE_MAX_FOOTER_BYTES", 512 * FL_MIB, FL_HUGE_SIZE},
    [FL_LIMIT_NESTING] = {"FEEDLINE_MAX_NESTING", 64, FL_MOST_NESTING, "levels"},
    [FL_LIMIT_CSV_ROW] = {"FEEDLINE_MAX_CSV_ROW_BYTES", 64 * FL_MIB, FL_MOST_CSV_ROW},
    [FL_LIMIT_DOWNLOAD] = {"FEEDLINE_MAX_DOWNLOAD_BYTES", 2 * FL_GIB, FL_HUGE_SIZE},
    [FL_LIMIT_UNSIZED_DOWNLOAD] = {"FEEDLINE_MAX_UNSIZED_DOWNLOAD_BYTES", 64 * FL_MIB,
                                   FL_HUGE_SIZE},
};

/* The values that the environment has set. Zero means that the default applies. */
static _Atomic int64_t chosen[FL_LIMITS];

static fl_label format_amount(const rule *rule, int64_t amount) {
    if (!rule->unit)
        return fl_format_size(amount);
    fl_label label;
    snprintf(label.text, sizeof label.text, "%lld %s", (long long)amount, rule->unit);
    return label;
}

fl_status fl_limits_read(fl_error *error) {
    for (int i = 0; i < FL_LIMITS; i++) {
        const char *text = fl_environment(rules[i].variable);
        int64_t value = 0;
        if (text &&
            (fl_parse_size(text, &value, NULL) != FL_OK || value < 1 || value > rules[i].most))
            return FL_REFUSE(error, "%s must be from 1 to %s, not \"%s\"", rules[i].variable,
                             format_amount(&rules[i], rules[i].most).text, text);
        atomic_store_explicit(&chosen[i], value, memory_order_relaxed);
    }
    return FL_OK;
}

int64_t fl_limit_value(fl_limit limit) {
    int64_t value = atomic_load_explicit(&chosen[limit], memory_order_relaxed);
    return value > 0 ? value : rules[limit].usual;
}

fl_status fl_limit_check(fl_limit limit, int64_t amount, const char *subject, fl_error *error) {
    int64_t most = fl_limit_value(limit);
    if (amount <= most)
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA, "%s is over the limit of %s (%s)", subject,
                   format_amount(&rules[limit], most).text, rules[limit].variable);
}
