/* Hashes every value of a source that lies in memory. */
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "sources/memory/internal.h"

fl_status fl_memory_hash(const fl_source *source, fl_cache_key *key, fl_error *error) {
    *key = fl_cache_key_add(*key, &source->rows, sizeof source->rows);
    if (fl_schema_count(&source->schema) == 0)
        return FL_OK;
    int64_t rows_in_piece = fl_max(FL_MIB / (source->bytes / fl_max(source->rows, 1) + 1), 1);
    fl_vector values = {0};
    for (int64_t row = 0; row < source->rows && fl_report_progress("Hashing", row, source->rows);
         row += rows_in_piece) {
        values.size = 0;
        fl_memory_write_rows(source, row, fl_min(rows_in_piece, source->rows - row), &values);
        *key = fl_cache_key_add(*key, values.data, values.size);
    }
    fl_status status = fl_vector_check(&values, error);
    fl_vector_free(&values);
    return status == FL_OK ? fl_check_wanted(error) : status;
}
