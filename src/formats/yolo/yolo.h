/* Parses the text files of a YOLO dataset. A label file has a line for each object in one image:
 *
 *     CLASS X Y WIDTH HEIGHT            a box, with its centre at X and Y
 *     CLASS X1 Y1 X2 Y2 X3 Y3 ...       a polygon
 *     CLASS X Y WIDTH HEIGHT POINT...   a box and its keypoints, each X Y or X Y VISIBILITY
 *
 * Every coordinate is a share of the image's width or height. A line does not say which form it
 * has, and some lines of keypoints look exactly like polygons. The caller therefore says whether
 * there are keypoints. Time and memory grow in proportion to the text. */
#pragma once

#include "base/bytes.h"
#include "base/text.h"

typedef struct fl_yolo_rules {
    int64_t classes;       /* the number of classes, or 0 if any class is allowed */
    int64_t keypoints;     /* the number of keypoints on every line, or 0 if they are not wanted */
    int64_t keypoint_size; /* the numbers in a keypoint: 2, 3, or 0 to allow either */
    bool needs_polygons;
} fl_yolo_rules;

typedef struct fl_yolo_object {
    int64_t label;
    double box[4]; /* x1, y1, x2 and y2; a polygon has its bounding box */
    /* Where the object's points lie in the file's `numbers`. A corner of a polygon is x and y. If
     * the rules ask for keypoints, each is x, y and a visibility. */
    size_t first_number, number_count;
} fl_yolo_object;

/* Start from a zeroed struct, and free it after a failure too. */
typedef struct fl_yolo_file {
    fl_vector objects; /* of fl_yolo_object */
    fl_vector numbers; /* of double */
} fl_yolo_file;

/* A malformed line is an FL_ERROR_DATA, whose message begins with the line's number. */
FL_CHECKED fl_status fl_yolo_parse(fl_bytes text, const fl_yolo_rules *rules, fl_yolo_file *out,
                                   fl_error *error);
void fl_yolo_file_free(fl_yolo_file *file);

static inline int64_t fl_yolo_count(const fl_yolo_file *file) {
    return (int64_t)FL_VECTOR_COUNT(&file->objects, fl_yolo_object);
}

static inline const fl_yolo_object *fl_yolo_object_at(const fl_yolo_file *file, int64_t index) {
    return (const fl_yolo_object *)file->objects.data + index;
}

/* Parses a list of class names or of paths. Appends each line, without the spaces around it. Blank
 * lines are kept, because they take a class's number, unless they are at the end. */
FL_CHECKED fl_status fl_yolo_parse_list(fl_bytes text, fl_strings *lines, fl_error *error);
