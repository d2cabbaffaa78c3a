/* Parses rows of JSON, one object at a time.
 *
 * Beyond the standard, it accepts what Python's json module writes: NaN, Infinity, -Infinity and
 * whole numbers of any size. A parser is for one thread at a time, and its
 * memory grows with the longest row. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"
#include "formats/json/tokens.h"

/* Start from a zeroed struct with `most_levels` set. */
typedef struct fl_json_parser {
    int64_t most_levels;         /* a row that is nested more deeply is refused */
    const fl_json_token *tokens; /* of the latest row; the first token is the row's object */

    /* The remaining fields are private. */
    fl_simdjson *simdjson;
    fl_bytes row;
    fl_vector standard;  /* a copy of the row in standard JSON, if the row is not */
    fl_vector spellings; /* an fl_bytes for each token; empty until a spelling is wanted */
} fl_json_parser;

/* Parses an object. FL_JSON_PADDING bytes after `row` must be readable, and `row` must outlive the
 * use of its tokens. Any other text is an FL_ERROR_DATA. */
FL_CHECKED fl_status fl_json_parse_row(fl_json_parser *parser, fl_bytes row, fl_error *error);
/* Does the same, but accepts a value of any kind. */
FL_CHECKED fl_status fl_json_parse_value(fl_json_parser *parser, fl_bytes value, fl_error *error);
/* Gives the text of one of the latest row's values, exactly as the row spells it. */
FL_CHECKED fl_status fl_json_spelling(fl_json_parser *parser, const fl_json_token *value,
                                      fl_bytes *out, fl_error *error);
void fl_json_parser_free(fl_json_parser *parser);

/* Returns a description for a message, such as "a list". */
const char *fl_json_kind_name(fl_json_kind kind);

/* Returns the token that follows the value and all its contents. */
static inline const fl_json_token *fl_json_after(const fl_json_token *value) {
    return value + (value->kind >= FL_JSON_LIST ? value->extent : 1);
}

static inline fl_bytes fl_json_text(const fl_json_token *token) {
    return (fl_bytes){token->text, token->size};
}
