/* The source of read_coco. A row is one of the images that an annotation file lists.
 *
 * A saved source names the annotation file, and does not hold its contents. A loaded source obtains
 * the index again when it is first read, from the cache folder if that has it. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "sources/coco/internal.h"
#include "sources/list.h"

/* A smaller file is parsed in a few milliseconds, so its index is not kept. */
#define SMALLEST_KEPT FL_MIB

static fl_coco_source *coco_of(const fl_source *source) { return (fl_coco_source *)source; }

static const char *annotations_path(const fl_coco_source *self) {
    return fl_files_object(&self->file, 0).path;
}

/* ---- The index */

static void free_annotations(fl_coco_annotations *annotations) {
    if (annotations)
        fl_mapped_index_free(&annotations->bytes);
    free(annotations);
}

/* A source that is being opened has no rows yet, and takes whatever the index has. */
static fl_status open_index(const fl_coco_source *self, fl_bytes bytes, fl_coco_index *out,
                            fl_error *error) {
    if (!fl_coco_index_open(out, bytes))
        return FL_FAIL(error, FL_ERROR_IO,
                       "its index in the cache folder is damaged; run \"feedline cache --clear\"");
    fl_coco_summary summary = out->summary;
    if (self->base.rows == 0 ||
        (summary.digest == self->digest && summary.images == self->base.rows &&
         summary.keypoints == self->keypoints && (summary.has_text_ids != 0) == self->has_text_ids))
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_IO, "it has changed since the dataset was made; read it again");
}

/* The check keeps the index of a changed file from being stored under the old file's key. */
static fl_status build_index(void *context, fl_vector *index, fl_error *error) {
    const fl_coco_source *self = context;
    FL_TRY(fl_coco_index_build(self->file.storage, fl_files_object(&self->file, 0), self->contents,
                               index, error));
    if (self->base.rows == 0)
        return FL_OK;
    return open_index(self, (fl_bytes){index->data, index->size}, &(fl_coco_index){0}, error);
}

static fl_status obtain_index(fl_coco_source *self, fl_mapped_index *out, fl_error *error) {
    fl_object file = fl_files_object(&self->file, 0);
    if (file.size < SMALLEST_KEPT || !fl_version_shows_changes(file.version)) {
        FL_TRY(build_index(self, &out->copy, error));
        out->bytes = (fl_bytes){out->copy.data, out->copy.size};
        return FL_OK;
    }
    fl_cache_key key = fl_files_key(&self->file, 0, FL_COCO_INDEX_FORMAT);
    fl_index_recipe recipe = {.key = fl_cache_key_add(key, &self->contents, sizeof self->contents),
                              .build = build_index,
                              .context = self,
                              .path = file.path};
    return fl_index_map(&recipe, true, out, error);
}

static fl_status warm_up(const fl_source *source, fl_error *error) {
    fl_coco_source *self = coco_of(source);
    if (self->annotations)
        return FL_OK;
    fl_coco_annotations *made = calloc(1, sizeof *made), *none = NULL;
    if (!made)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = obtain_index(self, &made->bytes, error);
    if (status == FL_OK)
        status = open_index(self, made->bytes.bytes, &made->index, error);
    if (status != FL_OK || !atomic_compare_exchange_strong(&self->annotations, &none, made))
        free_annotations(made);
    return fl_files_blame(&self->file, 0, status, error);
}

/* ---- Opening */

static fl_status add_column(fl_coco_source *self, fl_coco_column column, const char *name,
                            fl_type type, fl_error *error) {
    self->columns[fl_schema_count(&self->base.schema)] = column;
    return fl_schema_add(&self->base.schema, name, &type, error);
}

static fl_status add_columns(fl_coco_source *self, fl_error *error) {
    fl_type id = {.dtype = self->has_text_ids ? FL_TEXT : FL_INT64};
    fl_type numbers = {.dtype = FL_INT64, .ndim = 1, .shape = {FL_UNEVEN}};
    fl_type boxes = {.dtype = FL_FLOAT32, .ndim = 2, .shape = {FL_UNEVEN, 4}};
    fl_type keypoints = {.dtype = FL_FLOAT32, .ndim = 3, .shape = {FL_UNEVEN, self->keypoints, 3}};
    FL_TRY(add_column(self, FL_COCO_IMAGE, "image", (fl_type){.dtype = FL_BYTES}, error));
    FL_TRY(add_column(self, FL_COCO_IMAGE_ID, "image_id", id, error));
    FL_TRY(add_column(self, FL_COCO_PATH, "path", (fl_type){.dtype = FL_TEXT}, error));
    FL_TRY(add_column(self, FL_COCO_BOXES, "boxes", boxes, error));
    FL_TRY(add_column(self, FL_COCO_LABELS, "labels", numbers, error));
    if (self->contents.keypoints)
        FL_TRY(add_column(self, FL_COCO_KEYPOINTS, "keypoints", keypoints, error));
    if (self->contents.masks)
        FL_TRY(add_column(self, FL_COCO_MASKS, "masks", FL_OUTLINES_TYPE, error));
    if (self->contents.crowds)
        FL_TRY(add_column(self, FL_COCO_ISCROWD, "iscrowd", numbers, error));
    return FL_OK;
}

