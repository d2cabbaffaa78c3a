/* Joins a draft's annotations to their images and categories, and lays out the index. */
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/coco/internal.h"

/* The name of a label that no category has, as in torchvision's and DETR's lists. */
#define UNUSED_CLASS "N/A"
enum { MOST_UNUSED_CLASSES = 1 << 16 };

void fl_coco_blame(const fl_coco_object *object, fl_error *error) {
    if (object->id == -1)
        fl_error_prefix(error, "annotations[%d]", object->entry);
    else
        fl_error_prefix(error, "annotations[%d] (id %lld)", object->entry, (long long)object->id);
}

/* ---- Categories */

static int64_t category_count(const fl_coco_draft *draft) {
    return (int64_t)FL_VECTOR_COUNT(&draft->categories, fl_coco_category);
}

/* A label is its category's id. If the ids are names, it is the category's place in the list. */
static void choose_labels(fl_coco_draft *draft) {
    fl_coco_category *categories = draft->categories.data;
    bool are_numbers = true;
    for (int64_t i = 0; i < category_count(draft); i++)
        are_numbers &= fl_coco_id_is_number(fl_coco_id_text(&draft->category_ids, categories[i].id),
                                            &categories[i].label);
    for (int64_t i = 0; i < category_count(draft); i++) {
        int64_t label = categories[i].label = are_numbers ? categories[i].label : i;
        draft->summary.has_sparse_labels |=
            label < 0 || label >= category_count(draft) + MOST_UNUSED_CLASSES;
        draft->summary.keypoints = fl_max(draft->summary.keypoints, categories[i].keypoints);
    }
}

static fl_status add_classes(fl_coco_draft *draft, fl_error *error) {
    const fl_coco_category *categories = draft->categories.data;
    fl_coco_summary *summary = &draft->summary;
    if (summary->has_sparse_labels)
        return FL_OK;
    for (int64_t i = 0; i < category_count(draft); i++)
        summary->classes = fl_max(summary->classes, categories[i].label + 1);
    int64_t *names = calloc((size_t)summary->classes + 1, sizeof *names);
    if (!names)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < category_count(draft); i++)
        names[categories[i].label] = categories[i].name;
    /* The names lie in the pool, which may move while it grows. */
    fl_vector texts = {0};
    for (int64_t label = 0; label < summary->classes; label++) {
        const char *name = names[label] ? (char *)draft->pool->data + names[label] : UNUSED_CLASS;
        fl_vector_add(&texts, name, strlen(name) + 1);
    }
    summary->first_class = fl_coco_add_text(draft, (fl_bytes){texts.data, texts.size});
    fl_status status = fl_vector_check(&texts, error);
    fl_vector_free(&texts);
    free(names);
    return status;
}

/* ---- Annotations */

/* A file without categories may use any whole numbers as labels. */
static fl_status find_label(const fl_coco_draft *draft, fl_coco_annotation *annotation,
                            fl_error *error) {
    fl_coco_object *object = &annotation->object;
    const char *id = fl_coco_id_text(&draft->category_ids, annotation->category_id);
    int32_t owner = *fl_coco_owner(&draft->category_ids, annotation->category_id);
    if (category_count(draft) == 0 && fl_coco_id_is_number(id, &object->label))
        return FL_OK;
    if (owner == FL_COCO_NONE)
        return FL_MALFORMED(error, "its category_id, %s, is not among the categories", id);
    const fl_coco_category *category = (const fl_coco_category *)draft->categories.data + owner;
    object->label = category->label;
    if (object->keypoints > 0 && category->keypoints > 0 &&
        object->keypoints != category->keypoints)
        return FL_MALFORMED(error, "it has %u keypoints, but its category names %u",
                            object->keypoints, category->keypoints);
    return FL_OK;
}

static int64_t add_problem(fl_coco_draft *draft, const fl_coco_object *object, fl_error *cause) {
    fl_coco_blame(object, cause);
    return fl_coco_add_text(draft, fl_bytes_of(cause->message));
}

/* Returns NULL if the annotation names none of the images. */
static fl_coco_image *image_of(const fl_coco_draft *draft, const fl_coco_annotation *annotation) {
    int32_t id = annotation->image_id;
    int32_t owner = id == FL_COCO_NONE ? id : *fl_coco_owner(&draft->image_ids, id);
    return owner == FL_COCO_NONE ? NULL : (fl_coco_image *)draft->images.data + owner;
}

