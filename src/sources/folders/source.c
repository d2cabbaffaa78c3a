/* The code that sources share when their rows are the files of a listing. */
#include "base/numbers.h"
#include "sources/folders/listing.h"

/* The path column follows the label, or takes the label's place if there are no classes. */
enum { BYTES_COLUMN, LABEL_COLUMN };

bool fl_listing_is_remote(const fl_listing *listing) {
    for (int64_t i = 0; i < fl_listing_folder_count(listing); i++)
        if (fl_path_has_trait(fl_listing_text(listing, fl_listing_folder(listing, i)->path),
                              FL_STORE_HIGH_LATENCY))
            return true;
    return false;
}

void fl_listing_describe_rows(const fl_listing *listing, fl_source *source) {
    source->storage = listing->storage;
    source->listing = listing;
    source->is_remote = fl_listing_is_remote(listing);
    source->rows = fl_listing_rows(listing);
    source->identity = fl_listing_identity(listing);
    for (int64_t row = 0; row < source->rows; row++)
        source->bytes = fl_min(source->bytes + fl_listing_file(listing, row)->size, FL_HUGE_SIZE);
}

fl_status fl_listing_describe(const fl_listing *listing, const char *name, fl_source *source,
                              fl_error *error) {
    fl_names classes = fl_strings_view(&listing->classes);
    FL_TRY(fl_strings_add_all(&source->classes, classes, error));
    FL_TRY(fl_schema_add(&source->schema, name, &(fl_type){.dtype = FL_BYTES}, error));
    if (classes.count > 0)
        FL_TRY(fl_schema_add(&source->schema, "label", &(fl_type){.dtype = FL_INT64}, error));
    FL_TRY(fl_schema_add(&source->schema, "path", &(fl_type){.dtype = FL_TEXT}, error));
    fl_listing_describe_rows(listing, source);
    return FL_OK;
}

fl_object fl_listing_object(const fl_listing *listing, int64_t row, char path[PATH_MAX]) {
    const fl_listed_file *file = fl_listing_file(listing, row);
    fl_listing_path(listing, row, path, PATH_MAX);
    return (fl_object){.path = path, .size = file->size, .version = file->version};
}

fl_status fl_listing_decode(const fl_listing *listing, int64_t row, const fl_source_work *work,
                            fl_error *error) {
    int64_t slot = work->slots[work->done];
    bool has_labels = fl_strings_view(&listing->classes).count > 0;
    fl_buffer *bytes = work->columns[BYTES_COLUMN] ? work->bytes[work->done] : NULL;
    if (bytes)
        fl_column_share(work->columns[BYTES_COLUMN], slot, bytes, bytes->data, bytes->size);
    else if (work->columns[BYTES_COLUMN])
        fl_column_clear(work->columns[BYTES_COLUMN], slot);
    if (has_labels && work->columns[LABEL_COLUMN])
        *(int64_t *)fl_column_slot(work->columns[LABEL_COLUMN], slot) =
            fl_listing_folder(listing, fl_listing_file(listing, row)->folder)->label;
    fl_column *paths = work->columns[LABEL_COLUMN + has_labels];
    if (!paths)
        return FL_OK;
    char path[PATH_MAX];
    fl_array text = {.dtype = FL_TEXT, .data = path};
    text.size = fl_listing_path(listing, row, path, sizeof path);
    return fl_column_set(paths, slot, &text, error);
}
