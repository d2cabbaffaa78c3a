/* Opens CSV files: checks the options, guesses each file's dialect, and matches each file's fields
 * to the dataset's columns. */
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/threads/parallel.h"
#include "sources/csv/internal.h"

typedef struct opener {
    fl_csv_source *source;
    const fl_csv_options *options;
    fl_csv_wishes wishes;
    fl_strings *names;      /* for each file, the names of its fields */
    fl_strings given_names; /* the user's names=, which stand for those of every file */
} opener;

static bool is_csv(const char *name) {
    static const char *const kinds[] = {"csv", "tsv", "tab", "psv"};
    static const char *const compressions[] = {"gz", "gzip", "zst", "zstd"};
    char stem[PATH_MAX];
    snprintf(stem, sizeof stem, "%s", name);
    char *dot = strrchr(stem, '.');
    if (dot && fl_has_extension(stem, (fl_names){compressions, FL_COUNT(compressions)}))
        *dot = '\0';
    return fl_has_extension(stem, (fl_names){kinds, FL_COUNT(kinds)});
}

static fl_status read_wishes(const fl_csv_options *options, fl_csv_wishes *out, fl_error *error) {
    const char *delimiter = options->delimiter, *decimal = options->decimal;
    if (delimiter && (strlen(delimiter) != 1 || strchr("\"\r\n", *delimiter) || *delimiter & 0x80))
        return FL_REFUSE(error,
                         "delimiter must be one ASCII character, other than a quote or a line "
                         "break, not \"%s\"",
                         delimiter);
    if (decimal && strcmp(decimal, ".") != 0 && strcmp(decimal, ",") != 0)
        return FL_REFUSE(error, "decimal must be \".\" or \",\", not \"%s\"", decimal);
    if (options->escape && strcmp(options->escape, "\\") != 0 && strcmp(options->escape, "\"") != 0)
        return FL_REFUSE(error, "escape must be a backslash or a quote, not \"%s\"",
                         options->escape);
    if (options->skip_rows < FL_AUTO || options->skip_rows > FL_HUGE_SIZE ||
        options->memory < FL_AUTO)
        return FL_REFUSE(error, "skip_rows and memory cannot be negative");
    if (options->typed_columns.count != options->dtypes.count)
        return FL_REFUSE(error, "there are %zu dtypes for %zu columns", options->dtypes.count,
                         options->typed_columns.count);
    if ((options->names.items && options->names.count == 0) ||
        (options->columns.items && options->columns.count == 0))
        return FL_REFUSE(error, "names and columns cannot be empty");
    *out = (fl_csv_wishes){.header = options->header == FL_AUTO ? FL_AUTO : options->header != 0,
                           .skip_rows = options->skip_rows,
                           .quoting = options->quoting,
                           .names = options->names};
    if (delimiter)
        out->delimiter = *delimiter;
    if (options->escape)
        out->escape = *options->escape;
    if (decimal)
        out->point = *decimal;
    return options->encoding ? fl_encoding_find(options->encoding, &out->encoding, error) : FL_OK;
}

static fl_status sniff_file(void *context, int64_t file, fl_error *error) {
    const opener *self = context;
    const fl_files *files = &self->source->files;
    return fl_files_blame(&self->source->files, file,
                          fl_csv_sniff(files->storage, fl_files_object(files, file), &self->wishes,
                                       &self->source->layouts[file].dialect, &self->names[file],
                                       error),
                          error);
}

static const fl_strings *fields_of(const opener *self, int64_t file) {
    return self->options->names.items ? &self->given_names : &self->names[file];
}

static fl_status find_field(const fl_strings *fields, const char *name, int64_t *out,
                            fl_error *error) {
    *out = fl_strings_find(fields, name);
    return *out >= 0 ? FL_OK : FL_NO_SUCH_COLUMN(name, fl_strings_view(fields), error);
}

static fl_status give_type(fl_csv_column *column, const char *dtype, fl_error *error) {
    static const char *const aliases[][2] = {
        {"str", "text"}, {"string", "text"}, {"int", "int64"}, {"float", "float64"}};
    for (size_t i = 0; i < FL_COUNT(aliases); i++)
        dtype = strcmp(dtype, aliases[i][0]) == 0 ? aliases[i][1] : dtype;
    column->dtype = FL_INT64;
    if (strcmp(dtype, "text") == 0)
        column->mode = FL_CSV_AS_TEXT;
    else if (strcmp(dtype, "date") == 0)
        column->mode = FL_CSV_AS_DATE;
    else if (strcmp(dtype, "timestamp") == 0)
        column->mode = FL_CSV_AS_TIMESTAMP;
    else if (fl_dtype_parse(dtype, &column->dtype))
        column->mode = FL_CSV_AS_NUMBER;
    else
        return FL_REFUSE(
            error,
            "the dtype of column \"%s\" must be \"text\", \"date\", \"timestamp\" or a "
            "number's, such as \"float32\", not \"%s\"",
            column->name, dtype);
    return FL_OK;
}

