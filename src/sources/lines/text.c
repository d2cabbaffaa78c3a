/* The source of read_text: a row for each line. */
#include <stdlib.h>

#include "formats/json/tokens.h"
#include "sources/lines/internal.h"

static fl_status copy_lines(void *context, fl_source_work *work, const fl_bytes *texts,
                            int64_t count, fl_error *error) {
    int64_t sound = 0;
    while (sound < count && fl_is_utf8(texts[sound].data, texts[sound].size))
        sound++;
    FL_TRY(fl_column_set_strings(work->columns[0], work->slots + work->done, texts, sound, error));
    work->done += sound;
    if (sound == count)
        return FL_OK;
    size_t length = fl_utf8_length(texts[sound].data, texts[sound].size);
    return FL_FAIL(error, FL_ERROR_DATA,
                   "its byte %zu, 0x%02x, is not UTF-8; convert the file from its own encoding, "
                   "as with iconv -f LATIN1 -t UTF-8",
                   length + 1, texts[sound].data[length]);
}

static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    return work->columns[0] ? fl_lines_decode(source, work, copy_lines, NULL, error) : FL_OK;
}

static fl_lines_source *create(void) {
    fl_lines_source *self = calloc(1, sizeof *self);
    if (self)
        self->base.class = &fl_text_class;
    return self;
}

static fl_status add_column(fl_lines_source *self, fl_error *error) {
    enum { LINE_ENDING = 2 };
    fl_source *source = &self->base;
    FL_TRY(fl_schema_add(&source->schema, "text", &(fl_type){.dtype = FL_TEXT}, error));
    FL_TRY(fl_lines_set_costs(self, error));
    source->costs->row_bytes = fl_max(source->bytes / fl_max(source->rows, 1) - LINE_ENDING, 1);
    return FL_OK;
}

static fl_status publish(fl_lines_source *self, fl_status status, fl_source **out,
                         fl_error *error) {
    return fl_source_publish(&self->base, status == FL_OK ? add_column(self, error) : status, out);
}

static bool is_text(const char *name) {
    static const char *const extensions[] = {"txt", "text"};
    return fl_has_text_extension(name, (fl_names){extensions, FL_COUNT(extensions)});
}

static fl_status open_text(fl_names paths, fl_arguments *arguments, const fl_open_context *context,
                           fl_source **out, fl_error *error) {
    static const fl_file_format format = {.plural = "text files", .has_usual_name = is_text};
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));
    fl_lines_source *self = create();
    return self ? publish(self, fl_lines_open(self, paths, &format, context->storage, error), out,
                          error)
                : FL_OUT_OF_MEMORY(error);
}

static fl_status load(fl_reader *in, fl_source **out, fl_error *error) {
    fl_lines_source *self = create();
    return self ? publish(self, fl_lines_load(self, in, error), out, error)
                : FL_OUT_OF_MEMORY(error);
}

/* A single file that ends in .txt is guessed to be CSV. */
const fl_source_class fl_text_class = {
    .name = "text",
    .open = open_text,
    .extensions = (const char *const[]){".text", ".text.gz", ".text.zst", NULL},
    .guess_order = 7,
    FL_LINES_SOURCE,
    .decode = decode,
    .save = fl_lines_save,
    .load = load,
    .destroy = fl_lines_destroy,
};
