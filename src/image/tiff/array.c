/* Finds the channels of an array that tifffile has saved as pages. */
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
