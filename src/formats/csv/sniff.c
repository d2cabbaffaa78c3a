/* Infers a file's dialect from its first lines. If those lines could mean two things, the file is
 * refused with an error that names the option to pass. */
#include <stdio.h>

#include "base/numbers.h"
#include "formats/csv/sample.h"

#define HEAD_SIZE (64 * FL_KIB)
#define DELIMITERS ",;\t|"
#define UNCLEAR(error, ...) FL_FAIL(error, FL_ERROR_DATA, __VA_ARGS__)

enum { FEWEST_LINES = 8 };

typedef struct sniffer {
    const fl_csv_wishes *wishes;
    fl_csv_dialect *dialect;
    fl_vector head; /* the start of the file, in UTF-8 */
    bool is_whole;
    fl_bytes rest; /* the part of `head` after any skipped lines */
    fl_csv_sample sample;
    int first_row; /* the index in `sample` of the first row of data */
} sniffer;

static long long line_at(const sniffer *self, const uint8_t *at) {
    const uint8_t *start = self->head.data;
    return 1 + fl_count_line_ends((fl_bytes){start, (size_t)(at - start)});
}

static fl_status read_head(sniffer *self, fl_storage *storage, fl_object file,
                           const fl_label *encoding, int64_t lines, fl_error *error) {
    fl_text_stream stream;
    fl_status status = fl_text_stream_open(&stream, storage, file, encoding, error);
    self->head.size = 0;
    self->is_whole = false;
    int64_t most = fl_limit_value(FL_LIMIT_CSV_ROW) + HEAD_SIZE;
    for (int64_t size = HEAD_SIZE; status == FL_OK && !self->is_whole && size > 0;
         size = fl_min((int64_t)self->head.size, most - (int64_t)self->head.size)) {
        status = fl_text_stream_read(&stream, &self->head, (size_t)size, &self->is_whole, error);
        self->rest = (fl_bytes){self->head.data, self->head.size};
        if (status == FL_ERROR_DATA)
            fl_error_prefix(error, "line %lld", 1 + (long long)fl_count_line_ends(self->rest));
        if (fl_count_line_ends(self->rest) >= lines)
            break;
    }
    self->dialect->is_compressed = stream.raw.inflater != NULL;
    fl_text_stream_close(&stream);
    return status;
}

static void skip_line(fl_bytes *text) {
    const uint8_t *byte;
    while ((byte = fl_bytes_take(text, 1)) && *byte != '\n' && *byte != '\r')
        continue;
    if (byte && *byte == '\r' && text->size > 0 && text->data[0] == '\n')
        fl_bytes_take(text, 1);
}

static void skip_preamble(sniffer *self) {
    fl_bytes *rest = &self->rest;
    while (rest->size >= 3 && memcmp(rest->data, "\xef\xbb\xbf", 3) == 0)
        fl_bytes_take(rest, 3);
    for (int64_t i = 0; i < self->wishes->skip_rows && rest->size > 0; i++)
        skip_line(rest);
    /* Excel names the delimiter with a first line such as "sep=;". */
    if (rest->size > 5 && memcmp(rest->data, "sep=", 4) == 0 && rest->data[4] < 0x80 &&
        (rest->data[5] == '\n' || rest->data[5] == '\r')) {
        if (!self->dialect->delimiter)
            self->dialect->delimiter = (char)rest->data[4];
        skip_line(rest);
    }
}

static fl_status split(sniffer *self, char delimiter, fl_error *error) {
    self->dialect->delimiter = delimiter;
    fl_bytes text = self->rest;
    size_t whole = self->is_whole ? 0 : fl_csv_whole_records(self->dialect, text);
    if (!self->is_whole && whole == 0 && fl_csv_check_unfinished(text.size, error) != FL_OK) {
        fl_error_prefix(error, "line %lld", line_at(self, text.data));
        return FL_ERROR_DATA;
    }
    text.size = whole > 0 ? whole : text.size;
    return fl_csv_sample_split(&self->sample, self->dialect, text, error);
}

