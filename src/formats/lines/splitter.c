#include "formats/lines/splitter.h"

/* Consumes `text` up to and including `end`, or all of the text if `end` is NULL. */
static bool take_through(fl_bytes *text, const uint8_t *end) {
    fl_bytes_take(text, end ? (size_t)(end + 1 - text->data) : text->size);
    return end != NULL;
}

/* Consumes the rest of a string. A quote ends the string unless an odd number of backslashes come
 * just before the quote. */
static void advance_in_string(fl_splitter *self, fl_bytes *text) {
    while (self->in_string && text->size > 0) {
        const uint8_t *quote = memchr(text->data, '"', text->size);
        const uint8_t *end = quote ? quote : text->data + text->size, *at = end;
        while (at > text->data && at[-1] == '\\')
            at--;
        bool is_escaped = ((end - at) + (at == text->data && self->after_backslash)) % 2 == 1;
        self->after_backslash = !quote && is_escaped;
        self->in_string = !quote || is_escaped;
        take_through(text, quote);
    }
}

static bool is_gap(uint8_t byte) { return fl_is_json_space(byte) || byte == ','; }

/* Inside brackets, only a bracket or a quote matters. This skips other bytes 16 at a time, which
 * is most of the work in long lists of numbers. A square bracket differs from a curly one in a bit.
 */
static void skip_plain_bytes(fl_bytes *text) {
    typedef uint8_t sixteen __attribute__((vector_size(16)));
    for (sixteen bytes; text->size >= sizeof bytes; fl_bytes_take(text, sizeof bytes)) {
        memcpy(&bytes, text->data, sizeof bytes);
        sixteen curly = bytes | ('[' ^ '{');
        sixteen matches = (sixteen)((curly == '{') | (curly == '}') | (bytes == '"'));
        uint64_t halves[2];
        memcpy(halves, &matches, sizeof halves);
        if (halves[0] | halves[1]) {
            int bit = halves[0] ? __builtin_ctzll(halves[0]) : 64 + __builtin_ctzll(halves[1]);
            fl_bytes_take(text, (size_t)bit / 8);
            return;
        }
    }
}

static bool advance_in_values(fl_splitter *self, fl_bytes *text) {
    while (text->size > 0) {
        if (self->in_string) {
            advance_in_string(self, text);
            if (!self->in_string && self->depth == 0)
                return true;
            continue;
        }
        if (self->depth > 0)
            skip_plain_bytes(text);
        if (text->size == 0)
            break;
        uint8_t byte = *text->data;
        bool opens = byte == '{' || byte == '[', closes = byte == '}' || byte == ']';
        if (self->in_word && (is_gap(byte) || opens || closes || byte == '"')) {
            self->in_word = false;
            return true;
        }
        fl_bytes_take(text, 1);
        if (closes && --self->depth <= 0) {
            self->depth = 0;
            return true;
        }
        self->depth += opens;
        self->in_string = byte == '"';
        self->in_word = self->depth == 0 && !self->in_string && !is_gap(byte);
    }
    return false;
}

bool fl_splitter_advance(fl_splitter *splitter, fl_bytes *text) {
    if (splitter->framing == FL_JSON_VALUES)
        return advance_in_values(splitter, text);
    return take_through(text, memchr(text->data, '\n', text->size));
}

static fl_bytes without_last(fl_bytes text, uint8_t byte) {
    text.size -= text.size > 0 && text.data[text.size - 1] == byte;
    return text;
}

static void skip_spaces(fl_bytes *text) {
    while (text->size > 0 && fl_is_json_space(*text->data))
        fl_bytes_take(text, 1);
}

/* Files that were joined by `cat` have a byte order mark wherever each of them began. */
static void skip_to_value(fl_framing framing, fl_bytes *text) {
    while (text->size > 0) {
        if (framing == FL_JSON_VALUES ? is_gap(*text->data) : fl_is_json_space(*text->data))
            fl_bytes_take(text, 1);
        else if (fl_bytes_begin_with(*text, FL_BYTE_ORDER_MARK))
            fl_bytes_take(text, strlen(FL_BYTE_ORDER_MARK));
        else
            return;
    }
}

fl_bytes fl_segment_row(fl_framing framing, fl_bytes segment) {
    if (framing == FL_EVERY_LINE)
        return segment.size > 0 ? without_last(without_last(segment, '\n'), '\r') : (fl_bytes){0};
    skip_to_value(framing, &segment);
    while (segment.size > 0 && fl_is_json_space(segment.data[segment.size - 1]))
        segment.size--;
    return segment.size > 0 ? segment : (fl_bytes){0};
}

fl_bytes fl_take_row(fl_framing framing, fl_bytes *text) {
    fl_bytes row = {0};
    for (fl_splitter splitter = {framing}; !row.data && text->size > 0;) {
        const uint8_t *start = text->data;
        fl_splitter_advance(&splitter, text);
        row = fl_segment_row(framing, (fl_bytes){start, (size_t)(text->data - start)});
    }
    return row;
}

fl_framing fl_json_framing(fl_bytes *text, bool *is_array) {
    fl_bytes rest = *text;
    skip_spaces(&rest);
    const uint8_t *first = fl_bytes_take(&rest, 1);
    skip_spaces(&rest);
    *is_array = false;
    if (!first || rest.size == 0)
        return FL_JSON_LINES;
    if (*first == '[' && (*rest.data == '{' || *rest.data == ']')) {
        *is_array = take_through(text, first);
        return FL_JSON_VALUES;
    }
    /* An indented object has its first key on its second line. */
    bool is_indented =
        *first == '{' && *rest.data == '"' && memchr(first, '\n', (size_t)(rest.data - first));
    return is_indented ? FL_JSON_VALUES : FL_JSON_LINES;
}
