/* COCO's format does not say whether coordinates refer to an image's pixels as they are stored, or
 * as its EXIF orientation turns them. CVAT, labelme and browsers show the upright picture, while
 * scripts that use Pillow and some older tools see the stored one. A quarter turn swaps the width
 * and the height, so the recorded size usually tells which picture was annotated.
 *
 * Label Studio is an exception. It shows the upright picture, but records the stored size. Its
 * boxes are in upright pixels, and its polygons are stretched to fill the recorded size. */
#include "image/codecs/codec.h"
#include "sources/coco/internal.h"

static bool has_size(const fl_coco_image *image, fl_sheet sheet) {
    return image->width == sheet.width && image->height == sheet.height;
}

static bool boxes_fit(const fl_coco_index *index, const fl_coco_image *image, fl_sheet sheet) {
    /* Tools that count from 1, or that round outwards, go a little over the edge. */
    enum { SLACK = 2 };
    for (int64_t i = 0; i < image->objects; i++) {
        fl_coco_object object = fl_coco_object_at(index, image->first_object + i);
        if (object.box[2] > (float)sheet.width + SLACK ||
            object.box[3] > (float)sheet.height + SLACK)
            return false;
    }
    return true;
}

/* Decides for an image that has a quarter turn, and whose recorded size is the stored size. */
static fl_status place_by_stored_size(const fl_coco_source *source, const fl_coco_image *image,
                                      fl_sheet stored, fl_coco_placement *out, fl_error *error) {
    const fl_coco_index *index = &source->annotations->index;
    fl_sheet upright = fl_sheet_upright(stored);
    if (index->summary.is_from_label_studio) {
        out->stretch[0] = (double)upright.width / stored.width;
        out->stretch[1] = (double)upright.height / stored.height;
    } else if (source->exif == FL_EXIF_BY_SIZE) {
        if (!boxes_fit(index, image, stored) && boxes_fit(index, image, upright))
            return FL_FAIL(error, FL_ERROR_DATA,
                           "it records the size %dx%d, but its boxes fit only the image that the "
                           "EXIF orientation turns to %dx%d; pass exif=True if the annotations "
                           "were drawn on upright images, and exif=False if they were not",
                           stored.width, stored.height, upright.width, upright.height);
        out->sheet = stored;
    }
    return FL_OK;
}

fl_status fl_coco_place(const fl_coco_source *source, const fl_coco_image *image,
                        const fl_buffer *file, fl_coco_placement *out, fl_error *error) {
    *out = (fl_coco_placement){{image->width, image->height, 1}, {1, 1}};
    fl_image header;
    fl_status status = fl_image_open(&header, file->data, file->size, error);
    /* The user may have a decoder of their own. If not, an image step will report the cause. */
    if (status != FL_OK)
        return status == FL_ERROR_DATA ? FL_OK : status;
    fl_sheet stored = {(int32_t)header.width, (int32_t)header.height, header.orientation};
    fl_sheet upright = fl_sheet_upright(stored);
    if (image->width > 0 && !has_size(image, stored) && !has_size(image, upright))
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it records the size %dx%d, but the image is %dx%d; use the image that was "
                       "annotated or, if this is it, correct the entry's width and height",
                       image->width, image->height, upright.width, upright.height);
    out->sheet = source->exif == FL_EXIF_IGNORED ? stored : upright;
    if (source->exif == FL_EXIF_IGNORED || image->width == 0 || has_size(image, upright))
        return FL_OK;
    return place_by_stored_size(source, image, stored, out, error);
}