/* Returns true if every record has an unquoted text field that contains a candidate delimiter. */
static bool leaves_delimiters(const fl_csv_sample *sample) {
    for (int i = 0; i < fl_sample_length(sample); i++) {
        bool any = false;
        for (int n = 0; n < fl_sample_record_at(sample, i)->count; n++) {
            const fl_sample_field *field = fl_sample_fields(sample, i) + n;
            for (const char *other = DELIMITERS; *other && !field->is_number && !field->is_quoted;
                 other++)
                any |= memchr(field->text.data, *other, field->text.size) != NULL;
        }
        if (!any)
            return false;
    }
    return true;
}

/* Scores a split, with higher meaning better. The right delimiter gives every record the same
 * number of fields, and leaves the numbers whole. Among delimiters that suit every record, a tab is
 * preferred, because it is the least likely to be part of a value. */
static double rate_split(const fl_csv_sample *sample) {
    int alike = 0, numbers = 0, records = fl_sample_length(sample);
    for (int i = 0; i < records; i++) {
        const fl_sample_record *record = fl_sample_record_at(sample, i);
        if (record->count != sample->width || record->is_broken)
            continue;
        alike++;
        for (int field = 0; field < record->count; field++)
            numbers += fl_sample_fields(sample, i)[field].is_number;
    }
    if (sample->width < 2 || alike == 0)
        return 0;
    double bonus = leaves_delimiters(sample) ? 0 : 1;
    bonus += sample->dialect.delimiter == '\t' ? 0.6 : 0;
    if (alike == records)
        return 4 + bonus;
    return (alike * (2 * alike > records ? 1 + bonus : 1) + numbers / (2.0 * sample->width)) /
           records;
}

static bool has_spaced_numbers(const fl_csv_sample *sample) {
    int last = fl_sample_length(sample) - 1, numbers = 0;
    fl_bytes text = last < 0 || fl_sample_fields(sample, last)->is_quoted
                        ? (fl_bytes){0}
                        : fl_sample_fields(sample, last)->text;
    for (; text.size > 0; text = fl_csv_trim(text), numbers++) {
        const uint8_t *space = memchr(text.data, ' ', text.size);
        size_t size = space ? (size_t)(space - text.data) : text.size;
        if (!(fl_csv_classify((fl_bytes){fl_bytes_take(&text, size), size}, '.').traits &
              FL_CSV_NUMBER))
            return false;
    }
    return numbers > 1;
}

static fl_status choose_delimiter(sniffer *self, fl_error *error) {
    if (self->dialect->delimiter)
        return split(self, self->dialect->delimiter, error);
    /* A lower score means that only the odd line has the delimiter, as in a single column of
     * text. */
    static const double least = 0.25;
    double best = least;
    char chosen = ',', rival = 0;
    for (const char *candidate = DELIMITERS; *candidate; candidate++) {
        FL_TRY(split(self, *candidate, error));
        double rating = rate_split(&self->sample);
        if (rating == best && best > least)
            rival = *candidate;
        if (rating > best) {
            best = rating;
            chosen = *candidate;
            rival = 0;
        }
    }
    FL_TRY(split(self, chosen, error));
    long long line = line_at(self, self->rest.data);
    if (rival)
        return UNCLEAR(
            error,
            "line %lld: its fields could be parted by \"%c\" or by \"%c\"; pass delimiter=", line,
            chosen, rival);
    self->sample.width = best > least ? self->sample.width : 1;
    if (self->sample.width == 1 && has_spaced_numbers(&self->sample))
        return UNCLEAR(error,
                       "line %lld: it has numbers with spaces between them; pass delimiter=\" \", "
                       "or delimiter=\",\" to keep them as text",
                       line);
    return FL_OK;
}

/* Combines the user's options with the evidence of the sample. A user who passes column names
 * usually does so because the file has none. */
static fl_first_row judge_first_row(const sniffer *self, int record) {
    const fl_csv_wishes *wishes = self->wishes;
    fl_first_row verdict = fl_csv_judge_first_row(&self->sample, record);
    if (wishes->header != FL_AUTO)
        return !wishes->header
                   ? FL_FIRST_ROW_IS_VALUES
                   : (verdict == FL_FIRST_ROW_IS_LIKELY_NAMES ? verdict : FL_FIRST_ROW_IS_NAMES);
    if (wishes->names.count > 0 && fl_csv_row_has_names(&self->sample, record, wishes->names))
        return FL_FIRST_ROW_IS_NAMES;
    if (wishes->names.count > 0 && verdict == FL_FIRST_ROW_IS_LIKELY_NAMES)
        return FL_FIRST_ROW_IS_UNCLEAR;
    return wishes->names.count > 0 && verdict == FL_FIRST_ROW_IS_LIKELY_VALUES
               ? FL_FIRST_ROW_IS_VALUES
               : verdict;
}

