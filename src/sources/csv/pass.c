/* One pass over CSV files, on all threads.
 *
 * Each file is divided into pieces. A thread takes the next free piece of the earliest file that
 * has such a piece, and does three things:
 *  1. It reads the piece. The pieces of a plain file (uncompressed UTF-8) are read in parallel. The
 *     pieces of any other file are read in order.
 *  2. It waits for the piece's turn, and cuts the piece after its last whole record. The rest is
 *     left for the file's next piece. The cuts happen in order, but they are quick.
 *  3. It parses the piece, in parallel with the other threads. */
#include <pthread.h>
#include <stdlib.h>

#include "base/machine.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/parallel.h"
#include "io/path.h"
#include "sources/csv/internal.h"

#define LOCAL_PIECE FL_MIB
#define REMOTE_PIECE (4 * FL_MIB)
#define GLIMPSE (128 * FL_KIB)
/* The room in front of a piece. It holds the kernels' margin, and usually has space for the rest
 * that the previous piece left. */
#define HEADROOM (16 * FL_KIB)

/* How far the pass has come in one file. */
typedef struct feed {
    int64_t pieces_taken;
    int64_t turn; /* the piece that may be cut now */
    bool ended;
    /* Only the thread whose piece has the turn may use the fields below. */
    fl_text_stream stream;
    fl_vector rest;   /* the unfinished record at the end of the previous piece */
    size_t next_look; /* the size at which a long `rest` is next searched for the record's end */
} feed;

/* What the threads of a pass share. */
typedef struct team {
    const fl_csv_source *source;
    fl_csv_pass *pass;
    bool glimpse;
    int64_t file_count;
    atomic_long mebibytes_read;

    pthread_mutex_t lock; /* guards the fields below, and *pass */
    pthread_cond_t turned;
    feed *feeds;
    int64_t first_unended, bytes_read;
    fl_csv_pieces pieces;
} team;

typedef struct team_member {
    team *team;
    fl_csv_parser parser;
    fl_vector text;
    size_t start; /* of the piece, in `text` */
    fl_csv_place place;
    int64_t bytes_read;
} team_member;

static const fl_csv_dialect *dialect_of(const team *self, int64_t file) {
    return &self->source->layouts[file].dialect;
}

static bool is_plain(const fl_csv_dialect *dialect) {
    return !dialect->is_compressed && strcmp(dialect->encoding.text, FL_UTF8) == 0;
}

static int64_t piece_size(const team *self, fl_object file) {
    if (self->glimpse)
        return GLIMPSE;
    return fl_path_has_trait(file.path, FL_STORE_HIGH_LATENCY) ? REMOTE_PIECE : LOCAL_PIECE;
}

static int64_t piece_start(const team *self, fl_csv_place place) {
    return dialect_of(self, place.file)->data_start +
           place.piece * piece_size(self, fl_files_object(&self->source->files, place.file));
}

/* The caller holds the lock. Returns false if no piece is left. After a failure, only earlier files
 * are still parsed, because an error in an earlier file would be the one to report. */
static bool take_piece(team *self, fl_csv_place *out) {
    for (;; pthread_cond_wait(&self->turned, &self->lock)) {
        while (self->first_unended < self->file_count && self->feeds[self->first_unended].ended)
            self->first_unended++;
        bool any_left = false;
        int64_t end = self->pieces.failed ? self->pieces.failed_at.file : self->file_count;
        for (int64_t file = self->first_unended; file < end; file++) {
            feed *feed = &self->feeds[file];
            *out = (fl_csv_place){.file = file, .piece = feed->pieces_taken};
            bool plain = is_plain(dialect_of(self, file));
            if (feed->ended || (self->glimpse && out->piece > 0) ||
                (plain &&
                 piece_start(self, *out) >= fl_files_object(&self->source->files, file).size))
                continue;
            any_left = true;
            if (plain || feed->turn == out->piece) {
                feed->pieces_taken++;
                return true;
            }
        }
        if (!any_left)
            return false;
    }
}

static fl_status read_plain(team_member *self, fl_object file, bool *is_last, fl_error *error) {
    int64_t start = piece_start(self->team, self->place);
    self->bytes_read = fl_min(piece_size(self->team, file), file.size - start);
    *is_last = start + self->bytes_read == file.size;
    void *room = fl_vector_extend(&self->text, (size_t)self->bytes_read);
    fl_storage *storage = self->team->source->files.storage;
    return room ? fl_storage_read(storage, file, start, room, (size_t)self->bytes_read, error)
                : FL_OUT_OF_MEMORY(error);
}

