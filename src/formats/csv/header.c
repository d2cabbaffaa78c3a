/* Decides which of a file's first lines are titles, and whether the next line is a header or
 * data. */
#include <jansson.h>
#include <strings.h>

#include "base/numbers.h"
#include "formats/csv/sample.h"

enum { FIRST_YEAR = 1900, LAST_YEAR = 2100 };

static int count_numbers(const fl_csv_sample *sample, int record) {
    int numbers = 0;
    for (int i = 0; i < fl_sample_record_at(sample, record)->count; i++)
        numbers += fl_sample_fields(sample, record)[i].is_number;
    return numbers;
}

/* Returns how many fields the rows use, not counting those at the end that are always empty. */
static int usual_extent(const fl_csv_sample *sample) {
    int extent = 0;
    for (int i = 0; i < fl_sample_length(sample); i++)
        if (fl_sample_record_at(sample, i)->count == sample->width)
            extent = (int)fl_max(extent, fl_sample_record_at(sample, i)->extent);
    return extent;
}

int fl_csv_count_titles(const fl_csv_sample *sample, bool may_be_padded) {
    int extent = usual_extent(sample);
    for (int i = 0; i + 1 < fl_sample_length(sample); i++) {
        const fl_sample_record *record = fl_sample_record_at(sample, i);
        const fl_sample_field *first = fl_sample_fields(sample, i);
        bool fits = record->count == sample->width;
        bool is_full =
            (fits && !may_be_padded) || (record->count >= extent && 2 * record->filled > extent);
        bool is_comment = *record->start == '#' && (!fits || *record[1].start == '#');
        bool stands_apart = (!fits || (may_be_padded && record->filled < extent)) &&
                            record->extent != extent && record[1].follows_gap &&
                            count_numbers(sample, i + 1) == 0;
        if (is_comment || stands_apart)
            continue;
        if (is_full)
            return i;
        if (first->is_number || first->text.size == 0)
            return 0;
    }
    return 0;
}

/* Counts of the values below one field of the first row. */
typedef struct below {
    int numbers, reals, texts;
    int repeats;    /* values equal to that field */
    int lookalikes; /* values with digits in the same places, or the same file extension */
} below;

static bool is_digit(uint8_t byte) { return (unsigned)(byte - '0') < 10; }

static bool looks_alike(fl_bytes a, fl_bytes b) {
    int digits = 0;
    for (size_t i = 0; a.size == b.size && i < a.size; i++)
        digits += is_digit(a.data[i]) && is_digit(b.data[i]);
    const uint8_t *dot = memrchr(a.data, '.', a.size);
    size_t ending = dot ? (size_t)(a.data + a.size - dot) : 0;
    return digits >= 3 ||
           (ending > 1 && b.size > ending && memcmp(dot, b.data + b.size - ending, ending) == 0);
}

static below look_below(const fl_csv_sample *sample, int record, int column) {
    fl_bytes top = fl_sample_fields(sample, record)[column].text;
    below found = {0};
    for (int i = record + 1; i < fl_sample_length(sample); i++) {
        const fl_sample_field *field = fl_sample_fields(sample, i) + column;
        if (column >= fl_sample_record_at(sample, i)->count || field->is_null)
            continue;
        found.numbers += field->is_number;
        found.reals +=
            field->is_number && !(fl_csv_classify(field->text, '.').traits & FL_CSV_INTEGER);
        found.texts += !field->is_number;
        found.repeats +=
            top.size == field->text.size && memcmp(top.data, field->text.data, top.size) == 0;
        found.lookalikes += looks_alike(top, field->text);
    }
    return found;
}

typedef struct evidence {
    int names_over_numbers, numbers, texts_like_values;
    int wholes_over_reals;
    bool has_reals_below;
    int64_t first_number, last_number;
    /* Whether the row's numbers are consecutive, as in pandas' default column names, and whether
     * they are years, as in tables of statistics. */
    bool counts_up, are_years;
} evidence;

static void weigh_number(evidence *found, fl_bytes text, below under) {
    fl_csv_value value = fl_csv_classify(text, '.');
    bool is_whole = value.traits == FL_CSV_INTEGER, is_first = found->numbers++ == 0;
    found->wholes_over_reals += is_whole && under.reals > 0 && under.reals == under.numbers;
    found->counts_up &= is_whole && (is_first || value.integer == found->last_number + 1);
    found->are_years &= is_whole && value.integer >= FIRST_YEAR && value.integer <= LAST_YEAR;
    found->first_number = is_first ? value.integer : found->first_number;
    found->last_number = fl_min(value.integer, FL_HUGE_SIZE);
}

