/* Converts one field to a cell as its column's mode requires, and records the value's traits. */
#include <arpa/inet.h>
#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "formats/common/dates.h"
#include "formats/common/real.h"
#include "formats/csv/csv.h"
#include "kernels/cast.h"

typedef struct reading {
    fl_csv_parser *parser;
    const fl_csv_dialect *dialect;
    const fl_csv_field *field;
    fl_csv_piece *piece;
    fl_csv_findings *findings;
    fl_bytes trimmed;
} reading;

static fl_csv_example *example_to_replace(fl_csv_findings *findings, int trait,
                                          fl_csv_place place) {
    bool is_first = !(findings->exemplified >> trait & 1) ||
                    fl_csv_comes_before(place, findings->examples[trait].place);
    findings->exemplified |= 1U << trait;
    return is_first ? &findings->examples[trait] : NULL;
}

void fl_csv_findings_merge(fl_csv_findings *findings, const fl_csv_findings *more) {
    findings->traits |= more->traits;
    findings->nulls += more->nulls;
    findings->texts += more->texts;
    findings->repeated_points += more->repeated_points;
    for (unsigned left = more->exemplified; left; left &= left - 1) {
        int trait = __builtin_ctz(left);
        fl_csv_example *example = example_to_replace(findings, trait, more->examples[trait].place);
        if (example)
            *example = more->examples[trait];
    }
}

static void note(const reading *self, unsigned traits) {
    self->findings->traits |= traits;
    self->piece->traits |= traits;
    for (unsigned left = traits & ~(unsigned)(FL_CSV_NUMBER | FL_CSV_MARKED); left;
         left &= left - 1) {
        fl_csv_place place = self->piece->place;
        fl_csv_example *example = example_to_replace(self->findings, __builtin_ctz(left), place);
        if (!example)
            continue;
        example->place = place;
        snprintf(example->value, sizeof example->value, "%.*s",
                 (int)fl_min((int64_t)self->trimmed.size, sizeof example->value),
                 (const char *)self->trimmed.data);
    }
}

static fl_cell put_in_heap(const reading *self, unsigned tag, const void *value, size_t size) {
    fl_vector *heap = &self->parser->heap;
    fl_cell cell = fl_cell_make(tag, (int32_t)(heap->size - self->field->row_heap));
    fl_vector_add(heap, value, size);
    return cell;
}

static fl_cell integer_cell(const reading *self, int64_t value) {
    return value > -FL_CELL_DIGITS_BOUND && value < FL_CELL_DIGITS_BOUND
               ? fl_cell_make(0, (int32_t)value)
               : put_in_heap(self, FL_CELL_INT64, &value, sizeof value);
}

static fl_cell real_cell(const reading *self, double value) {
    return put_in_heap(self, FL_CELL_FLOAT64, &value, sizeof value);
}

static fl_cell long_text_cell(const reading *self, fl_bytes text) {
    fl_vector *heap = &self->parser->heap;
    uint32_t size = (uint32_t)text.size;
    fl_cell cell = put_in_heap(self, FL_CELL_TEXT, &size, sizeof size);
    size_t start = heap->size;
    if (self->field->is_quoted)
        fl_csv_unquote(self->dialect, heap, text);
    else
        fl_vector_add(heap, text.data, text.size);
    if (heap->size - start < size && !heap->failed) {
        size = (uint32_t)(heap->size - start);
        memcpy((uint8_t *)heap->data + start - sizeof size, &size, sizeof size);
    }
    return cell;
}

static fl_cell text_cell(const reading *self) {
    bool is_quoted = self->field->is_quoted, may_have_escape = false;
    fl_bytes text = self->dialect->is_padded && !is_quoted ? self->trimmed : self->field->text;
    uint8_t bits = 0;
    for (size_t i = 0; i < text.size; i++)
        bits |= text.data[i];
    if (bits >= 0x80)
        note(self, fl_utf8_length(text.data, text.size) == text.size ? FL_CSV_NOT_ASCII
                                                                     : FL_CSV_NOT_UTF8);
    if (text.size > FL_CELL_LONGEST_TEXT)
        return long_text_cell(self, text);
    for (size_t i = 0; is_quoted && i < text.size; i++)
        may_have_escape |= text.data[i] == '"' || text.data[i] == '\\';
    return may_have_escape ? long_text_cell(self, text) : fl_cell_of_text(text.data, text.size);
}

