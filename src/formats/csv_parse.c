/* Turns a piece of text into rows of cells, a strip at a time so that it stays in the cache. The
 * kernels find every separator and read every short number. What is left for here is to count them
 * into rows, to step over the separators inside quotes, and to pass on the other fields. */
#include "base/numbers.h"
#include "formats/csv.h"
#include "kernels/kernels.h"

enum { STRIP = 16 * 1024, ANY_NUMBER = 1 << FL_CELL_TAG_BITS };

typedef struct field_state {
    uint32_t slot;       /* in a row of cells; a field that nobody wants gets the one after it */
    uint32_t takes_tags; /* a cell with a lower tag needs no further look */
    uint32_t seen;       /* the union of those cells, and ANY_NUMBER */
    int column;
} field_state;

typedef struct walker {
    fl_csv_parser *parser;
    const fl_csv_dialect *dialect;
    fl_csv_piece *piece;
    field_state *fields; /* and one more, for any that a record has too many */

    const uint8_t *text; /* the strip */
    const uint32_t *ends;
    const fl_cell *numbers;
    size_t count;
    bool is_last;
} walker;

static const uint8_t *start_of(const walker *self, size_t index) {
    return self->text + (index > 0 ? self->ends[index - 1] + 1 : 0);
}

/* Moves `index` to the separator that really ends the field. FL_PENDING if that is past the strip.
 */
static fl_status find_field(const walker *self, size_t *index, fl_csv_field *field, int64_t *lines,
                            fl_error *error) {
    const uint8_t *start = start_of(self, *index), *end = self->text + self->ends[*index];
    const uint8_t *opening = fl_csv_opening_quote(self->dialect, start, end);
    *field = (fl_csv_field){{start, (size_t)(end - start)}, opening != NULL};
    if (!opening)
        return FL_OK;
    const uint8_t *closing =
        fl_csv_closing_quote(opening, self->text + self->ends[self->count - 1]);
    if (!closing)
        return self->is_last ? FL_FAIL(error, FL_ERROR_DATA,
                                       "a quote opens a field and is never closed; if quotes are "
                                       "ordinary characters in this file, pass quoting=False")
                             : FL_PENDING;
    field->text = (fl_bytes){opening + 1, (size_t)(closing - opening - 1)};
    if (end < closing)
        *lines += fl_count_line_ends(field->text);
    while (end < closing)
        end = self->text + self->ends[++*index];
    if (fl_csv_trim((fl_bytes){closing + 1, (size_t)(end - closing - 1)}).size > 0)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the quoted field \"%.*s\" goes on after its closing quote; a quote inside "
                       "quotes must be doubled, or if quotes are ordinary characters in this file, "
                       "pass quoting=False",
                       (int)fl_min((int64_t)field->text.size, 40), (const char *)field->text.data);
    return FL_OK;
}

/* A record on its way. */
typedef struct record {
    fl_cell *row;
    int64_t lines;
    bool has_surplus; /* a value beyond the last field */
} record;

static fl_status read_slowly(walker *self, size_t *index, const field_state *state, record *made,
                             fl_error *error) {
    fl_csv_field field;
    FL_TRY(find_field(self, index, &field, &made->lines, error));
    if (state == self->fields + self->dialect->fields)
        made->has_surplus |= fl_csv_trim(field.text).size > 0;
    if (state->column < 0)
        return FL_OK;
    field.column = state->column;
    field.row_heap = made->row[0];
    return fl_csv_read_field(self->parser, self->dialect, &field, self->piece,
                             &made->row[state->slot], error);
}

static fl_status refuse_count(const walker *self, int64_t fields, fl_error *error) {
    const fl_csv_dialect *dialect = self->dialect;
    int expected =
        dialect->fields + (fields == dialect->fields + dialect->surplus ? 0 : dialect->surplus);
    fl_error_set(error, FL_ERROR_DATA, "it has %lld field%s against %d%s", (long long)fields,
                 fields == 1 ? "" : "s", expected,
                 expected > dialect->fields ? " in other rows" : " columns");
    if (fields > expected)
        fl_error_append(error, "; a value with the delimiter \"%c\" in it needs quotes",
                        dialect->delimiter);
    if (self->piece->place.piece == 0 && self->piece->rows == 0)
        fl_error_append(error,
                        "; if the layout was guessed wrongly, pass delimiter= or skip_rows=");
    return FL_ERROR_DATA;
}

