#include "formats/lines/scan.h"

#include <stdlib.h>

#include "base/threads/cancel_scope.h"
#include "formats/common/byte_stream.h"
#include "formats/json/fields.h"
#include "io/path.h"

/* A file is read a portion at a time. A local portion stays in the CPU's cache while it is parsed.
 * Inflated portions are small, because the stored bytes of a compressed block run on to the end of
 * the portion that has the block's last row. */
#define LOCAL_PORTION (256 * FL_KIB)
#define REMOTE_PORTION (4 * FL_MIB)
#define INFLATED_PORTION (32 * FL_KIB)
/* This much of a file shows how its rows are framed. */
#define HEAD_SIZE (4 * FL_KIB)
/* A segment may be longer than the limit on a row by this many spaces. */
#define MOST_SPACES (64 * FL_KIB)

/* Positions count the bytes of the inflated file. */
typedef struct scanner {
    const fl_piece_scan *scan;
    fl_byte_stream stream; /* open only in a first piece */
    int64_t piece_end;     /* no segment of the piece begins at or after this position */
    bool has_ended;

    fl_vector text;     /* what has been read, from the position `text_start` on */
    int64_t text_start; /* after `segment` if the start of a long segment has been dropped */
    int64_t segment;    /* the position at which the current segment begins */
    int64_t split;      /* the position that the splitter has reached */
    fl_splitter splitter;
    bool is_foreign; /* the current segment began in an earlier piece */
    bool is_array, is_array_closed;

    fl_piece_index index;
    fl_block_cutter cutter;
    fl_vector blanks, problem;
    int64_t blank_lines, row_after_blanks; /* of the open run of blank lines, and of the last run */
    fl_json_parser parser;
    fl_json_fields fields;
} scanner;

/* ---- Reading */

static int64_t text_end(const scanner *self) { return self->text_start + (int64_t)self->text.size; }

static fl_bytes text_between(const scanner *self, int64_t start, int64_t end) {
    return (fl_bytes){(const uint8_t *)self->text.data + (start - self->text_start),
                      (size_t)(end - start)};
}

/* Returns how much of a compressed file has been inflated. */
static int64_t stored_end(const scanner *self) {
    return self->stream.next_read - (int64_t)self->stream.unread.size;
}

static bool is_too_long(const scanner *self) {
    return self->split - self->segment > self->scan->rules.most_row_bytes + MOST_SPACES;
}

static void drop_used_text(scanner *self) {
    int64_t kept = self->is_foreign || is_too_long(self) ? self->split : self->segment;
    if (kept == self->text_start)
        return;
    fl_bytes rest = text_between(self, kept, text_end(self));
    memmove(self->text.data, rest.data, rest.size);
    self->text.size = rest.size;
    self->text_start = kept;
}

/* Beyond the piece's end only one row has to be finished, so reads start small and grow. */
static int64_t plain_portion(const scanner *self) {
    fl_object file = self->scan->file;
    int64_t usual =
        fl_path_has_trait(file.path, FL_STORE_HIGH_LATENCY) ? REMOTE_PORTION : LOCAL_PORTION;
    int64_t wanted = llabs(self->piece_end - text_end(self)) + 16 * FL_KIB;
    return fl_min(fl_min(usual, wanted), file.size - text_end(self));
}

/* Fills `room`, and sets `*size` to the bytes that were read. */
static fl_status read_portion(scanner *self, int64_t start, void *room, int64_t *size,
                              fl_error *error) {
    fl_byte_stream *stream = &self->stream;
    fl_object file = self->scan->file;
    if (!stream->inflater) {
        file.accepts_gzip = true;
        self->has_ended = start + *size == file.size;
        return fl_storage_read(self->scan->storage, file, start, room, (size_t)*size, error);
    }
    FL_TRY(fl_byte_stream_read(stream, room, (size_t)*size, error));
    self->has_ended =
        stream->position < start + *size && !fl_inflater_is_at_restart(stream->inflater);
    *size = stream->position - start;
    return FL_OK;
}