static bool is_given_null(const reading *self, fl_bytes text) {
    fl_names given = self->parser->null_values;
    for (size_t i = 0; i < given.count; i++)
        if (fl_bytes_are(text, given.items[i]))
            return true;
    return false;
}

/* Writers use quotes to tell the text "NA" from a missing value, so a quoted field is not null. */
static bool is_null_as_text(const reading *self) {
    fl_bytes text = self->dialect->is_padded ? self->trimmed : self->field->text;
    if (self->parser->null_values.items)
        return is_given_null(self, text);
    return (!self->field->is_quoted || self->dialect->quotes_all) &&
           (text.size == 0 || fl_csv_spells_null(text, false));
}

/* Compares by value, so that the null value -999 also matches -999.0. */
static bool equals_given_null(const reading *self) {
    char point = self->dialect->point;
    fl_csv_value value = fl_csv_classify(self->trimmed, point);
    fl_names given = self->parser->null_values;
    for (size_t i = 0;
         (value.traits & (FL_CSV_NUMBER | FL_CSV_INEXACT)) == FL_CSV_REAL && i < given.count; i++) {
        fl_csv_value null = fl_csv_classify(
            (fl_bytes){(const uint8_t *)given.items[i], strlen(given.items[i])}, point);
        if (null.traits & FL_CSV_NUMBER && null.real == value.real)
            return true;
    }
    return false;
}

static bool is_null_as_number(const reading *self) {
    if (self->parser->has_numeric_null && equals_given_null(self))
        return true;
    return self->trimmed.size == 0 ||
           (self->parser->null_values.items ? is_given_null(self, self->trimmed)
                                            : fl_csv_spells_null(self->trimmed, true));
}

static fl_cell null_cell(const reading *self) {
    self->findings->nulls++;
    if (self->trimmed.size > 0 && !self->parser->null_values.items)
        note(self, FL_CSV_SPELT_NULL);
    return FL_CELL_NULL;
}

static bool is_ip_address(fl_bytes text) {
    char copy[INET_ADDRSTRLEN + 1];
    snprintf(copy, sizeof copy, "%.*s", (int)fl_min((int64_t)text.size, sizeof copy),
             (const char *)text.data);
    return inet_pton(AF_INET, copy, &(struct in_addr){0}) == 1;
}

static fl_csv_value classify(const reading *self) {
    char point = self->dialect->point;
    fl_csv_value value = fl_csv_classify(self->trimmed, point);
    bool has_point = value.traits & (FL_CSV_REAL | FL_CSV_TEXT) &&
                     memchr(self->trimmed.data, point, self->trimmed.size);
    unsigned with_comma = has_point && fl_csv_doubts_points(self->dialect)
                              ? fl_csv_classify(self->trimmed, ',').traits
                              : 0;
    if (has_point && value.traits & FL_CSV_REAL)
        value.traits |= with_comma & FL_CSV_AMBIGUOUS ? FL_CSV_DOUBTFUL_POINT : FL_CSV_MARKED;
    else if (with_comma & FL_CSV_REPEATED_MARK && !is_ip_address(self->trimmed))
        value.traits |= FL_CSV_REPEATED_POINT;
    note(self, value.traits);
    return value;
}

static fl_cell guess_cell(const reading *self) {
    fl_csv_value value = classify(self);
    self->findings->texts +=
        (value.traits & (FL_CSV_TEXT | FL_CSV_OTHER_MARK | FL_CSV_AMOUNT)) == FL_CSV_TEXT;
    self->findings->repeated_points += (value.traits & FL_CSV_REPEATED_POINT) != 0;
    if (value.traits & FL_CSV_TEXT)
        return text_cell(self);
    bool is_negative_zero = value.real == 0 && signbit(value.real);
    return value.traits & (FL_CSV_REAL | FL_CSV_HUGE) || is_negative_zero
               ? real_cell(self, value.real)
               : integer_cell(self, value.integer);
}

static bool given_real_cell(const reading *self, fl_csv_value value, fl_dtype dtype, fl_cell *out) {
    float single;
    /* Parse a float32 directly, because going through a double would round it twice. */
    if (dtype == FL_FLOAT32 &&
        fl_parse_float32((const char *)self->trimmed.data, self->trimmed.size, self->dialect->point,
                         &single) &&
        isfinite(single))
        value.real = single;
    *out = real_cell(self, value.real);
    return fl_cast(&(double){0}, dtype, &value.real, FL_FLOAT64, 1, true) == 1;
}

