#include "formats/lines/index.h"

#include "base/hash.h"

/* The first piece shows whether the file can be cut at all, and the other pieces wait for that. */
#define FIRST_PIECE_SIZE (4 * FL_MIB)
#define PIECE_SIZE (32 * FL_MIB)

int64_t fl_piece_count(int64_t file_size, const fl_piece_index *first) {
    if (first->compression != FL_UNCOMPRESSED || first->framing == FL_JSON_VALUES)
        return 1;
    return 1 + fl_divide_up(fl_max(file_size - FIRST_PIECE_SIZE, 0), PIECE_SIZE);
}

int64_t fl_piece_start(int64_t piece) {
    return piece == 0 ? 0 : FIRST_PIECE_SIZE + (piece - 1) * PIECE_SIZE;
}

uint32_t fl_hash_row(fl_bytes row, uint64_t *block_hash) {
    uint64_t hash = XXH3_64bits(row.data, row.size);
    if (block_hash)
        *block_hash = fl_scramble(*block_hash + hash);
    return (uint32_t)(hash >> (64 - FL_ROW_CHECK_BITS));
}

void fl_piece_index_write(const fl_piece_index *index, fl_vector *out) {
    int64_t numbers[] = {index->compression, index->framing, index->rows, index->lines,
                         index->block_count};
    for (size_t i = 0; i < FL_COUNT(numbers); i++)
        fl_write_small(out, numbers[i]);
    fl_bytes parts[] = {index->blocks, index->blanks, index->fields, index->problem};
    for (size_t i = 0; i < FL_COUNT(parts); i++)
        fl_write_bytes(out, parts[i].data, parts[i].size);
}

fl_piece_index fl_piece_index_read(fl_reader *in) {
    fl_piece_index index = {.compression = (fl_compression)fl_read_small(in, FL_ZSTD)};
    in->failed |= index.compression != FL_UNCOMPRESSED && index.compression != FL_GZIP &&
                  index.compression != FL_ZSTD;
    index.framing = (fl_framing)fl_read_small(in, FL_JSON_VALUES);
    index.rows = fl_read_small(in, FL_HUGE_SIZE);
    index.lines = fl_read_small(in, FL_HUGE_SIZE);
    index.block_count = fl_read_small(in, in->end - in->at);
    fl_bytes *parts[] = {&index.blocks, &index.blanks, &index.fields, &index.problem};
    for (size_t i = 0; i < FL_COUNT(parts); i++)
        parts[i]->data = fl_read_bytes(in, &parts[i]->size);
    return index;
}

void fl_line_block_write(const fl_line_block *block, fl_vector *out) {
    int64_t numbers[] = {block->form, block->bits, block->offset, block->length,
                         block->skip, block->size, block->rows};
    for (size_t i = 0; i < FL_COUNT(numbers); i++)
        fl_write_small(out, numbers[i]);
    fl_write_number(out, (int64_t)block->hash);
}

fl_line_block fl_line_block_read(fl_reader *in) {
    fl_line_block block = {.form = (fl_block_form)fl_read_small(in, FL_OVERSIZED_BLOCK)};
    block.bits = (int)fl_read_small(in, 7);
    block.offset = fl_read_small(in, FL_HUGE_SIZE);
    block.length = fl_read_small(in, FL_HUGE_SIZE);
    block.skip = fl_read_small(in, FL_HUGE_SIZE);
    block.size = fl_read_small(in, UINT32_MAX);
    block.rows = fl_read_small(in, block.size);
    block.hash = (uint64_t)fl_read_number(in);
    in->failed |= block.rows == 0;
    return block;
}

int64_t fl_piece_line(const fl_piece_index *index, int64_t row) {
    fl_reader in = fl_reader_of_bytes(index->blanks);
    int64_t line = row;
    while (in.at < in.end && !in.failed && (row -= fl_read_small(&in, index->rows)) >= 0)
        line = fl_min(line + fl_read_small(&in, index->lines), FL_HUGE_SIZE);
    return line;
}
