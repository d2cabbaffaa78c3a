/* Cuts text into segments, each of which holds at most one row. A splitter takes the text in any
 * number of portions, and looks at each byte once. */
#pragma once

#include "base/bytes.h"

#define FL_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Indexes in the cache folder and saved datasets hold these values. */
typedef enum fl_framing {
    FL_EVERY_LINE, /* a segment is a line, and each is a row */
    FL_JSON_LINES, /* a segment is a line, and is a row unless it is blank */
    /* A segment is a JSON value, with the spaces and commas before it. The values are the items of
     * an array, or are objects that follow each other. An array's last bracket is a segment too. */
    FL_JSON_VALUES,
} fl_framing;

/* Start from a zeroed struct with `framing` set. */
typedef struct fl_splitter {
    fl_framing framing;
    int64_t depth; /* the brackets that are open */
    bool in_string, after_backslash, in_word;
} fl_splitter;

/* Consumes `text` up to the end of the current segment. Returns false if the text ends first. */
bool fl_splitter_advance(fl_splitter *splitter, fl_bytes *text);
/* Returns the row within a segment. Its `data` is NULL if the segment has no row. */
fl_bytes fl_segment_row(fl_framing framing, fl_bytes segment);
/* Consumes the next row of a text that ends with a whole segment. Returns it as fl_segment_row
 * does. */
fl_bytes fl_take_row(fl_framing framing, fl_bytes *text);

/* Decides how the rows of a JSON file are framed, from the start of its text. If they are the items
 * of an array, this consumes the opening bracket and sets `*is_array`. */
fl_framing fl_json_framing(fl_bytes *text, bool *is_array);

static inline bool fl_is_json_space(uint8_t byte) {
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static inline bool fl_bytes_begin_with(fl_bytes text, const char *start) {
    return text.size >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}