/* Fills in the base of a source that has been opened or loaded. Asking for keypoints or masks does
 * not add a row, but it can make a row bad, so every option is part of the identity. */
static fl_status describe_source(fl_coco_source *self, fl_error *error) {
    fl_source *base = &self->base;
    fl_listing_describe_rows(&self->images, base);
    base->identity = fl_hash(fl_hash(base->identity, self->digest), self->exif);
    base->identity = fl_hash_bytes(base->identity, &self->contents, sizeof self->contents);
    return add_columns(self, error);
}

/* The arguments that matter only while a source is being opened. */
typedef struct request {
    const char *annotations;
    /* True to leave out the keypoints or the masks if the file has none, in place of a warning. The
     * feedline command asks for everything in this way. */
    bool if_present;
} request;

static fl_status read_arguments(fl_coco_source *self, fl_arguments *arguments, request *out,
                                fl_error *error) {
    FL_TRY(fl_argument_text(arguments, "annotations", &out->annotations, error));
    FL_TRY(fl_argument_flag(arguments, "if_present", &out->if_present, error));
    FL_TRY(fl_argument_flag(arguments, "keypoints", &self->contents.keypoints, error));
    FL_TRY(fl_argument_flag(arguments, "masks", &self->contents.masks, error));
    FL_TRY(fl_argument_flag(arguments, "crowds", &self->contents.crowds, error));
    bool is_exif_given = fl_argument_is_given(arguments, "exif"), is_applied = false;
    FL_TRY(fl_argument_flag(arguments, "exif", &is_applied, error));
    if (is_exif_given)
        self->exif = is_applied ? FL_EXIF_APPLIED : FL_EXIF_IGNORED;
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));
    return out->annotations ? FL_OK : FL_REFUSE(error, "annotations must name a COCO JSON file");
}

static bool is_json(const char *name) {
    return fl_has_extension(name, (fl_names){(const char *const[]){"json"}, 1});
}

static fl_status find_annotations(fl_coco_source *self, const char *typed, fl_error *error) {
    static const fl_file_format format = {"JSON files", is_json};
    FL_TRY(fl_files_find(&self->file, (fl_names){&typed, 1}, &format, self->images.storage, error));
    if (fl_files_count(&self->file) == 1)
        return FL_OK;
    return FL_REFUSE(error, "annotations must name one file, such as %s, but %s has %lld",
                     annotations_path(self), typed, (long long)fl_files_count(&self->file));
}

static void warn_of(const fl_coco_source *self, fl_coco_cases cases, const char *what) {
    if (cases.count > 0)
        fl_warn("%s: %s (%lld in all), such as %s", annotations_path(self), what,
                (long long)cases.count, fl_coco_text(&self->annotations->index, cases.example));
}

static void warn_of_faults(const fl_coco_source *self, const fl_coco_summary *summary) {
    const char *path = annotations_path(self);
    warn_of(self, summary->bad_images, "images with a malformed entry will be bad rows");
    warn_of(self, summary->strays, "annotations that belong to no image were left out");
    if (self->contents.masks && summary->has_masks)
        warn_of(self, summary->maskless, "objects without a segmentation will have empty masks");
    else if (self->contents.masks && summary->objects > 0)
        fl_warn("%s: it has no segmentations, so every mask will be empty", path);
    if (self->contents.keypoints && summary->objects > 0 && summary->keypoints == 0)
        fl_warn("%s: it has no keypoints; COCO keeps them in person_keypoints_*.json", path);
    if (summary->has_sparse_labels)
        fl_warn("%s: its category ids are negative or too large to index a list, so the dataset "
                "has no classes",
                path);
}

static fl_status take_summary(fl_coco_source *self, const fl_coco_index *index, fl_error *error) {
    self->digest = index->summary.digest;
    self->keypoints = index->summary.keypoints;
    self->has_text_ids = index->summary.has_text_ids;
    const char *name = fl_coco_text(index, index->summary.first_class);
    for (int64_t i = 0; i < index->summary.classes; i++, name += strlen(name) + 1)
        FL_TRY(fl_strings_add(&self->base.classes, name, error));
    return FL_OK;
}