static bool given_number_cell(const reading *self, fl_dtype dtype, fl_cell *out) {
    fl_csv_value value = classify(self);
    *out = FL_CELL_NULL;
    /* A value that depends on the decimal mark is not an error while that mark is unsure. The pass
     * either settles the mark, and the file is parsed again, or ends in an error. */
    if (value.traits & (FL_CSV_OTHER_MARK | FL_CSV_DOUBTFUL_POINT | FL_CSV_REPEATED_POINT) &&
        !self->dialect->point_is_sure)
        return true;
    if (value.traits & FL_CSV_TEXT)
        return false;
    if (fl_dtype_is_float(dtype))
        return given_real_cell(self, value, dtype, out);
    bool is_huge = value.traits & FL_CSV_HUGE;
    if ((is_huge && value.integer == 0) ||
        (value.traits & FL_CSV_REAL &&
         (fabs(value.real) >= 0x1p53 ||
          fl_cast(&value.integer, FL_INT64, &value.real, FL_FLOAT64, 1, true) == 0)))
        return false;
    *out = integer_cell(self, value.integer);
    return fl_cast(&(int64_t){0}, dtype, &value.integer, is_huge ? FL_UINT64 : FL_INT64, 1, true) ==
           1;
}

static fl_status given_cell(const reading *self, const fl_csv_column *column, fl_cell *out,
                            fl_error *error) {
    const char *expected = fl_dtype_name(column->dtype);
    if (column->mode == FL_CSV_AS_NUMBER) {
        if (given_number_cell(self, column->dtype, out))
            return FL_OK;
    } else {
        bool is_date = column->mode == FL_CSV_AS_DATE;
        int64_t time;
        if ((is_date ? fl_parse_date : fl_parse_timestamp)(self->trimmed, &time)) {
            *out = integer_cell(self, time);
            return FL_OK;
        }
        expected = is_date ? "a date like 2024-01-31" : "a time like 2024-01-31 23:59:59";
    }
    return FL_FAIL(error, FL_ERROR_DATA,
                   "column \"%s\" has \"%.*s\", which is not %s; change dtypes=, or if it means "
                   "missing, add it to null_values=",
                   column->name, (int)fl_min((int64_t)self->trimmed.size, 40),
                   (const char *)self->trimmed.data, expected);
}

static bool is_digit(uint8_t byte) { return (unsigned)(byte - '0') < 10; }

/* Programs print a float64 with up to 17 digits, and a whole file may be made of such numbers. This
 * reads one without classifying it, if the field and the options leave no room for doubt. */
static bool read_plain_real(const reading *self, fl_cell *out) {
    fl_bytes text = self->trimmed;
    if (text.size < 3 || self->parser->null_values.items || fl_csv_doubts_points(self->dialect))
        return false;
    const uint8_t *first = text.data + (text.data[0] == '-');
    char point = self->dialect->point;
    double value;
    if (!is_digit(first[0]) || (first[0] == '0' && is_digit(first[1])) ||
        !memchr(text.data, point, text.size) ||
        !fl_parse_float64((const char *)text.data, text.size, point, &value) || isinf(value))
        return false;
    note(self, FL_CSV_REAL | FL_CSV_MARKED);
    *out = real_cell(self, value);
    return true;
}

fl_status fl_csv_read_field(fl_csv_parser *parser, const fl_csv_dialect *dialect,
                            const fl_csv_field *field, fl_csv_piece *piece, fl_cell *out,
                            fl_error *error) {
    const fl_csv_column *column = &parser->columns[field->column];
    reading self = {.parser = parser,
                    .dialect = dialect,
                    .field = field,
                    .piece = piece,
                    .findings = &parser->findings[field->column],
                    .trimmed = fl_csv_trim(field->text)};
    if (column->mode == FL_CSV_GUESS && read_plain_real(&self, out))
        return FL_OK;
    if (column->mode == FL_CSV_AS_TEXT) {
        *out = is_null_as_text(&self) ? null_cell(&self) : text_cell(&self);
    } else if (is_null_as_number(&self)) {
        if (!is_null_as_text(&self))
            note(&self, FL_CSV_SOFT_NULL);
        *out = null_cell(&self);
    } else if (column->mode == FL_CSV_GUESS) {
        *out = guess_cell(&self);
    } else {
        return given_cell(&self, column, out, error);
    }
    return FL_OK;
}
