/* Parses a piece of text into rows of cells, one strip at a time so that the text stays in the
 * CPU's cache. The kernels find every separator and parse every short number. This file groups the
 * fields into rows, steps over separators that are inside quotes, and passes every other field to
 * field.c. */
#include "base/numbers.h"
#include "formats/csv/csv.h"
#include "kernels/kernels.h"

enum { STRIP = 16 * 1024, END_OF_DOS_FILE = 0x1a };

typedef struct walker {
    fl_csv_parser *parser;
    const fl_csv_dialect *dialect;
    fl_csv_piece *piece;
    fl_field_kernels kernels;

    /* These arrays have an entry for each field. A cell whose tag is below the field's limit is
     * accepted as the kernel made it, and its bits are ORed into `seen`. */
    const int *targets;
    uint32_t *limits, *seen;
    bool is_in_order; /* true if field n is column n, for every n */
    int64_t longest_record;
    /* Short fields that a column of text has taken as they are. Their traits have been noted. */
    struct known_text {
        fl_cell cell;
        int column;
    } known_texts[FL_REMEMBERED_CELLS];

    const uint8_t *text; /* the current strip */
    const uint32_t *ends, *next_break;
    const fl_cell *numbers;
    size_t count;
    bool is_last, has_quotes;
} walker;

static const uint8_t *start_of(const walker *self, size_t index) {
    return self->text + (index > 0 ? self->ends[index - 1] + 1 : 0);
}

/* Counts the line ends inside a quoted field, and notes if the field seems to have swallowed rows.
 * A stray quote can pair with another some rows below, and the text between them then has exactly
 * the delimiters of that many rows. Prose can match by chance, so commas count only from 20 up. */
static int64_t count_lines_inside(const walker *self, fl_bytes text) {
    const fl_csv_dialect *dialect = self->dialect;
    int64_t lines = fl_count_line_ends(text), delimiters = 0;
    for (size_t i = 0; lines > 0 && i < text.size; i++)
        delimiters += text.data[i] == (uint8_t)dialect->delimiter;
    if (delimiters >= (dialect->delimiter == ',' ? 20 : 1) &&
        delimiters == lines * (dialect->fields - 1) && self->piece->swallowing_line < 0)
        self->piece->swallowing_line = self->piece->place.line;
    return lines;
}

/* Finds a field's text. If the field is quoted, advances `*index` to the separator after the
 * closing quote. Returns FL_NEED_INPUT if that quote lies beyond the strip. */
static fl_status find_field(const walker *self, size_t *index, fl_csv_field *field, int64_t *lines,
                            fl_error *error) {
    const uint8_t *start = start_of(self, *index), *end = self->text + self->ends[*index];
    const uint8_t *opening = fl_csv_opening_quote(self->dialect, start, end);
    *field = (fl_csv_field){.text = {start, (size_t)(end - start)}, .is_quoted = opening != NULL};
    if (!opening)
        return FL_OK;
    const uint8_t *closing =
        fl_csv_closing_quote(self->dialect, opening, self->text + self->ends[self->count - 1]);
    if (!closing)
        return self->is_last ? FL_FAIL(error, FL_ERROR_DATA,
                                       "a quote opens a field and is never closed; if quotes are "
                                       "ordinary characters in this file, pass quoting=False")
                             : FL_NEED_INPUT;
    field->text = (fl_bytes){opening + 1, (size_t)(closing - opening - 1)};
    if (end < closing)
        *lines += count_lines_inside(self, field->text);
    while (end < closing)
        end = self->text + self->ends[++*index];
    if (fl_csv_trim((fl_bytes){closing + 1, (size_t)(end - closing - 1)}).size > 0)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the quoted field \"%.*s\" goes on after its closing quote; if backslashes "
                       "escape quotes in this file, pass escape=\"\\\\\", and if quotes are "
                       "ordinary characters, quoting=False",
                       (int)fl_min((int64_t)field->text.size, 40), (const char *)field->text.data);
    return FL_OK;
}

/* The record that is being parsed. */
typedef struct record {
    fl_cell *row;
    int64_t lines;
    bool has_surplus; /* true if there is a value beyond the last expected field */
} record;

/* Reads a field that the kernels could not finish. `number` is the field's index in its record. */
static fl_status read_slowly(walker *self, size_t *index, int64_t number, record *made,
                             fl_error *error) {
    fl_csv_field field;
    FL_TRY(find_field(self, index, &field, &made->lines, error));
    if (number >= self->dialect->fields)
        made->has_surplus |= fl_csv_trim(field.text).size > 0;
    if (number >= self->dialect->fields || self->targets[number] < 0)
        return FL_OK;
    field.column = self->targets[number];
    field.row_heap = made->row[0];
    return fl_csv_read_field(self->parser, self->dialect, &field, self->piece,
                             &made->row[field.column + 1], error);
}

