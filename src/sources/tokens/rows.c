/* Cuts the shards into rows, and the rows into blocks. */
#include <stdlib.h>

#include "kernels/cast.h"
#include "sources/tokens/internal.h"

static fl_span row_in_part(const fl_token_source *self, const fl_token_part *part, int64_t row) {
    return self->length > 0 ? (fl_span){row * (self->length - self->overlap), self->length}
                            : fl_token_document(self, part, row);
}

fl_token_place fl_token_row_place(const fl_token_source *self, int64_t row) {
    const fl_token_rows *rows = self->rows;
    const int64_t *first_rows = rows->first_rows.data;
    int64_t number =
        fl_find_start(first_rows, (int64_t)FL_VECTOR_COUNT(&rows->first_rows, int64_t), row);
    const fl_token_part *part = (const fl_token_part *)rows->parts.data + number;
    return (fl_token_place){part->shard, row_in_part(self, part, row - first_rows[number])};
}

static fl_status list_windows(const fl_token_source *self, fl_vector *parts, fl_error *error) {
    for (int64_t shard = 0; shard < self->shard_count; shard++) {
        int64_t spare = self->shards[shard].layout.count - self->length;
        fl_token_part part = {shard, spare < 0 ? 0 : spare / (self->length - self->overlap) + 1};
        fl_vector_add(parts, &part, sizeof part);
    }
    return fl_vector_check(parts, error);
}

/* Returns the last row that fits in a block with row `first`. */
static int64_t last_in_block(const fl_token_source *self, const fl_token_part *part,
                             int64_t first) {
    int64_t limit = row_in_part(self, part, first).start +
                    FL_TOKEN_BLOCK_SIZE / fl_dtype_size(self->shards[part->shard].layout.dtype);
    int64_t last = first;
    for (int64_t count = part->rows - first; count > 1; count -= count / 2) {
        fl_span span = row_in_part(self, part, last + count / 2);
        last += span.start + span.length <= limit ? count / 2 : 0;
    }
    return last;
}

static fl_status fill(const fl_token_source *self, fl_token_rows *rows, fl_error *error) {
    FL_TRY((self->length > 0 ? list_windows : fl_token_documents_index)(self, &rows->parts, error));
    for (size_t i = 0; i < FL_VECTOR_COUNT(&rows->parts, fl_token_part); i++) {
        const fl_token_part *part = (const fl_token_part *)rows->parts.data + i;
        fl_vector_add(&rows->first_rows, &rows->count, sizeof rows->count);
        for (int64_t row = 0; row < part->rows && !rows->block_starts.failed;
             row = last_in_block(self, part, row) + 1)
            fl_vector_add(&rows->block_starts, &(int64_t){rows->count + row}, sizeof row);
        fl_mapped_index_rest(&part->ends);
        rows->count += part->rows;
    }
    FL_TRY(fl_vector_check(&rows->first_rows, error));
    return fl_vector_check(&rows->block_starts, error);
}

fl_status fl_token_rows_create(const fl_token_source *self, fl_token_rows **out, fl_error *error) {
    fl_token_rows *rows = calloc(1, sizeof *rows);
    fl_status status = rows ? fill(self, rows, error) : FL_OUT_OF_MEMORY(error);
    if (status == FL_OK)
        *out = rows;
    else
        fl_token_rows_destroy(rows);
    return status;
}

void fl_token_rows_destroy(fl_token_rows *rows) {
    if (!rows)
        return;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&rows->parts, fl_token_part); i++)
        fl_mapped_index_free(&((fl_token_part *)rows->parts.data)[i].ends);
    fl_vector_free(&rows->parts);
    fl_vector_free(&rows->first_rows);
    fl_vector_free(&rows->block_starts);
    free(rows);
}