static fl_status read_streamed(team_member *self, fl_object file, bool *is_last, fl_error *error) {
    const fl_csv_dialect *dialect = dialect_of(self->team, self->place.file);
    fl_text_stream *stream = &self->team->feeds[self->place.file].stream;
    size_t skipped = self->place.piece == 0 ? (size_t)dialect->data_start : 0;
    if (self->place.piece == 0)
        FL_TRY(fl_text_stream_open(stream, self->team->source->files.storage, file,
                                   &dialect->encoding, error));
    int64_t before = self->place.piece == 0 ? 0 : stream->raw.next_read;
    fl_status status;
    do
        status = fl_text_stream_read(stream, &self->text, (size_t)piece_size(self->team, file),
                                     is_last, error);
    while (status == FL_OK && !*is_last && self->text.size < self->start + skipped);
    self->start = (size_t)fl_min((int64_t)(self->start + skipped), (int64_t)self->text.size);
    self->bytes_read = stream->raw.next_read - before;
    return status;
}

static fl_status read_piece(team_member *self, bool *is_last, fl_error *error) {
    self->text.size = 0;
    self->start = HEADROOM;
    if (!fl_vector_extend(&self->text, HEADROOM))
        return FL_OUT_OF_MEMORY(error);
    fl_object file = fl_files_object(&self->team->source->files, self->place.file);
    FL_TRY(fl_check_wanted(error));
    return (is_plain(dialect_of(self->team, self->place.file)) ? read_plain : read_streamed)(
        self, file, is_last, error);
}

static fl_bytes text_of(const team_member *self) {
    return (fl_bytes){(const uint8_t *)self->text.data + self->start,
                      self->text.size - self->start};
}

/* Gathers a record that is longer than a piece in `rest`. The record's end is searched for only
 * when `rest` has doubled, which keeps the work linear. Returns FL_NEED_INPUT until the end is
 * found. */
static fl_status gather_long_record(team_member *self, feed *feed, fl_error *error) {
    fl_vector *rest = &feed->rest;
    fl_vector_add(rest, text_of(self).data, text_of(self).size);
    self->text.size = self->start;
    FL_TRY(fl_vector_check(rest, error));
    if (rest->size < feed->next_look)
        return FL_NEED_INPUT;
    feed->next_look = 0;
    if (fl_csv_whole_records(dialect_of(self->team, self->place.file),
                             (fl_bytes){rest->data, rest->size}) > 0)
        return FL_OK;
    FL_TRY(fl_csv_check_unfinished(rest->size, error));
    feed->next_look = (size_t)fl_min(2 * (int64_t)rest->size, fl_limit_value(FL_LIMIT_CSV_ROW) + 2);
    return FL_NEED_INPUT;
}

/* Puts `rest` in front of this piece. Then moves this piece's own unfinished record into `rest`. */
static fl_status cut_piece(team_member *self, fl_vector *rest, bool is_last, fl_error *error) {
    size_t size = text_of(self).size;
    if (rest->size + FL_FIELD_MARGIN > self->start) {
        if (!fl_vector_extend(&self->text, rest->size))
            return FL_OUT_OF_MEMORY(error);
        memmove((uint8_t *)self->text.data + self->start + rest->size, text_of(self).data, size);
    } else {
        self->start -= rest->size;
    }
    if (rest->size > 0)
        memcpy((uint8_t *)self->text.data + self->start, rest->data, rest->size);
    fl_bytes text = text_of(self);
    size_t whole =
        is_last ? text.size : fl_csv_whole_records(dialect_of(self->team, self->place.file), text);
    if (rest->size > HEADROOM)
        fl_vector_free(rest);
    rest->size = 0;
    fl_vector_add(rest, text.data + whole, text.size - whole);
    self->text.size = self->start + whole;
    if (is_last && whole > 0 && text.data[whole - 1] != '\n' && text.data[whole - 1] != '\r')
        fl_vector_add(&self->text, "\n", 1);
    return fl_vector_check(rest, error);
}

static void close_feed(feed *feed) {
    fl_text_stream_close(&feed->stream);
    feed->stream = (fl_text_stream){0};
    fl_vector_free(&feed->rest);
}