static void note_stray(fl_coco_draft *draft, const fl_coco_annotation *annotation) {
    fl_coco_cases *strays = &draft->summary.strays;
    if (strays->count++ > 0)
        return;
    strays->example = annotation->object.details;
    if (annotation->image_id == FL_COCO_NONE)
        return;
    fl_error cause;
    fl_error_set(&cause, FL_ERROR_DATA, "its image_id, %s, is not among the images",
                 fl_coco_id_text(&draft->image_ids, annotation->image_id));
    strays->example = add_problem(draft, &annotation->object, &cause);
}

static void note_maskless(fl_coco_draft *draft, const fl_coco_annotation *annotation) {
    if (draft->summary.maskless.count++ > 0)
        return;
    fl_error cause;
    fl_error_set(&cause, FL_ERROR_DATA, "it has no run lengths, and no polygon of three points");
    draft->summary.maskless.example = add_problem(draft, &annotation->object, &cause);
}

/* Counts the annotation among its image's objects, or else makes it the image's problem. */
static void join(fl_coco_draft *draft, fl_coco_annotation *annotation) {
    fl_coco_image *image = image_of(draft, annotation);
    fl_error cause;
    if (!image) {
        note_stray(draft, annotation);
    } else if (image->problem) {
        return;
    } else if (annotation->is_malformed) {
        image->problem = annotation->object.details;
    } else if (find_label(draft, annotation, &cause) != FL_OK) {
        image->problem = add_problem(draft, &annotation->object, &cause);
    } else {
        image->objects++;
        draft->summary.keypoints = fl_max(draft->summary.keypoints, annotation->object.keypoints);
        draft->summary.has_masks |= annotation->has_mask;
        if (draft->contents.masks && !annotation->has_mask)
            note_maskless(draft, annotation);
    }
}

/* ---- The layout */

/* Gives each image room for its objects, and resets its count of them. A bad image has none. */
static void make_room(fl_coco_draft *draft) {
    fl_coco_summary *summary = &draft->summary;
    fl_coco_image *images = draft->images.data;
    for (fl_coco_image *image = images; image < images + summary->images; image++) {
        image->first_object = summary->objects;
        summary->objects += image->problem ? 0 : image->objects;
        image->objects = 0;
        if (image->problem && summary->bad_images.count++ == 0)
            summary->bad_images.example = image->problem;
    }
}

static fl_status lay_out(fl_coco_draft *draft, fl_error *error) {
    fl_coco_summary *summary = &draft->summary;
    summary->images = (int64_t)FL_VECTOR_COUNT(&draft->images, fl_coco_image);
    if (summary->images == 0)
        return FL_MALFORMED(error, "it lists no \"images\", as a file in COCO's format does");
    choose_labels(draft);
    FL_TRY(add_classes(draft, error));
    fl_coco_annotation *annotations = draft->annotations.data;
    size_t count = FL_VECTOR_COUNT(&draft->annotations, fl_coco_annotation);
    for (size_t i = 0; i < count; i++)
        join(draft, &annotations[i]);
    make_room(draft);
    uint8_t *objects =
        fl_vector_extend(draft->pool, (size_t)summary->objects * sizeof(fl_coco_object));
    for (size_t i = 0; objects && i < count; i++) {
        fl_coco_image *image = image_of(draft, &annotations[i]);
        if (image && !image->problem)
            memcpy(objects +
                       (size_t)(image->first_object + image->objects++) * sizeof(fl_coco_object),
                   &annotations[i].object, sizeof(fl_coco_object));
    }
    fl_vector_add(draft->pool, draft->images.data, draft->images.size);
    fl_vector_add(draft->pool, summary, sizeof *summary);
    return fl_vector_check(draft->pool, error);
}

static void free_ids(fl_coco_ids *ids) {
    fl_strings_free(&ids->texts);
    fl_vector_free(&ids->owners);
    fl_vector_free(&ids->shortcuts);
}

fl_status fl_coco_index_build(fl_storage *storage, fl_object file, fl_coco_contents contents,
                              fl_vector *index, fl_error *error) {
    fl_coco_draft draft = {.contents = contents, .pool = index};
    fl_coco_add_text(&draft, fl_bytes_of(""));
    fl_status status = fl_json_read_document(
        storage, file, (fl_json_visitor){fl_coco_add_entry, &draft}, &draft.summary.digest, error);
    if (status == FL_OK)
        status = lay_out(&draft, error);
    free_ids(&draft.image_ids);
    free_ids(&draft.category_ids);
    fl_vector_free(&draft.images);
    fl_vector_free(&draft.categories);
    fl_vector_free(&draft.annotations);
    fl_vector_free(&draft.words);
    return status;
}
