/* The TIFF codec. RGBA pixels come from the first page. If all the pages are alike, as the bands or
 * slices of a scientific image are, then the stored samples have the channels of each page in turn.
 * The exception is an (H, W, C) array that tifffile has saved, each of whose pages is one row. A
 * decode that leaves pages out warns of it. */
#include "image/tiff/page.h"

static fl_status open_first_page(const fl_image *image, fl_tiff_file *file, fl_tiff_page *page,
                                 fl_error *error) {
    FL_TRY(fl_tiff_open(file, (fl_bytes){image->data, image->size}, error));
    return fl_tiff_describe_page(file, page, error);
}

/* ---- Inspecting */

static bool are_alike(const fl_tiff_page *a, const fl_tiff_page *b) {
    return a->width == b->width && a->height == b->height && a->format.dtype == b->format.dtype &&
           a->format.channels == b->format.channels;
}

/* Counts the pages if they are all like the first, and otherwise gives 1. */
static fl_status count_stacked_pages(fl_tiff_file *file, const fl_tiff_page *first, int *count,
                                     fl_error *error) {
    for (*count = 1;; ++*count) {
        fl_status status = fl_tiff_next_page(file, error);
        if (status != FL_OK)
            return status == FL_END ? FL_OK : status;
        fl_tiff_page page;
        if (fl_tiff_describe_page(file, &page, NULL) != FL_OK || !are_alike(first, &page)) {
            *count = 1;
            return FL_OK;
        }
        FL_TRY(fl_tiff_check_striles(file, &page, error));
    }
}

static fl_status inspect_file(fl_image *image, fl_tiff_file *file, fl_error *error) {
    fl_tiff_page page;
    FL_TRY(open_first_page(image, file, &page, error));
    /* libtiff passes over tags that are cut off, although they may hold a palette or a next page.
     */
    if (file->is_overrun)
        return FL_TRUNCATED(error, "TIFF");
    FL_TRY(fl_tiff_check_striles(file, &page, error));
    image->width = page.width;
    image->height = page.height;
    FL_TRY(fl_tiff_refuse_bare_stack(file, &page, error));
    image->orientation = fl_tiff_find_orientation(file);
    int64_t rows = fl_tiff_find_array(file, &page).rows;
    int pages;
    FL_TRY(count_stacked_pages(file, &page, &pages, error));
    fl_sample_format stacked = {page.format.dtype, pages * page.format.channels, FL_MODEL_OTHER};
    image->stored = pages > 1 ? stacked : page.format;
    if (rows == 0)
        return FL_OK;
    if (rows > pages)
        return FL_DAMAGED(error, "TIFF", "its pages do not match the shape in its description");
    image->width = page.height;
    image->height = rows;
    image->stored.channels = (int)page.width;
    return FL_OK;
}

static fl_status inspect_tiff(fl_image *image, fl_error *error) {
    fl_tiff_file file;
    fl_status status = inspect_file(image, &file, error);
    fl_tiff_close(&file);
    return status;
}

/* ---- Decoding */

/* The current page is the last that was read. */
static fl_status warn_of_later_pages(fl_tiff_file *file, fl_pixels *out, fl_error *error) {
    fl_status status = fl_tiff_next_page(file, error);
    if (status == FL_OK)
        out->warning = "this TIFF has several pages, and only the first is read; save each page in "
                       "a file of its own or, if they are all alike, read them as channels with "
                       "DecodeImage(mode=\"raw\")";
    return status == FL_END ? FL_OK : status;
}

/* Reads pages, from the current one on, until `channels` channels are filled. */
static fl_status read_pages(fl_tiff_file *file, fl_tiff_page page, int channels,
                            const fl_decode_request *request, fl_pixels *out, fl_error *error) {
    int64_t pixel_size = channels * fl_dtype_size(page.format.dtype);
    FL_TRY(fl_samples_create(out, request->region, request->region, pixel_size, request->budget,
                             error));
    for (int64_t filled = 0; filled < pixel_size; filled += fl_pixel_size(page.format)) {
        if (filled > 0) {
            FL_TRY(fl_tiff_next_page(file, error));
            FL_TRY(fl_tiff_describe_page(file, &page, error));
        }
        fl_tiff_target target = {out->data + filled, out->stride, pixel_size};
        FL_TRY(fl_tiff_read_region(file, &page, request, target, error));
    }
    return warn_of_later_pages(file, out, error);
}