/* Leaves `next` at the first field of the next record. */
static fl_status read_record(walker *self, size_t *next, record *made, fl_error *error) {
    const uint8_t *text = self->text, delimiter = (uint8_t)self->dialect->delimiter;
    const uint32_t *ends = self->ends;
    const fl_cell *numbers = self->numbers;
    fl_cell *row = made->row;
    field_state *state = self->fields, *surplus = state + self->dialect->fields;
    int64_t extra = 0;
    for (size_t index = *next, count = self->count; index < count; index++, state++) {
        fl_cell cell = numbers[index];
        if (fl_cell_tag(cell) < state->takes_tags) {
            state->seen |= cell | ANY_NUMBER;
            row[state->slot] = cell;
        } else {
            size_t last = index;
            FL_TRY(read_slowly(self, &last, state, made, error));
            index = last;
            extra += state == surplus;
            state -= state == surplus;
        }
        if (text[ends[index]] != delimiter) {
            *next = index + 1;
            return state + 1 == surplus && extra == self->dialect->surplus && !made->has_surplus
                       ? FL_OK
                       : refuse_count(self, state + 1 - self->fields + extra, error);
        }
    }
    return FL_PENDING;
}

/* Steps over a line that has no values. A lone "" is how one missing value is written. */
static bool skip_blank(walker *self, size_t *next) {
    const uint8_t *start = start_of(self, *next), *end = self->text + self->ends[self->count - 1];
    uint8_t delimiter = (uint8_t)self->dialect->delimiter;
    bool has_fields = self->dialect->fields > 1;
    const uint8_t *at = start;
    size_t delimiters = 0;
    for (; at < end; at++) {
        bool is_empty_quote = has_fields && at[0] == '"' && at[1] == '"' && at[2] != '"';
        if (*at != delimiter && *at != ' ' && *at != '\t' && !is_empty_quote)
            break;
        delimiters += *at == delimiter;
        at += is_empty_quote;
    }
    if (*at != '\n' && *at != '\r')
        return false;
    *next += delimiters + 1;
    fl_csv_piece *piece = self->piece;
    if (*start == '\n' && start[-1] == '\r')
        return true;
    if ((delimiters > 0 || !has_fields) && piece->empty_line < 0) {
        piece->empty_line = piece->place.line;
        piece->rows_before_empty = piece->rows;
    }
    piece->place.line++;
    return true;
}

/* Sets `used` to the bytes of the records that the strip holds whole. */
static fl_status read_strip(walker *self, size_t *used, fl_error *error) {
    fl_csv_parser *parser = self->parser;
    size_t row_size = ((size_t)parser->column_count + 1) * sizeof(fl_cell), next = 0;
    while (next < self->count) {
        if (skip_blank(self, &next))
            continue;
        record made = {fl_vector_extend(&parser->cells, row_size + sizeof(fl_cell)), 1};
        if (!made.row)
            return FL_OUT_OF_MEMORY(error);
        parser->cells.size -= sizeof(fl_cell);
        made.row[0] = (uint32_t)parser->heap.size;
        fl_status status = read_record(self, &next, &made, error);
        if (status == FL_PENDING) {
            parser->heap.size = made.row[0];
            parser->cells.size -= row_size;
            break;
        }
        FL_TRY(status);
        self->piece->rows++;
        self->piece->place.line += made.lines;
    }
    *used = (size_t)(start_of(self, next) - self->text);
    return FL_OK;
}