static fl_status choose_columns(const opener *self, const fl_strings *fields, fl_error *error) {
    const fl_csv_options *options = self->options;
    fl_csv_source *source = self->source;
    fl_schema *schema = &source->base.schema;
    fl_names wanted = options->columns.items ? options->columns : fl_strings_view(fields);
    source->columns = calloc(wanted.count, sizeof *source->columns);
    if (!source->columns)
        return FL_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < wanted.count; i++) {
        FL_TRY(fl_schema_add(schema, wanted.items[i], &(fl_type){0}, error));
        source->columns[i].name = fl_schema_name(schema, (int)i);
    }
    for (size_t i = 0; i < options->dtypes.count; i++) {
        const char *name = options->typed_columns.items[i];
        int column = fl_schema_find(schema, name);
        FL_TRY(column < 0 ? find_field(fields, name, &(int64_t){0}, error)
                          : give_type(&source->columns[column], options->dtypes.items[i], error));
    }
    return FL_OK;
}

/* Fields are matched by name, so each file may have its columns in a different order. */
static fl_status match_fields(const opener *self, int64_t file, fl_error *error) {
    fl_csv_file *layout = &self->source->layouts[file];
    fl_names fields = fl_strings_view(fields_of(self, file));
    int columns = fl_csv_column_count(self->source);
    layout->targets = calloc(fields.count, sizeof *layout->targets);
    if (!layout->targets)
        return FL_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < fields.count; i++)
        layout->targets[i] = -1;
    for (int column = 0; column < columns; column++) {
        const char *name = self->source->columns[column].name;
        int64_t field = column;
        if (field >= (int64_t)fields.count || strcmp(fields.items[field], name) != 0)
            FL_TRY(find_field(fields_of(self, file), name, &field, error));
        layout->targets[field] = column;
    }
    for (size_t i = 0; !self->options->columns.items && i < fields.count; i++)
        if (layout->targets[i] < 0)
            return FL_FAIL(
                error, FL_ERROR_DATA,
                "it has a column \"%s\" that the first file lacks; name those to read in columns=",
                fields.items[i]);
    return FL_OK;
}

static fl_status lay_out(const opener *self, fl_error *error) {
    fl_csv_source *source = self->source;
    source->base.identity = fl_files_identity(&source->files);
    for (int64_t file = 0; file < fl_files_count(&source->files); file++) {
        const fl_csv_dialect *dialect = &source->layouts[file].dialect;
        source->base.identity = fl_hash(source->base.identity, dialect->head_hash);
        if (dialect->fields == 0)
            continue;
        fl_status status =
            source->columns ? FL_OK : choose_columns(self, fields_of(self, file), error);
        FL_TRY(fl_files_blame(&self->source->files, file,
                              status == FL_OK ? match_fields(self, file, error) : status, error));
    }
    return source->columns ? FL_OK
                           : fl_files_blame(&self->source->files, 0,
                                            FL_FAIL(error, FL_ERROR_DATA, "it is empty"), error);
}

static fl_status open_all(opener *self, fl_names paths, fl_error *error) {
    static const fl_file_format format = {.plural = "CSV files", .has_usual_name = is_csv};
    fl_csv_source *source = self->source;
    FL_TRY(read_wishes(self->options, &self->wishes, error));
    FL_TRY(fl_strings_add_all(&self->given_names, self->options->names, error));
    source->memory = self->options->memory;
    source->has_null_values = self->options->null_values.items != NULL;
    FL_TRY(fl_strings_add_all(&source->null_values, self->options->null_values, error));
    FL_TRY(fl_files_find(&source->files, paths, &format, self->options->storage, error));
    int64_t count = fl_files_count(&source->files);
    source->layouts = calloc((size_t)count, sizeof *source->layouts);
    self->names = calloc((size_t)count, sizeof *self->names);
    if (!source->layouts || !self->names)
        return FL_OUT_OF_MEMORY(error);
    fl_parallel sniffing = {.doing = "Opening",
                            .count = count,
                            .threads = fl_opening_threads(fl_files_are_remote(&source->files)),
                            .run = sniff_file,
                            .context = self};
    FL_TRY(fl_parallel_run(&sniffing, error));
    FL_TRY(lay_out(self, error));
    return fl_csv_settle_once(source, error);
}

fl_status fl_csv_open(fl_names paths, const fl_csv_options *options, fl_source **out,
                      fl_error *error) {
    fl_csv_source *source = calloc(1, sizeof *source);
    if (!source)
        return FL_OUT_OF_MEMORY(error);
    source->base.class = &fl_csv_class;
    opener self = {.source = source, .options = options};
    fl_status status = open_all(&self, paths, error);
    for (int64_t file = 0; self.names && file < fl_files_count(&source->files); file++)
        fl_strings_free(&self.names[file]);
    free(self.names);
    fl_strings_free(&self.given_names);
    return fl_source_publish(&source->base, status, out);
}