/* Each page is one of the image's `rows`. A row of the page holds the channels of one pixel. */
static fl_status read_pages_as_rows(fl_tiff_file *file, fl_tiff_page page, int64_t rows,
                                    const fl_decode_request *request, fl_pixels *out,
                                    fl_error *error) {
    fl_region wanted = request->region;
    int64_t sample_size = fl_pixel_size(page.format), pixel_size = page.width * sample_size;
    FL_TRY(fl_samples_create(out, wanted, wanted, pixel_size, request->budget, error));
    fl_decode_request part = *request;
    part.region = (fl_region){0, wanted.x, page.width, wanted.width};
    for (int64_t y = 0; y < rows; y++) {
        if (y > 0)
            FL_TRY(fl_tiff_next_page(file, error));
        if (y < wanted.y || y >= wanted.y + wanted.height)
            continue;
        FL_TRY(fl_tiff_describe_page(file, &page, error));
        fl_tiff_target target = {out->data + (size_t)(y - wanted.y) * out->stride,
                                 (size_t)pixel_size, sample_size};
        FL_TRY(fl_tiff_read_region(file, &page, &part, target, error));
    }
    return warn_of_later_pages(file, out, error);
}

static fl_status read_samples(const fl_image *image, fl_tiff_file *file,
                              const fl_decode_request *request, fl_pixels *out, fl_error *error) {
    fl_tiff_page page;
    FL_TRY(open_first_page(image, file, &page, error));
    fl_tiff_array array = fl_tiff_find_array(file, &page);
    FL_TRY(array.rows > 0 ? read_pages_as_rows(file, page, array.rows, request, out, error)
                          : read_pages(file, page, image->stored.channels, request, out, error));
    if (array.is_doubtful && !out->warning)
        out->warning = "this TIFF does not say which axis of its array has the channels, so the "
                       "shape was used to guess; to say, save it with tifffile's "
                       "metadata={\"axes\": \"CYX\"} or {\"axes\": \"YXC\"}";
    return FL_OK;
}

static fl_status decode_tiff_samples(const fl_image *image, const fl_decode_request *request,
                                     fl_pixels *out, fl_error *error) {
    fl_tiff_file file;
    fl_status status = read_samples(image, &file, request, out, error);
    fl_tiff_close(&file);
    return status;
}

static fl_status decode_tiff(const fl_image *image, const fl_decode_request *request,
                             fl_pixels *out, fl_error *error) {
    fl_tiff_file file;
    fl_tiff_page page;
    fl_colouring colouring;
    fl_pixels samples = {0};
    fl_status status = open_first_page(image, &file, &page, error);
    if (status == FL_OK && fl_tiff_find_array(&file, &page).rows > 0)
        status =
            FL_FAIL(error, FL_ERROR_DATA,
                    "this TIFF holds an array of %d channels, which are not colours; keep "
                    "them with DecodeImage(mode=\"raw\", dtype=\"%s\")",
                    image->stored.channels, page.format.dtype == FL_UINT16 ? "uint16" : "float32");
    if (status == FL_OK)
        status = fl_tiff_find_colouring(&file, &page, &colouring, error);
    if (status == FL_OK)
        status = read_pages(&file, page, page.format.channels, request, &samples, error);
    fl_tiff_close(&file);
    if (status == FL_OK)
        status = fl_colour_samples(image, request, &colouring, &samples, out, error);
    fl_buffer_release(samples.buffer);
    return status;
}

const fl_codec fl_tiff_codec = {
    .inspect = inspect_tiff, .decode = decode_tiff, .decode_samples = decode_tiff_samples};
