/* Reads the file's images, categories and annotations into a draft, one entry at a time. */
#include <math.h>

#include "base/numbers.h"
#include "formats/coco/internal.h"

static const char *pooled(const fl_coco_draft *draft, int64_t offset) {
    return (const char *)draft->pool->data + offset;
}

static int64_t add_id_text(fl_coco_draft *draft, const fl_coco_ids *ids, int32_t id) {
    return fl_coco_add_text(draft, fl_bytes_of(fl_coco_id_text(ids, id)));
}

static bool is_name(const fl_json_token *value) {
    return value && value->kind == FL_JSON_TEXT && value->size > 0 &&
           !memchr(value->text, '\0', value->size);
}

/* ---- Images */

/* Writers that do not know the size leave it out, or give 0 or -1. */
static fl_status read_side(const fl_json_token *value, const char *field, int32_t *out,
                           fl_error *error) {
    double side = 0;
    if (value)
        FL_TRY(fl_coco_read_number(value, field, &side, error));
    if (side > INT32_MAX || side != floor(side))
        return FL_MALFORMED(error, "its %s is %g", field, side);
    *out = side > 0 ? (int32_t)side : 0;
    return FL_OK;
}

/* LVIS gives only the address from which each image can be downloaded. */
static fl_status read_image(fl_coco_draft *draft, fl_coco_image *image, int32_t *id,
                            fl_error *error) {
    enum { ID, FILE_NAME, COCO_URL, WIDTH, HEIGHT, FIELDS };
    static const char *const names[FIELDS] = {"id", "file_name", "coco_url", "width", "height"};
    const fl_json_token *fields[FIELDS];
    FL_TRY(fl_coco_find_fields(draft->parser->tokens, (fl_names){names, FIELDS}, fields, error));
    const fl_json_token *name = fields[is_name(fields[FILE_NAME]) ? FILE_NAME : COCO_URL];
    if (is_name(name))
        image->name = fl_coco_add_text(draft, fl_json_text(name));
    FL_TRY(fl_coco_read_id(draft, &draft->image_ids, fields[ID], "id", id, error));
    image->id = add_id_text(draft, &draft->image_ids, *id);
    draft->summary.has_text_ids |=
        !fl_coco_id_is_number(fl_coco_id_text(&draft->image_ids, *id), &(int64_t){0});
    if (!is_name(name))
        return FL_MALFORMED(error, "it has no file_name");
    FL_TRY(read_side(fields[WIDTH], "width", &image->width, error));
    FL_TRY(read_side(fields[HEIGHT], "height", &image->height, error));
    if (image->width == 0 || image->height == 0)
        image->width = image->height = 0;
    return FL_OK;
}

static int64_t add_image_problem(fl_coco_draft *draft, int64_t entry, fl_error *cause) {
    fl_error_prefix(cause, "images[%lld]", (long long)entry);
    return fl_coco_add_text(draft, fl_bytes_of(cause->message));
}

/* An entry that repeats another is dropped, as pycocotools drops it. If two different images have
 * one id, nothing says which of them an annotation belongs to. */
static fl_status add_image(fl_coco_draft *draft, int64_t entry, fl_error *error) {
    fl_coco_image image = {0};
    int32_t id = FL_COCO_NONE;
    fl_error cause;
    fl_status status = read_image(draft, &image, &id, &cause);
    if (status != FL_OK && status != FL_ERROR_DATA)
        return fl_error_copy(error, &cause);
    FL_TRY(fl_vector_check(draft->pool, error));
    if (status != FL_OK)
        image.problem = add_image_problem(draft, entry, &cause);
    int32_t *owner = id == FL_COCO_NONE ? NULL : fl_coco_owner(&draft->image_ids, id);
    if (owner && *owner == FL_COCO_NONE) {
        *owner = (int32_t)FL_VECTOR_COUNT(&draft->images, fl_coco_image);
    } else if (owner) {
        fl_coco_image *first = (fl_coco_image *)draft->images.data + *owner;
        if (strcmp(pooled(draft, first->name), pooled(draft, image.name)) == 0)
            return FL_OK;
        fl_error_set(&cause, FL_ERROR_DATA, "\"%s\" has the id %s, and so has \"%s\"",
                     pooled(draft, image.name), pooled(draft, image.id),
                     pooled(draft, first->name));
        first->problem = image.problem = add_image_problem(draft, entry, &cause);
    }
    fl_vector_add(&draft->images, &image, sizeof image);
    return fl_vector_check(&draft->images, error);
}

/* ---- Categories */

/* Exports of fixed width pad a name with zero bytes. */
static fl_bytes before_padding(fl_bytes name) {
    return (fl_bytes){name.data, strnlen((const char *)name.data, name.size)};
}

