#include "formats/json/parser.h"

#include "formats/common/real.h"
#include "formats/lines/splitter.h"

const char *fl_json_kind_name(fl_json_kind kind) {
    static const char *const names[] = {"null",     "a boolean", "a number", "a number", "a number",
                                        "a number", "a string",  "a list",   "an object"};
    return names[kind];
}

/* ---- Spellings. simdjson does not say where a value lies, so these walk through the text. */

static bool is_separator(uint8_t byte) {
    return fl_is_json_space(byte) || byte == ',' || byte == ':';
}

static bool is_bracket(uint8_t byte) {
    return byte == '{' || byte == '}' || byte == '[' || byte == ']';
}

/* Consumes a string, a bracket or a bare word. The result is empty at the end of the text. */
static fl_bytes take_lexeme(fl_bytes *text) {
    while (text->size > 0 && is_separator(*text->data))
        fl_bytes_take(text, 1);
    const uint8_t *at = text->data;
    size_t size = 1;
    if (text->size > 0 && *at == '"') {
        while (size < text->size && at[size] != '"')
            size += at[size] == '\\' ? 2 : 1;
        size++;
    } else if (text->size > 0 && !is_bracket(*at)) {
        while (size < text->size && !is_separator(at[size]) && !is_bracket(at[size]))
            size++;
    }
    size = size < text->size ? size : text->size;
    return (fl_bytes){fl_bytes_take(text, size), size};
}

/* Consumes a value of a valid document, and records the spelling of each of the value's tokens. */
static void spell_value(const fl_json_token *value, fl_bytes *text, fl_bytes *spellings) {
    *spellings = take_lexeme(text);
    if (value->kind < FL_JSON_LIST)
        return;
    for (const fl_json_token *inner = value + 1; inner < value + value->extent;
         inner = fl_json_after(inner))
        spell_value(inner, text, spellings + (inner - value));
    take_lexeme(text);
    spellings->size = (size_t)(text->data - spellings->data);
}

fl_status fl_json_spelling(fl_json_parser *parser, const fl_json_token *value, fl_bytes *out,
                           fl_error *error) {
    if (parser->spellings.size == 0) {
        size_t count = (size_t)(fl_json_after(parser->tokens) - parser->tokens);
        fl_bytes *spellings = fl_vector_extend(&parser->spellings, count * sizeof *spellings);
        if (!spellings)
            return FL_OUT_OF_MEMORY(error);
        fl_bytes text = parser->row;
        spell_value(parser->tokens, &text, spellings);
    }
    *out = ((const fl_bytes *)parser->spellings.data)[value - parser->tokens];
    return FL_OK;
}

/* ---- Python's numbers. simdjson is given a zero in the place of each. */

static bool is_beyond_64_bits(fl_bytes word) {
    bool is_negative = word.size > 0 && *word.data == '-';
    fl_bytes_take(&word, is_negative);
    const char *limit = is_negative ? "9223372036854775808" : "18446744073709551615";
    for (size_t i = 0; i < word.size; i++)
        if (word.data[i] < (i == 0 ? '1' : '0') || word.data[i] > '9')
            return false;
    return word.size == strlen(limit) ? memcmp(word.data, limit, word.size) > 0
                                      : word.size > strlen(limit);
}

static bool is_pythons_number(fl_bytes word) {
    return fl_bytes_are(word, "NaN") || fl_bytes_are(word, "Infinity") ||
           fl_bytes_are(word, "-Infinity") || is_beyond_64_bits(word);
}

/* Fills `standard`, or leaves it empty if the row has none of Python's numbers. */
static fl_status standardise(fl_json_parser *parser, fl_error *error) {
    fl_vector *copy = &parser->standard;
    for (fl_bytes rest = parser->row; rest.size > 0;) {
        fl_bytes word = take_lexeme(&rest);
        if (!is_pythons_number(word))
            continue;
        if (copy->size == 0)
            fl_vector_add(copy, parser->row.data, parser->row.size + FL_JSON_PADDING);
        FL_TRY(fl_vector_check(copy, error));
        uint8_t *place = (uint8_t *)copy->data + (word.data - parser->row.data);
        memset(place, ' ', word.size);
        *place = '0';
    }
    return FL_OK;
}

static fl_status restore_numbers(fl_json_parser *parser, fl_json_token *tokens, fl_error *error) {
    for (fl_json_token *token = tokens; token < fl_json_after(tokens); token++) {
        if (token->kind != FL_JSON_INTEGER)
            continue;
        fl_bytes word;
        FL_TRY(fl_json_spelling(parser, token, &word, error));
        if (is_pythons_number(word) &&
            fl_parse_float64((const char *)word.data, word.size, '.', &token->real))
            token->kind = is_beyond_64_bits(word) ? FL_JSON_HUGE : FL_JSON_REAL;
    }
    return FL_OK;
}

/* ---- Rows */

static fl_status parse(fl_json_parser *parser, fl_bytes row, bool needs_object, fl_error *error) {
    if (!parser->simdjson && !(parser->simdjson = fl_simdjson_create()))
        return FL_OUT_OF_MEMORY(error);
    parser->row = row;
    parser->standard.size = parser->spellings.size = 0;
    fl_simdjson_result result = fl_simdjson_parse(parser->simdjson, row.data, row.size);
    if (result.problem)
        FL_TRY(standardise(parser, error));
    if (parser->standard.size > 0)
        result = fl_simdjson_parse(parser->simdjson, parser->standard.data, row.size);
    if (!result.tokens)
        return result.problem ? FL_FAIL(error, FL_ERROR_DATA, "it is not JSON: %s", result.problem)
                              : FL_OUT_OF_MEMORY(error);
    if (needs_object && result.tokens->kind != FL_JSON_OBJECT)
        return FL_FAIL(error, FL_ERROR_DATA, "it is %s, but a row must be a JSON object",
                       fl_json_kind_name(result.tokens->kind));
    if (result.depth > parser->most_levels)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "its nesting is over the limit of %lld levels (FEEDLINE_MAX_NESTING)",
                       (long long)parser->most_levels);
    parser->tokens = result.tokens;
    return parser->standard.size > 0 ? restore_numbers(parser, result.tokens, error) : FL_OK;
}

fl_status fl_json_parse_row(fl_json_parser *parser, fl_bytes row, fl_error *error) {
    return parse(parser, row, true, error);
}

fl_status fl_json_parse_value(fl_json_parser *parser, fl_bytes value, fl_error *error) {
    return parse(parser, value, false, error);
}

void fl_json_parser_free(fl_json_parser *parser) {
    fl_simdjson_destroy(parser->simdjson);
    fl_vector_free(&parser->standard);
    fl_vector_free(&parser->spellings);
}