static bool has_numeric_null(const fl_csv_parser *parser, char point) {
    for (size_t i = 0; i < parser->null_values.count; i++) {
        const char *text = parser->null_values.items[i];
        if (fl_csv_classify((fl_bytes){(const uint8_t *)text, strlen(text)}, point).traits &
            FL_CSV_NUMBER)
            return true;
    }
    return false;
}

static uint32_t tags_taken(const fl_csv_column *column) {
    bool is_given = column->mode == FL_CSV_AS_NUMBER;
    if (column->mode == FL_CSV_GUESS ||
        (is_given && (column->dtype == FL_FLOAT32 || column->dtype == FL_FLOAT64)))
        return FL_CELL_MOST_DECIMALS + 1;
    return is_given && (column->dtype == FL_INT32 || column->dtype == FL_INT64);
}

static field_state *set_up_fields(fl_csv_parser *parser, const fl_csv_dialect *dialect,
                                  const int *targets) {
    parser->fields.size = 0;
    field_state *fields =
        fl_vector_extend(&parser->fields, ((size_t)dialect->fields + 1) * sizeof *fields);
    if (!fields)
        return NULL;
    bool looks_at_each = has_numeric_null(parser, dialect->point);
    for (int i = 0; i < dialect->fields; i++) {
        int column = targets[i];
        fields[i] = (field_state){(uint32_t)parser->column_count + 1, FL_CELL_TEXT, 0, column};
        if (column >= 0) {
            fields[i].slot = (uint32_t)column + 1;
            fields[i].takes_tags = looks_at_each ? 0 : tags_taken(&parser->columns[column]);
        }
    }
    fields[dialect->fields] = (field_state){.column = -1};
    return fields;
}

static void note_short_numbers(const walker *self) {
    for (const field_state *field = self->fields; field < self->fields + self->dialect->fields;
         field++) {
        unsigned trait = fl_cell_tag(field->seen) ? FL_CSV_REAL : FL_CSV_INTEGER;
        self->piece->traits |= field->seen ? trait : 0;
        if (field->seen && field->column >= 0)
            self->parser->findings[field->column].traits |= trait;
    }
}

fl_status fl_csv_parse(fl_csv_parser *parser, const fl_csv_dialect *dialect, const int *targets,
                       fl_bytes text, fl_csv_piece *piece, fl_error *error) {
    fl_field_kernels kernels = fl_field_kernels_for(fl_best_tiers());
    walker self = {parser, dialect, piece, set_up_fields(parser, dialect, targets)};
    parser->cells.size = parser->heap.size = 0;
    for (size_t reach = STRIP, used = 0; text.size > 0; reach *= used > 0 ? 1 : 2) {
        size_t size = reach < text.size ? reach : text.size;
        parser->ends.size = parser->numbers.size = 0;
        uint32_t *ends = fl_vector_extend(&parser->ends, (size + FL_FIELD_MARGIN) * sizeof *ends);
        fl_cell *numbers = fl_vector_extend(&parser->numbers, size * sizeof *numbers);
        if (!self.fields || !ends || !numbers)
            return FL_OUT_OF_MEMORY(error);
        self.count = kernels.find_separators(ends, text.data, size, (uint8_t)dialect->delimiter);
        kernels.parse_decimals(numbers, text.data, ends, self.count, (uint8_t)dialect->point);
        self.text = text.data;
        self.ends = ends;
        self.numbers = numbers;
        self.is_last = size == text.size;
        FL_TRY(read_strip(&self, &used, error));
        fl_bytes_take(&text, used);
    }
    if (self.fields)
        note_short_numbers(&self);
    fl_vector_add(&parser->cells, &(uint32_t){(uint32_t)parser->heap.size}, sizeof(uint32_t));
    FL_TRY(fl_vector_check(&parser->cells, error));
    return fl_vector_check(&parser->heap, error);
}

void fl_csv_parser_free(fl_csv_parser *parser) {
    fl_vector *all[] = {&parser->cells, &parser->heap, &parser->ends, &parser->numbers,
                        &parser->fields};
    for (size_t i = 0; i < FL_COUNT(all); i++)
        fl_vector_free(all[i]);
}
