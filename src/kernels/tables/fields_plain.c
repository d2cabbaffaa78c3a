#include <stdbool.h>

#include "kernels/tables/fields.h"

static void find_separators_plain(fl_separators *found, const uint8_t *text, size_t size,
                                  uint8_t delimiter) {
    uint32_t count = 0, *breaks = found->breaks;
    for (uint32_t at = 0; at < size; at++) {
        bool is_break = text[at] == '\n' || text[at] == '\r';
        if (is_break)
            *breaks++ = count;
        found->ends[count] = at;
        count += is_break | (text[at] == delimiter);
    }
    found->count = *breaks = count;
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

static uint64_t take_cells_plain(fl_cell *out, uint32_t *seen, const fl_cell *cells,
                                 const uint32_t *limits, size_t count) {
    uint64_t left = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_taken = fl_cell_tag(out[i] = cells[i]) < limits[i];
        seen[i] |= is_taken ? cells[i] | FL_ANY_CELL : 0;
        left |= (uint64_t)!is_taken << i;
    }
    return left;
}

static bool expand_decimals_plain(double *out, const fl_cell *const *rows, size_t column,
                                  size_t count) {
    bool any_long = false;
    for (size_t i = 0; i < count; i++) {
        fl_cell cell = rows[i][column];
        out[i] = fl_cell_decimal(cell);
        any_long |= fl_cell_is_long_number(cell);
    }
    return any_long;
}

const fl_field_kernels fl_field_kernels_plain = {
    .find_separators = find_separators_plain,
    .parse_decimals = parse_decimals_plain,
    .take_cells = take_cells_plain,
    .expand_decimals = expand_decimals_plain,
};
