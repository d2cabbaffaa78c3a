/* Reads the rows of a YOLO dataset, and saves and loads the source.
 *
 * A label file gives shares of the upright image's size, so pixels need the image's header too. The
 * columns therefore share one read of each of the row's two files. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "formats/outlines/outlines.h"
#include "image/codecs/codec.h"
#include "sources/list.h"
#include "sources/yolo/internal.h"

/* The first two columns are the listing's. The last has keypoints or masks, and is optional. */
enum { IMAGE_COLUMN, PATH_COLUMN, BOXES_COLUMN, LABELS_COLUMN, POINTS_COLUMN };
enum { IMAGE_PIECE = IMAGE_COLUMN, LABELS_PIECE, PIECE_COUNT };

static const fl_yolo_source *yolo_of(const fl_source *source) {
    return (const fl_yolo_source *)source;
}

static bool has_points(const fl_yolo_source *self) {
    return self->rules.keypoints > 0 || self->has_masks;
}

static fl_status add_columns(const fl_yolo_source *self, fl_schema *schema, fl_error *error) {
    fl_type boxes = {.dtype = FL_FLOAT32, .ndim = 2, .shape = {FL_UNEVEN, 4}};
    fl_type labels = {.dtype = FL_INT64, .ndim = 1, .shape = {FL_UNEVEN}};
    fl_type keypoints = {
        .dtype = FL_FLOAT32, .ndim = 3, .shape = {FL_UNEVEN, self->rules.keypoints, 3}};
    FL_TRY(fl_schema_add(schema, "boxes", &boxes, error));
    FL_TRY(fl_schema_add(schema, "labels", &labels, error));
    if (self->rules.keypoints > 0)
        FL_TRY(fl_schema_add(schema, "keypoints", &keypoints, error));
    if (self->has_masks)
        FL_TRY(fl_schema_add(schema, "masks", &FL_OUTLINES_TYPE, error));
    return FL_OK;
}

fl_status fl_yolo_describe(fl_yolo_source *self, fl_error *error) {
    fl_source *source = &self->base;
    fl_names classes = fl_strings_view(&self->labels.classes);
    FL_TRY(fl_listing_describe(&self->images, "image", source, error));
    FL_TRY(fl_strings_add_all(&source->classes, classes, error));
    self->rules.classes = (int64_t)classes.count;
    source->sidecars = &self->labels;
    source->is_remote |= fl_listing_is_remote(&self->labels);
    for (int64_t row = 0; row < source->rows; row++)
        source->identity =
            fl_hash(source->identity, (uint64_t)fl_listing_file(&self->labels, row)->size);
    return add_columns(self, &source->schema, error);
}

/* ---- Naming a row's bytes. An object's number is made from its row and its piece. */

static bool is_read(const fl_source *source, int column) { return column != PATH_COLUMN; }

/* The first wanted column brings the pieces for all the columns after it. Counting the labels is a
 * common task, and can do without the images. */
static fl_span pieces_of(const fl_source *source, int column) {
    bool needs_image = column != LABELS_COLUMN || has_points(yolo_of(source));
    return needs_image ? (fl_span){IMAGE_PIECE, PIECE_COUNT} : (fl_span){LABELS_PIECE, 1};
}

static const fl_listing *listing_of(const fl_source *source, int64_t piece) {
    return piece == IMAGE_PIECE ? &yolo_of(source)->images : &yolo_of(source)->labels;
}

static fl_range plan_piece(const fl_source *source, int piece, int64_t row, bool scattered) {
    int64_t size = fl_listing_file(listing_of(source, piece), row)->size;
    bool is_background = piece == LABELS_PIECE && size == 0;
    return (fl_range){.object = is_background ? FL_NO_OBJECT : row * PIECE_COUNT + piece,
                      .length = size,
                      .block = FL_UNSHARED,
                      .is_sidecar = piece == LABELS_PIECE};
}

static fl_object locate_piece(const fl_source *source, int64_t object, char path[PATH_MAX]) {
    return fl_listing_object(listing_of(source, object % PIECE_COUNT), object / PIECE_COUNT, path);
}

static void describe_row(const fl_source *source, int64_t row, char *text, size_t size) {
    fl_listing_path(&yolo_of(source)->images, row, text, size);
}

/* ---- Decoding */