static evidence gather_evidence(const fl_csv_sample *sample, int record) {
    evidence found = {.counts_up = true, .are_years = true};
    const fl_sample_field *fields = fl_sample_fields(sample, record);
    for (int i = 0; i < fl_sample_record_at(sample, record)->count; i++) {
        below under = look_below(sample, record, i);
        fl_bytes text = fields[i].text;
        found.has_reals_below |= under.reals > 0;
        bool is_word =
            under.texts > under.numbers && fl_csv_classify(text, '.').traits == FL_CSV_BOOL;
        if (fields[i].is_number && !is_word)
            weigh_number(&found, text, under);
        else if (fields[i].is_null)
            found.texts_like_values += fl_csv_spells_null(text, false);
        else if (under.numbers > under.texts)
            found.names_over_numbers++;
        else
            found.texts_like_values += under.repeats > 0 || 2 * under.lookalikes > under.texts;
    }
    return found;
}

/* Judges a first row that has numbers, and has no text above a numeric column. The numbers could
 * themselves be the names. */
static fl_first_row judge_numbers(const evidence *found, bool begins_empty) {
    bool is_numbering = found->counts_up && found->first_number == 0;
    if (is_numbering && (begins_empty || (found->numbers > 2 && found->has_reals_below)))
        return FL_FIRST_ROW_IS_NAMES;
    if (found->wholes_over_reals == found->numbers ||
        (found->numbers > 1 && (is_numbering || found->are_years)))
        return FL_FIRST_ROW_IS_UNCLEAR;
    return is_numbering || found->are_years ? FL_FIRST_ROW_IS_LIKELY_VALUES
                                            : FL_FIRST_ROW_IS_VALUES;
}

fl_first_row fl_csv_judge_first_row(const fl_csv_sample *sample, int record) {
    evidence found = gather_evidence(sample, record);
    if (found.names_over_numbers > 0) {
        bool numbers_are_names = found.numbers <= found.names_over_numbers / 2 || found.are_years ||
                                 (found.counts_up && found.numbers > 1) ||
                                 found.wholes_over_reals == found.numbers;
        return numbers_are_names && found.texts_like_values < found.names_over_numbers
                   ? FL_FIRST_ROW_IS_NAMES
                   : FL_FIRST_ROW_IS_UNCLEAR;
    }
    if (found.numbers > 0)
        return judge_numbers(&found, fl_sample_fields(sample, record)->text.size == 0);
    return found.texts_like_values > 0 ? FL_FIRST_ROW_IS_UNCLEAR : FL_FIRST_ROW_IS_LIKELY_NAMES;
}

bool fl_csv_row_has_names(const fl_csv_sample *sample, int record, fl_names names) {
    bool are_same = (size_t)fl_sample_record_at(sample, record)->extent == names.count;
    for (size_t i = 0; are_same && i < names.count; i++) {
        fl_bytes text = fl_sample_fields(sample, record)[i].text;
        are_same = text.size == strlen(names.items[i]) &&
                   strncasecmp((const char *)text.data, names.items[i], text.size) == 0;
    }
    return are_same;
}

static void write_name(const fl_csv_sample *sample, int record, int column, fl_vector *name) {
    fl_sample_field field = {{0}};
    if (record >= 0 && column < fl_sample_record_at(sample, record)->count)
        field = fl_sample_fields(sample, record)[column];
    /* NumPy starts its header with "# ". */
    if (column == 0 && field.text.size > 2 && memcmp(field.text.data, "# ", 2) == 0 &&
        !field.is_quoted)
        fl_bytes_take(&field.text, 2);
    if (field.text.size == 0)
        fl_vector_print(name, "column_%d", column + 1);
    else if (field.is_quoted)
        fl_csv_unquote(&sample->dialect, name, field.text);
    else
        fl_vector_add(name, field.text.data, field.text.size);
}

/* Appends a number to `name` if the name is in use. `taken` maps each name so far to the last
 * number that was appended to it. */
static fl_status make_unique(fl_vector *name, json_t *taken, fl_error *error) {
    FL_TRY(fl_vector_check(name, error));
    json_t *copies = json_object_get(taken, name->data);
    for (size_t length = strlen(name->data); !name->failed && json_object_get(taken, name->data);) {
        json_integer_set(copies, json_integer_value(copies) + 1);
        name->size = length;
        fl_vector_print(name, "_%d", (int)json_integer_value(copies));
    }
    return name->failed || json_object_set_new_nocheck(taken, name->data, json_integer(1)) != 0
               ? FL_OUT_OF_MEMORY(error)
               : FL_OK;
}

fl_status fl_csv_name_fields(const fl_csv_sample *sample, int record, int count, fl_strings *names,
                             fl_error *error) {
    fl_vector name = {0};
    json_t *taken = json_object();
    fl_status status = FL_OK;
    for (int column = 0; column < count && status == FL_OK; column++) {
        name.size = 0;
        write_name(sample, record, column, &name);
        status = make_unique(&name, taken, error);
        if (status == FL_OK)
            status = fl_strings_add(names, name.data, error);
    }
    json_decref(taken);
    fl_vector_free(&name);
    return status;
}
