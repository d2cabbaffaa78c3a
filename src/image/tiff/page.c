/* Interprets the tags of a TIFF's pages. */
#include "image/tiff/page.h"

#include "base/input_limits.h"
#include "base/numbers.h"
#include "image/codecs/orientation.h"

#define UNSUPPORTED(error, kind, ...)                                                              \
    FL_FAIL(error, FL_ERROR_DATA, "this is a TIFF " kind ", which Feedline does not decode",       \
            __VA_ARGS__)

/* These two return the standard's default for a missing tag, or 0 if the standard has none. */
static int short_tag(const fl_tiff_file *file, uint32_t tag) {
    uint16_t value = 0;
    fl_tiff.GetFieldDefaulted(file->tiff, tag, &value);
    return value;
}

static int64_t long_tag(const fl_tiff_file *file, uint32_t tag) {
    uint32_t value = 0;
    fl_tiff.GetFieldDefaulted(file->tiff, tag, &value);
    return value;
}

/* ---- Samples */

static fl_status find_dtype(const fl_tiff_file *file, fl_tiff_page *page, fl_error *error) {
    static const fl_dtype naturals[] = {FL_UINT8, FL_UINT16, FL_UINT32, FL_UINT64};
    static const fl_dtype integers[] = {FL_INT8, FL_INT16, FL_INT32, FL_INT64};
    static const fl_dtype reals[] = {[1] = FL_FLOAT16, FL_FLOAT32, FL_FLOAT64};
    int bits = page->bits = short_tag(file, TIFFTAG_BITSPERSAMPLE);
    int kind = short_tag(file, TIFFTAG_SAMPLEFORMAT);
    int size = (bits > 8) + (bits > 16) + (bits > 32); /* The log2 of the bytes in a sample. */
    if (kind == SAMPLEFORMAT_COMPLEXINT || kind == SAMPLEFORMAT_COMPLEXIEEEFP)
        return UNSUPPORTED(error, "of %d-bit complex numbers", bits);
    if (kind == SAMPLEFORMAT_IEEEFP && (size == 0 || bits != 8 << size))
        return UNSUPPORTED(error, "of %d-bit floats", bits);
    if (bits < 1 || (bits > 32 && bits != 64))
        return UNSUPPORTED(error, "of %d-bit integers", bits);
    page->format.dtype = kind == SAMPLEFORMAT_IEEEFP ? reals[size]
                         : kind == SAMPLEFORMAT_INT  ? integers[size]
                                                     : naturals[size];
    return FL_OK;
}

/* The tag is required. Where it is missing, this assumes what libtiff's own tools do. */
static int stored_photometric(const fl_tiff_file *file, int channels, int compression) {
    uint16_t photometric;
    if (fl_tiff.GetField(file->tiff, TIFFTAG_PHOTOMETRIC, &photometric))
        return photometric;
    bool is_fax = compression >= COMPRESSION_CCITTRLE && compression <= COMPRESSION_CCITTFAX4;
    return channels == 3 ? PHOTOMETRIC_RGB
           : is_fax      ? PHOTOMETRIC_MINISWHITE
                         : PHOTOMETRIC_MINISBLACK;
}

/* Finds the photometric interpretation, and arranges for YCbCr to be decoded as RGB. */
static fl_status find_photometric(const fl_tiff_file *file, fl_tiff_page *page, fl_error *error) {
    int compression = short_tag(file, TIFFTAG_COMPRESSION), channels = page->format.channels;
    if (!fl_tiff.IsCODECConfigured((uint16_t)compression))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "this TIFF has compression %d, which the system's libtiff does not decode",
                       compression);
    if (compression == COMPRESSION_SGILOG || compression == COMPRESSION_SGILOG24)
        return UNSUPPORTED(error, "in %s", "LogLuv");
    page->photometric = stored_photometric(file, channels, compression);
    if (page->photometric != PHOTOMETRIC_YCBCR)
        return FL_OK;
    if (page->format.dtype != FL_UINT8 || page->bits != 8 || (channels != 1 && channels != 3))
        return UNSUPPORTED(error, "in YCbCr with %d channels of %d bits", channels, page->bits);
    page->photometric = channels == 1 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB;
    if (channels == 3 && compression == COMPRESSION_JPEG && page->planes == 1)
        fl_tiff.SetField(file->tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    else
        page->is_ycbcr = channels == 3;
    return FL_OK;
}

