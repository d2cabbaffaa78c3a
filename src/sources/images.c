/* Image files: a row is one file's bytes, its label and its path. */
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "sources/listing.h"
#include "sources/source.h"

typedef struct image_source {
    fl_source base;
    fl_listing listing;
} image_source;

/* The path comes last, whether or not there is a label. */
enum { IMAGE_COLUMN, LABEL_COLUMN };

static const fl_listing *listing_of(const fl_source *source) {
    return &((const image_source *)source)->listing;
}

/* ImageFolder's, so that the rows are the same. Those that have no codec become bad rows. */
static bool is_image(const char *name) {
    static const char *const usual[] = {"jpg", "jpeg", "png", "webp", "bmp",
                                        "ppm", "pgm",  "tif", "tiff"};
    return fl_has_extension(name, (fl_names){usual, FL_COUNT(usual)});
}

static bool looks_like_image(const char *name) {
    static const char *const unusual[] = {"jfif", "jpe",  "jif",  "mpo", "dib", "gif",
                                          "avif", "heic", "heif", "jxl", "jp2"};
    return is_image(name) || fl_has_extension(name, (fl_names){unusual, FL_COUNT(unusual)});
}

static fl_status describe_listing(image_source *self, fl_error *error) {
    fl_source *source = &self->base;
    fl_names classes = fl_strings_view(&self->listing.classes);
    FL_TRY(fl_strings_add_all(&source->classes, classes, error));
    FL_TRY(fl_schema_add(&source->schema, "image", &(fl_type){.dtype = FL_BYTES}, error));
    if (classes.count > 0)
        FL_TRY(fl_schema_add(&source->schema, "label", &(fl_type){.dtype = FL_INT64}, error));
    FL_TRY(fl_schema_add(&source->schema, "path", &(fl_type){.dtype = FL_TEXT}, error));
    source->store = self->listing.store;
    for (int64_t i = 0; i < fl_listing_folder_count(&self->listing); i++)
        source->is_remote |= fl_path_is_remote(
            fl_listing_text(&self->listing, fl_listing_folder(&self->listing, i)->path));
    source->rows = fl_listing_rows(&self->listing);
    source->identity = fl_listing_identity(&self->listing);
    for (int64_t row = 0; row < source->rows; row++)
        source->bytes =
            fl_min(source->bytes + fl_listing_file(&self->listing, row)->size, FL_HUGE_SIZE);
    return FL_OK;
}

/* Takes the listing, whatever its status. */
static fl_status from_listing(fl_listing *listing, fl_status status, fl_source **out,
                              fl_error *error) {
    image_source *self = status == FL_OK ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        fl_listing_free(listing);
        return status == FL_OK ? FL_OUT_OF_MEMORY(error) : status;
    }
    self->base.class = &fl_images_class;
    self->listing = *listing;
    return fl_source_publish(&self->base, describe_listing(self, error), out);
}

fl_status fl_images_open(fl_names paths, const fl_image_options *options, fl_source **out,
                         fl_error *error) {
    static const fl_file_kind images = {"images", is_image, looks_like_image};
    fl_listing listing = {0};
    fl_status status = fl_store_choose(options->storage, &listing.store, error);
    if (status == FL_OK)
        status = fl_listing_build(&listing, paths, &images, options->classes, error);
    return from_listing(&listing, status, out, error);
}

static fl_status load_images(fl_reader *in, fl_source **out, fl_error *error) {
    fl_listing listing = {0};
    return from_listing(&listing, fl_listing_load(&listing, in, error), out, error);
}

static void save_images(const fl_source *source, fl_vector *out) {
    fl_listing_save(listing_of(source), out);
}

static void destroy_images(fl_source *source) {
    fl_listing_free(&((image_source *)source)->listing);
}

static bool is_read(const fl_source *source, int column) { return column == IMAGE_COLUMN; }

static fl_range plan_file(const fl_source *source, int column, int64_t row, bool scattered) {
    return (fl_range){row, 0, fl_listing_file(listing_of(source), row)->size, FL_UNSHARED};
}

static fl_object locate_file(const fl_source *source, int64_t row, char path[PATH_MAX]) {
    const fl_listed_file *file = fl_listing_file(listing_of(source), row);
    fl_listing_path(listing_of(source), row, path, PATH_MAX);
    return (fl_object){path, file->size, file->version};
}

static void describe_file(const fl_source *source, int64_t row, char *text, size_t size) {
    fl_listing_path(listing_of(source), row, text, size);
}

static fl_status decode_files(const fl_source *source, fl_source_work *work, fl_error *error) {
    const fl_listing *listing = listing_of(source);
    int path_column = fl_schema_count(&source->schema) - 1;
    fl_column *images = work->columns[IMAGE_COLUMN], *paths = work->columns[path_column];
    fl_column *labels = path_column > LABEL_COLUMN ? work->columns[LABEL_COLUMN] : NULL;
    for (; work->done < work->count; work->done++) {
        int64_t row = work->rows[work->done], slot = work->slots[work->done];
        if (images) {
            fl_buffer *bytes = work->bytes[work->done];
            fl_column_share(images, slot, bytes, bytes->data, bytes->size);
        }
        if (labels)
            *(int64_t *)fl_column_slot(labels, slot) =
                fl_listing_folder(listing, fl_listing_file(listing, row)->folder)->label;
        if (paths) {
            char path[PATH_MAX];
            fl_array text = {.dtype = FL_TEXT, .data = path};
            text.size = fl_listing_path(listing, row, path, sizeof path);
            FL_TRY(fl_column_set(paths, slot, &text, error));
        }
    }
    return FL_OK;
}

const fl_source_class fl_images_class = {
    .name = "images",
    .is_read = is_read,
    .plan = plan_file,
    .locate = locate_file,
    .decode = decode_files,
    .describe = describe_file,
    .save = save_images,
    .load = load_images,
    .destroy = destroy_images,
};
