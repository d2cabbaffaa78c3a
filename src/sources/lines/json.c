/* The source of read_json: a row for each object. */
#include "sources/lines/json.h"

#include <stdlib.h>

/* ---- Decoding. The strings of a tile are collected, so that each column allocates only once. */

#define NO_STRING SIZE_MAX

typedef struct collected_string {
    size_t start, size; /* within `strings`; the start of a null is NO_STRING */
} collected_string;

typedef struct tile_decoder {
    fl_json_decoder rows;
    fl_vector wanted; /* of int; the numbers of the wanted columns */
    fl_vector strings;
    fl_vector collected; /* of collected_string, by row and then by column of strings */
} tile_decoder;

static bool has_single_strings(const fl_column *column) {
    return column->type.dtype == FL_TEXT && column->type.ndim == 0;
}

static fl_status collect_string(tile_decoder *self, int column, fl_error *error) {
    fl_bytes string;
    FL_TRY(fl_json_decoder_string(&self->rows, column, &string, error));
    collected_string place = {string.data ? self->strings.size : NO_STRING, string.size};
    fl_vector_add(&self->strings, string.data, string.size);
    fl_vector_add(&self->collected, &place, sizeof place);
    return self->strings.failed || self->collected.failed ? FL_OUT_OF_MEMORY(error) : FL_OK;
}

static fl_status decode_row(tile_decoder *self, const fl_source_work *work, fl_bytes text,
                            fl_error *error) {
    FL_TRY(fl_json_decoder_parse(&self->rows, text, error));
    for (size_t i = 0; i < FL_VECTOR_COUNT(&self->wanted, int); i++) {
        int column = ((const int *)self->wanted.data)[i];
        fl_column *to = work->columns[column];
        fl_status status =
            has_single_strings(to)
                ? collect_string(self, column, error)
                : fl_json_decoder_write(&self->rows, column, to, work->slots[work->done], error);
        if (status != FL_OK)
            return fl_source_name_column(&self->rows.source->lines.base, column, status, error);
    }
    return FL_OK;
}

/* Writes the collected strings of `count` rows. */
static fl_status write_strings(const tile_decoder *self, const fl_source_work *work,
                               const int64_t *slots, int64_t count, fl_error *error) {
    const int *wanted = self->wanted.data, *end = wanted + FL_VECTOR_COUNT(&self->wanted, int);
    int64_t stride = 0, place = 0;
    for (const int *column = wanted; column < end; column++)
        stride += has_single_strings(work->columns[*column]);
    for (const int *column = wanted; column < end && count > 0; column++) {
        if (!has_single_strings(work->columns[*column]))
            continue;
        const collected_string *found = (const collected_string *)self->collected.data + place++;
        fl_bytes strings[FL_ROWS_IN_TILE];
        for (int64_t row = 0; row < count; row++) {
            collected_string string = found[row * stride];
            strings[row] =
                string.start == NO_STRING
                    ? (fl_bytes){0}
                    : (fl_bytes){(const uint8_t *)self->strings.data + string.start, string.size};
        }
        FL_TRY(fl_column_set_strings(work->columns[*column], slots, strings, count, error));
    }
    return FL_OK;
}

static fl_status decode_tile(void *context, fl_source_work *work, const fl_bytes *texts,
                             int64_t count, fl_error *error) {
    tile_decoder *self = context;
    self->strings.size = self->collected.size = 0;
    int64_t first = work->done;
    fl_status status = FL_OK;
    while (work->done < first + count &&
           (status = decode_row(self, work, texts[work->done - first], error)) == FL_OK)
        work->done++;
    int64_t sound = work->done - first;
    work->done = first;
    FL_TRY(write_strings(self, work, work->slots + first, sound, error));
    work->done += sound;
    return status;
}

static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    const fl_json_source *json = (const fl_json_source *)source;
    tile_decoder self = {.rows = {json, {.most_levels = json->lines.rules.most_levels}}};
    for (int column = 0; column < fl_schema_count(&source->schema); column++)
        if (work->columns[column])
            fl_vector_add(&self.wanted, &column, sizeof column);
    fl_status status = fl_vector_check(&self.wanted, error);
    if (status == FL_OK && self.wanted.size > 0)
        status = fl_lines_decode(source, work, decode_tile, &self, error);
    fl_json_decoder_free(&self.rows);
    fl_vector_free(&self.wanted);
    fl_vector_free(&self.strings);
    fl_vector_free(&self.collected);
    return status;
}

