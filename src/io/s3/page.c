#include "io/s3/page.h"

#include <expat.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "io/url.h"
#include "io/web/http.h"

/* The XML elements that are read. Each holds only text. */
enum { KEY, SIZE, ETAG, PREFIX, TRUNCATED, TOKEN, ENCODING, FIELDS };

static const char *const field_names[FIELDS] = {
    "Key", "Size", "ETag", "Prefix", "IsTruncated", "NextContinuationToken", "EncodingType"};

typedef struct item {
    size_t key; /* An offset into the page's `keys`. */
    fl_entry entry;
} item;

typedef struct page {
    int depth;
    int64_t field; /* The element whose text is being read, or -1. */
    bool is_listing;
    fl_vector texts[FIELDS];
    fl_vector keys, items;
} page;

static const char *text_of(const page *self, int field) {
    return self->texts[field].size > 0 ? self->texts[field].data : "";
}

static void on_start(void *context, const char *name, const char **attributes) {
    page *self = context;
    if (self->depth++ == 0)
        self->is_listing = strstr(name, "ListBucket") || strstr(name, "ListObjects");
    self->field = fl_names_find((fl_names){field_names, FIELDS}, name);
    if (self->field >= 0)
        self->texts[self->field].size = 0;
}

static void on_text(void *context, const char *text, int length) {
    page *self = context;
    if (self->field >= 0)
        fl_vector_add(&self->texts[self->field], text, (size_t)length);
}

static void on_end(void *context, const char *name) {
    page *self = context;
    self->field = -1;
    bool is_folder = strcmp(name, "CommonPrefixes") == 0;
    if (--self->depth != 1 || !(is_folder || strcmp(name, "Contents") == 0))
        return;
    item found = {self->keys.size, {.is_folder = is_folder}};
    found.entry.size = fl_clamp(strtoll(text_of(self, SIZE), NULL, 10), 0, FL_HUGE_SIZE);
    found.entry.version = *text_of(self, ETAG) ? fl_version_of_etag(text_of(self, ETAG)) : 0;
    const char *key = text_of(self, is_folder ? PREFIX : KEY);
    fl_vector_add(&self->keys, key, strlen(key) + 1);
    fl_vector_add(&self->items, &found, sizeof found);
    self->texts[KEY].size = self->texts[SIZE].size = self->texts[ETAG].size = 0;
}

static void free_page(page *self) {
    for (int i = 0; i < FIELDS; i++)
        fl_vector_free(&self->texts[i]);
    fl_vector_free(&self->keys);
    fl_vector_free(&self->items);
}

static bool means_early_end(enum XML_Error problem) {
    return problem == XML_ERROR_NO_ELEMENTS || problem == XML_ERROR_UNCLOSED_TOKEN ||
           problem == XML_ERROR_PARTIAL_CHAR || problem == XML_ERROR_UNCLOSED_CDATA_SECTION;
}

static fl_status parse_page(fl_bytes body, page *self, fl_error *error) {
    XML_Parser parser = XML_ParserCreate(NULL);
    if (!parser)
        return FL_OUT_OF_MEMORY(error);
    XML_SetUserData(parser, self);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    bool parsed = body.size <= INT32_MAX &&
                  XML_Parse(parser, (const char *)body.data, (int)body.size, 1) == XML_STATUS_OK;
    enum XML_Error problem = XML_GetErrorCode(parser);
    XML_ParserFree(parser);
    if (problem == XML_ERROR_NO_MEMORY)
        return FL_OUT_OF_MEMORY(error);
    for (int i = 0; i < FIELDS; i++)
        FL_TRY(fl_vector_check(&self->texts[i], error));
    FL_TRY(fl_vector_check(&self->keys, error));
    FL_TRY(fl_vector_check(&self->items, error));
    if (means_early_end(problem) && (self->is_listing || self->depth == 0))
        return FL_NEED_INPUT;
    if (!parsed || !self->is_listing)
        return FL_FAIL(error, FL_ERROR_IO, "the server's answer is not a listing of a bucket");
    return FL_OK;
}

static fl_status hand_over_item(char *key, fl_entry entry, const char *prefix,
                                const fl_lister *lister, fl_error *error) {
    size_t length = strlen(key), skipped = strlen(prefix);
    if (strncmp(key, prefix, skipped) != 0)
        return FL_FAIL(error, FL_ERROR_IO, "the server listed \"%s\", which is elsewhere", key);
    /* Web consoles create a folder as an empty object whose key is the folder's own prefix. */
    if (length == skipped)
        return FL_OK;
    entry.is_folder |= key[length - 1] == '/';
    entry.identity = fl_hash_text(0, key);
    /* A folder's name loses its final slash. A key such as "a//b" has a folder with an empty name,
     * and that folder is called "/" instead. */
    if (key[length - 1] == '/' && length > skipped + 1)
        key[length - 1] = '\0';
    entry.name = key + skipped;
    if (!entry.is_folder && !lister->wants_file(lister->context, entry.name))
        return FL_OK;
    return lister->add(lister->context, &entry, error);
}

static fl_status hand_over(const page *self, const char *prefix, const fl_lister *lister,
                           fl_error *error) {
    for (size_t i = 0; i < FL_VECTOR_COUNT(&self->items, item); i++) {
        const item *found = (const item *)self->items.data + i;
        char *key = (char *)self->keys.data + found->key;
        if (strcmp(text_of(self, ENCODING), "url") == 0)
            fl_url_decode(key, true);
        FL_TRY(hand_over_item(key, found->entry, prefix, lister, error));
    }
    return FL_OK;
}

static fl_status follow(const page *self, const char *prefix, const fl_lister *lister,
                        fl_vector *token, fl_error *error) {
    bool goes_on = strcmp(text_of(self, TRUNCATED), "true") == 0;
    const char *next = text_of(self, TOKEN);
    if (!lister)
        return self->items.size > 0 || goes_on || !*prefix
                   ? FL_OK
                   : FL_FAIL(error, FL_ERROR_NOT_FOUND, "there is no such object or folder");
    if (goes_on && (!*next || (token->size > 0 && strcmp(next, token->data) == 0)))
        return FL_FAIL(error, FL_ERROR_IO, "the server gave part of the listing and no way on");
    token->size = 0;
    fl_vector_add(token, next, goes_on ? strlen(next) : 0);
    FL_TRY(fl_vector_check(token, error));
    return hand_over(self, prefix, lister, error);
}

fl_status fl_s3_page_read(fl_bytes body, const char *prefix, const fl_lister *lister,
                          fl_vector *token, fl_error *error) {
    page self = {.field = -1};
    fl_status status = parse_page(body, &self, error);
    if (status == FL_OK)
        status = follow(&self, prefix, lister, token, error);
    free_page(&self);
    return status;
}
