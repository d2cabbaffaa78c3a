/* Writes rows from the index. Coordinates are given in the upright image, because that is what the
 * image steps decode. */
#include <math.h>
#include <stdlib.h>

#include "sources/coco/internal.h"

typedef struct row_writer {
    const fl_coco_source *source;
    const fl_coco_index *index;
    fl_column *columns[FL_COCO_COLUMNS]; /* NULL where a column is not wanted */
    fl_vector outlines;

    /* ---- The current row */
    int64_t row, slot;
    fl_coco_image image;
    fl_coco_placement placement;
} row_writer;

static fl_coco_object object_at(const row_writer *self, int64_t number) {
    return fl_coco_object_at(self->index, self->image.first_object + number);
}

static fl_status write_text(const row_writer *self, fl_coco_column column, const char *text,
                            fl_error *error) {
    fl_array value = {.dtype = FL_TEXT, .data = (void *)text, .size = strlen(text)};
    return fl_column_set(self->columns[column], self->slot, &value, error);
}

static fl_status write_id(const row_writer *self, fl_error *error) {
    const char *id = fl_coco_text(self->index, self->image.id);
    if (self->source->has_text_ids)
        return write_text(self, FL_COCO_IMAGE_ID, id, error);
    *(int64_t *)fl_column_slot(self->columns[FL_COCO_IMAGE_ID], self->slot) =
        *id ? strtoll(id, NULL, 10) : -1;
    return FL_OK;
}

static fl_status write_path(const row_writer *self, fl_error *error) {
    char path[PATH_MAX];
    fl_listing_path(&self->source->images, self->row, path, sizeof path);
    return write_text(self, FL_COCO_PATH, path, error);
}

/* ---- Objects */

/* Makes room for an entry for each object. The column's type gives the other lengths. */
static fl_status reserve(const row_writer *self, fl_coco_column column, void **data,
                         fl_error *error) {
    fl_type type = self->columns[column]->type;
    type.shape[0] = self->image.objects;
    return fl_column_reserve(self->columns[column], self->slot, type.shape, data, error);
}

static fl_status write_numbers(const row_writer *self, fl_coco_column column, fl_error *error) {
    int64_t *numbers;
    FL_TRY(reserve(self, column, (void **)&numbers, error));
    for (int64_t i = 0; i < self->image.objects; i++)
        numbers[i] =
            column == FL_COCO_LABELS ? object_at(self, i).label : object_at(self, i).is_crowd;
    return FL_OK;
}

static fl_status write_boxes(const row_writer *self, fl_error *error) {
    float *box;
    FL_TRY(reserve(self, FL_COCO_BOXES, (void **)&box, error));
    for (int64_t i = 0; i < self->image.objects; i++, box += 4) {
        fl_coco_object object = object_at(self, i);
        double corners[4];
        for (int j = 0; j < 4; j++)
            corners[j] = object.box[j] * (object.has_polygons ? self->placement.stretch[j % 2] : 1);
        fl_sheet_turn(self->placement.sheet, corners);
        fl_sheet_turn(self->placement.sheet, corners + 2);
        for (int j = 0; j < 2; j++) {
            box[j] = (float)fmin(corners[j], corners[j + 2]);
            box[j + 2] = (float)fmax(corners[j], corners[j + 2]);
        }
    }
    return FL_OK;
}

/* A keypoint names a pixel, so it is the pixel's middle that is turned. A keypoint that has not
 * been labelled stays where it is. */
static void turn_keypoint(fl_sheet sheet, float keypoint[3]) {
    if (sheet.orientation == 1 || keypoint[2] == 0)
        return;
    double middle[2] = {keypoint[0] + 0.5, keypoint[1] + 0.5};
    fl_sheet_turn(sheet, middle);
    keypoint[0] = (float)(middle[0] - 0.5);
    keypoint[1] = (float)(middle[1] - 0.5);
}

static fl_status write_keypoints(const row_writer *self, fl_error *error) {
    float *keypoints;
    FL_TRY(reserve(self, FL_COCO_KEYPOINTS, (void **)&keypoints, error));
    size_t most = (size_t)self->source->keypoints;
    for (int64_t i = 0; i < self->image.objects; i++, keypoints += 3 * most) {
        fl_coco_object object = object_at(self, i);
        memset(keypoints, 0, most * FL_COCO_KEYPOINT_SIZE);
        memcpy(keypoints, self->index->pool + object.details,
               (size_t)object.keypoints * FL_COCO_KEYPOINT_SIZE);
        for (size_t j = 0; j < object.keypoints; j++)
            turn_keypoint(self->placement.sheet, keypoints + 3 * j);
    }
    return FL_OK;
}

