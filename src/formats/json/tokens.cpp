/* This is the only file that includes simdjson, and the only one that needs C++17. */
#include "formats/json/tokens.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <new>
#include <simdjson.h>

static_assert(FL_JSON_PADDING >= simdjson::SIMDJSON_PADDING);

using simdjson::dom::element;
using simdjson::dom::element_type;

struct fl_simdjson {
    simdjson::dom::parser parser;
    fl_json_token *tokens = nullptr;
    size_t count = 0, capacity = 0;
    int depth = 0;
};

/* Returns a new token, or nullptr if memory ran out. The earlier tokens may move. */
static inline fl_json_token *add_token(fl_simdjson &self) {
    if (self.count == self.capacity) {
        size_t capacity = 2 * self.capacity + 64;
        void *tokens = std::realloc(self.tokens, capacity * sizeof(fl_json_token));
        if (!tokens)
            return nullptr;
        self.tokens = static_cast<fl_json_token *>(tokens);
        self.capacity = capacity;
    }
    return &self.tokens[self.count++];
}

static void set_text(fl_json_token &token, std::string_view text) {
    token.kind = FL_JSON_TEXT;
    token.size = static_cast<uint32_t>(text.size());
    token.text = reinterpret_cast<const uint8_t *>(text.data());
}

static bool add_contents(fl_simdjson &self, element container, int depth);

static inline bool add_value(fl_simdjson &self, element value, int depth) {
    fl_json_token *token = add_token(self);
    if (!token)
        return false;
    *token = {};
    switch (value.type()) {
    case element_type::ARRAY:
    case element_type::OBJECT: return add_contents(self, value, depth + 1);
    case element_type::STRING: set_text(*token, value.get_string().value_unsafe()); break;
    case element_type::BOOL:
        token->kind = FL_JSON_BOOL;
        token->integer = value.get_bool().value_unsafe();
        break;
    case element_type::INT64:
        token->kind = FL_JSON_INTEGER;
        token->integer = value.get_int64().value_unsafe();
        break;
    case element_type::UINT64:
        token->kind = FL_JSON_UNSIGNED;
        token->natural = value.get_uint64().value_unsafe();
        break;
    case element_type::DOUBLE:
        token->kind = FL_JSON_REAL;
        token->real = value.get_double().value_unsafe();
        break;
    default: break;
    }
    return true;
}

/* Adds what a list or an object holds, and completes the container's token, which is the latest.
 * simdjson refuses more than 1,024 levels, which bounds the recursion. */
static bool add_contents(fl_simdjson &self, element container, int depth) {
    size_t first = self.count - 1;
    uint32_t size = 0;
    self.depth = std::max(self.depth, depth);
    if (container.is_array()) {
        simdjson::dom::array items = container.get_array().value_unsafe();
        for (element item : items) {
            size++;
            if (!add_value(self, item, depth))
                return false;
        }
    } else {
        simdjson::dom::object members = container.get_object().value_unsafe();
        for (simdjson::dom::key_value_pair member : members) {
            size++;
            fl_json_token *key = add_token(self);
            if (!key)
                return false;
            set_text(*key, member.key);
            if (!add_value(self, member.value, depth))
                return false;
        }
    }
    self.tokens[first].kind = container.is_array() ? FL_JSON_LIST : FL_JSON_OBJECT;
    self.tokens[first].size = size;
    self.tokens[first].extent = self.count - first;
    return true;
}

static const char *explain(simdjson::error_code code) {
    switch (code) {
    case simdjson::MEMALLOC: return nullptr;
    case simdjson::UTF8_ERROR: return "the text is not UTF-8";
    case simdjson::UNCLOSED_STRING: return "a string is not closed";
    case simdjson::UNESCAPED_CHARS: return "a string has a control character that is not escaped";
    case simdjson::STRING_ERROR: return "a string has a bad escape, or half of a surrogate pair";
    case simdjson::NUMBER_ERROR: return "a number is misspelt or out of range";
    case simdjson::DEPTH_ERROR: return "its nesting is far over the limit (FEEDLINE_MAX_NESTING)";
    default: return "a bracket, a comma, a colon or a quote is missing or misplaced";
    }
}

/* Looks through a document that has been parsed, so each of its escapes is complete. */
static bool has_half_a_surrogate_pair(std::string_view text) {
    bool expects_low = false;
    for (size_t at = text.find('\\'); at != text.npos; at = text.find('\\', at + 2)) {
        unsigned unit = 0;
        if (text[at + 1] == 'u')
            std::from_chars(&text[at + 2], &text[at + 6], unit, 16);
        if (expects_low != (unit >= 0xdc00 && unit <= 0xdfff))
            return true;
        expects_low = unit >= 0xd800 && unit <= 0xdbff;
    }
    return false;
}

fl_simdjson *fl_simdjson_create() { return new (std::nothrow) fl_simdjson; }

void fl_simdjson_destroy(fl_simdjson *parser) {
    if (parser)
        std::free(parser->tokens);
    delete parser;
}

fl_simdjson_result fl_simdjson_parse(fl_simdjson *parser, const uint8_t *text, size_t size) {
    element root;
    if (simdjson::error_code code = parser->parser.parse(text, size, false).get(root))
        return {nullptr, 0, explain(code)};
    /* Ubuntu 22.04's simdjson 1.0.2 turns some halves of surrogate pairs into wrong text. */
    if (simdjson::SIMDJSON_VERSION_MAJOR < 3 &&
        has_half_a_surrogate_pair({reinterpret_cast<const char *>(text), size}))
        return {nullptr, 0, explain(simdjson::STRING_ERROR)};
    parser->count = 0;
    parser->depth = 0;
    bool is_whole = add_value(*parser, root, 0);
    return {is_whole ? parser->tokens : nullptr, parser->depth, nullptr};
}

bool fl_is_utf8(const uint8_t *text, size_t size) {
    return simdjson::validate_utf8(reinterpret_cast<const char *>(text), size);
}
