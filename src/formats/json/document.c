#include "formats/json/document.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/input_limits.h"
#include "base/threads/cancel_scope.h"
#include "formats/common/byte_stream.h"
#include "formats/lines/splitter.h"

/* The digest is taken a chunk at a time, and saved states hold it, so this must not change. */
enum { CHUNK_SIZE = 256 * 1024 };
enum { END_OF_TEXT = -1 };

typedef struct document {
    fl_byte_stream stream;
    fl_vector text; /* what has been read, from the start of the current value or earlier */
    size_t used;    /* the bytes of `text` that have been consumed */
    bool has_ended; /* true once `text` reaches the end of the file */
    uint64_t digest;
    fl_json_parser parser;
    fl_json_visitor visitor;
} document;

static fl_bytes unread_text(const document *self) {
    return (fl_bytes){(const uint8_t *)self->text.data + self->used, self->text.size - self->used};
}

static long long position(const document *self) {
    return self->stream.position - (long long)unread_text(self).size;
}

/* Drops the consumed text, and appends a chunk. */
static fl_status read_more(document *self, fl_error *error) {
    if (!fl_report_progress("Reading", self->stream.next_read, self->stream.file.size))
        return fl_check_wanted(error);
    if (self->used > 0)
        memmove(self->text.data, unread_text(self).data, unread_text(self).size);
    self->text.size -= self->used;
    self->used = 0;
    uint8_t *chunk = fl_vector_extend(&self->text, CHUNK_SIZE + FL_JSON_PADDING);
    if (!chunk)
        return FL_OUT_OF_MEMORY(error);
    int64_t before = self->stream.position;
    FL_TRY(fl_byte_stream_read(&self->stream, chunk, CHUNK_SIZE, error));
    size_t size = (size_t)(self->stream.position - before);
    memset(chunk + size, 0, FL_JSON_PADDING);
    self->text.size -= CHUNK_SIZE + FL_JSON_PADDING - size;
    self->has_ended = size < CHUNK_SIZE;
    self->digest = fl_hash_bytes(self->digest, chunk, size);
    return FL_OK;
}

/* Skips spaces, and gives the next byte or END_OF_TEXT without consuming it. */
static fl_status peek(document *self, int *out, fl_error *error) {
    for (;; self->used++) {
        while (unread_text(self).size == 0 && !self->has_ended)
            FL_TRY(read_more(self, error));
        *out = unread_text(self).size > 0 ? *unread_text(self).data : END_OF_TEXT;
        if (*out == END_OF_TEXT || !fl_is_json_space((uint8_t)*out))
            return FL_OK;
    }
}

static fl_status refuse(const document *self, int found, const char *expected, fl_error *error) {
    if (found == END_OF_TEXT)
        return FL_FAIL(error, FL_ERROR_DATA, "it has been cut short");
    return FL_FAIL(error, FL_ERROR_DATA, "it is not JSON: %s should come at byte %lld", expected,
                   position(self));
}

/* Consumes the next byte if it is `wanted`. */
static fl_status accept_byte(document *self, int wanted, bool *is_there, fl_error *error) {
    int next;
    FL_TRY(peek(self, &next, error));
    *is_there = next == wanted;
    self->used += *is_there;
    return FL_OK;
}

static fl_status expect_byte(document *self, int wanted, const char *description, fl_error *error) {
    int next;
    FL_TRY(peek(self, &next, error));
    if (next != wanted)
        return refuse(self, next, description, error);
    self->used++;
    return FL_OK;
}

/* Consumes what follows an item: a comma, or else the bracket that closes its list or object. */
static fl_status end_item(document *self, int bracket, bool *is_last, fl_error *error) {
    FL_TRY(accept_byte(self, bracket, is_last, error));
    return *is_last ? FL_OK : expect_byte(self, ',', "a comma or a closing bracket", error);
}