/* ---- Opening, saving and freeing */

/* Hugging Face's datasets keep their descriptions beside their data, under these names. */
static bool is_json(const char *name) {
    static const char *const extensions[] = {"json", "jsonl", "ndjson", "jsonlines"};
    static const char *const descriptions[] = {"config.json", "dataset_dict.json",
                                               "dataset_info.json", "dataset_infos.json"};
    return fl_has_text_extension(name, (fl_names){extensions, FL_COUNT(extensions)}) &&
           fl_names_find((fl_names){descriptions, FL_COUNT(descriptions)}, name) < 0;
}

static fl_json_source *create(void) {
    fl_json_source *self = calloc(1, sizeof *self);
    if (self) {
        self->lines.base.class = &fl_json_class;
        self->lines.rules.is_json = true;
    }
    return self;
}

static fl_status read_wishes(fl_arguments *arguments, fl_json_wishes *out, fl_error *error) {
    fl_names columns = {0}, typed_columns = {0}, dtypes = {0};
    FL_TRY(fl_argument_list(arguments, "columns", &columns, error));
    FL_TRY(fl_argument_mapping(arguments, "dtypes", &typed_columns, &dtypes, error));
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));
    if (columns.items && columns.count == 0)
        return FL_REFUSE(error, "columns cannot be empty");
    FL_TRY(fl_strings_add_all(&out->columns, columns, error));
    FL_TRY(fl_strings_add_all(&out->typed_columns, typed_columns, error));
    FL_TRY(fl_strings_add_all(&out->dtypes, dtypes, error));
    return fl_json_check_wishes(out, error);
}

static fl_status open_json(fl_names paths, fl_arguments *arguments, const fl_open_context *context,
                           fl_source **out, fl_error *error) {
    static const fl_file_format format = {
        .plural = "JSON files", .has_usual_name = is_json, .notes_extension = "txt"};
    fl_json_source *self = create();
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = read_wishes(arguments, &self->wishes, error);
    if (status == FL_OK)
        status = fl_lines_open(&self->lines, paths, &format, context->storage, error);
    if (status == FL_OK)
        status = fl_json_choose_columns(self, true, error);
    return fl_source_publish(&self->lines.base, status, out);
}

static void save(const fl_source *source, fl_vector *out) {
    const fl_json_wishes *wishes = &((const fl_json_source *)source)->wishes;
    fl_write_names(out, fl_strings_view(&wishes->columns));
    fl_write_names(out, fl_strings_view(&wishes->typed_columns));
    fl_write_names(out, fl_strings_view(&wishes->dtypes));
    fl_lines_save(source, out);
}

static fl_status load_parts(fl_json_source *self, fl_reader *in, fl_error *error) {
    fl_json_wishes *wishes = &self->wishes;
    FL_TRY(fl_read_names(in, &wishes->columns, error));
    FL_TRY(fl_read_names(in, &wishes->typed_columns, error));
    FL_TRY(fl_read_names(in, &wishes->dtypes, error));
    if (fl_strings_view(&wishes->typed_columns).count != fl_strings_view(&wishes->dtypes).count)
        return FL_DAMAGED_DATASET(error);
    FL_TRY(fl_lines_load(&self->lines, in, error));
    return fl_json_choose_columns(self, false, error);
}

static fl_status load(fl_reader *in, fl_source **out, fl_error *error) {
    fl_json_source *self = create();
    return self ? fl_source_publish(&self->lines.base, load_parts(self, in, error), out)
                : FL_OUT_OF_MEMORY(error);
}

static void destroy(fl_source *source) {
    fl_json_source *self = (fl_json_source *)source;
    fl_strings_free(&self->wishes.columns);
    fl_strings_free(&self->wishes.typed_columns);
    fl_strings_free(&self->wishes.dtypes);
    fl_json_fields_free(&self->fields);
    fl_vector_free(&self->columns);
    fl_vector_free(&self->steps);
    fl_lines_destroy(source);
}

#define AND_COMPRESSED(extension) extension, extension ".gz", extension ".zst", extension ".zstd"

const fl_source_class fl_json_class = {
    .name = "json",
    .open = open_json,
    .extensions = (const char *const[]){AND_COMPRESSED(".json"), AND_COMPRESSED(".jsonl"),
                                        AND_COMPRESSED(".ndjson"), ".jsonlines", NULL},
    .guess_order = 6,
    FL_LINES_SOURCE,
    .decode = decode,
    .save = save,
    .load = load,
    .destroy = destroy,
};
