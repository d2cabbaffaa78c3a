/* Opens a YOLO dataset: reads the arguments, lists the images, and finds the classes' names. */
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "sources/folders/image_files.h"
#include "sources/list.h"
#include "sources/yolo/internal.h"

/* Appends the lines of the file at a resolved path. */
static fl_status read_list(fl_storage *storage, const char *path, fl_strings *lines,
                           fl_error *error) {
    fl_buffer *text = NULL;
    fl_status status = fl_storage_read_whole(storage, path, NULL, &text, error);
    if (status == FL_OK)
        status = fl_yolo_parse_list((fl_bytes){text->data, text->size}, lines, error);
    fl_buffer_release(text);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", path);
    return status;
}

/* ---- The images */

/* In a list, a path that begins with "./" is relative to the list's own folder. */
static fl_status add_listed_path(const char *list, const char *line, fl_strings *paths,
                                 fl_error *error) {
    if (strncmp(line, "./", 2) != 0)
        return *line ? fl_strings_add(paths, line, error) : FL_OK;
    const char *slash = memrchr(list, '/', fl_path_length(list));
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s", (int)(slash - list), list, line + 1);
    return fl_strings_add(paths, path, error);
}

static fl_status add_listed_paths(fl_storage *storage, const char *typed, fl_strings *paths,
                                  fl_error *error) {
    char *list;
    FL_TRY(fl_storage_resolve(storage, typed, &list, error));
    fl_strings lines = {0};
    fl_status status = read_list(storage, list, &lines, error);
    fl_names found = fl_strings_view(&lines);
    if (status == FL_OK && found.count == 0)
        status = FL_FAIL(error, FL_ERROR_NOT_FOUND, "%s: it lists no images", list);
    for (size_t i = 0; i < found.count && status == FL_OK; i++)
        status = add_listed_path(list, found.items[i], paths, error);
    fl_strings_free(&lines);
    free(list);
    return status;
}

/* A text file, such as train.txt, stands for the images that it lists. */
static fl_status add_typed_path(fl_storage *storage, const char *typed, fl_strings *paths,
                                fl_error *error) {
    if (fl_has_extension(typed, (fl_names){(const char *[]){"yaml", "yml"}, 2}))
        return FL_REFUSE(error,
                         "%s: YAML is not read; pass the folder or the list that it names as train "
                         "or val, and pass its names as classes",
                         typed);
    return fl_has_extension(typed, (fl_names){(const char *[]){"txt"}, 1})
               ? add_listed_paths(storage, typed, paths, error)
               : fl_strings_add(paths, typed, error);
}

static fl_status list_images(fl_listing *images, fl_names typed, fl_error *error) {
    fl_strings paths = {0};
    fl_status status = FL_OK;
    for (size_t i = 0; i < typed.count && status == FL_OK; i++)
        status = add_typed_path(images->storage, typed.items[i], &paths, error);
    fl_file_kind kind = fl_image_files;
    kind.has_no_classes = true;
    if (status == FL_OK)
        status = fl_listing_build(images, fl_strings_view(&paths), &kind, (fl_names){0}, error);
    fl_strings_free(&paths);
    return status;
}

/* Returns true if a part of the path is `split`, perhaps with a year, as in train2017. */
static bool is_in_split(const char *path, const char *split) {
    for (const char *at = strstr(path, split); at; at = strstr(at + 1, split)) {
        const char *end = at + strlen(split);
        end += strspn(end, "0123456789");
        if ((at == path || at[-1] == '/') && (*end == '/' || *end == '\0'))
            return true;
    }
    return false;
}

/* Returns the first folder of a split that lies below a folder which the user named, or NULL. */
static const char *find_split(const fl_listing *images, const char *split) {
    for (int64_t i = 0; i < fl_listing_folder_count(images); i++)
        if (is_in_split(fl_listing_text(images, fl_listing_folder(images, i)->relative), split))
            return fl_listing_folder_path(images, i);
    return NULL;
}

static void warn_of_merged_splits(const fl_listing *images) {
    static const char *const held_out[] = {"val", "valid", "validation", "test"};
    const char *train = find_split(images, "train"), *other = NULL;
    for (size_t i = 0; train && !other && i < FL_COUNT(held_out); i++)
        other = find_split(images, held_out[i]);
    if (other)
        fl_warn("%s and %s look like different splits, and are read as one dataset; pass one of "
                "them or, to merge them, a list of both",
                train, other);
}

/* ---- The labels */

static fl_status find_labels(fl_yolo_source *self, const char *annotations, fl_error *error) {
    if (!annotations)
        return fl_yolo_find_labels(&self->labels, &self->images, NULL, error);
    char *folder;
    FL_TRY(fl_storage_resolve(self->images.storage, annotations, &folder, error));
    fl_strings pins = {0};
    fl_status status = fl_storage_pin(self->images.storage, &folder, &pins, error);
    if (status == FL_OK)
        status = fl_yolo_find_labels(&self->labels, &self->images, folder, error);
    else
        fl_error_prefix(error, "%s", folder);
    fl_strings_free(&pins);
    free(folder);
    return status;
}

/* LabelImg writes classes.txt among the label files, and Label Studio writes it beside the folder
 * "labels". The search goes up from the first label file to the higher of that place and the
 * folder that the user named. */
