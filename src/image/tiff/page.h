/* A page is one of the images in a TIFF. Its samples are stored in strips or in tiles, each of
 * which is compressed separately. libtiff's word for either is a strile. */
#pragma once

#include "image/codecs/colouring.h"
#include "image/tiff/library.h"

/* libtiff takes longer over each page than over the one before. */
enum { FL_MOST_TIFF_PAGES = 10000 };

typedef struct fl_tiff_page {
    int64_t width, height;
    int64_t strile_width, strile_height;
    bool is_tiled;
    int planes; /* 1 if the channels are interleaved, or else the number of channels. */
    int bits;   /* The bits in a sample, which may be fewer than `format.dtype` has. */
    fl_sample_format format;
    int photometric; /* libtiff's PHOTOMETRIC_ constant for the samples, as they are decoded. */
    bool is_premultiplied;
    bool is_ycbcr; /* True if only libtiff's RGBA functions can make RGB of the page. */
} fl_tiff_page;

/* Describes the file's current page, and prepares libtiff to decode it. Fails for a kind of page
 * that cannot be decoded, and for one that is over the limit on pixels. */
FL_CHECKED fl_status fl_tiff_describe_page(fl_tiff_file *file, fl_tiff_page *page, fl_error *error);
/* Moves to the next page that is neither a smaller copy nor a mask. Returns FL_END if there is
 * none. */
FL_CHECKED fl_status fl_tiff_next_page(fl_tiff_file *file, fl_error *error);
/* Fails unless the file holds all of the current page's striles. */
FL_CHECKED fl_status fl_tiff_check_striles(const fl_tiff_file *file, const fl_tiff_page *page,
                                           fl_error *error);
/* Says how to show the current page as 8-bit RGBA. Fails if there is no one right way. */
FL_CHECKED fl_status fl_tiff_find_colouring(const fl_tiff_file *file, const fl_tiff_page *page,
                                            fl_colouring *out, fl_error *error);
int fl_tiff_find_orientation(const fl_tiff_file *file);

/* tifffile saves an array shaped (A, B, C) as A pages, whichever of its axes has the channels. */
typedef struct fl_tiff_array {
    int64_t rows;     /* A if the array is (H, W, C), so that each page is a row. Otherwise 0. */
    bool is_doubtful; /* True if the channels may well be at the other end of the shape. */
} fl_tiff_array;

/* Reads the description that tifffile gives the first page. Any other file gives zeros. */
fl_tiff_array fl_tiff_find_array(const fl_tiff_file *file, const fl_tiff_page *page);
/* ImageJ and tifffile can save a stack with the tags of its first page alone. Fails for such a
 * file, whose other images would be lost. */
FL_CHECKED fl_status fl_tiff_refuse_bare_stack(const fl_tiff_file *file, const fl_tiff_page *page,
                                               fl_error *error);

/* Where a page's samples go. */
typedef struct fl_tiff_target {
    uint8_t *data; /* The page's first channel, in the region's top left pixel. */
    size_t stride;
    int64_t pixel_size; /* This leaves room for the channels of other pages. */
} fl_tiff_target;

/* Decodes the current page's striles that overlap the requested region. */
FL_CHECKED fl_status fl_tiff_read_region(fl_tiff_file *file, const fl_tiff_page *page,
                                         const fl_decode_request *request, fl_tiff_target target,
                                         fl_error *error);
