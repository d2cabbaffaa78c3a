/* What the files of the COCO source share. coco.c has the class, and keeps the index of the
 * annotations. images.c finds the files that the index names. sheets.c decides which way up an
 * image was annotated, and rows.c writes the rows. */
#pragma once

#include "formats/coco/coco.h"
#include "formats/outlines/outlines.h"
#include "sources/files/files.h"
#include "sources/folders/listing.h"

/* Whether the annotations were drawn on images that their EXIF orientation had turned upright.
 * Saved datasets hold these values. */
typedef enum fl_coco_exif { FL_EXIF_BY_SIZE, FL_EXIF_APPLIED, FL_EXIF_IGNORED } fl_coco_exif;

/* The columns that are not asked for are left out of the schema. */
typedef enum fl_coco_column {
    FL_COCO_IMAGE,
    FL_COCO_IMAGE_ID,
    FL_COCO_PATH,
    FL_COCO_BOXES,
    FL_COCO_LABELS,
    FL_COCO_KEYPOINTS,
    FL_COCO_MASKS,
    FL_COCO_ISCROWD,
    FL_COCO_COLUMNS
} fl_coco_column;

typedef struct fl_coco_annotations {
    fl_mapped_index bytes;
    fl_coco_index index;
} fl_coco_annotations;

typedef struct fl_coco_source {
    fl_source base;
    fl_files file;     /* the one file of annotations */
    fl_listing images; /* a missing image has the size 0 */
    fl_coco_contents contents;
    fl_coco_exif exif;
    /* These repeat the index's summary, for a loaded source that has yet to obtain its index. */
    uint64_t digest;
    int64_t keypoints;
    bool has_text_ids;

    fl_coco_column columns[FL_COCO_COLUMNS];    /* what each column of the schema holds */
    _Atomic(fl_coco_annotations *) annotations; /* NULL until a loaded source is warmed up */
} fl_coco_source;

/* Resolves the folder of the images, and checks that it is a folder. The caller frees `root`. */
FL_CHECKED fl_status fl_coco_find_root(fl_storage *storage, fl_names paths, char **root,
                                       fl_error *error);
/* Fills a listing, whose storage is set, with a row for each of the index's images. */
FL_CHECKED fl_status fl_coco_find_images(fl_listing *listing, const char *root,
                                         const fl_coco_index *index, fl_error *error);

/* Where an image's annotations lie. */
typedef struct fl_coco_placement {
    fl_sheet sheet;
    /* What to multiply x and y by first, in an object that has polygons. Both are usually 1. */
    double stretch[2];
} fl_coco_placement;

/* Compares the size that the annotations record with the header of the image's file. The sheet's
 * size is 0 if neither tells it. */
FL_CHECKED fl_status fl_coco_place(const fl_coco_source *source, const fl_coco_image *image,
                                   const fl_buffer *file, fl_coco_placement *out, fl_error *error);

FL_CHECKED fl_status fl_coco_decode(const fl_source *source, fl_source_work *work, fl_error *error);