static fl_status refuse_count(const walker *self, int64_t fields, fl_error *error) {
    const fl_csv_dialect *dialect = self->dialect;
    int expected =
        dialect->fields + (fields == dialect->fields + dialect->surplus ? 0 : dialect->surplus);
    fl_error_set(error, FL_ERROR_DATA, "it has %lld field%s against %d%s", (long long)fields,
                 fields == 1 ? "" : "s", expected,
                 expected > dialect->fields ? " in other rows" : " columns");
    if (fields > expected)
        fl_error_append(error, "; a value with the delimiter in it needs quotes");
    if (fields > expected && dialect->surplus > 0)
        fl_error_append(error, ", and a last column that is seldom filled needs a name in names=");
    if (self->piece->place.piece == 0 && self->piece->rows == 0)
        fl_error_append(error,
                        "; if the layout was guessed wrongly, pass delimiter= or skip_rows=");
    return FL_ERROR_DATA;
}

/* Reads any record, and advances `*next` to the first field of the following record. */
static fl_status read_record(walker *self, size_t *next, record *made, fl_error *error) {
    int64_t fields = self->dialect->fields, number = 0;
    for (size_t index = *next; index < self->count; index++, number++) {
        fl_cell cell = self->numbers[index];
        if (number < fields && fl_cell_tag(cell) < self->limits[number]) {
            self->seen[number] |= cell | FL_ANY_CELL;
            if (self->targets[number] >= 0)
                made->row[self->targets[number] + 1] = cell;
        } else {
            FL_TRY(read_slowly(self, &index, number, made, error));
        }
        if (self->text[self->ends[index]] != (uint8_t)self->dialect->delimiter) {
            *next = index + 1;
            return number + 1 == fields + self->dialect->surplus && !made->has_surplus
                       ? FL_OK
                       : refuse_count(self, number + 1, error);
        }
    }
    return FL_NEED_INPUT;
}

/* Returns true if a line can take the fast path. It must have exactly one field for each column,
 * and no quote that could hide a separator. */
static bool is_usual_line(walker *self, size_t first) {
    while (*self->next_break < first)
        self->next_break++;
    size_t last = *self->next_break;
    if (!self->is_in_order || last == self->count ||
        last + 1 - first != (size_t)self->dialect->fields)
        return false;
    const uint8_t *start = start_of(self, first);
    return !self->has_quotes ||
           !memchr(start, '"', (size_t)(self->text + self->ends[last] - start));
}

/* Reads a field of a usual line that the kernels could not finish. A column of labels or codes
 * repeats a few short texts, and each of those needs to be examined only once. */
static fl_status read_unquoted(walker *self, size_t index, int column, record *made,
                               fl_error *error) {
    const uint8_t *start = start_of(self, index);
    size_t size = (size_t)(self->text + self->ends[index] - start);
    if (size > FL_CELL_LONGEST_TEXT || self->parser->columns[column].mode != FL_CSV_AS_TEXT)
        return read_slowly(self, &index, column, made, error);
    fl_cell cell = made->row[column + 1] = fl_cell_of_text(start, size);
    struct known_text *known = &self->known_texts[fl_cell_place(cell + (fl_cell)column)];
    if (known->cell == cell && known->column == column)
        return FL_OK;
    FL_TRY(read_slowly(self, &index, column, made, error));
    if (made->row[column + 1] == cell)
        *known = (struct known_text){cell, column};
    return FL_OK;
}

static fl_status read_usual_line(walker *self, size_t *next, record *made, fl_error *error) {
    int64_t fields = self->dialect->fields;
    for (int64_t first = 0; first < fields; first += 64) {
        uint64_t left = self->kernels.take_cells(
            made->row + 1 + first, self->seen + first, self->numbers + *next + first,
            self->limits + first, (size_t)fl_min(fields - first, 64));
        for (; left; left &= left - 1) {
            int64_t number = first + __builtin_ctzll(left);
            FL_TRY(read_unquoted(self, *next + (size_t)number, (int)number, made, error));
        }
    }
    *next += (size_t)fields;
    return FL_OK;
}

/* Steps over a line that has no values, and returns whether it did. In a file with one column, a
 * line of "" is not skipped, because that is how a missing value is written. */
