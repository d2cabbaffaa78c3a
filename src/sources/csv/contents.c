/* Gets the rows of a source whose types are settled. They come from a table that another process
 * has shared, or else from a pass over the files. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/threads/fork.h"
#include "io/cache/work_lock.h"
#include "sources/csv/internal.h"

fl_status fl_csv_contents_create(const fl_csv_source *source, fl_csv_contents **out,
                                 fl_error *error) {
    if (!(*out = calloc(1, sizeof **out)))
        return FL_OUT_OF_MEMORY(error);
    fl_table *table;
    FL_TRY(fl_table_create(fl_csv_column_count(source), source->memory, &table, error));
    (*out)->table = table;
    return FL_OK;
}

void fl_csv_contents_destroy(fl_csv_contents *contents) {
    if (!contents)
        return;
    fl_table_destroy(contents->table);
    fl_table_destroy(contents->lost_table);
    fl_vector_free(&contents->origins);
    fl_vector_free(&contents->first_rows);
    free(contents);
}

/* ---- Parsing */

static fl_status refuse_changed(const fl_csv_source *source, fl_error *error) {
    return FL_FAIL(error, FL_ERROR_IO, "%s%s has changed since the dataset was made; read it again",
                   fl_files_object(&source->files, 0).path,
                   fl_files_count(&source->files) > 1 ? ", or a file after it," : "");
}

/* True if the cells that a new pass has found still fit the type that the column was saved with. */
static bool still_suits(const fl_csv_column *column, const fl_type *type,
                        const fl_csv_findings *found) {
    unsigned foreign = FL_CSV_TEXT | (type->dtype == FL_FLOAT64 ? 0 : FL_CSV_REAL | FL_CSV_HUGE) |
                       (type->dtype == FL_BOOL ? FL_CSV_INTEGER : 0);
    return (found->nulls == 0 || type->nullable || fl_dtype_is_float(type->dtype)) &&
           (column->mode != FL_CSV_GUESS || !(found->traits & foreign));
}

/* Parses the files, and checks that they have not changed. `subject` may be NULL. */
static fl_status parse(const fl_csv_source *source, const fl_shared_subject *subject,
                       fl_csv_contents **out, fl_error *error) {
    fl_csv_pass pass = {0};
    fl_status status = fl_csv_pass_run(&pass, source, false, subject, error);
    bool is_same = status == FL_OK && pass.contents->rows == source->base.rows;
    for (int i = 0; is_same && i < fl_csv_column_count(source); i++)
        is_same = still_suits(&source->columns[i], fl_schema_type(&source->base.schema, i),
                              &pass.columns[i]);
    if (is_same) {
        *out = pass.contents;
        pass.contents = NULL;
    }
    fl_csv_pass_free(&pass);
    FL_TRY(status);
    return is_same ? FL_OK : refuse_changed(source, error);
}

/* ---- Sharing. A shared table's notes are the origins of its rows, and then their first rows. */

fl_status fl_csv_contents_publish(const fl_csv_source *source, const fl_shared_subject *subject,
                                  fl_csv_contents **contents, fl_error *error) {
    fl_csv_contents *parsed = *contents;
    if (!fl_table_is_shared(parsed->table))
        return FL_OK;
    fl_cache_key key;
    FL_TRY(fl_csv_find_key(source, subject, true, &key, error));
    fl_vector notes = {0};
    fl_write_bytes(&notes, parsed->origins.data, parsed->origins.size);
    fl_write_bytes(&notes, parsed->first_rows.data, parsed->first_rows.size);
    parsed->version = subject->version;
    bool is_published =
        !notes.failed && fl_table_publish(parsed->table, key, (fl_bytes){notes.data, notes.size});
    fl_vector_free(&notes);
    if (is_published)
        return FL_OK;
    fl_csv_contents_destroy(parsed);
    *contents = NULL;
    return parse(source, NULL, contents, error);
}