static fl_status read_more(scanner *self, fl_error *error) {
    FL_TRY(fl_check_wanted(error));
    fl_inflater *inflater = self->stream.inflater;
    if (inflater && fl_inflater_is_at_restart(inflater))
        fl_cutter_offer_restart(&self->cutter, inflater, stored_end(self), text_end(self),
                                self->segment);
    drop_used_text(self);
    int64_t start = text_end(self), size = inflater ? INFLATED_PORTION : plain_portion(self);
    size_t before = self->text.size;
    uint8_t *room = fl_vector_extend(&self->text, (size_t)size + FL_JSON_PADDING);
    if (!room)
        return FL_OUT_OF_MEMORY(error);
    FL_TRY(read_portion(self, start, room, &size, error));
    memset(room + size, 0, FL_JSON_PADDING);
    self->text.size = before + (size_t)size;
    return FL_OK;
}

/* ---- The start of a piece */

static fl_status refuse_other_encodings(fl_bytes head, fl_error *error) {
    bool is_wide = fl_bytes_begin_with(head, "\xff\xfe") || fl_bytes_begin_with(head, "\xfe\xff") ||
                   (head.size >= 4 && !head.data[0] != !head.data[1] &&
                    !head.data[0] == !head.data[2] && !head.data[1] == !head.data[3]);
    return is_wide ? FL_FAIL(error, FL_ERROR_DATA,
                             "it is UTF-16 or UTF-32, not UTF-8; convert it, as with "
                             "iconv -f UTF-16 -t UTF-8")
                   : FL_OK;
}

static fl_status begin_file(scanner *self, fl_error *error) {
    fl_byte_stream *stream = &self->stream;
    FL_TRY(fl_byte_stream_open(stream, self->scan->storage, self->scan->file, error));
    self->index.compression = self->cutter.compression = stream->compression;
    if (stream->inflater) {
        fl_inflater_stop_at_restarts(stream->inflater);
    } else {
        fl_vector_add(&self->text, stream->unread.data, stream->unread.size);
        if (!fl_vector_extend(&self->text, FL_JSON_PADDING))
            return FL_OUT_OF_MEMORY(error);
        self->text.size -= FL_JSON_PADDING;
        self->has_ended = text_end(self) == self->scan->file.size;
    }
    while (text_end(self) < HEAD_SIZE && !self->has_ended)
        FL_TRY(read_more(self, error));
    fl_bytes head = text_between(self, 0, fl_min(text_end(self), HEAD_SIZE));
    FL_TRY(refuse_other_encodings(head, error));
    if (fl_bytes_begin_with(head, FL_BYTE_ORDER_MARK))
        fl_bytes_take(&head, strlen(FL_BYTE_ORDER_MARK));
    if (self->scan->rules.is_json)
        self->index.framing = fl_json_framing(&head, &self->is_array);
    self->segment = self->split = head.data - (const uint8_t *)self->text.data;
    if (fl_piece_count(self->scan->file.size, &self->index) == 1)
        self->piece_end = FL_HUGE_SIZE;
    return FL_OK;
}

/* A later piece begins one byte early, in case a line begins exactly where the piece does. */
static fl_status begin_piece(scanner *self, fl_error *error) {
    int64_t piece = self->scan->piece;
    self->piece_end = fl_piece_start(piece + 1);
    self->index.framing = self->scan->rules.is_json ? FL_JSON_LINES : FL_EVERY_LINE;
    if (piece == 0)
        return begin_file(self, error);
    self->text_start = self->segment = self->split = fl_piece_start(piece) - 1;
    self->is_foreign = true;
    return read_more(self, error);
}

/* ---- Rows */

static fl_status survey_row(scanner *self, fl_bytes row, fl_error *error) {
    fl_error problem;
    fl_status status = fl_json_parse_row(&self->parser, row, &problem);
    if (status == FL_OK)
        return fl_json_fields_observe(&self->fields, self->parser.tokens, self->index.rows, error);
    if (self->index.rows == 0)
        fl_vector_print(&self->problem, "%s", problem.message);
    return status == FL_ERROR_DATA ? FL_OK : fl_error_copy(error, &problem);
}

static fl_status add_row(scanner *self, fl_bytes row, fl_error *error) {
    if (self->blank_lines > 0) {
        fl_write_small(&self->blanks, self->index.rows - self->row_after_blanks);
        fl_write_small(&self->blanks, self->blank_lines);
        self->row_after_blanks = self->index.rows;
        self->blank_lines = 0;
    }
    fl_found_row found = {
        .start = self->segment, .end = self->split, .stored_end = stored_end(self)};
    if (row.data && (int64_t)row.size <= self->scan->rules.most_row_bytes) {
        found.text = row;
        found.start = self->text_start + (row.data - (const uint8_t *)self->text.data);
    }
    if (found.text.data && self->scan->rules.is_json)
        FL_TRY(survey_row(self, row, error));
    self->index.rows++;
    return fl_cutter_add_row(&self->cutter, &found, error);
}

