/* Tables whose chunks lie in a shared file. The file's notes list the chunks, and end with the
 * caller's own notes.
 *
 * A chunk is checked against its hash when it is first read, rather than when the table is opened.
 * Opening then takes no time, and the check brings the chunk into the CPU's cache just before it is
 * needed. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/serial.h"
#include "table/internal.h"

static uint64_t hash_chunk(fl_bytes cells, fl_bytes heap) {
    return fl_hash_bytes(fl_hash_bytes(0, cells.data, cells.size), heap.data, heap.size);
}

/* Gives the chunks their addresses, as far as the table's memory limit allows. */
static void map_chunks(fl_table *table) {
    int64_t size = fl_arena_reserve_shared(table->arena, fl_shared_file_size(table->file));
    const uint8_t *start = size > 0 ? fl_shared_file_map(table->file, size) : NULL;
    fl_chunk *chunks = table->chunks.data;
    for (int64_t i = 0; start && i < fl_table_chunk_count(table); i++) {
        int64_t offset = fl_spot_offset(chunks[i].spot);
        if (offset + chunks[i].size <= size)
            chunks[i].spot = (fl_spot)(start + offset);
    }
}

/* ---- Writing */

void fl_table_share(fl_table *table, const fl_shared_subject *subject) {
    table->file = fl_shared_file_create(subject);
}

bool fl_table_is_shared(const fl_table *table) { return table->file; }

fl_status fl_table_store_shared(fl_table *table, fl_bytes cells, fl_bytes heap, fl_chunk *out,
                                fl_error *error) {
    int64_t offset = fl_shared_file_append(table->file, (fl_bytes[]){cells, heap}, 2);
    if (offset < 0)
        return FL_FAIL(error, FL_DECLINED, "the cache folder has no room for the rows");
    out->spot = fl_spot_at_offset(offset);
    out->hash = hash_chunk(cells, heap);
    return FL_OK;
}

bool fl_table_publish(fl_table *table, fl_cache_key key, fl_bytes notes) {
    fl_vector all = {0};
    const fl_chunk *chunks = table->chunks.data;
    fl_write_number(&all, fl_table_chunk_count(table));
    for (int64_t i = 0; i < fl_table_chunk_count(table); i++) {
        fl_write_number(&all, fl_spot_offset(chunks[i].spot));
        fl_write_number(&all, chunks[i].size);
        fl_write_number(&all, chunks[i].rows);
        fl_write_number(&all, (int64_t)chunks[i].hash);
    }
    fl_write_bytes(&all, notes.data, notes.size);
    bool is_published = fl_shared_file_publish(table->file, key, &all);
    fl_vector_free(&all);
    if (is_published)
        map_chunks(table);
    return is_published;
}

/* ---- Reading */

static bool read_chunk_list(fl_table *table, fl_reader *in) {
    int64_t count = fl_read_count(in), end = fl_shared_file_size(table->file);
    for (int64_t i = 0; i < count && !in->failed; i++) {
        int64_t offset = fl_read_bounded(in, 0, end);
        fl_chunk chunk = {.spot = fl_spot_at_offset(offset),
                          .size = fl_read_bounded(in, 0, end - offset)};
        chunk.rows = fl_read_bounded(in, 1, (chunk.size - 1) / table->row_size);
        chunk.hash = (uint64_t)fl_read_number(in);
        in->failed |= fl_table_append(table, chunk, NULL) != FL_OK;
    }
    table->unchecked = count;
    table->is_checked = calloc((size_t)count + 1, sizeof *table->is_checked);
    return table->is_checked && !in->failed;
}

bool fl_table_open_shared(fl_table *table, const fl_shared_subject *subject, fl_cache_key key,
                          fl_vector *notes) {
    fl_vector all = {0};
    table->file = fl_shared_file_open(subject, key, &all);
    fl_reader in = fl_reader_of(&all);
    bool is_open =
        table->file && read_chunk_list(table, &in) && fl_read_vector(&in, notes, NULL) == FL_OK;
    fl_vector_free(&all);
    if (is_open)
        map_chunks(table);
    return is_open;
}

static bool matches_hash(const fl_table *table, const fl_chunk *chunk, const uint8_t *data) {
    size_t cells = (size_t)fl_table_heap_start(table, chunk);
    return chunk->hash == hash_chunk((fl_bytes){data, cells},
                                     (fl_bytes){data + cells, (size_t)chunk->size - cells});
}

static fl_status check_chunk(const fl_table *table, const fl_chunk *chunk, fl_error *error) {
    const uint8_t *data = fl_spot_address(chunk->spot);
    if (data)
        return matches_hash(table, chunk, data) ? FL_OK : FL_DECLINED;
    uint8_t *copy = malloc((size_t)chunk->size);
    if (!copy)
        return FL_OUT_OF_MEMORY(error);
    bool is_sound =
        fl_table_read_spilled(table, chunk, 0, copy, (size_t)chunk->size, NULL) == FL_OK &&
        matches_hash(table, chunk, copy);
    free(copy);
    return is_sound ? FL_OK : FL_DECLINED;
}

fl_status fl_table_check(fl_table *table, const int64_t *rows, int64_t count, fl_error *error) {
    if (table->file && !fl_shared_file_is_unchanged(table->file))
        return FL_DECLINED;
    for (int64_t i = 0; i < count && atomic_load(&table->unchecked) > 0;) {
        int64_t index = fl_table_find_chunk(table, rows[i]);
        const fl_chunk *chunk = (const fl_chunk *)table->chunks.data + index;
        int64_t first = ((const int64_t *)table->first_rows.data)[index];
        while (i < count && rows[i] >= first && rows[i] < first + chunk->rows)
            i++;
        if (atomic_load(&table->is_checked[index]))
            continue;
        fl_status status = check_chunk(table, chunk, error);
        if (status == FL_DECLINED)
            fl_shared_file_discard(table->file);
        FL_TRY(status);
        if (!atomic_exchange(&table->is_checked[index], true))
            atomic_fetch_sub(&table->unchecked, 1);
        /* On a slow disk, checking many chunks could outlast the delay that a lease gives. */
        if (!fl_shared_file_is_unchanged(table->file))
            return FL_DECLINED;
    }
    return FL_OK;
}