static fl_status fetch_piece(team_member *self, fl_error *error) {
    team *team = self->team;
    feed *feed = &team->feeds[self->place.file];
    bool is_last = false;
    self->bytes_read = 0;
    fl_status status = read_piece(self, &is_last, error);
    pthread_mutex_lock(&team->lock);
    while (feed->turn != self->place.piece)
        pthread_cond_wait(&team->turned, &team->lock);
    bool has_ended = feed->ended;
    pthread_mutex_unlock(&team->lock);

    if (status == FL_ERROR_DATA && !is_plain(dialect_of(team, self->place.file)))
        self->place.line = fl_count_line_ends((fl_bytes){feed->rest.data, feed->rest.size}) +
                           fl_count_line_ends(text_of(self));
    if (has_ended)
        status = FL_FAIL(error, FL_ERROR_CANCELLED, "an earlier piece has failed");
    if (status == FL_OK && !is_last && feed->rest.size > text_of(self).size)
        status = gather_long_record(self, feed, error);
    if (status == FL_OK)
        status = cut_piece(self, &feed->rest, is_last, error);
    status = status == FL_NEED_INPUT ? FL_OK : status;
    if (is_last)
        close_feed(feed);

    pthread_mutex_lock(&team->lock);
    feed->turn++;
    feed->ended |= is_last || status != FL_OK;
    atomic_store(&team->mebibytes_read, (team->bytes_read += self->bytes_read) / FL_MIB);
    pthread_cond_broadcast(&team->turned);
    pthread_mutex_unlock(&team->lock);
    return status;
}

static fl_status parse_piece(team_member *self, fl_parsed_piece *out, fl_error *error) {
    fl_status status = fetch_piece(self, error);
    *out =
        (fl_parsed_piece){.piece = {.place = self->place, .empty_line = -1, .swallowing_line = -1}};
    FL_TRY(status);
    size_t size = text_of(self).size;
    uint8_t *after = fl_vector_extend(&self->text, FL_FIELD_MARGIN);
    if (!after)
        return FL_OUT_OF_MEMORY(error);
    memset(after, 0, FL_FIELD_MARGIN);
    memset(after - size - FL_FIELD_MARGIN, 0, FL_FIELD_MARGIN);
    const fl_csv_file *layout = &self->team->source->layouts[self->place.file];
    fl_csv_parser *parser = &self->parser;
    FL_TRY(fl_csv_parse(parser, &layout->dialect, layout->targets, (fl_bytes){after - size, size},
                        &out->piece, error));
    out->bytes = (int64_t)(parser->cells.size + parser->heap.size);
    if (out->piece.rows == 0)
        return FL_OK;
    return fl_table_store(self->team->pass->contents->table,
                          (fl_bytes){parser->cells.data, parser->cells.size},
                          (fl_bytes){parser->heap.data, parser->heap.size}, &out->chunk, error);
}

/* Records a parsed piece, or its failure. The caller holds the lock. */
static void report_piece(team *self, const fl_parsed_piece *parsed, fl_status status,
                         fl_error *error) {
    fl_csv_place place = parsed->piece.place;
    fl_vector *list = &self->pieces.by_file[place.file];
    while (!list->failed && (int64_t)FL_VECTOR_COUNT(list, fl_parsed_piece) <= place.piece)
        fl_vector_add(list, parsed, sizeof *parsed);
    if (list->failed)
        status = FL_OUT_OF_MEMORY(error);
    else
        ((fl_parsed_piece *)list->data)[place.piece] = *parsed;
    if (status != FL_OK &&
        (!self->pieces.failed || fl_csv_comes_before(place, self->pieces.failed_at))) {
        self->pieces.failed = true;
        self->pieces.failed_at = place;
        self->pieces.failure = *error;
    }
}