static bool skip_blank(walker *self, size_t *next) {
    const uint8_t *start = start_of(self, *next), *end = self->text + self->ends[self->count - 1];
    uint8_t delimiter = (uint8_t)self->dialect->delimiter;
    bool has_fields = self->dialect->fields > 1;
    const uint8_t *at = start;
    size_t delimiters = 0;
    for (; at < end; at++) {
        bool is_empty_quote = has_fields && at[0] == '"' && at[1] == '"' && at[2] != '"';
        if (*at != delimiter && *at != ' ' && *at != '\t' && *at != END_OF_DOS_FILE &&
            !is_empty_quote)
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

/* Parses the whole records in the strip, and sets `*used` to the bytes that they take. */
static fl_status read_strip(walker *self, size_t *used, fl_error *error) {
    fl_csv_parser *parser = self->parser;
    size_t row_size = ((size_t)parser->column_count + 1) * sizeof(fl_cell), next = 0;
    while (next < self->count) {
        if (skip_blank(self, &next))
            continue;
        const uint8_t *start = start_of(self, next);
        record made = {.row = fl_vector_extend(&parser->cells, row_size), .lines = 1};
        if (!made.row)
            return FL_OUT_OF_MEMORY(error);
        made.row[0] = (uint32_t)parser->heap.size;
        fl_status status =
            (is_usual_line(self, next) ? read_usual_line : read_record)(self, &next, &made, error);
        if (status == FL_NEED_INPUT) {
            parser->heap.size = made.row[0];
            parser->cells.size -= row_size;
            break;
        }
        FL_TRY(status);
        int64_t length = start_of(self, next) - 1 - start;
        if (length > self->longest_record)
            FL_TRY(fl_limit_check(FL_LIMIT_CSV_ROW, length, "a row", error));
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

static fl_status set_up_fields(walker *self, fl_error *error) {
    fl_csv_parser *parser = self->parser;
    int fields = self->dialect->fields;
    parser->fields.size = 0;
    self->limits = fl_vector_extend(&parser->fields, 2 * (size_t)fields * sizeof(uint32_t));
    if (!self->limits)
        return FL_OUT_OF_MEMORY(error);
    self->seen = self->limits + fields;
    self->is_in_order = self->dialect->surplus == 0;
    int64_t most = fl_csv_doubts_points(self->dialect) ? 1 : FL_CELL_TEXT;
    most = (parser->has_numeric_null = has_numeric_null(parser, self->dialect->point)) ? 0 : most;
    for (int i = 0; i < fields; i++) {
        int column = self->targets[i];
        self->is_in_order &= column == i;
        self->seen[i] = 0;
        if (column < 0)
            self->limits[i] = FL_CELL_TEXT;
        else
            self->limits[i] = (uint32_t)fl_min(tags_taken(&parser->columns[column]), most);
    }
    return FL_OK;
}

static void note_short_numbers(const walker *self) {
    for (int i = 0; i < self->dialect->fields; i++) {
        unsigned trait = fl_cell_tag(self->seen[i]) ? FL_CSV_REAL | FL_CSV_MARKED : FL_CSV_INTEGER;
        self->piece->traits |= self->seen[i] ? trait : 0;
        if (self->seen[i] && self->targets[i] >= 0)
            self->parser->findings[self->targets[i]].traits |= trait;
    }
}

static fl_status scan_strip(walker *self, fl_bytes strip, fl_error *error) {
    size_t most = strip.size + FL_FIELD_MARGIN;
    self->parser->strip.size = 0;
    uint32_t *room = fl_vector_extend(&self->parser->strip, 3 * most * sizeof *room);
    if (!room)
        return FL_OUT_OF_MEMORY(error);
    fl_separators found = {room, room + most};
    fl_cell *numbers = room + 2 * most;
    self->kernels.find_separators(&found, strip.data, strip.size,
                                  (uint8_t)self->dialect->delimiter);
    self->kernels.parse_decimals(numbers, strip.data, found.ends, found.count,
                                 (uint8_t)self->dialect->point);
    self->text = strip.data;
    self->ends = found.ends;
    self->next_break = found.breaks;
    self->numbers = numbers;
    self->count = found.count;
    self->has_quotes = memchr(strip.data, '"', strip.size) != NULL;
    return FL_OK;
}

fl_status fl_csv_parse(fl_csv_parser *parser, const fl_csv_dialect *dialect, const int *targets,
                       fl_bytes text, fl_csv_piece *piece, fl_error *error) {
    walker self = {.parser = parser,
                   .dialect = dialect,
                   .piece = piece,
                   .kernels = fl_field_kernels_for(fl_best_tiers()),
                   .targets = targets};
    self.longest_record = fl_limit_value(FL_LIMIT_CSV_ROW);
    FL_TRY(set_up_fields(&self, error));
    parser->cells.size = parser->heap.size = 0;
    for (size_t reach = STRIP, used = 0; text.size > 0; reach *= used > 0 ? 1 : 2) {
        self.is_last = text.size <= reach;
        FL_TRY(scan_strip(&self, (fl_bytes){text.data, self.is_last ? text.size : reach}, error));
        FL_TRY(read_strip(&self, &used, error));
        fl_bytes_take(&text, used);
    }
    note_short_numbers(&self);
    fl_vector_add(&parser->cells, &(uint32_t){(uint32_t)parser->heap.size}, sizeof(uint32_t));
    FL_TRY(fl_vector_check(&parser->cells, error));
    return fl_vector_check(&parser->heap, error);
}

void fl_csv_parser_free(fl_csv_parser *parser) {
    fl_vector *all[] = {&parser->cells, &parser->heap, &parser->strip, &parser->fields};
    for (size_t i = 0; i < FL_COUNT(all); i++)
        fl_vector_free(all[i]);
}
