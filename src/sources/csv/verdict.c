/* Settles a source once for all the processes of a machine, and for later runs.
 *
 * The process that settles the source shares two files. The first is the table. The second is the
 * verdict: what settling changed in the source, and the warnings that it gave. Another process
 * applies the verdict, and then finds the table in the way that a loaded source does. */
#include <stdio.h>

#include "io/cache/work_lock.h"
#include "sources/csv/internal.h"

static void write_verdict(const fl_csv_source *source, const fl_vector *warnings, fl_vector *out) {
    fl_write_number(out, source->base.rows);
    fl_write_number(out, source->base.bytes);
    fl_write_number(out, (int64_t)source->base.identity);
    for (int i = 0; i < fl_csv_column_count(source); i++) {
        const fl_type *type = fl_schema_type(&source->base.schema, i);
        fl_write_small(out, source->columns[i].mode);
        fl_write_small(out, type->dtype);
        fl_write_small(out, type->nullable);
    }
    for (int64_t file = 0; file < fl_files_count(&source->files); file++) {
        const fl_csv_dialect *dialect = &source->layouts[file].dialect;
        fl_write_text(out, dialect->encoding.text);
        fl_write_small(out, dialect->point);
    }
    fl_vector_add(out, warnings->data, warnings->size);
    out->failed |= warnings->failed;
}

static fl_status apply_verdict(fl_csv_source *source, fl_reader *in, fl_error *error) {
    source->base.rows = fl_read_bounded(in, 0, FL_HUGE_SIZE);
    source->base.bytes = fl_read_bounded(in, 0, FL_HUGE_SIZE);
    source->base.identity = (uint64_t)fl_read_number(in);
    for (int i = 0; i < fl_csv_column_count(source); i++) {
        fl_type *type = fl_schema_type(&source->base.schema, i);
        source->columns[i].mode = (fl_csv_mode)fl_read_small(in, FL_CSV_AS_TIMESTAMP);
        type->dtype = (fl_dtype)fl_read_small(in, FL_TEXT);
        type->nullable = fl_read_small(in, 1);
        type->time = fl_csv_time_of(source->columns[i].mode);
    }
    for (int64_t file = 0; file < fl_files_count(&source->files); file++) {
        fl_csv_dialect *dialect = &source->layouts[file].dialect;
        snprintf(dialect->encoding.text, sizeof dialect->encoding.text, "%s", fl_read_text(in));
        dialect->point = (char)fl_read_small(in, INT8_MAX);
        dialect->encoding_is_sure = dialect->point_is_sure = true;
    }
    while (!in->failed && in->at < in->end)
        fl_warn("%s", fl_read_text(in));
    return fl_reader_check(in, error);
}

/* Returns FL_DECLINED, and leaves the source as it was, if there is no verdict. */
static fl_status recall(fl_csv_source *source, const fl_shared_subject *subject, fl_cache_key key,
                        fl_error *error) {
    fl_vector verdict = {0};
    fl_shared_file *file = fl_shared_file_open(subject, key, &verdict);
    fl_reader in = fl_reader_of(&verdict);
    fl_status status = file ? apply_verdict(source, &in, error) : FL_DECLINED;
    fl_vector_free(&verdict);
    fl_shared_file_close(file);
    FL_TRY(status);
    return fl_csv_contents_obtain(source, subject, error);
}

static void publish_verdict(const fl_csv_source *source, fl_shared_subject subject,
                            fl_cache_key key, const fl_vector *warnings) {
    fl_vector verdict = {0};
    write_verdict(source, warnings, &verdict);
    subject.likely_size = (int64_t)verdict.size;
    fl_shared_file *file = fl_shared_file_create(&subject);
    if (file)
        fl_shared_file_publish(file, key, &verdict);
    fl_shared_file_close(file);
    fl_vector_free(&verdict);
}

static fl_status settle_and_share(fl_csv_source *source, const fl_shared_subject *subject,
                                  fl_cache_key key, fl_error *error) {
    fl_vector warnings = {0};
    fl_record_warnings(&warnings);
    fl_status status = fl_csv_settle(source, subject, error);
    fl_record_warnings(NULL);
    fl_csv_contents *contents = source->contents;
    if (status == FL_OK)
        status = fl_csv_contents_publish(source, subject, &contents, error);
    source->contents = contents;
    if (status == FL_OK)
        publish_verdict(source, *subject, key, &warnings);
    fl_vector_free(&warnings);
    return status;
}

fl_status fl_csv_settle_once(fl_csv_source *source, fl_error *error) {
    fl_shared_subject subject;
    if (!fl_csv_find_subject(source, &subject))
        return fl_csv_settle(source, NULL, error);
    fl_cache_key key;
    FL_TRY(fl_csv_find_key(source, &subject, false, &key, error));
    fl_status status = recall(source, &subject, key, error);
    if (status != FL_DECLINED)
        return status;
    if (!fl_shared_make_room(&subject))
        return fl_csv_settle(source, NULL, error);
    fl_work_lock lock;
    FL_TRY(fl_work_lock_take(&lock, FL_TABLES, key, FL_CSV_WAITING, error));
    status = recall(source, &subject, key, error);
    if (status == FL_DECLINED)
        status = settle_and_share(source, &subject, key, error);
    fl_work_lock_release(&lock, status);
    return status;
}