static fl_status work(void *context, int64_t unused, fl_error *error) {
    team *team = context;
    const fl_csv_source *source = team->source;
    int columns = fl_csv_column_count(source);
    team_member self = {.team = team,
                        .parser = {.column_count = columns,
                                   .columns = source->columns,
                                   .findings = calloc((size_t)columns, sizeof(fl_csv_findings))}};
    if (!self.parser.findings)
        return FL_OUT_OF_MEMORY(error);
    static const char *const none[1];
    if (source->has_null_values)
        self.parser.null_values = fl_strings_view(&source->null_values);
    if (source->has_null_values && !self.parser.null_values.items)
        self.parser.null_values.items = none;
    pthread_mutex_lock(&team->lock);
    while (take_piece(team, &self.place)) {
        pthread_mutex_unlock(&team->lock);
        fl_parsed_piece parsed;
        fl_status status = parse_piece(&self, &parsed, error);
        pthread_mutex_lock(&team->lock);
        report_piece(team, &parsed, status, error);
    }
    for (int i = 0; i < columns; i++)
        fl_csv_findings_merge(&team->pass->columns[i], &self.parser.findings[i]);
    pthread_mutex_unlock(&team->lock);
    free(self.parser.findings);
    fl_csv_parser_free(&self.parser);
    fl_vector_free(&self.text);
    return FL_OK;
}

static fl_status run_team(team *self, fl_error *error) {
    const fl_files *files = &self->source->files;
    int64_t bytes = 0;
    for (int64_t file = 0; file < self->file_count; file++) {
        const fl_csv_dialect *dialect = dialect_of(self, file);
        int64_t size = fl_files_object(files, file).size;
        self->feeds[file].ended =
            dialect->fields == 0 || (is_plain(dialect) && dialect->data_start >= size);
        bytes += size;
    }
    /* On a network, threads mostly wait. */
    int64_t threads = fl_max(fl_machine_cpus(1), fl_files_are_remote(files) ? 8 : 1);
    threads = self->glimpse ? 1 : fl_min(threads, self->file_count + bytes / GLIMPSE);
    fl_parallel parsing = {.doing = "Parsing (MiB)",
                           .count = threads,
                           .threads = threads,
                           .run = work,
                           .context = self,
                           .done = &self->mebibytes_read,
                           .total = fl_divide_up(bytes, FL_MIB)};
    FL_TRY(fl_parallel_run(&parsing, error));
    return fl_csv_join(&self->pieces, self->source, self->pass, error);
}

static fl_status run_once(fl_csv_pass *pass, const fl_csv_source *source, bool glimpse,
                          const fl_shared_subject *subject, fl_error *error) {
    int64_t files = fl_files_count(&source->files);
    int columns = fl_csv_column_count(source);
    pass->columns = calloc((size_t)columns, sizeof *pass->columns);
    pass->files = calloc((size_t)files, sizeof *pass->files);
    if (!pass->columns || !pass->files)
        return FL_OUT_OF_MEMORY(error);
    FL_TRY(fl_csv_contents_create(source, &pass->contents, error));
    if (subject)
        fl_table_share(pass->contents->table, subject);
    team self = {.source = source,
                 .pass = pass,
                 .glimpse = glimpse,
                 .file_count = glimpse ? 1 : files,
                 .feeds = calloc((size_t)files, sizeof(feed))};
    self.pieces = (fl_csv_pieces){.file_count = self.file_count,
                                  .by_file = calloc((size_t)files, sizeof(fl_vector))};
    pthread_mutex_init(&self.lock, NULL);
    pthread_cond_init(&self.turned, NULL);
    bool has_room = self.feeds && self.pieces.by_file;
    fl_status status = has_room ? run_team(&self, error) : FL_OUT_OF_MEMORY(error);
    for (int64_t file = 0; has_room && file < files; file++) {
        close_feed(&self.feeds[file]);
        fl_vector_free(&self.pieces.by_file[file]);
    }
    free(self.feeds);
    free(self.pieces.by_file);
    pthread_cond_destroy(&self.turned);
    pthread_mutex_destroy(&self.lock);
    return status;
}

fl_status fl_csv_pass_run(fl_csv_pass *pass, const fl_csv_source *source, bool glimpse,
                          const fl_shared_subject *subject, fl_error *error) {
    fl_status status = run_once(pass, source, glimpse, subject, error);
    if (status != FL_DECLINED || !subject)
        return status;
    /* The disk has filled up. Starting again gives its space back. */
    fl_csv_pass_free(pass);
    return run_once(pass, source, glimpse, NULL, error);
}

void fl_csv_pass_free(fl_csv_pass *pass) {
    fl_csv_contents_destroy(pass->contents);
    free(pass->columns);
    free(pass->files);
    *pass = (fl_csv_pass){0};
}
