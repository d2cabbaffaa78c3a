/* The C interface to simdjson, which validates a JSON document and lays it out as tokens. Other
 * code uses parser.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* simdjson reads in whole vectors, so this many bytes after a document must be readable. */
enum { FL_JSON_PADDING = 64 };

/* Indexes in the cache folder and saved datasets hold these values. */
typedef enum fl_json_kind {
    FL_JSON_NULL,
    FL_JSON_BOOL,
    FL_JSON_INTEGER,
    FL_JSON_UNSIGNED, /* a whole number that is too large for int64, but fits in uint64 */
    FL_JSON_HUGE,     /* a whole number that fits in neither, and is held as a real */
    FL_JSON_REAL,
    FL_JSON_TEXT,
    FL_JSON_LIST,
    FL_JSON_OBJECT,
} fl_json_kind;

/* A document is an array of tokens, in the order of its text. A list's token is followed by its
 * items. An object's token is followed by its members, each of which is a key and then a value. */
typedef struct fl_json_token {
    fl_json_kind kind;
    uint32_t size; /* the bytes of a text, the items of a list, or the members of an object */
    union {
        int64_t integer; /* 0 or 1 for a boolean */
        uint64_t natural;
        double real;
        const uint8_t *text; /* valid UTF-8, with the escapes undone */
        size_t extent;       /* the tokens of a list or an object, including this token */
    };
} fl_json_token;

typedef struct fl_simdjson fl_simdjson;

typedef struct fl_simdjson_result {
    fl_json_token *tokens; /* NULL on failure; valid until the next document is parsed */
    int depth;             /* the levels of lists and objects */
    const char *problem;   /* why the text is not JSON; NULL if memory ran out */
} fl_simdjson_result;

/* Returns NULL if memory ran out. */
fl_simdjson *fl_simdjson_create(void);
void fl_simdjson_destroy(fl_simdjson *parser);
fl_simdjson_result fl_simdjson_parse(fl_simdjson *parser, const uint8_t *text, size_t size);

/* Validates UTF-8 with simdjson's vector code. The text needs no padding. */
bool fl_is_utf8(const uint8_t *text, size_t size);

#ifdef __cplusplus
}
#endif