/* A category without a name is called by its id. */
static fl_status add_category(fl_coco_draft *draft, int64_t entry, fl_error *error) {
    enum { ID, NAME, KEYPOINTS, FIELDS };
    static const char *const names[FIELDS] = {"id", "name", "keypoints"};
    const fl_json_token *fields[FIELDS];
    FL_TRY(fl_coco_find_fields(draft->parser->tokens, (fl_names){names, FIELDS}, fields, error));
    fl_coco_category category = {0};
    FL_TRY(fl_coco_read_id(draft, &draft->category_ids, fields[ID], "id", &category.id, error));
    fl_bytes name = fl_bytes_of(fl_coco_id_text(&draft->category_ids, category.id));
    if (fields[NAME] && fields[NAME]->kind == FL_JSON_TEXT)
        name = before_padding(fl_json_text(fields[NAME]));
    else if (fields[NAME])
        FL_TRY(fl_json_spelling(draft->parser, fields[NAME], &name, error));
    if (draft->contents.keypoints && fields[KEYPOINTS] && fields[KEYPOINTS]->kind == FL_JSON_LIST)
        category.keypoints = fields[KEYPOINTS]->size;

    int32_t *owner = fl_coco_owner(&draft->category_ids, category.id);
    if (*owner != FL_COCO_NONE) {
        const char *first =
            pooled(draft, ((fl_coco_category *)draft->categories.data)[*owner].name);
        if (fl_bytes_are(name, first))
            return FL_OK;
        return FL_MALFORMED(error, "its id, %s, is also the id of \"%s\"",
                            fl_coco_id_text(&draft->category_ids, category.id), first);
    }
    *owner = (int32_t)FL_VECTOR_COUNT(&draft->categories, fl_coco_category);
    category.name = fl_coco_add_text(draft, name);
    fl_vector_add(&draft->categories, &category, sizeof category);
    return fl_vector_check(&draft->categories, error);
}

/* ---- Annotations */

static fl_status read_crowd(const fl_json_token *value, uint16_t *out, fl_error *error) {
    double number = 0;
    if (value && value->kind == FL_JSON_BOOL)
        number = (double)value->integer;
    else if (value)
        FL_TRY(fl_coco_read_number(value, "iscrowd", &number, error));
    *out = number == 1;
    return number == 0 || *out ? FL_OK : FL_MALFORMED(error, "its iscrowd is %g", number);
}

static fl_status check_list(const fl_json_token *value, const char *field, fl_error *error) {
    if (value->kind == FL_JSON_LIST)
        return FL_OK;
    return FL_MALFORMED(error, "it has %s in place of the list \"%s\"",
                        fl_json_kind_name(value->kind), field);
}

static fl_status read_box(const fl_json_token *list, float out[4], fl_error *error) {
    if (!list)
        return FL_MALFORMED(error, "it has no bbox");
    FL_TRY(check_list(list, "bbox", error));
    if (list->size != 4)
        return FL_MALFORMED(error, "its bbox has %u items, not 4", list->size);
    double box[4];
    for (int i = 0; i < 4; i++)
        FL_TRY(fl_coco_read_number(list + 1 + i, "bbox", &box[i], error));
    if (box[2] < 0 || box[3] < 0)
        return FL_MALFORMED(error, "its bbox has a width of %g and a height of %g", box[2], box[3]);
    for (int i = 0; i < 4; i++)
        out[i] = (float)(i < 2 ? box[i] : box[i - 2] + box[i]);
    return FL_OK;
}

static fl_status add_keypoints(fl_coco_draft *draft, const fl_json_token *list, uint32_t *count,
                               fl_error *error) {
    FL_TRY(check_list(list, "keypoints", error));
    for (uint32_t i = 0; i < list->size; i++) {
        double number;
        FL_TRY(fl_coco_read_number(list + 1 + i, "list of keypoints", &number, error));
        fl_vector_add(draft->pool, &(float){(float)number}, sizeof(float));
    }
    *count = list->size / 3;
    if (list->size % 3 != 0)
        return FL_MALFORMED(error, "its keypoints have %u numbers, which do not make threes",
                            list->size);
    return FL_OK;
}

static bool is_filled_list(const fl_json_token *value) {
    return value && value->kind == FL_JSON_LIST && value->size > 0;
}

