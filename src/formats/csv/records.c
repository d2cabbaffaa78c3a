/* Finds where quoted fields and records end. A quote opens a field only at the field's start, so
 * the quote in `3.5" disk` is an ordinary character. */
#include "formats/csv/csv.h"

static bool is_line_end(uint8_t byte) { return byte == '\n' || byte == '\r'; }

static bool is_padding(const fl_csv_dialect *dialect, uint8_t byte) {
    return byte == ' ' && dialect->delimiter != ' ';
}

const uint8_t *fl_csv_opening_quote(const fl_csv_dialect *dialect, const uint8_t *at,
                                    const uint8_t *end) {
    while (at < end && is_padding(dialect, *at))
        at++;
    return dialect->quoting && at < end && *at == '"' ? at : NULL;
}

/* Returns true if the byte at `at` only escapes the next byte. */
static bool is_escape(const fl_csv_dialect *dialect, const uint8_t *at, const uint8_t *end) {
    return at + 1 < end && ((*at == '"' && at[1] == '"') ||
                            (dialect->escapes && *at == '\\' && (at[1] == '"' || at[1] == '\\')));
}

static const uint8_t *next_special(const fl_csv_dialect *dialect, const uint8_t *at,
                                   const uint8_t *end) {
    if (!dialect->escapes)
        return memchr(at, '"', (size_t)(end - at));
    while (at < end && *at != '"' && !is_escape(dialect, at, end))
        at++;
    return at < end ? at : NULL;
}

const uint8_t *fl_csv_closing_quote(const fl_csv_dialect *dialect, const uint8_t *opening,
                                    const uint8_t *end) {
    const uint8_t *at = opening + 1;
    while ((at = next_special(dialect, at, end)) && is_escape(dialect, at, end))
        at += 2;
    return at;
}

void fl_csv_unquote(const fl_csv_dialect *dialect, fl_vector *out, fl_bytes quoted) {
    const uint8_t *at = quoted.data, *end = at + quoted.size;
    for (const uint8_t *escape; (escape = next_special(dialect, at, end)) && escape + 1 < end;
         at = escape + 2) {
        fl_vector_add(out, at, (size_t)(escape - at));
        fl_vector_add(out, escape + 1, 1);
    }
    fl_vector_add(out, at, (size_t)(end - at));
}

static bool opens_field(const fl_csv_dialect *dialect, const uint8_t *start, const uint8_t *quote) {
    while (quote > start && is_padding(dialect, quote[-1]))
        quote--;
    return quote == start || quote[-1] == (uint8_t)dialect->delimiter || is_line_end(quote[-1]);
}

size_t fl_csv_whole_records(const fl_csv_dialect *dialect, fl_bytes text) {
    const uint8_t *end = text.data + text.size, *whole = text.data;
    /* A final carriage return may be the first half of a CRLF, so it cannot end a record yet. */
    end -= text.size > 0 && end[-1] == '\r';
    for (const uint8_t *at = text.data; at && at < end;) {
        const uint8_t *quote = dialect->quoting ? memchr(at, '"', (size_t)(end - at)) : NULL;
        const uint8_t *last = quote ? quote : end;
        while (last > at && !is_line_end(last[-1]))
            last--;
        whole = last > at ? last : whole;
        if (quote && opens_field(dialect, text.data, quote))
            quote = fl_csv_closing_quote(dialect, quote, end);
        at = quote ? quote + 1 : NULL;
    }
    return (size_t)(whole - text.data);
}

int64_t fl_count_line_ends(fl_bytes text) {
    int64_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count +=
            text.data[i] == '\r' || (text.data[i] == '\n' && (i == 0 || text.data[i - 1] != '\r'));
    return count;
}

fl_status fl_csv_check_unfinished(size_t size, fl_error *error) {
    /* The last byte may be the first half of a CRLF, which does not count towards the limit. */
    fl_status status = fl_limit_check(FL_LIMIT_CSV_ROW, (int64_t)size - 1, "a row", error);
    if (status != FL_OK)
        fl_error_append(error, ", or a quote opens a field and is never closed");
    return status;
}
