#include "arguments/raw_bytes.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define MARK '\x01'
/* JSON has no other way to write the mark. */
#define MARK_IN_JSON "\\u0001"

void fl_raw_bytes_escape(const char *json, fl_vector *out) {
    const char *end = json + strlen(json), *utf8_end = json;
    for (const char *at = json; at < end;) {
        if (utf8_end <= at)
            utf8_end = at + fl_utf8_length((const uint8_t *)at, (size_t)(end - at));
        /* A backslash stays with the next byte, which may be another backslash. */
        size_t length = *at == '\\' && at + 1 < end ? 2 : 1;
        if (at == utf8_end) {
            fl_vector_print(out, MARK_IN_JSON "%02x", (uint8_t)*at);
        } else if (strncmp(at, MARK_IN_JSON, strlen(MARK_IN_JSON)) == 0) {
            fl_vector_print(out, MARK_IN_JSON "%02x", MARK);
            length = strlen(MARK_IN_JSON);
        } else {
            fl_vector_add(out, at, length);
        }
        at += length;
    }
}

void fl_raw_bytes_restore(char *text) {
    char *to = text;
    for (const char *from = text; *from;) {
        char byte = *from++;
        if (byte == MARK) {
            byte = (char)strtol((char[]){from[0], from[1], '\0'}, NULL, 16);
            from += 2;
        }
        *to++ = byte;
    }
    *to = '\0';
}