static fl_status open_files(fl_coco_source *self, const char *root, const request *request,
                            fl_error *error) {
    FL_TRY(find_annotations(self, request->annotations, error));
    FL_TRY(warm_up(&self->base, error));
    const fl_coco_index *index = &self->annotations->index;
    FL_TRY(take_summary(self, index, error));
    if (request->if_present) {
        self->contents.keypoints &= index->summary.keypoints > 0;
        self->contents.masks &= index->summary.has_masks != 0;
    }
    warn_of_faults(self, &index->summary);
    FL_TRY(fl_coco_find_images(&self->images, root, index, error));
    fl_mapped_index_rest(&self->annotations->bytes);
    return describe_source(self, error);
}

static fl_status open_coco(fl_names paths, fl_arguments *arguments, const fl_open_context *context,
                           fl_source **out, fl_error *error) {
    fl_coco_source *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base.class = &fl_coco_class;
    request request = {0};
    char *root = NULL;
    fl_status status = read_arguments(self, arguments, &request, error);
    if (status == FL_OK)
        status = fl_storage_choose(context->storage, &self->images.storage, error);
    if (status == FL_OK)
        status = fl_coco_find_root(self->images.storage, paths, &root, error);
    if (status == FL_OK)
        status = open_files(self, root, &request, error);
    free(root);
    return fl_source_publish(&self->base, status, out);
}

/* ---- Saving and freeing */

static void save(const fl_source *source, fl_vector *out) {
    const fl_coco_source *self = coco_of(source);
    fl_files_save(&self->file, out);
    fl_listing_save(&self->images, out);
    fl_write_names(out, fl_strings_view(&source->classes));
    fl_write_small(out, self->contents.keypoints);
    fl_write_small(out, self->contents.masks);
    fl_write_small(out, self->contents.crowds);
    fl_write_small(out, self->exif);
    fl_write_number(out, (int64_t)self->digest);
    fl_write_small(out, self->keypoints);
    fl_write_small(out, self->has_text_ids);
}

static fl_status read_saved(fl_coco_source *self, fl_reader *in, fl_error *error) {
    FL_TRY(fl_files_load(&self->file, in, error));
    FL_TRY(fl_listing_load(&self->images, in, error));
    FL_TRY(fl_read_names(in, &self->base.classes, error));
    self->contents.keypoints = fl_read_small(in, true);
    self->contents.masks = fl_read_small(in, true);
    self->contents.crowds = fl_read_small(in, true);
    self->exif = (fl_coco_exif)fl_read_small(in, FL_EXIF_IGNORED);
    self->digest = (uint64_t)fl_read_number(in);
    self->keypoints = fl_read_small(in, UINT32_MAX);
    self->has_text_ids = fl_read_small(in, true);
    in->failed |= fl_listing_rows(&self->images) == 0;
    FL_TRY(fl_reader_check(in, error));
    return describe_source(self, error);
}

static fl_status load(fl_reader *in, fl_source **out, fl_error *error) {
    fl_coco_source *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base.class = &fl_coco_class;
    return fl_source_publish(&self->base, read_saved(self, in, error), out);
}

static void destroy(fl_source *source) {
    fl_files_free(&coco_of(source)->file);
    fl_listing_free(&coco_of(source)->images);
    free_annotations(coco_of(source)->annotations);
}

/* ---- Reading. Coordinates need the image's header, to find out which way up they are. */

static bool is_read(const fl_source *source, int column) {
    fl_coco_column held = coco_of(source)->columns[column];
    return held == FL_COCO_IMAGE || held == FL_COCO_BOXES || held == FL_COCO_KEYPOINTS ||
           held == FL_COCO_MASKS;
}

static fl_range plan(const fl_source *source, int column, int64_t row, bool scattered) {
    int64_t size = fl_listing_file(source->listing, row)->size;
    return (fl_range){
        .object = size > 0 ? row : FL_NO_OBJECT, .length = size, .block = FL_UNSHARED};
}

static fl_object locate(const fl_source *source, int64_t row, char path[PATH_MAX]) {
    return fl_listing_object(source->listing, row, path);
}

static void describe(const fl_source *source, int64_t row, char *text, size_t size) {
    fl_listing_path(source->listing, row, text, size);
}

static const fl_column_role roles[] = {
    {"image", FL_ROLE_IMAGE}, {"boxes", FL_ROLE_BOXES},   {"keypoints", FL_ROLE_KEYPOINTS},
    {"masks", FL_ROLE_MASKS}, {"labels", FL_ROLE_LABELS}, {"iscrowd", FL_ROLE_LABELS},
    {NULL, FL_NO_ROLE}};

const fl_source_class fl_coco_class = {
    .name = "coco",
    .roles = roles,
    .open = open_coco,
    .warm_up = warm_up,
    .is_read = is_read,
    .columns_share_range = true,
    .plan = plan,
    .locate = locate,
    .decode = fl_coco_decode,
    .locate_value = fl_locate_planned_value,
    .describe = describe,
    .save = save,
    .load = load,
    .destroy = destroy,
};
