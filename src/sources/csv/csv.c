/* The CSV source's class: it reads rows from the parsed table, and saves and loads the source. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "order/split.h"
#include "sources/csv/internal.h"

static fl_csv_source *csv_of(const fl_source *source) { return (fl_csv_source *)source; }

static fl_csv_contents *contents_of(const fl_source *source) {
    return atomic_load_explicit(&csv_of(source)->contents, memory_order_acquire);
}

static fl_status lend_table(const fl_source *source, const int64_t *rows, int64_t count,
                            const fl_table **out, fl_error *error) {
    fl_csv_contents *contents = contents_of(source);
    fl_status status = fl_table_check(contents->table, rows, count, error);
    FL_TRY(status == FL_DECLINED ? fl_csv_contents_recover(csv_of(source), contents, error)
                                 : status);
    *out = contents->table;
    return FL_OK;
}

static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    const fl_table *table;
    FL_TRY(lend_table(source, work->rows, work->count, &table, error));
    return fl_table_read(table, work->rows, (fl_slots){work->slots, work->count}, work->columns,
                         fl_schema_count(&source->schema), error);
}

static void describe(const fl_source *source, int64_t row, char *text, size_t size) {
    const fl_csv_contents *contents = contents_of(source);
    const int64_t *first_rows = contents->first_rows.data;
    int64_t index =
        fl_find_start(first_rows, (int64_t)FL_VECTOR_COUNT(&contents->first_rows, int64_t), row);
    const fl_csv_origin *origin = (const fl_csv_origin *)contents->origins.data + index;
    snprintf(
        text, size, "%s, at its %s %lld",
        fl_files_object(&csv_of(source)->files, origin->file).path,
        origin->line > 0 ? "line" : "row",
        (long long)((origin->line > 0 ? origin->line : origin->row) + row - first_rows[index]));
}

/* A loaded source has no rows yet. */
static fl_status warm_up(const fl_source *source, fl_error *error) {
    if (contents_of(source))
        return FL_OK;
    fl_shared_subject subject;
    bool can_share = fl_csv_find_subject(csv_of(source), &subject);
    return fl_csv_contents_obtain(csv_of(source), can_share ? &subject : NULL, error);
}

static json_t *explain(const fl_source *source) {
    const fl_csv_source *self = csv_of(source);
    json_t *files = json_array();
    for (int64_t file = 0; files && file < fl_files_count(&self->files); file++) {
        const fl_csv_dialect *dialect = &self->layouts[file].dialect;
        char *path = fl_printable(fl_files_object(&self->files, file).path);
        if (dialect->fields > 0 &&
            json_array_append_new(
                files, json_pack("{s:s, s:s, s:s#, s:s#, s:b, s:I, s:s}", "path", path, "encoding",
                                 dialect->encoding.text, "delimiter", &dialect->delimiter, 1,
                                 "decimal", &dialect->point, 1, "header", dialect->has_header,
                                 "skip_rows", (json_int_t)dialect->skip_rows, "escape",
                                 dialect->escapes ? "\\" : "\"")) != 0) {
            json_decref(files);
            files = NULL;
        }
        free(path);
    }
    return files;
}

void fl_csv_save_rules(const fl_csv_source *source, fl_vector *out) {
    fl_write_number(out, source->has_null_values);
    fl_write_names(out, fl_strings_view(&source->null_values));
    for (int i = 0; i < fl_csv_column_count(source); i++)
        fl_write_number(out, source->columns[i].mode);
    for (int64_t file = 0; file < fl_files_count(&source->files); file++) {
        const fl_csv_file *layout = &source->layouts[file];
        fl_csv_dialect_write(&layout->dialect, out);
        for (int field = 0; field < layout->dialect.fields; field++)
            fl_write_small(out, layout->targets[field] + 1);
    }
}

static void save(const fl_source *source, fl_vector *out) {
    const fl_csv_source *self = csv_of(source);
    fl_files_save(&self->files, out);
    fl_schema_write(&source->schema, out);
    int64_t facts[] = {source->rows, source->bytes, (int64_t)source->identity, self->memory};
    for (size_t i = 0; i < FL_COUNT(facts); i++)
        fl_write_number(out, facts[i]);
    fl_csv_save_rules(self, out);
}

static fl_status load_layout(fl_reader *in, int columns, fl_csv_file *layout, fl_error *error) {
    fl_csv_dialect_read(in, &layout->dialect);
    layout->targets = calloc((size_t)layout->dialect.fields + 1, sizeof *layout->targets);
    bool *matched = calloc((size_t)columns + 1, sizeof *matched);
    bool has_memory = layout->targets && matched;
    for (int field = 0; has_memory && field < layout->dialect.fields; field++) {
        layout->targets[field] = (int)fl_read_small(in, columns) - 1;
        matched[layout->targets[field] + 1] = true;
    }
    in->failed |=
        has_memory && layout->dialect.fields > 0 && memchr(matched + 1, false, (size_t)columns);
    free(matched);
    return has_memory ? fl_reader_check(in, error) : FL_OUT_OF_MEMORY(error);
}