static fl_status find_classes(const fl_listing *images, fl_listing *labels, fl_error *error) {
    const char *folder = fl_listing_folder_path(labels, 0);
    const char *named = fl_yolo_find_folder(folder, "labels");
    size_t below = strlen(fl_listing_text(images, fl_listing_folder(images, 0)->relative));
    int64_t shortest = (int64_t)(strlen(folder) - below) - (below > 0);
    if (named)
        shortest = fl_min(shortest, named - folder - 1);
    for (int64_t length = (int64_t)strlen(folder); length >= shortest; length--) {
        if (folder[length] != '/' && folder[length] != '\0')
            continue;
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/classes.txt", (int)length, folder);
        fl_status status = read_list(labels->storage, path, &labels->classes, error);
        /* A bucket may refuse a key that it does not have. */
        if (status != FL_ERROR_NOT_FOUND && status != FL_ERROR_PERMISSION)
            return status;
    }
    return FL_OK;
}

/* What some label files have in common. */
typedef struct sample {
    int64_t objects;
    size_t numbers; /* in each object's polygon */
    bool is_uniform;
} sample;

static fl_status add_to_sample(const fl_listing *labels, int64_t row, sample *seen,
                               fl_error *error) {
    enum { ROTATED_BOX_NUMBERS = 8 };
    char path[PATH_MAX];
    fl_object object = fl_listing_object(labels, row, path);
    fl_buffer *text;
    FL_TRY(fl_storage_read_buffer(labels->storage, object, 0, object.size, &text, error));
    fl_yolo_file file = {0};
    fl_status status =
        fl_yolo_parse((fl_bytes){text->data, text->size}, &(fl_yolo_rules){0}, &file, error);
    for (int64_t i = 0; i < fl_yolo_count(&file); i++) {
        size_t numbers = fl_yolo_object_at(&file, i)->number_count;
        seen->is_uniform &=
            numbers > ROTATED_BOX_NUMBERS && (seen->objects++ == 0 || numbers == seen->numbers);
        seen->numbers = numbers;
    }
    fl_yolo_file_free(&file);
    fl_buffer_release(text);
    return status;
}

/* Keypoints can be read as a polygon, which gives a wrong box. Real polygons differ in length, so
 * the first few files tell the two apart. A file that cannot be read is left to its row. */
static void warn_of_keypoints(const fl_listing *labels) {
    enum { FILES = 8, LEAST_OBJECTS = 3, LARGEST_FILE = 1 << 20 };
    sample seen = {.is_uniform = true};
    for (int64_t row = 0, files = 0;
         row < fl_listing_rows(labels) && files < FILES && seen.is_uniform; row++) {
        int64_t size = fl_listing_file(labels, row)->size;
        if (size > 0 && size <= LARGEST_FILE) {
            seen.is_uniform &= add_to_sample(labels, row, &seen, NULL) == FL_OK;
            files++;
        }
    }
    if (seen.is_uniform && seen.objects >= LEAST_OBJECTS)
        fl_warn("%s: the first files have %zu numbers on every line, and are read as polygons; if "
                "they hold a box and its keypoints, pass keypoints=",
                fl_listing_folder_path(labels, 0), seen.numbers + 1);
}

/* ---- The source */

static fl_status read_options(fl_yolo_source *self, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {
        .expected = "the number of keypoints in an object, or a kpt_shape such as (17, 3)",
        .counts = FL_OPTIONAL | FL_COUNT_OF(1) | FL_COUNT_OF(2),
        .low = 1,
        .high = FL_YOLO_MOST_KEYPOINTS,
        .whole = true};
    fl_numbers shape = {0};
    FL_TRY(fl_argument_numbers(arguments, "keypoints", &rule, &shape, error));
    if (shape.count == 2 && shape.values[1] != 2 && shape.values[1] != 3)
        return FL_REFUSE(error, "a keypoint has 2 or 3 numbers, not %g", shape.values[1]);
    self->rules.keypoints = shape.count > 0 ? (int64_t)shape.values[0] : 0;
    self->rules.keypoint_size = shape.count > 1 ? (int64_t)shape.values[1] : 0;
    FL_TRY(fl_argument_flag(arguments, "masks", &self->has_masks, error));
    if (self->has_masks && self->rules.keypoints > 0)
        return FL_REFUSE(error, "YOLO's lines have keypoints or polygons, so keypoints and masks "
                                "cannot both be read");
    return FL_OK;
}

static fl_status open_source(fl_yolo_source *self, fl_names paths, fl_arguments *arguments,
                             fl_storage *storage, fl_error *error) {
    const char *annotations = NULL;
    fl_names classes = {0};
    FL_TRY(fl_argument_text(arguments, "annotations", &annotations, error));
    FL_TRY(fl_argument_list(arguments, "classes", &classes, error));
    FL_TRY(read_options(self, arguments, error));
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));
    FL_TRY(fl_storage_choose(storage, &self->images.storage, error));
    FL_TRY(list_images(&self->images, paths, error));
    FL_TRY(find_labels(self, annotations, error));
    FL_TRY(classes.items ? fl_strings_add_all(&self->labels.classes, classes, error)
                         : find_classes(&self->images, &self->labels, error));
    warn_of_merged_splits(&self->images);
    if (self->rules.keypoints == 0)
        warn_of_keypoints(&self->labels);
    return fl_yolo_describe(self, error);
}

fl_status fl_yolo_open(fl_names paths, fl_arguments *arguments, const fl_open_context *context,
                       fl_source **out, fl_error *error) {
    fl_yolo_source *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base.class = &fl_yolo_class;
    return fl_source_publish(&self->base,
                             open_source(self, paths, arguments, context->storage, error), out);
}
