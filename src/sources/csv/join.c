/* Puts the pieces that the threads have parsed in order, and works out each piece's first line. */
#include "sources/csv/internal.h"

typedef struct joiner {
    const fl_csv_pieces *pieces;
    const fl_csv_source *source;
    fl_csv_pass *pass;
} joiner;

static int64_t line_in_file(const joiner *self, fl_csv_place place) {
    const fl_vector *list = &self->pieces->by_file[place.file];
    int64_t line = self->source->layouts[place.file].dialect.first_line + place.line;
    for (size_t i = 0; (int64_t)i < place.piece && i < FL_VECTOR_COUNT(list, fl_parsed_piece); i++)
        line += ((const fl_parsed_piece *)list->data)[i].piece.place.line;
    return line;
}

static fl_status join_file(const joiner *self, int64_t file, fl_error *error) {
    fl_csv_contents *contents = self->pass->contents;
    fl_csv_file_findings *findings = &self->pass->files[file];
    const fl_vector *list = &self->pieces->by_file[file];
    int64_t line = self->source->layouts[file].dialect.first_line, rows = 0, rows_before_empty = 0;
    for (size_t i = 0; i < FL_VECTOR_COUNT(list, fl_parsed_piece); i++) {
        const fl_parsed_piece *parsed = (const fl_parsed_piece *)list->data + i;
        const fl_csv_piece *piece = &parsed->piece;
        findings->traits |= piece->traits;
        if (piece->empty_line >= 0 && findings->empty_line == 0) {
            findings->empty_line = line + piece->empty_line;
            rows_before_empty = rows + piece->rows_before_empty;
        }
        if (piece->swallowing_line >= 0 && findings->swallowing_line == 0)
            findings->swallowing_line = line + piece->swallowing_line;
        fl_csv_origin origin = {
            .file = file, .row = rows, .line = piece->rows == piece->place.line ? line : 0};
        if (piece->rows > 0) {
            FL_TRY(fl_table_append(contents->table, parsed->chunk, error));
            fl_vector_add(&contents->origins, &origin, sizeof origin);
            fl_vector_add(&contents->first_rows, &contents->rows, sizeof contents->rows);
        }
        line += piece->place.line;
        rows += piece->rows;
        contents->rows += piece->rows;
        contents->bytes += parsed->bytes;
    }
    findings->empty_line = rows_before_empty < rows ? findings->empty_line : 0;
    FL_TRY(fl_vector_check(&contents->origins, error));
    return fl_vector_check(&contents->first_rows, error);
}

fl_status fl_csv_join(const fl_csv_pieces *pieces, const fl_csv_source *source, fl_csv_pass *pass,
                      fl_error *error) {
    const joiner *self = &(joiner){.pieces = pieces, .source = source, .pass = pass};
    if (self->pieces->failed) {
        const char *path = fl_files_object(&self->source->files, self->pieces->failed_at.file).path;
        fl_status status = fl_error_copy(error, &self->pieces->failure);
        if (status == FL_ERROR_DATA)
            fl_error_prefix(error, "line %lld",
                            (long long)line_in_file(self, self->pieces->failed_at));
        fl_error_prefix(error, "%s", path);
        return status;
    }
    for (int column = 0; column < fl_csv_column_count(self->source); column++) {
        fl_csv_findings *findings = &self->pass->columns[column];
        for (unsigned left = findings->exemplified; left; left &= left - 1) {
            fl_csv_place *place = &findings->examples[__builtin_ctz(left)].place;
            place->line = line_in_file(self, *place);
        }
    }
    for (int64_t file = 0; file < self->pieces->file_count; file++)
        FL_TRY(join_file(self, file, error));
    return FL_OK;
}
