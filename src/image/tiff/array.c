/* Reads what the first page's description says of a stack of pages. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "column/type.h"
#include "image/tiff/page.h"

/* Returns A if the description begins {"shape": [A, B, C], and the page is B by C. Otherwise 0. */
static int64_t described_pages(const char *description, const fl_tiff_page *page) {
    static const char start[] = "{\"shape\": [";
    if (page->format.channels != 1 || strncmp(description, start, sizeof start - 1) != 0)
        return 0;
    char *rest, expected[64];
    int64_t pages = strtoll(description + sizeof start - 1, &rest, 10);
    snprintf(expected, sizeof expected, ", %lld, %lld]", (long long)page->height,
             (long long)page->width);
    return strncmp(rest, expected, strlen(expected)) == 0 ? pages : 0;
}

fl_tiff_array fl_tiff_find_array(const fl_tiff_file *file, const fl_tiff_page *page) {
    const char *description = NULL;
    fl_tiff.GetField(file->tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    int64_t pages = description ? described_pages(description, page) : 0;
    if (pages < 2)
        return (fl_tiff_array){0};
    if (strstr(description, "\"axes\": \""))
        return (fl_tiff_array){.rows = strstr(description, "\"axes\": \"YX") ? pages : 0};
    fl_type array = {.ndim = 3, .shape = {pages, page->height, page->width}};
    bool are_last = fl_has_channels_last(&array);
    int64_t channels = are_last ? page->width : pages, side = are_last ? pages : page->width;
    /* An image is usually square, or has far fewer channels than rows and columns. */
    bool is_clear = side == page->height || channels <= fl_min(side, page->height) / 2;
    return (fl_tiff_array){.rows = are_last ? pages : 0, .is_doubtful = !is_clear};
}

static int64_t described_images(const fl_tiff_file *file, const fl_tiff_page *page) {
    static const char key[] = "\nimages=";
    const char *description = "";
    fl_tiff.GetField(file->tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    const char *line = strstr(description, "ImageJ=") ? strstr(description, key) : NULL;
    return line ? strtoll(line + sizeof key - 1, NULL, 10) : described_pages(description, page);
}

/* A page that was taken out of a stack may keep the description, but its file is too small. */
fl_status fl_tiff_refuse_bare_stack(const fl_tiff_file *file, const fl_tiff_page *page,
                                    fl_error *error) {
    int64_t images = described_images(file, page);
    int64_t page_size = page->width * page->height * fl_pixel_size(page->format);
    if (images < 2 || !fl_tiff.LastDirectory(file->tiff) ||
        (int64_t)file->bytes.size / page_size < images)
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA,
                   "this TIFF holds %lld images, but only the first is a page; save it again with "
                   "tifffile.imwrite(path, tifffile.imread(path))",
                   (long long)images);
}