static fl_status find_header(sniffer *self, fl_error *error) {
    const fl_csv_wishes *wishes = self->wishes;
    fl_csv_dialect *dialect = self->dialect;
    int titles =
        wishes->skip_rows == FL_AUTO ? fl_csv_count_titles(&self->sample, wishes->header != 0) : 0;
    const fl_sample_record *first = fl_sample_record_at(&self->sample, titles);
    long long line = line_at(self, first->start);
    fl_first_row verdict = judge_first_row(self, titles);
    if (verdict == FL_FIRST_ROW_IS_UNCLEAR)
        return UNCLEAR(
            error,
            "line %lld: it could be the columns' names or a row; pass header=True or header=False",
            line);
    dialect->skip_rows = line - 1;
    dialect->has_header =
        verdict == FL_FIRST_ROW_IS_NAMES || verdict == FL_FIRST_ROW_IS_LIKELY_NAMES;
    bool is_doubtful = titles > 0 && *first[-1].start != '#' && verdict != FL_FIRST_ROW_IS_NAMES;
    if (is_doubtful && !dialect->has_header && wishes->header == FL_AUTO &&
        wishes->names.count == 0)
        return UNCLEAR(error,
                       "line %lld: it has %d fields against %d in the line above, which could be a "
                       "title or the columns' names; pass skip_rows= or delimiter=",
                       line, first->count, first[-1].extent);
    if (is_doubtful)
        snprintf(dialect->doubt, sizeof dialect->doubt,
                 "what comes before line %lld was taken for a title and left out; pass skip_rows= "
                 "to say how many lines are",
                 line);
    if (verdict == FL_FIRST_ROW_IS_LIKELY_VALUES)
        snprintf(dialect->doubt, sizeof dialect->doubt,
                 "line %lld was taken for a row, but could be the columns' names; pass "
                 "header=False or header=True",
                 line);
    self->first_row = titles + dialect->has_header;
    const uint8_t *start = dialect->has_header ? first->end : first->start;
    dialect->data_start = start - (const uint8_t *)self->head.data;
    dialect->first_line = line_at(self, start);
    return FL_OK;
}

/* Looks for a quote that is escaped with a backslash, as Spark writes it. Under RFC 4180, a quote
 * after a backslash would be doubled or would end the field. */
static bool has_escaped_quote(fl_bytes text) {
    for (size_t i = 0; i + 2 < text.size; i++)
        if (text.data[i] == '\\' && text.data[i + 1] == '"' &&
            !strchr(DELIMITERS "\"\r\n", text.data[i + 2]))
            return true;
    return false;
}

/* Sets the dialect's `fields` and `surplus`. Empty fields at the end of every line, or at the end
 * of the header alone, are not columns. Every row must have the same number of them, because an
 * extra field is also what a stray delimiter leaves. */
static void count_fields(sniffer *self) {
    const fl_csv_sample *sample = &self->sample;
    fl_csv_dialect *dialect = self->dialect;
    const fl_sample_record *first =
        fl_sample_record_at(sample, self->first_row - dialect->has_header);
    int rows = fl_sample_length(sample) - self->first_row, like_first = 0, extent = 0;
    int fewest = INT32_MAX;
    for (int i = self->first_row; i < fl_sample_length(sample); i++) {
        const fl_sample_record *record = fl_sample_record_at(sample, i);
        like_first += record->count == first->count;
        fewest = (int)fl_min(fewest, record->count);
        if (record->count <= first->count)
            extent = (int)fl_max(extent, record->extent);
    }
    dialect->fields = (int)fl_max(first->extent, extent);
    int width = rows == 0 || 2 * like_first >= rows ? first->count : fewest;
    if (fewest > first->count && rows > 0)
        extent = fl_sample_record_at(sample, self->first_row)->extent;
    /* Without a header, several trailing empty fields are more likely to be columns that are seldom
     * filled. */
    if (!dialect->has_header && width > dialect->fields + 1)
        dialect->fields = width;
    if (self->wishes->names.count > 0)
        dialect->fields = (int)self->wishes->names.count;
    dialect->surplus = extent > dialect->fields ? 0 : (int)fl_max(width - dialect->fields, 0);
}

