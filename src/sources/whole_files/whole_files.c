#include "sources/whole_files/whole_files.h"

#include <stdlib.h>
#include <string.h>

#include "sources/folders/image_files.h"
#include "sources/list.h"

typedef struct listed_source {
    fl_source base;
    fl_listing listing;
    char *metadata; /* is not saved, because it is joined as soon as the source is opened */
} listed_source;

enum { BYTES_COLUMN };

static const fl_listing *listing_of(const fl_source *source) {
    return &((const listed_source *)source)->listing;
}

static bool is_any_file(const char *name) { return true; }

static const fl_file_kind all_files = {"files", is_any_file, is_any_file};

/* What tells the two classes apart. */
typedef struct format {
    const fl_source_class *class;
    const char *column; /* The name of the files' contents. */
    const fl_file_kind *kind;
} format;

static const format images = {&fl_images_class, "image", &fl_image_files};
static const format any_files = {&fl_files_class, "bytes", &all_files};

/* Makes the source from a listing that was built with `status`. Takes the listing, on
 * failure too. */
static fl_status from_listing(const format *format, fl_listing *listing, fl_status status,
                              fl_source **out, fl_error *error) {
    listed_source *self = status == FL_OK ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        fl_listing_free(listing);
        return status == FL_OK ? FL_OUT_OF_MEMORY(error) : status;
    }
    self->base.class = format->class;
    self->listing = *listing;
    status = fl_listing_describe(&self->listing, format->column, &self->base, error);
    return fl_source_publish(&self->base, status, out);
}

static fl_status list_files(const format *format, fl_names paths, fl_storage *storage,
                            fl_names classes, fl_source **out, fl_error *error) {
    fl_listing listing = {0};
    fl_status status = fl_storage_choose(storage, &listing.storage, error);
    if (status == FL_OK)
        status = fl_listing_build(&listing, paths, format->kind, classes, error);
    return from_listing(format, &listing, status, out, error);
}

fl_status fl_images_open(fl_names paths, const fl_image_options *options, fl_source **out,
                         fl_error *error) {
    return list_files(&images, paths, options->storage, options->classes, out, error);
}

static fl_status open_as(const format *format, fl_names paths, fl_arguments *arguments,
                         const fl_open_context *context, fl_source **out, fl_error *error) {
    fl_names classes = {0};
    FL_TRY(fl_argument_list(arguments, "classes", &classes, error));
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));
    return list_files(format, paths, context->storage, classes, out, error);
}

static fl_status open_images(fl_names paths, fl_arguments *arguments,
                             const fl_open_context *context, fl_source **out, fl_error *error) {
    const char *metadata = NULL;
    FL_TRY(fl_argument_text(arguments, "metadata", &metadata, error));
    if (!metadata)
        return open_as(&images, paths, arguments, context, out, error);
    if (!*metadata)
        return FL_REFUSE(error, "metadata cannot be empty");
    /* The metadata says which files count, wherever they lie. */
    fl_file_kind kind = fl_image_files;
    kind.keeps_loose_files = true;
    format described = images;
    described.kind = &kind;
    fl_source *source;
    FL_TRY(open_as(&described, paths, arguments, context, &source, error));
    bool is_kept = (((listed_source *)source)->metadata = strdup(metadata)) != NULL;
    return fl_source_publish(source, is_kept ? FL_OK : FL_OUT_OF_MEMORY(error), out);
}

const char *fl_images_metadata(const fl_source *source) {
    return ((const listed_source *)source)->metadata;
}

fl_status fl_images_choose(const fl_source *source, const int64_t *rows, int64_t count,
                           bool keeps_labels, fl_source **out, fl_error *error) {
    fl_listing listing = {0};
    fl_status status = fl_listing_choose(&listing, listing_of(source), rows, count, error);
    if (status == FL_OK && keeps_labels)
        status = fl_strings_add_all(&listing.classes, fl_strings_view(&source->classes), error);
    return from_listing(&images, &listing, status, out, error);
}

static fl_status open_files(fl_names paths, fl_arguments *arguments, const fl_open_context *context,
                            fl_source **out, fl_error *error) {
    return open_as(&any_files, paths, arguments, context, out, error);
}

static fl_status load_images(fl_reader *in, fl_source **out, fl_error *error) {
    fl_listing listing = {0};
    return from_listing(&images, &listing, fl_listing_load(&listing, in, error), out, error);
}

static fl_status load_files(fl_reader *in, fl_source **out, fl_error *error) {
    fl_listing listing = {0};
    return from_listing(&any_files, &listing, fl_listing_load(&listing, in, error), out, error);
}

static void save(const fl_source *source, fl_vector *out) {
    fl_listing_save(listing_of(source), out);
}

static void destroy(fl_source *source) {
    fl_listing_free(&((listed_source *)source)->listing);
    free(((listed_source *)source)->metadata);
}

static bool is_read(const fl_source *source, int column) { return column == BYTES_COLUMN; }

static fl_range plan_file(const fl_source *source, int column, int64_t row, bool scattered) {
    return (fl_range){.object = row,
                      .length = fl_listing_file(listing_of(source), row)->size,
                      .block = FL_UNSHARED};
}

static fl_object locate_file(const fl_source *source, int64_t row, char path[PATH_MAX]) {
    return fl_listing_object(listing_of(source), row, path);
}

static void describe_file(const fl_source *source, int64_t row, char *text, size_t size) {
    fl_listing_path(listing_of(source), row, text, size);
}

static fl_status decode_files(const fl_source *source, fl_source_work *work, fl_error *error) {
    for (; work->done < work->count; work->done++)
        FL_TRY(fl_listing_decode(listing_of(source), work->rows[work->done], work, error));
    return FL_OK;
}

const fl_source_class fl_images_class = {
    .name = "images",
    .open = open_images,
    .guess_order = 1,
    .is_read = is_read,
    .plan = plan_file,
    .locate = locate_file,
    .decode = decode_files,
    .locate_value = fl_locate_planned_value,
    .describe = describe_file,
    .save = save,
    .load = load_images,
    .destroy = destroy,
};

const fl_source_class fl_files_class = {
    .name = "files",
    .open = open_files,
    .is_read = is_read,
    .plan = plan_file,
    .locate = locate_file,
    .decode = decode_files,
    .locate_value = fl_locate_planned_value,
    .describe = describe_file,
    .save = save,
    .load = load_files,
    .destroy = destroy,
};
