#include "sources/folders/image_files.h"

#include "base/numbers.h"

/* These are the extensions of torchvision's ImageFolder, so that both list the same files. Adding
 * one would change the rows of existing folders, and their saved states would be refused. */
static bool is_image(const char *name) {
    static const char *const usual[] = {"jpg", "jpeg", "png", "webp", "bmp",
                                        "ppm", "pgm",  "tif", "tiff"};
    return fl_has_extension(name, (fl_names){usual, FL_COUNT(usual)});
}

static bool is_undecodable(const char *name) {
    static const char *const others[] = {"heic", "heif", "jxl", "jp2"};
    return fl_has_extension(name, (fl_names){others, FL_COUNT(others)});
}

static bool looks_like_image(const char *name) {
    static const char *const unusual[] = {"jfif", "jpe", "jif", "mpo", "dib", "gif", "avif"};
    return is_image(name) || is_undecodable(name) ||
           fl_has_extension(name, (fl_names){unusual, FL_COUNT(unusual)});
}

const fl_file_kind fl_image_files = {.plural = "images",
                                     .is_listed = is_image,
                                     .is_related = looks_like_image,
                                     .is_undecodable = is_undecodable};