/* Reads no further than `iscrowd` if the annotation is not wanted. */
static fl_status read_annotation(fl_coco_draft *draft, fl_coco_annotation *annotation,
                                 fl_error *error) {
    enum { ID, IMAGE_ID, ISCROWD, CATEGORY_ID, BBOX, KEYPOINTS, SEGMENTATION, FIELDS };
    static const char *const names[FIELDS] = {"id",   "image_id",  "iscrowd",     "category_id",
                                              "bbox", "keypoints", "segmentation"};
    const fl_json_token *fields[FIELDS];
    fl_coco_object *object = &annotation->object;
    FL_TRY(fl_coco_find_fields(draft->parser->tokens, (fl_names){names, FIELDS}, fields, error));
    if (fields[ID] && fields[ID]->kind == FL_JSON_INTEGER)
        object->id = fields[ID]->integer;
    FL_TRY(fl_coco_read_id(draft, &draft->image_ids, fields[IMAGE_ID], "image_id",
                           &annotation->image_id, error));
    FL_TRY(read_crowd(fields[ISCROWD], &object->is_crowd, error));
    if (object->is_crowd && !draft->contents.crowds)
        return FL_OK;
    FL_TRY(read_box(fields[BBOX], object->box, error));
    FL_TRY(fl_coco_read_id(draft, &draft->category_ids, fields[CATEGORY_ID], "category_id",
                           &annotation->category_id, error));
    if (draft->contents.keypoints && fields[KEYPOINTS])
        FL_TRY(add_keypoints(draft, fields[KEYPOINTS], &object->keypoints, error));
    object->has_polygons = is_filled_list(fields[SEGMENTATION]);
    size_t outline = draft->pool->size;
    if (draft->contents.masks)
        FL_TRY(fl_coco_add_segmentation(draft, fields[SEGMENTATION], annotation, error));
    object->outline_size = (uint32_t)(draft->pool->size - outline);
    if (draft->pool->size - outline > UINT32_MAX)
        return FL_MALFORMED(error, "its segmentation takes over 4 GiB");
    return FL_OK;
}

static fl_status add_annotation(fl_coco_draft *draft, int64_t entry, fl_error *error) {
    fl_coco_annotation annotation = {
        .object = {.id = -1, .entry = (int32_t)entry, .details = (int64_t)draft->pool->size},
        .image_id = FL_COCO_NONE,
        .category_id = FL_COCO_NONE};
    fl_error cause;
    fl_status status = read_annotation(draft, &annotation, &cause);
    if (status == FL_ERROR_DATA) {
        fl_coco_blame(&annotation.object, &cause);
        annotation.object.details = fl_coco_add_text(draft, fl_bytes_of(cause.message));
        annotation.is_malformed = true;
    } else if (status != FL_OK) {
        return fl_error_copy(error, &cause);
    }
    if (draft->contents.crowds || !annotation.object.is_crowd)
        fl_vector_add(&draft->annotations, &annotation, sizeof annotation);
    return fl_vector_check(&draft->annotations, error);
}

/* ---- Any entry */

static void read_info(fl_coco_draft *draft) {
    const fl_json_token *contributor;
    fl_names names = {(const char *const[]){"contributor"}, 1};
    if (fl_coco_find_fields(draft->parser->tokens, names, &contributor, NULL) == FL_OK)
        draft->summary.is_from_label_studio =
            is_name(contributor) && fl_bytes_are(fl_json_text(contributor), "Label Studio");
}

fl_status fl_coco_add_entry(void *context, const fl_json_entry *entry, fl_error *error) {
    /* Ids and entries are numbered in 32 bits, and two lists bring in ids of each kind. */
    enum { MOST_ENTRIES = 1000 * 1000 * 1000 };
    static const char *const lists[] = {"annotations", "images", "categories"};
    static fl_status (*const readers[])(fl_coco_draft *, int64_t,
                                        fl_error *) = {add_annotation, add_image, add_category};
    fl_coco_draft *draft = context;
    draft->parser = entry->parser;
    int64_t list = fl_names_find((fl_names){lists, FL_COUNT(lists)}, entry->member);
    if (list < 0 && strcmp(entry->member, "info") == 0)
        read_info(draft);
    if (list < 0)
        return FL_OK;
    fl_json_kind kind = entry->parser->tokens->kind;
    if (entry->index == FL_NOT_IN_LIST)
        return kind == FL_JSON_NULL
                   ? FL_OK
                   : FL_MALFORMED(error, "it is %s, not a list", fl_json_kind_name(kind));
    if (entry->index == 0 && draft->lists_begun & 1U << list)
        return FL_MALFORMED(error, "the file has two lists of this name");
    if (entry->index == MOST_ENTRIES)
        return FL_MALFORMED(error, "a list may have at most %d entries", MOST_ENTRIES);
    draft->lists_begun |= 1U << list;
    FL_TRY(readers[list](draft, entry->index, error));
    return fl_vector_check(draft->pool, error);
}