static int count_colours(const fl_tiff_page *page) {
    return page->photometric == PHOTOMETRIC_RGB         ? 3
           : page->photometric == PHOTOMETRIC_SEPARATED ? 4
                                                        : 1;
}

static void find_model(const fl_tiff_file *file, fl_tiff_page *page) {
    fl_sample_format *format = &page->format;
    uint16_t count = 0, *extras = NULL;
    fl_tiff.GetField(file->tiff, TIFFTAG_EXTRASAMPLES, &count, &extras);
    format->has_alpha = count > 0 && format->channels - count == count_colours(page) &&
                        extras[0] != EXTRASAMPLE_UNSPECIFIED;
    page->is_premultiplied = format->has_alpha && extras[0] == EXTRASAMPLE_ASSOCALPHA;
    bool is_rgb = page->photometric == PHOTOMETRIC_RGB && format->channels >= 3;
    bool is_grey =
        page->photometric == PHOTOMETRIC_MINISBLACK && format->channels == 1 + format->has_alpha;
    format->model = is_rgb ? FL_MODEL_RGB : is_grey ? FL_MODEL_GREY : FL_MODEL_OTHER;
}

/* ---- Geometry */

static fl_status find_sizes(const fl_tiff_file *file, fl_tiff_page *page, fl_error *error) {
    page->width = long_tag(file, TIFFTAG_IMAGEWIDTH);
    page->height = long_tag(file, TIFFTAG_IMAGELENGTH);
    FL_TRY(fl_image_check_size("is", page->width, page->height, error));
    if (long_tag(file, TIFFTAG_IMAGEDEPTH) > 1 || long_tag(file, TIFFTAG_TILEDEPTH) > 1)
        return UNSUPPORTED(error, "with %s", "a volume in one page");
    page->is_tiled = fl_tiff.IsTiled(file->tiff);
    page->strile_width = page->is_tiled ? long_tag(file, TIFFTAG_TILEWIDTH) : page->width;
    page->strile_height = page->is_tiled
                              ? long_tag(file, TIFFTAG_TILELENGTH)
                              : fl_min(long_tag(file, TIFFTAG_ROWSPERSTRIP), page->height);
    if (page->strile_width < 1 || page->strile_height < 1)
        return FL_DAMAGED(error, "TIFF", "its strips or tiles have no pixels");
    /* Tiles that are no larger than the page cover less than four times its area. */
    int64_t covered = fl_size_product(fl_round_up(page->width, page->strile_width),
                                      fl_round_up(page->height, page->strile_height));
    FL_TRY(fl_limit_check(FL_LIMIT_PIXELS, covered / 4, "the area of the TIFF's tiles", error));
    int64_t area = fl_max(page->width * page->height, covered / 4);
    return fl_limit_check(FL_LIMIT_PIXELS, area * fl_divide_up(page->format.channels, 4),
                          "the TIFF, with each four channels counted as a pixel,", error);
}

