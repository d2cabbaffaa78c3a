/* Reads a file that is one large JSON object, whose bulk lies in lists. The lists' items are parsed
 * one at a time, so memory grows with the largest item and not with the file. */
#pragma once

#include "formats/json/parser.h"
#include "io/storage.h"

#define FL_NOT_IN_LIST (-1)

/* An item of a list that is one of the object's members, or the whole of any other member. */
typedef struct fl_json_entry {
    const char *member; /* the member's key */
    int64_t index;      /* the item's place in its list, or FL_NOT_IN_LIST */
    /* Its `tokens` are the entry's value, and are valid only during the visit. */
    fl_json_parser *parser;
} fl_json_entry;

typedef struct fl_json_visitor {
    fl_status (*visit)(void *context, const fl_json_entry *entry, fl_error *error);
    void *context;
} fl_json_visitor;

/* Visits each entry in order, and sets `digest` to a hash of the text. The file may be compressed,
 * and may begin with a byte order mark. Errors name the entry, but not the file. */
FL_CHECKED fl_status fl_json_read_document(fl_storage *storage, fl_object file,
                                           fl_json_visitor visitor, uint64_t *digest,
                                           fl_error *error);