static void add_outline(row_writer *self, fl_bytes outline) {
    fl_vector *out = &self->outlines;
    size_t begun = fl_outline_begin(out);
    const double *stretch = self->placement.stretch;
    for (fl_outline_part part; fl_outline_next_part(&outline, &part);) {
        fl_outline_add_part(out, part.kind, part.words, part.count);
        if (part.kind != FL_POLYGON || stretch[0] == 1 || out->failed)
            continue;
        float *vertices = (float *)((char *)out->data + out->size) - part.count;
        for (int64_t i = 0; i < part.count; i++)
            vertices[i] = (float)(vertices[i] * stretch[i % 2]);
    }
    fl_outline_end(out, begun);
}

static fl_status write_outlines(row_writer *self, fl_error *error) {
    fl_sheet sheet = self->placement.sheet;
    if (sheet.width == 0)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the image with the id %s has no width and height, which its masks need, "
                       "and its file cannot be decoded",
                       fl_coco_text(self->index, self->image.id));
    fl_outlines_begin(&self->outlines, sheet, self->image.objects);
    for (int64_t i = 0; i < self->image.objects; i++) {
        fl_coco_object object = object_at(self, i);
        fl_bytes outline = fl_coco_outline(self->index, &object);
        if (fl_outline_check(outline, sheet, error) != FL_OK) {
            fl_coco_blame(&object, error);
            return FL_ERROR_DATA;
        }
        add_outline(self, outline);
    }
    return fl_outlines_store(&self->outlines, self->columns[FL_COCO_MASKS], self->slot, error);
}

/* ---- Rows */

static bool wants_coordinates(const row_writer *self) {
    return self->columns[FL_COCO_BOXES] || self->columns[FL_COCO_KEYPOINTS] ||
           self->columns[FL_COCO_MASKS];
}

static fl_status write_coordinates(row_writer *self, const fl_buffer *file, fl_error *error) {
    fl_status status = fl_coco_place(self->source, &self->image, file, &self->placement, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "the image with the id %s",
                        fl_coco_text(self->index, self->image.id));
        return status;
    }
    if (self->columns[FL_COCO_BOXES])
        FL_TRY(write_boxes(self, error));
    if (self->columns[FL_COCO_KEYPOINTS])
        FL_TRY(write_keypoints(self, error));
    return self->columns[FL_COCO_MASKS] ? write_outlines(self, error) : FL_OK;
}

/* Puts the name of the annotations' file before a message about their contents. */
static fl_status blame_annotations(const row_writer *self, fl_status status, fl_error *error) {
    return status == FL_ERROR_DATA ? fl_files_blame(&self->source->file, 0, status, error) : status;
}

static fl_status write_annotations(row_writer *self, fl_error *error) {
    fl_column *const *columns = self->columns;
    bool is_wanted = wants_coordinates(self) || columns[FL_COCO_LABELS] || columns[FL_COCO_ISCROWD];
    if (is_wanted && self->image.problem)
        return FL_FAIL(error, FL_ERROR_DATA, "%s", fl_coco_text(self->index, self->image.problem));
    if (columns[FL_COCO_LABELS])
        FL_TRY(write_numbers(self, FL_COCO_LABELS, error));
    return columns[FL_COCO_ISCROWD] ? write_numbers(self, FL_COCO_ISCROWD, error) : FL_OK;
}

static fl_status write_row(row_writer *self, const fl_source_work *work, fl_error *error) {
    fl_column *const *columns = self->columns;
    if (columns[FL_COCO_IMAGE_ID])
        FL_TRY(write_id(self, error));
    if (columns[FL_COCO_PATH])
        FL_TRY(write_path(self, error));
    FL_TRY(blame_annotations(self, write_annotations(self, error), error));
    if (!columns[FL_COCO_IMAGE] && !wants_coordinates(self))
        return FL_OK;
    fl_buffer *file = work->bytes[work->done];
    if (!file)
        return FL_FAIL(error, FL_ERROR_NOT_FOUND, "the image's file is missing or empty");
    if (columns[FL_COCO_IMAGE])
        fl_column_share(columns[FL_COCO_IMAGE], self->slot, file, file->data, file->size);
    if (!wants_coordinates(self))
        return FL_OK;
    return blame_annotations(self, write_coordinates(self, file, error), error);
}

fl_status fl_coco_decode(const fl_source *base, fl_source_work *work, fl_error *error) {
    const fl_coco_source *source = (const fl_coco_source *)base;
    row_writer self = {.source = source, .index = &source->annotations->index};
    for (int i = 0; i < fl_schema_count(&base->schema); i++)
        self.columns[source->columns[i]] = work->columns[i];
    fl_status status = FL_OK;
    for (; work->done < work->count; work->done++) {
        self.row = work->rows[work->done];
        self.slot = work->slots[work->done];
        self.image = fl_coco_image_at(self.index, self.row);
        if ((status = write_row(&self, work, error)) != FL_OK)
            break;
    }
    fl_vector_free(&self.outlines);
    return status;
}
