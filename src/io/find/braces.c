#include "io/find/braces.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { MOST_EXPANDED_PATHS = 1 << 22 };

/* Replaces the braces that begin at `open` with `middle`, and expands the result further. */
static fl_status expand_with(const char *pattern, const char *open, const char *middle, int length,
                             fl_strings *paths, fl_error *error) {
    char *expanded;
    if (asprintf(&expanded, "%.*s%.*s%s", (int)(open - pattern), pattern, length, middle,
                 strchr(open, '}') + 1) < 0)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_expand_braces(expanded, paths, error);
    free(expanded);
    return status;
}

/* As in a shell, a leading zero on either bound pads every number to the same width. */
static fl_status expand_range(const char *pattern, const char *open, fl_strings *paths,
                              fl_error *error) {
    char *dots, *close;
    long long first = strtoll(open + 1, &dots, 10), last = strtoll(dots + 2, &close, 10);
    int first_digits = (int)(dots - open - 1), last_digits = (int)(close - dots - 2);
    bool padded = (open[1] == '0' && first_digits > 1) || (dots[2] == '0' && last_digits > 1);
    for (long long number = first;; number += first < last ? 1 : -1) {
        char text[48];
        int length = snprintf(text, sizeof text, "%0*lld",
                              padded ? (int)fl_max(first_digits, last_digits) : 0, number);
        FL_TRY(expand_with(pattern, open, text, length, paths, error));
        if (number == last)
            return FL_OK;
    }
}

static bool is_range(const char *open) {
    size_t first = strspn(open + 1, "0123456789");
    if (first == 0 || first > 18 || strncmp(open + 1 + first, "..", 2) != 0)
        return false;
    size_t last = strspn(open + 3 + first, "0123456789");
    return last > 0 && last <= 18 && open[3 + first + last] == '}';
}

fl_status fl_expand_braces(const char *pattern, fl_strings *paths, fl_error *error) {
    for (const char *open = strchr(pattern, '{'); open; open = strchr(open + 1, '{')) {
        size_t inside = strcspn(open + 1, "{}");
        if (is_range(open))
            return expand_range(pattern, open, paths, error);
        if (open[1 + inside] != '}' || !memchr(open, ',', inside + 1))
            continue;
        for (const char *item = open; *item != '}'; item += 1 + strcspn(item + 1, ",}"))
            FL_TRY(
                expand_with(pattern, open, item + 1, (int)strcspn(item + 1, ",}"), paths, error));
        return FL_OK;
    }
    if (fl_strings_view(paths).count >= MOST_EXPANDED_PATHS)
        return FL_REFUSE(error, "braces may stand for at most %d paths", MOST_EXPANDED_PATHS);
    return fl_strings_add(paths, pattern, error);
}