static fl_status load_parts(fl_csv_source *self, fl_reader *in, fl_error *error) {
    fl_source *source = &self->base;
    FL_TRY(fl_files_load(&self->files, in, error));
    source->files = &self->files; /* Only a loaded source has yet to parse its files. */
    FL_TRY(fl_schema_read(in, &source->schema, error));
    source->rows = fl_read_bounded(in, 0, FL_HUGE_SIZE);
    source->bytes = fl_read_bounded(in, 0, FL_HUGE_SIZE);
    source->identity = (uint64_t)fl_read_number(in);
    self->memory = fl_read_bounded(in, FL_AUTO, INT64_MAX);
    self->has_null_values = fl_read_bounded(in, 0, 1);
    FL_TRY(fl_read_names(in, &self->null_values, error));
    int columns = fl_csv_column_count(self);
    self->columns = calloc((size_t)columns + 1, sizeof *self->columns);
    self->layouts = calloc((size_t)fl_files_count(&self->files), sizeof *self->layouts);
    if (!self->columns || !self->layouts)
        return FL_OUT_OF_MEMORY(error);
    in->failed |= columns == 0;
    for (int i = 0; i < columns; i++) {
        const fl_type *type = fl_schema_type(&source->schema, i);
        fl_csv_mode mode = (fl_csv_mode)fl_read_bounded(in, 0, FL_CSV_AS_TIMESTAMP);
        self->columns[i] = (fl_csv_column){
            .name = fl_schema_name(&source->schema, i), .mode = mode, .dtype = type->dtype};
        in->failed |= type->ndim > 0 || type->dtype > FL_TEXT;
    }
    for (int64_t file = 0; file < fl_files_count(&self->files); file++)
        FL_TRY(load_layout(in, columns, &self->layouts[file], error));
    return FL_OK;
}

static fl_status load(fl_reader *in, fl_source **out, fl_error *error) {
    fl_csv_source *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base.class = &fl_csv_class;
    return fl_source_publish(&self->base, load_parts(self, in, error), out);
}

static fl_status open_csv(fl_names paths, fl_arguments *arguments, const fl_open_context *context,
                          fl_source **out, fl_error *error) {
    fl_csv_options options = FL_CSV_OPTIONS;
    options.storage = context->storage;
    FL_TRY(fl_argument_list(arguments, "columns", &options.columns, error));
    FL_TRY(fl_argument_list(arguments, "names", &options.names, error));
    FL_TRY(fl_argument_list(arguments, "null_values", &options.null_values, error));
    FL_TRY(
        fl_argument_mapping(arguments, "dtypes", &options.typed_columns, &options.dtypes, error));
    FL_TRY(fl_argument_text(arguments, "delimiter", &options.delimiter, error));
    FL_TRY(fl_argument_text(arguments, "decimal", &options.decimal, error));
    FL_TRY(fl_argument_text(arguments, "encoding", &options.encoding, error));
    FL_TRY(fl_argument_text(arguments, "escape", &options.escape, error));
    FL_TRY(fl_argument_integer(arguments, "skip_rows", &options.skip_rows, error));
    FL_TRY(fl_argument_integer(arguments, "memory", &options.memory, error));
    FL_TRY(fl_argument_flag(arguments, "quoting", &options.quoting, error));
    bool guesses_header = !fl_argument_is_given(arguments, "header"), has_header = false;
    FL_TRY(fl_argument_flag(arguments, "header", &has_header, error));
    options.header = guesses_header ? FL_AUTO : has_header;
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));
    return fl_csv_open(paths, &options, out, error);
}

static void destroy(fl_source *source) {
    fl_csv_source *self = csv_of(source);
    fl_csv_contents_destroy(atomic_load(&self->contents));
    for (int64_t file = 0; self->layouts && file < fl_files_count(&self->files); file++)
        free(self->layouts[file].targets);
    free(self->layouts);
    free(self->columns);
    fl_strings_free(&self->null_values);
    fl_files_free(&self->files);
}

const fl_source_class fl_csv_class = {
    .name = "csv",
    .is_table = true,
    .open = open_csv,
    .extensions =
        (const char *const[]){".csv", ".tsv", ".psv", ".tab", ".txt", ".gz", ".zst", NULL},
    .guess_order = 4,
    .warm_up = warm_up,
    .decode = decode,
    .lend_table = lend_table,
    .describe = describe,
    .explain = explain,
    .save = save,
    .load = load,
    .destroy = destroy,
};