/* Consumes a value, and leaves its tokens in the parser. */
static fl_status parse_value(document *self, fl_error *error) {
    int first;
    FL_TRY(peek(self, &first, error));
    if (first == END_OF_TEXT || first == ',' || first == ']' || first == '}')
        return refuse(self, first, "a value", error);
    fl_splitter splitter = {FL_JSON_VALUES};
    fl_bytes rest = unread_text(self);
    while (!fl_splitter_advance(&splitter, &rest)) {
        size_t scanned = unread_text(self).size;
        if (self->has_ended)
            return refuse(self, END_OF_TEXT, NULL, error);
        FL_TRY(fl_limit_check(FL_LIMIT_ROW, (int64_t)scanned, "its size", error));
        FL_TRY(read_more(self, error));
        rest = unread_text(self);
        fl_bytes_take(&rest, scanned);
    }
    fl_bytes value = {unread_text(self).data, unread_text(self).size - rest.size};
    fl_status status = fl_json_parse_value(&self->parser, value, error);
    if (status == FL_ERROR_DATA)
        fl_error_append(error, ", in the value that begins at byte %lld", position(self));
    self->used += value.size;
    return status;
}

static fl_status read_entry(document *self, const char *member, int64_t index, fl_error *error) {
    fl_json_entry entry = {member, index, &self->parser};
    fl_status status = parse_value(self, error);
    if (status == FL_OK)
        status = self->visitor.visit(self->visitor.context, &entry, error);
    if (status == FL_ERROR_DATA && index == FL_NOT_IN_LIST)
        fl_error_prefix(error, "%s", member);
    else if (status == FL_ERROR_DATA)
        fl_error_prefix(error, "%s[%lld]", member, (long long)index);
    return status;
}

static fl_status read_member(document *self, fl_error *error) {
    int first;
    FL_TRY(peek(self, &first, error));
    if (first != '"')
        return refuse(self, first, "a key in double quotes", error);
    FL_TRY(parse_value(self, error));
    fl_label key;
    fl_bytes text = fl_json_text(self->parser.tokens);
    snprintf(key.text, sizeof key.text, "%.*s", (int)(text.size % INT32_MAX), text.data);
    FL_TRY(expect_byte(self, ':', "a colon", error));
    bool is_list, is_done;
    FL_TRY(accept_byte(self, '[', &is_list, error));
    if (!is_list)
        return read_entry(self, key.text, FL_NOT_IN_LIST, error);
    FL_TRY(accept_byte(self, ']', &is_done, error));
    for (int64_t index = 0; !is_done; index++) {
        FL_TRY(read_entry(self, key.text, index, error));
        FL_TRY(end_item(self, ']', &is_done, error));
    }
    return FL_OK;
}

static fl_status read_object(document *self, fl_error *error) {
    FL_TRY(read_more(self, error));
    if (fl_bytes_begin_with(unread_text(self), FL_BYTE_ORDER_MARK))
        self->used += strlen(FL_BYTE_ORDER_MARK);
    int next;
    FL_TRY(peek(self, &next, error));
    if (next != '{')
        return FL_FAIL(error, FL_ERROR_DATA, "it is %s",
                       next == END_OF_TEXT ? "empty"
                       : next == '['       ? "a JSON list, not an object"
                                           : "not a JSON object in UTF-8");
    self->used++;
    bool is_done;
    FL_TRY(accept_byte(self, '}', &is_done, error));
    while (!is_done) {
        FL_TRY(read_member(self, error));
        FL_TRY(end_item(self, '}', &is_done, error));
    }
    FL_TRY(peek(self, &next, error));
    return next == END_OF_TEXT ? FL_OK : refuse(self, next, "the end of the file", error);
}

fl_status fl_json_read_document(fl_storage *storage, fl_object file, fl_json_visitor visitor,
                                uint64_t *digest, fl_error *error) {
    document self = {.parser = {.most_levels = fl_limit_value(FL_LIMIT_NESTING)},
                     .visitor = visitor};
    fl_status status = fl_byte_stream_open(&self.stream, storage, file, error);
    if (status == FL_OK)
        status = read_object(&self, error);
    *digest = self.digest;
    fl_byte_stream_close(&self.stream);
    fl_vector_free(&self.text);
    fl_json_parser_free(&self.parser);
    return status;
}