/* One row's objects, on their way to a slot. */
typedef struct scene {
    fl_yolo_file file;
    int64_t sides[2]; /* the width and the height of the upright image */
    int64_t slot;
} scene;

static fl_status write_labels(const scene *row, fl_column *column, fl_error *error) {
    int64_t count = fl_yolo_count(&row->file);
    void *data;
    FL_TRY(fl_column_reserve(column, row->slot, &count, &data, error));
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)data)[i] = fl_yolo_object_at(&row->file, i)->label;
    return FL_OK;
}

static fl_status write_boxes(const scene *row, fl_column *column, fl_error *error) {
    int64_t count = fl_yolo_count(&row->file);
    void *data;
    FL_TRY(fl_column_reserve(column, row->slot, (int64_t[]){count, 4}, &data, error));
    for (int64_t i = 0; i < count * 4; i++)
        ((float *)data)[i] =
            (float)(fl_yolo_object_at(&row->file, i / 4)->box[i % 4] * (double)row->sides[i % 2]);
    return FL_OK;
}

static fl_status write_keypoints(const scene *row, int64_t keypoints, fl_column *column,
                                 fl_error *error) {
    int64_t count = fl_yolo_count(&row->file);
    void *data;
    FL_TRY(fl_column_reserve(column, row->slot, (int64_t[]){count, keypoints, 3}, &data, error));
    const double *numbers = row->file.numbers.data;
    double scales[] = {(double)row->sides[0], (double)row->sides[1], 1};
    for (int64_t i = 0; i < count * keypoints * 3; i++)
        ((float *)data)[i] = (float)(numbers[i] * scales[i % 3]);
    return FL_OK;
}

static fl_status write_outlines(const scene *row, fl_column *column, fl_error *error) {
    size_t count = FL_VECTOR_COUNT(&row->file.numbers, double);
    float *pixels = malloc((count + 1) * sizeof *pixels);
    if (!pixels)
        return FL_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        pixels[i] =
            (float)(((const double *)row->file.numbers.data)[i] * (double)row->sides[i % 2]);
    fl_vector value = {0};
    fl_sheet sheet = {(int32_t)row->sides[0], (int32_t)row->sides[1], .orientation = 1};
    fl_outlines_begin(&value, sheet, fl_yolo_count(&row->file));
    for (int64_t i = 0; i < fl_yolo_count(&row->file); i++) {
        const fl_yolo_object *object = fl_yolo_object_at(&row->file, i);
        size_t begun = fl_outline_begin(&value);
        fl_outline_add_part(&value, FL_POLYGON, pixels + object->first_number,
                            (int64_t)object->number_count);
        fl_outline_end(&value, begun);
    }
    fl_status status = fl_outlines_store(&value, column, row->slot, error);
    fl_vector_free(&value);
    free(pixels);
    return status;
}

static fl_status measure_image(const fl_buffer *bytes, scene *row, fl_error *error) {
    fl_image image;
    FL_TRY(fl_image_open(&image, bytes->data, bytes->size, error));
    bool is_transposed = image.orientation >= 5;
    row->sides[is_transposed] = image.width;
    row->sides[!is_transposed] = image.height;
    return FL_OK;
}

static fl_status write_objects(const fl_yolo_source *self, scene *row, fl_buffer *const *bytes,
                               fl_column *const *columns, fl_error *error) {
    fl_column *points = has_points(self) ? columns[POINTS_COLUMN] : NULL;
    if (columns[BOXES_COLUMN] || points)
        FL_TRY(measure_image(bytes[IMAGE_PIECE], row, error));
    if (columns[BOXES_COLUMN])
        FL_TRY(write_boxes(row, columns[BOXES_COLUMN], error));
    if (columns[LABELS_COLUMN])
        FL_TRY(write_labels(row, columns[LABELS_COLUMN], error));
    if (points)
        FL_TRY(self->has_masks ? write_outlines(row, points, error)
                               : write_keypoints(row, self->rules.keypoints, points, error));
    return FL_OK;
}

static fl_status parse_labels(const fl_yolo_source *self, int64_t row, const fl_buffer *text,
                              bool wants_masks, fl_yolo_file *out, fl_error *error) {
    fl_yolo_rules rules = self->rules;
    rules.needs_polygons = wants_masks;
    fl_status status =
        text ? fl_yolo_parse((fl_bytes){text->data, text->size}, &rules, out, error) : FL_OK;
    if (status != FL_OK) {
        char path[PATH_MAX];
        fl_error_prefix(error, "%s", fl_listing_object(&self->labels, row, path).path);
    }
    return status;
}

