#include "formats/csv/sample.h"

enum { MOST_RECORDS = 200, FEWEST_RECORDS = 8, MOST_FIELDS = 20000 };

static bool ends_field(const fl_csv_dialect *dialect, uint8_t byte) {
    return byte == (uint8_t)dialect->delimiter || byte == '\n' || byte == '\r';
}

/* Describes the field at `start`, and returns the address of the separator that ends it. */
static const uint8_t *split_field(const fl_csv_dialect *dialect, const uint8_t *start,
                                  const uint8_t *end, fl_sample_field *field, bool *is_broken) {
    const uint8_t *opening = fl_csv_opening_quote(dialect, start, end);
    const uint8_t *closing = opening ? fl_csv_closing_quote(dialect, opening, end) : NULL;
    const uint8_t *rest = closing ? closing + 1 : start, *at = rest;
    while (at < end && !ends_field(dialect, *at))
        at++;
    fl_bytes text = fl_csv_trim((fl_bytes){rest, (size_t)(at - rest)});
    *is_broken |= closing && text.size > 0;
    if (closing)
        text = fl_csv_trim((fl_bytes){opening + 1, (size_t)(closing - opening - 1)});
    *field = (fl_sample_field){.text = text,
                               .is_quoted = closing != NULL,
                               .follows_space = at > start && *start == ' ',
                               .is_null = text.size == 0 || fl_csv_spells_null(text, true)};
    field->is_number = !field->is_null && ((fl_csv_classify(text, '.').traits & FL_CSV_TEXT) == 0 ||
                                           (fl_csv_classify(text, ',').traits & FL_CSV_TEXT) == 0);
    return at;
}

static fl_sample_record split_record(fl_vector *fields, const fl_csv_dialect *dialect,
                                     const uint8_t *at, const uint8_t *end) {
    fl_sample_record record = {.start = at,
                               .first_field = FL_VECTOR_COUNT(fields, fl_sample_field)};
    do {
        fl_sample_field field;
        at = split_field(dialect, at, end, &field, &record.is_broken);
        fl_vector_add(fields, &field, sizeof field);
        record.count++;
        record.filled += field.text.size > 0;
        record.extent = field.text.size > 0 ? record.count : record.extent;
    } while (at < end && *at++ == (uint8_t)dialect->delimiter);
    record.end = at + (at < end && at[-1] == '\r' && *at == '\n');
    return record;
}

/* Returns the most common number of fields. A tie goes to the larger number, since titles are
 * short. */
static int usual_width(const fl_csv_sample *sample) {
    int width = 0, most = 0;
    for (int i = 0; i < fl_sample_length(sample); i++) {
        int count = fl_sample_record_at(sample, i)->count, alike = 0;
        for (int other = i; other < fl_sample_length(sample); other++)
            alike += fl_sample_record_at(sample, other)->count == count;
        alike = count == 1 ? 0 : alike;
        if (alike > most || (alike == most && count > width)) {
            most = alike;
            width = count;
        }
    }
    return width;
}

fl_status fl_csv_sample_split(fl_csv_sample *sample, const fl_csv_dialect *dialect, fl_bytes text,
                              fl_error *error) {
    sample->dialect = *dialect;
    sample->fields.size = sample->records.size = 0;
    bool follows_gap = false;
    for (const uint8_t *at = text.data, *end = at + text.size; at < end;) {
        fl_sample_record record = split_record(&sample->fields, dialect, at, end);
        at = record.end;
        record.follows_gap = follows_gap;
        follows_gap = record.filled == 0;
        if (record.filled > 0)
            fl_vector_add(&sample->records, &record, sizeof record);
        if (fl_sample_length(sample) >=
            (record.first_field > MOST_FIELDS ? FEWEST_RECORDS : MOST_RECORDS))
            break;
    }
    sample->width = usual_width(sample);
    FL_TRY(fl_vector_check(&sample->fields, error));
    return fl_vector_check(&sample->records, error);
}

void fl_csv_sample_free(fl_csv_sample *sample) {
    fl_vector_free(&sample->fields);
    fl_vector_free(&sample->records);
}