fl_status fl_tiff_describe_page(fl_tiff_file *file, fl_tiff_page *page, fl_error *error) {
    int channels = short_tag(file, TIFFTAG_SAMPLESPERPIXEL);
    bool is_planar = short_tag(file, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    *page = (fl_tiff_page){.format.channels = channels, .planes = is_planar ? channels : 1};
    FL_TRY(find_sizes(file, page, error));
    FL_TRY(find_dtype(file, page, error));
    FL_TRY(find_photometric(file, page, error));
    find_model(file, page);
    return FL_OK;
}

fl_status fl_tiff_next_page(fl_tiff_file *file, fl_error *error) {
    do {
        if (fl_tiff.LastDirectory(file->tiff))
            return FL_END;
        fl_tiff_listen(file);
        if (++file->pages_passed >= FL_MOST_TIFF_PAGES)
            return UNSUPPORTED(error, "of over %d pages", FL_MOST_TIFF_PAGES);
        if (!fl_tiff.ReadDirectory(file->tiff))
            return fl_tiff_explain(file, error);
    } while (long_tag(file, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK));
    return FL_OK;
}

fl_status fl_tiff_check_striles(const fl_tiff_file *file, const fl_tiff_page *page,
                                fl_error *error) {
    int64_t count = fl_divide_up(page->width, page->strile_width) *
                    fl_divide_up(page->height, page->strile_height) * page->planes;
    for (int64_t strile = 0; strile < count; strile++) {
        uint64_t offset = fl_tiff.GetStrileOffset(file->tiff, (uint32_t)strile);
        uint64_t size = fl_tiff.GetStrileByteCount(file->tiff, (uint32_t)strile);
        if (offset > file->bytes.size || size > file->bytes.size - offset)
            return FL_TRUNCATED(error, "TIFF");
        if (size == 0 || offset == 0)
            return FL_FAIL(error, FL_ERROR_DATA,
                           "the TIFF is truncated or sparse: its %s %lld is missing",
                           page->is_tiled ? "tile" : "strip", (long long)strile);
    }
    return FL_OK;
}

int fl_tiff_find_orientation(const fl_tiff_file *file) {
    uint16_t orientation;
    if (fl_tiff.GetField(file->tiff, TIFFTAG_ORIENTATION, &orientation))
        return orientation;
    uint32_t size = 0;
    const uint8_t *xmp = NULL;
    fl_tiff.GetField(file->tiff, TIFFTAG_XMLPACKET, &size, &xmp);
    return fl_find_orientation((fl_bytes){0}, (fl_bytes){xmp, size});
}

/* ---- Colours */

/* A palette has 16 bits to a channel. Some writers store only 8, which libtiff's tools allow. */
static bool read_palette(const fl_tiff_file *file, int bits, fl_colouring *out) {
    uint16_t *maps[3], highest = 0;
    if (bits > 8 || !fl_tiff.GetField(file->tiff, TIFFTAG_COLORMAP, &maps[0], &maps[1], &maps[2]))
        return false;
    for (int i = 0; i < 1 << bits; i++)
        highest |= maps[0][i] | maps[1][i] | maps[2][i];
    for (int i = 0; i < 1 << bits; i++) {
        for (int channel = 0; channel < 3; channel++)
            out->palette[i][channel] = (uint8_t)(maps[channel][i] >> (highest > 255 ? 8 : 0));
        out->palette[i][3] = 255;
    }
    out->white = UINT8_MAX;
    return true;
}

static bool find_kind(const fl_tiff_file *file, const fl_tiff_page *page, fl_colouring *out) {
    int channels = page->format.channels - page->format.has_alpha;
    switch (page->photometric) {
    case PHOTOMETRIC_MINISBLACK: out->kind = FL_SHOW_GREY; return channels == 1;
    case PHOTOMETRIC_MINISWHITE: out->kind = FL_SHOW_INVERTED_GREY; return channels == 1;
    case PHOTOMETRIC_RGB: out->kind = FL_SHOW_RGB; return channels >= 3;
    case PHOTOMETRIC_SEPARATED: out->kind = FL_SHOW_CMYK; return channels >= 4;
    case PHOTOMETRIC_PALETTE:
        out->kind = FL_SHOW_PALETTE;
        return read_palette(file, page->bits, out);
    default: return false;
    }
}

fl_status fl_tiff_find_colouring(const fl_tiff_file *file, const fl_tiff_page *page,
                                 fl_colouring *out, fl_error *error) {
    fl_sample_format format = page->format;
    if (format.dtype != FL_UINT8 && format.dtype != FL_UINT16)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "this TIFF holds %s values, which have no 8-bit levels; keep them with "
                       "DecodeImage(mode=\"raw\", dtype=\"float32\")",
                       fl_dtype_name(format.dtype));
    *out = (fl_colouring){.dtype = format.dtype,
                          .channels = format.channels,
                          .white = (1U << page->bits) - 1,
                          .alpha = format.has_alpha ? count_colours(page) : 0,
                          .is_premultiplied = page->is_premultiplied};
    if (!find_kind(file, page, out))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "this TIFF's %d channels are not grey, RGB, CMYK or a palette of up to 256 "
                       "colours; keep them with DecodeImage(mode=\"raw\", dtype=\"%s\")",
                       format.channels, fl_dtype_name(format.dtype));
    return FL_OK;
}