/* Returns NULL if no process has shared the rows. */
static fl_csv_contents *open_shared(const fl_csv_source *source, const fl_shared_subject *subject,
                                    fl_cache_key key) {
    fl_csv_contents *contents;
    fl_vector notes = {0};
    bool is_open = fl_csv_contents_create(source, &contents, NULL) == FL_OK &&
                   fl_table_open_shared(contents->table, subject, key, &notes);
    fl_reader in = fl_reader_of(&notes);
    is_open = is_open && fl_read_vector(&in, &contents->origins, NULL) == FL_OK &&
              fl_read_vector(&in, &contents->first_rows, NULL) == FL_OK;
    fl_vector_free(&notes);
    if (!is_open) {
        fl_csv_contents_destroy(contents);
        return NULL;
    }
    contents->version = subject->version;
    return contents;
}

static fl_status parse_and_share(const fl_csv_source *source, const fl_shared_subject *subject,
                                 fl_csv_contents **out, fl_error *error) {
    FL_TRY(parse(source, subject, out, error));
    return fl_csv_contents_publish(source, subject, out, error);
}

static fl_status obtain_shared(const fl_csv_source *source, const fl_shared_subject *subject,
                               fl_csv_contents **out, fl_error *error) {
    fl_cache_key key;
    FL_TRY(fl_csv_find_key(source, subject, true, &key, error));
    if ((*out = open_shared(source, subject, key)))
        return FL_OK;
    if (!fl_shared_make_room(subject))
        return parse(source, NULL, out, error);
    fl_work_lock lock;
    FL_TRY(fl_work_lock_take(&lock, FL_TABLES, key, FL_CSV_WAITING, error));
    *out = open_shared(source, subject, key);
    fl_status status = *out ? FL_OK : parse_and_share(source, subject, out, error);
    fl_work_lock_release(&lock, status);
    return status;
}

fl_status fl_csv_contents_obtain(fl_csv_source *source, const fl_shared_subject *subject,
                                 fl_error *error) {
    fl_csv_contents *contents = NULL, *none = NULL;
    fl_status status = subject ? obtain_shared(source, subject, &contents, error)
                               : parse(source, NULL, &contents, error);
    if (status != FL_OK || !atomic_compare_exchange_strong(&source->contents, &none, contents))
        fl_csv_contents_destroy(contents);
    return status;
}

/* ---- Replacing a shared table that can no longer be read */

static fl_status replace_table(const fl_csv_source *source, fl_csv_contents *contents,
                               fl_error *error) {
    fl_shared_subject subject;
    if (!fl_csv_find_subject(source, &subject) || subject.version != contents->version)
        return refuse_changed(source, error);
    fl_csv_contents *parsed = NULL;
    FL_TRY(parse(source, NULL, &parsed, error));
    contents->lost_table = atomic_exchange(&contents->table, parsed->table);
    parsed->table = NULL;
    fl_csv_contents_destroy(parsed);
    return FL_OK;
}

fl_status fl_csv_contents_recover(const fl_csv_source *source, fl_csv_contents *contents,
                                  fl_error *error) {
    /* One thread parses while the others wait. A mutex would not do, because a forked child could
     * inherit it in its held state. */
    unsigned mark = fl_process_generation() + 1;
    while (atomic_exchange(&contents->recovering_in, mark) == mark)
        FL_TRY(fl_sleep(5 * FL_MILLISECOND, error));
    fl_status status =
        fl_table_is_shared(contents->table) ? replace_table(source, contents, error) : FL_OK;
    atomic_store(&contents->recovering_in, 0);
    if (status == FL_OK || status == FL_ERROR_MEMORY || status == FL_ERROR_CANCELLED)
        return status;
    /* Any other status would be blamed on the rows that were being read. */
    fl_error_prefix(error, "the parsed rows in the cache folder are damaged");
    if (error)
        error->status = FL_ERROR_IO;
    return FL_ERROR_IO;
}