static fl_status take_segment(scanner *self, fl_error *error) {
    self->index.lines++;
    if (is_too_long(self))
        return add_row(self, (fl_bytes){0}, error);
    fl_bytes row =
        fl_segment_row(self->index.framing, text_between(self, self->segment, self->split));
    if (!row.data) {
        self->blank_lines++;
        return FL_OK;
    }
    if (self->is_array_closed)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "more text follows the array that it begins with; a file must hold one "
                       "array of objects, or an object on each line");
    self->is_array_closed = self->is_array && fl_bytes_are(row, "]");
    return self->is_array_closed ? FL_OK : add_row(self, row, error);
}

static fl_status end_segment(scanner *self, fl_error *error) {
    if (!self->is_foreign && self->split > self->segment)
        FL_TRY(take_segment(self, error));
    self->is_foreign = false;
    self->segment = self->split;
    return FL_OK;
}

/* Returns true if the whole file is one unfinished line that has a CR inside. */
static bool has_only_returns(const scanner *self) {
    if (self->index.lines > 0 || self->is_foreign || is_too_long(self) || self->scan->piece > 0)
        return false;
    fl_bytes line = text_between(self, self->segment, self->split);
    return line.size > 0 && memchr(line.data, '\r', line.size - 1);
}

/* An unfinished value may have taken in any number of rows, so it cannot count as one bad row. */
static fl_status end_file(scanner *self, fl_error *error) {
    if (self->index.framing != FL_JSON_VALUES && has_only_returns(self))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "its lines end in CR alone, not in LF or CRLF; convert it, as with "
                       "tr '\\r' '\\n'");
    if (self->splitter.depth > 0 || self->splitter.in_string ||
        self->is_array != self->is_array_closed)
        return FL_FAIL(
            error, FL_ERROR_DATA,
            "it has been cut short, or lacks a bracket or a quote, after its object %lld",
            (long long)self->index.rows);
    return end_segment(self, error);
}

static fl_status split_piece(scanner *self, fl_error *error) {
    self->splitter.framing = self->index.framing;
    while ((self->is_foreign ? self->split : self->segment) < self->piece_end) {
        fl_bytes rest = text_between(self, self->split, text_end(self));
        bool is_complete = fl_splitter_advance(&self->splitter, &rest);
        self->split = text_end(self) - (int64_t)rest.size;
        if (!is_complete && self->has_ended)
            return end_file(self, error);
        FL_TRY(is_complete ? end_segment(self, error) : read_more(self, error));
    }
    return FL_OK;
}

static fl_status write_index(scanner *self, fl_vector *out, fl_error *error) {
    fl_vector fields = {0};
    if (self->scan->rules.is_json)
        fl_json_fields_write(&self->fields, &fields);
    fl_piece_index index = self->index;
    index.block_count = self->cutter.count;
    index.blocks = (fl_bytes){self->cutter.written.data, self->cutter.written.size};
    index.blanks = (fl_bytes){self->blanks.data, self->blanks.size};
    index.fields = (fl_bytes){fields.data, fields.size};
    index.problem = (fl_bytes){self->problem.data, self->problem.size};
    fl_piece_index_write(&index, out);
    bool failed = fields.failed || self->blanks.failed || self->problem.failed || out->failed;
    fl_vector_free(&fields);
    return failed ? FL_OUT_OF_MEMORY(error) : FL_OK;
}

static fl_status run(scanner *self, fl_vector *index, fl_error *error) {
    FL_TRY(begin_piece(self, error));
    FL_TRY(split_piece(self, error));
    FL_TRY(fl_cutter_finish(&self->cutter, error));
    return write_index(self, index, error);
}

fl_status fl_scan_piece(const fl_piece_scan *scan, fl_vector *index, fl_error *error) {
    scanner self = {
        .scan = scan, .cutter.sink = scan->sink, .parser.most_levels = scan->rules.most_levels};
    fl_status status = run(&self, index, error);
    fl_byte_stream_close(&self.stream);
    fl_cutter_free(&self.cutter);
    fl_json_parser_free(&self.parser);
    fl_json_fields_free(&self.fields);
    fl_vector_free(&self.text);
    fl_vector_free(&self.blanks);
    fl_vector_free(&self.problem);
    return status;
}
