#include "sources/images/images.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "sources/folders/listing.h"
#include "sources/list.h"

typedef struct image_source {
    fl_source base;
    fl_listing listing;
} image_source;

enum { IMAGE_COLUMN };

static const fl_listing *listing_of(const fl_source *source) {
    return &((const image_source *)source)->listing;
}

/* These are the extensions of torchvision's ImageFolder, so that both list the same files. A file
 * that no codec can decode becomes a bad row. */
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

/* Makes the source from a listing that was built with `status`. Takes the listing, on
 * failure too. */
static fl_status from_listing(fl_listing *listing, fl_status status, fl_source **out,
                              fl_error *error) {
    image_source *self = status == FL_OK ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        fl_listing_free(listing);
        return status == FL_OK ? FL_OUT_OF_MEMORY(error) : status;
    }
    self->base.class = &fl_images_class;
    self->listing = *listing;
    return fl_source_publish(&self->base,
                             fl_listing_describe(&self->listing, "image", &self->base, error), out);
}

fl_status fl_images_open(fl_names paths, const fl_image_options *options, fl_source **out,
                         fl_error *error) {
    static const fl_file_kind images = {
        .plural = "images", .is_listed = is_image, .is_related = looks_like_image};
    fl_listing listing = {0};
    fl_status status = fl_storage_choose(options->storage, &listing.storage, error);
    if (status == FL_OK)
        status = fl_listing_build(&listing, paths, &images, options->classes, error);
    return from_listing(&listing, status, out, error);
}

static fl_status open_images(fl_names paths, fl_arguments *arguments,
                             const fl_open_context *context, fl_source **out, fl_error *error) {
    fl_image_options options = FL_IMAGE_OPTIONS;
    options.storage = context->storage;
    FL_TRY(fl_argument_list(arguments, "classes", &options.classes, error));
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));
    return fl_images_open(paths, &options, out, error);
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
    .describe = describe_file,
    .save = save_images,
    .load = load_images,
    .destroy = destroy_images,
};