/* Returns the first column from `start` on that is wanted and is read, or -1. */
static int first_read(const fl_source *source, const fl_source_work *work, int start) {
    for (int column = start; column < fl_schema_count(&source->schema); column++)
        if (work->columns[column] && is_read(source, column))
            return column;
    return -1;
}

/* `bytes` is indexed by piece. */
static fl_status decode_row(const fl_source *source, const fl_source_work *work,
                            fl_buffer *const *bytes, fl_error *error) {
    const fl_yolo_source *self = yolo_of(source);
    int64_t number = work->rows[work->done];
    scene row = {.slot = work->slots[work->done]};
    fl_source_work listed = {.slots = &row.slot, .bytes = bytes, .columns = work->columns};
    FL_TRY(fl_listing_decode(&self->images, number, &listed, error));
    if (first_read(source, work, BOXES_COLUMN) < 0)
        return FL_OK;
    bool wants_masks = self->has_masks && work->columns[POINTS_COLUMN];
    fl_status status =
        parse_labels(self, number, bytes[LABELS_PIECE], wants_masks, &row.file, error);
    if (status == FL_OK)
        status = write_objects(self, &row, bytes, work->columns, error);
    fl_yolo_file_free(&row.file);
    return status;
}

static fl_status decode_rows(const fl_source *source, fl_source_work *work, fl_error *error) {
    int column = first_read(source, work, IMAGE_COLUMN);
    fl_span pieces = column < 0 ? (fl_span){0} : pieces_of(source, column);
    for (; work->done < work->count; work->done++) {
        fl_buffer *bytes[PIECE_COUNT] = {0};
        for (int64_t i = 0; i < pieces.length; i++)
            bytes[pieces.start + i] = work->bytes[work->done * pieces.length + i];
        FL_TRY(decode_row(source, work, bytes, error));
    }
    return FL_OK;
}

/* ---- Saving and freeing */

static void save(const fl_source *source, fl_vector *out) {
    const fl_yolo_source *self = yolo_of(source);
    fl_listing_save(&self->images, out);
    fl_listing_save(&self->labels, out);
    fl_write_small(out, self->rules.keypoints);
    fl_write_small(out, self->rules.keypoint_size);
    fl_write_small(out, self->has_masks);
}

static fl_status load_source(fl_yolo_source *self, fl_reader *in, fl_error *error) {
    FL_TRY(fl_listing_load(&self->images, in, error));
    FL_TRY(fl_listing_load(&self->labels, in, error));
    self->rules.keypoints = fl_read_small(in, FL_YOLO_MOST_KEYPOINTS);
    self->rules.keypoint_size = fl_read_small(in, 3);
    self->has_masks = fl_read_small(in, self->rules.keypoints == 0);
    in->failed |= self->rules.keypoint_size == 1 ||
                  fl_strings_view(&self->images.classes).count > 0 ||
                  fl_listing_rows(&self->images) != fl_listing_rows(&self->labels);
    FL_TRY(fl_reader_check(in, error));
    return fl_yolo_describe(self, error);
}

static fl_status load(fl_reader *in, fl_source **out, fl_error *error) {
    fl_yolo_source *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base.class = &fl_yolo_class;
    return fl_source_publish(&self->base, load_source(self, in, error), out);
}

static void destroy(fl_source *source) {
    fl_listing_free(&((fl_yolo_source *)source)->images);
    fl_listing_free(&((fl_yolo_source *)source)->labels);
}

static const fl_column_role roles[] = {{"image", FL_ROLE_IMAGE},         {"boxes", FL_ROLE_BOXES},
                                       {"keypoints", FL_ROLE_KEYPOINTS}, {"masks", FL_ROLE_MASKS},
                                       {"labels", FL_ROLE_LABELS},       {NULL, FL_NO_ROLE}};

const fl_source_class fl_yolo_class = {
    .name = "yolo",
    .roles = roles,
    .open = fl_yolo_open,
    .is_read = is_read,
    .pieces = pieces_of,
    .columns_share_range = true,
    .plan = plan_piece,
    .locate = locate_piece,
    .decode = decode_rows,
    .locate_value = fl_locate_planned_value,
    .describe = describe_row,
    .save = save,
    .load = load,
    .destroy = destroy,
};
