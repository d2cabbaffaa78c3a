/* Turns a COCO annotation file into an index, in which the objects of an image are neighbours. The
 * index is one run of bytes, so that the cache folder can keep it and processes can share it.
 *
 * A malformed image or annotation does not stop the file from being read. It becomes the `problem`
 * of its image. Only text that is not JSON, or a malformed category, is an error.
 *
 * The index begins with a pool of texts, keypoints and outlines, which its structs point into by
 * offset. The offset 0 is an empty text. The objects, the images and a summary follow the pool. The
 * structs have no padding, which is why their flags are wide. */
#pragma once

#include "base/bytes.h"
#include "io/storage.h"

/* Names the format of the index. Change it whenever the same file would give other bytes. */
#define FL_COCO_INDEX_FORMAT "coco index 1"

/* What an index holds apart from boxes and labels. Whatever is left out is not checked. */
typedef struct fl_coco_contents {
    bool keypoints, masks, crowds;
} fl_coco_contents;

typedef struct fl_coco_image {
    int64_t id, name; /* offsets of texts; the name is empty if the entry has none */
    int64_t problem;  /* the offset of a message that names an entry, or 0 */
    int64_t first_object, objects;
    int32_t width, height; /* both are 0 if the file does not record the size */
} fl_coco_image;

typedef struct fl_coco_object {
    float box[4]; /* x1, y1, x2 and y2 */
    int64_t label;
    int64_t id;      /* for messages; -1 unless the annotation has a whole number for an id */
    int64_t details; /* the offset of three floats for each keypoint, and then of the outline */
    uint32_t keypoints, outline_size;
    int32_t entry; /* its place among the file's annotations */
    uint16_t is_crowd, has_polygons;
} fl_coco_object;

/* The entries that have one fault, and the offset of a message about the first. */
typedef struct fl_coco_cases {
    int64_t count, example;
} fl_coco_cases;

typedef struct fl_coco_summary {
    uint64_t digest; /* a hash of the file's text */
    int64_t images, objects;
    int64_t keypoints; /* the most that an object has */
    /* The names of the labels, which are consecutive texts. */
    int64_t first_class, classes;
    fl_coco_cases bad_images;   /* images that have a problem */
    fl_coco_cases strays;       /* annotations that name none of the images */
    fl_coco_cases maskless;     /* annotations without a segmentation, if masks are wanted */
    uint16_t has_text_ids;      /* some image's id is not a whole number */
    uint16_t has_sparse_labels; /* the categories' ids cannot index a list of classes */
    uint16_t has_masks;         /* masks are wanted, and some object has one */
    uint16_t is_from_label_studio;
} fl_coco_summary;

/* Fills an empty vector, which the caller must free even on failure. Errors do not name the file.
 */
FL_CHECKED fl_status fl_coco_index_build(fl_storage *storage, fl_object file,
                                         fl_coco_contents contents, fl_vector *index,
                                         fl_error *error);

/* A view of an index, whose bytes may have any alignment. */
typedef struct fl_coco_index {
    fl_coco_summary summary;
    const uint8_t *pool, *images, *objects;
} fl_coco_index;

/* Returns false if any count or offset in the bytes leads outside them. */
bool fl_coco_index_open(fl_coco_index *index, fl_bytes bytes);
fl_coco_image fl_coco_image_at(const fl_coco_index *index, int64_t image);
fl_coco_object fl_coco_object_at(const fl_coco_index *index, int64_t object);

static inline const char *fl_coco_text(const fl_coco_index *index, int64_t offset) {
    return (const char *)index->pool + offset;
}

enum { FL_COCO_KEYPOINT_SIZE = 3 * sizeof(float) };

static inline fl_bytes fl_coco_outline(const fl_coco_index *index, const fl_coco_object *object) {
    size_t keypoints_size = (size_t)object->keypoints * FL_COCO_KEYPOINT_SIZE;
    return (fl_bytes){index->pool + object->details + keypoints_size, object->outline_size};
}

/* Puts the object's entry before the message, as in "annotations[17] (id 99): ". */
void fl_coco_blame(const fl_coco_object *object, fl_error *error);
