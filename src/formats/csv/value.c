#include "formats/csv/value.h"

#include <math.h>
#include <strings.h>

#include "base/numbers.h"
#include "formats/common/real.h"

/* A plus sign followed by at least this many digits is taken for a telephone number. */
enum { DIGITS_OF_TELEPHONE = 8 };

static const fl_csv_value just_text = {FL_CSV_TEXT};

static bool is_blank(uint8_t byte) { return byte == ' ' || byte == '\t'; }

fl_bytes fl_csv_trim(fl_bytes field) {
    while (field.size > 0 && is_blank(field.data[field.size - 1]))
        field.size--;
    while (field.size > 0 && is_blank(field.data[0]))
        fl_bytes_take(&field, 1);
    return field;
}

static bool is_word(fl_bytes field, const char *word) {
    return field.size == strlen(word) &&
           strncasecmp((const char *)field.data, word, field.size) == 0;
}

bool fl_csv_spells_null(fl_bytes field, bool among_numbers) {
    static const char *const anywhere[] = {"NA",   "N/A",  "n/a",  "NaN", "nan", "NULL",
                                           "null", "#N/A", "<NA>", "\\N", "?"};
    static const char *const in_any_case[] = {"na",   "n/a",  "n.a.",    "nan", "-nan",
                                              "null", "none", "nil",     "nat", "#na",
                                              "-",    "--",   "missing", "."};
    if (field.size == 0 || field.size > strlen("missing") || (unsigned)(field.data[0] - '0') < 10)
        return false;
    for (size_t i = 0; field.size <= strlen("NULL") && i < FL_COUNT(anywhere); i++)
        if (field.data[0] == (uint8_t)anywhere[i][0] && fl_bytes_are(field, anywhere[i]))
            return true;
    for (size_t i = 0; among_numbers && i < FL_COUNT(in_any_case); i++)
        if (is_word(field, in_any_case[i]))
            return true;
    return false;
}

static size_t count_digits(fl_bytes text) {
    size_t count = 0;
    while (count < text.size && (unsigned)(text.data[count] - '0') < 10)
        count++;
    return count;
}

static fl_csv_value read_whole(fl_bytes digits, bool negative) {
    uint64_t size = 0;
    bool overflows = false;
    for (size_t i = 0; i < digits.size && !overflows; i++)
        overflows = __builtin_mul_overflow(size, 10, &size) ||
                    __builtin_add_overflow(size, digits.data[i] - '0', &size);
    if (overflows || size > (uint64_t)INT64_MAX + negative) {
        fl_csv_value huge = {FL_CSV_HUGE | FL_CSV_INEXACT,
                             overflows || negative ? 0 : (int64_t)size};
        fl_parse_float64((const char *)digits.data, digits.size, '.', &huge.real);
        return huge;
    }
    return (fl_csv_value){FL_CSV_INTEGER | ((uint64_t)(double)size == size ? 0 : FL_CSV_INEXACT),
                          (int64_t)(negative ? -size : size), (double)size};
}

static fl_csv_value read_unsigned(fl_bytes text, bool negative, char point);

