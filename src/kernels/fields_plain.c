#include <stdbool.h>

#include "kernels/fields.h"

static size_t find_separators_plain(uint32_t *ends, const uint8_t *text, size_t size,
                                    uint8_t delimiter) {
    size_t count = 0;
    for (uint32_t at = 0; at < size; at++) {
        ends[count] = at;
        count += (text[at] == delimiter) | (text[at] == '\n') | (text[at] == '\r');
    }
    return count;
}

static const uint8_t *take_digits(const uint8_t *at, const uint8_t *end, int64_t *value) {
    for (; at < end && *at >= '0' && *at <= '9'; at++)
        *value = *value * 10 + (*at - '0');
    return at;
}

static fl_cell parse_decimal(const uint8_t *start, const uint8_t *end, uint8_t point) {
    bool negative = start < end && *start == '-';
    start += negative;
    if (end - start > FL_LONGEST_SHORT_NUMBER)
        return FL_CELL_TEXT;
    int64_t value = 0;
    const uint8_t *at = take_digits(start, end, &value);
    if (at == start || (*start == '0' && at > start + 1))
        return FL_CELL_TEXT;
    ptrdiff_t decimals = at < end ? end - at - 1 : 0;
    if (at < end && (*at != point || decimals == 0 || take_digits(at + 1, end, &value) < end))
        return FL_CELL_TEXT;
    if (decimals > FL_CELL_MOST_DECIMALS || value >= FL_CELL_DIGITS_BOUND || value < negative)
        return FL_CELL_TEXT;
    return fl_cell_make((unsigned)decimals, (int32_t)(negative ? -value : value));
}

static void parse_decimals_plain(fl_cell *cells, const uint8_t *text, const uint32_t *ends,
                                 size_t count, uint8_t point) {
    for (size_t i = 0, start = 0; i < count; start = ends[i++] + 1)
        cells[i] = parse_decimal(text + start, text + ends[i], point);
}

const fl_field_kernels fl_field_kernels_plain = {find_separators_plain, parse_decimals_plain};