static void find_habits(sniffer *self) {
    int later_fields = 0, padded = 0, unquoted = 0, numbers = 0;
    for (int i = self->first_row; i < fl_sample_length(&self->sample); i++) {
        const fl_sample_field *fields = fl_sample_fields(&self->sample, i);
        for (int field = 0; field < fl_sample_record_at(&self->sample, i)->count; field++) {
            later_fields += field > 0 && fields[field].text.size > 0;
            padded += field > 0 && fields[field].text.size > 0 && fields[field].follows_space;
            unquoted += !fields[field].is_quoted;
            numbers += fields[field].is_number;
        }
    }
    self->dialect->is_padded = 2 * padded > later_fields;
    self->dialect->quotes_all = unquoted == 0 && numbers > 0;
}

static void choose_point(sniffer *self) {
    fl_csv_dialect *dialect = self->dialect;
    int points = 0, commas = 0;
    for (int i = self->first_row; i < fl_sample_length(&self->sample); i++) {
        for (int field = 0; field < fl_sample_record_at(&self->sample, i)->count; field++) {
            fl_bytes text = fl_sample_fields(&self->sample, i)[field].text;
            unsigned with_point = fl_csv_classify(text, '.').traits;
            unsigned with_comma = fl_csv_classify(text, ',').traits;
            points += with_point & FL_CSV_REAL && with_comma & FL_CSV_TEXT;
            commas += with_comma & FL_CSV_REAL && with_point & FL_CSV_TEXT;
        }
    }
    dialect->point = commas > points ? ',' : '.';
    dialect->point_is_sure = points + commas > 0;
    if (dialect->point == ',' && dialect->delimiter == ',')
        snprintf(dialect->doubt, sizeof dialect->doubt,
                 "commas inside its fields were taken for decimal marks; pass decimal=\",\" if "
                 "they are, and decimal=\".\" if not");
}

static fl_status sniff(sniffer *self, fl_storage *storage, fl_object file, fl_strings *names,
                       fl_error *error) {
    fl_csv_dialect *dialect = self->dialect;
    FL_TRY(read_head(self, storage, file, &(fl_label){FL_UTF8}, 0, error));
    FL_TRY(fl_csv_guess_encoding(self->rest, self->is_whole, dialect, error));
    int64_t lines = fl_max(self->wishes->skip_rows, 0) + FEWEST_LINES;
    if (strcmp(dialect->encoding.text, FL_UTF8) != 0 ||
        (!self->is_whole && fl_count_line_ends(self->rest) < lines))
        FL_TRY(read_head(self, storage, file, &dialect->encoding, lines, error));
    skip_preamble(self);
    dialect->escapes =
        self->wishes->escape ? self->wishes->escape == '\\' : has_escaped_quote(self->rest);
    FL_TRY(choose_delimiter(self, error));
    if (fl_sample_length(&self->sample) == 0)
        return self->is_whole ? FL_OK
                              : UNCLEAR(error, "its first lines are all blank; pass skip_rows=");
    FL_TRY(find_header(self, error));
    count_fields(self);
    find_habits(self);
    if (!dialect->point)
        choose_point(self);
    return fl_csv_name_fields(&self->sample, dialect->has_header ? self->first_row - 1 : -1,
                              dialect->fields, names, error);
}

fl_status fl_csv_sniff(fl_storage *storage, fl_object file, const fl_csv_wishes *wishes,
                       fl_csv_dialect *dialect, fl_strings *names, fl_error *error) {
    *dialect = (fl_csv_dialect){.encoding = wishes->encoding,
                                .delimiter = wishes->delimiter,
                                .point = wishes->point,
                                .quoting = wishes->quoting,
                                .point_is_sure = wishes->point != 0};
    sniffer self = {.wishes = wishes, .dialect = dialect};
    fl_status status = sniff(&self, storage, file, names, error);
    fl_csv_sample_free(&self.sample);
    fl_vector_free(&self.head);
    return status;
}