/* Returns the length of the thousands separator that `text` begins with, or 0 if there is none. */
static size_t group_mark_at(fl_bytes text, char point) {
    const char *marks[] = {point == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2019"};
    for (size_t i = 0; i < FL_COUNT(marks); i++)
        if (text.size > strlen(marks[i]) && memcmp(text.data, marks[i], strlen(marks[i])) == 0)
            return strlen(marks[i]);
    return 0;
}

static fl_csv_value read_grouped(fl_bytes text, size_t leading, bool negative, char point) {
    uint8_t plain[64];
    if (leading == 0 || leading > 3 || text.data[0] == '0' || text.size > sizeof plain)
        return just_text;
    memcpy(plain, fl_bytes_take(&text, leading), leading);
    const uint8_t *mark = text.data;
    size_t used = leading, mark_size = group_mark_at(text, point);
    for (; mark_size > 0 && text.size > mark_size && memcmp(text.data, mark, mark_size) == 0;
         used += 3) {
        fl_bytes_take(&text, mark_size);
        if (count_digits(text) != 3)
            return just_text;
        memcpy(plain + used, text.data, 3);
        fl_bytes_take(&text, 3);
    }
    if (used == leading || (text.size > 0 && text.data[0] != (uint8_t)point))
        return just_text;
    memcpy(plain + used, text.data, text.size);
    fl_csv_value value = read_unsigned((fl_bytes){plain, used + text.size}, negative, point);
    if (!(value.traits & FL_CSV_NUMBER))
        return value;
    value.traits |= FL_CSV_GROUPED;
    if (text.size == 0 && *mark == (uint8_t)fl_other_decimal_mark(point))
        value.traits |= used == leading + 3 ? FL_CSV_AMBIGUOUS : FL_CSV_REPEATED_MARK;
    return value;
}

/* Parses a number that has had its sign removed. `negative` is applied to `integer`, but the caller
 * must apply it to `real`. */
static fl_csv_value read_unsigned(fl_bytes text, bool negative, char point) {
    size_t digits = count_digits(text);
    unsigned padded = digits > 1 && text.data[0] == '0' ? FL_CSV_PADDED : 0;
    fl_csv_value value = {FL_CSV_REAL};
    const char *letters = (const char *)text.data;
    if (digits == text.size) {
        value = read_whole(text, negative);
    } else if (digits == 0 && *letters != '.' && *letters != ',') {
        bool is_nan = is_word(text, "nan");
        value.real = is_nan ? NAN : INFINITY;
        return is_nan || is_word(text, "inf") || is_word(text, "infinity") ? value : just_text;
    } else if (!fl_parse_float64(letters, text.size, point, &value.real)) {
        value = read_grouped(text, digits, negative, point);
        if (value.traits == FL_CSV_TEXT &&
            fl_parse_float64(letters, text.size, fl_other_decimal_mark(point), &value.real))
            value.traits |= FL_CSV_OTHER_MARK;
        return value;
    }
    value.traits |= padded;
    /* A number that overflows is treated as text, because it is probably a code such as 12E3456. */
    return isinf(value.real) ? just_text : value;
}

static fl_csv_value read_value(fl_bytes field, char point) {
    if (is_word(field, "true"))
        return (fl_csv_value){FL_CSV_BOOL, 1, 1};
    if (is_word(field, "false"))
        return (fl_csv_value){FL_CSV_BOOL};
    uint8_t sign = field.size > 0 ? field.data[0] : 0;
    bool is_minus_sign = field.size > 3 && memcmp(field.data, "\u2212", 3) == 0;
    bool negative = sign == '-' || is_minus_sign;
    fl_bytes_take(&field, is_minus_sign ? 3 : (size_t)(negative || sign == '+'));
    if (field.size == 0)
        return just_text;
    fl_csv_value value = read_unsigned(field, negative, point);
    value.real = negative ? -value.real : value.real;
    if (sign == '+' && (value.traits & FL_CSV_INTEGER) && field.size >= DIGITS_OF_TELEPHONE)
        value.traits |= FL_CSV_PADDED;
    return value;
}

static fl_bytes without_unit(fl_bytes field) {
    static const char *const units[] = {"$", "-$", "%", "\u20ac", "\u00a3", "\u00a5"};
    for (size_t i = 0; i < FL_COUNT(units); i++) {
        size_t size = strlen(units[i]);
        if (field.size > size && memcmp(field.data, units[i], size) == 0)
            return fl_csv_trim((fl_bytes){field.data + size, field.size - size});
        if (field.size > size && memcmp(field.data + field.size - size, units[i], size) == 0)
            return fl_csv_trim((fl_bytes){field.data, field.size - size});
    }
    return field;
}

fl_csv_value fl_csv_classify(fl_bytes field, char point) {
    fl_csv_value value = read_value(field, point);
    fl_bytes bare = value.traits == FL_CSV_TEXT ? without_unit(field) : field;
    if (bare.size < field.size &&
        read_value(bare, point).traits & (FL_CSV_NUMBER | FL_CSV_OTHER_MARK))
        value.traits |= FL_CSV_AMOUNT;
    return value;
}
