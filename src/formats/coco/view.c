/* Reads an index, which may have come from the cache folder. */
#include "formats/coco/coco.h"

fl_coco_image fl_coco_image_at(const fl_coco_index *index, int64_t image) {
    fl_coco_image copy;
    memcpy(&copy, index->images + (size_t)image * sizeof copy, sizeof copy);
    return copy;
}

fl_coco_object fl_coco_object_at(const fl_coco_index *index, int64_t object) {
    fl_coco_object copy;
    memcpy(&copy, index->objects + (size_t)object * sizeof copy, sizeof copy);
    return copy;
}

/* A summary's count is taken as unsigned, so that one comparison also refuses a negative count. */
static const uint8_t *take_last(fl_bytes *bytes, int64_t count, size_t size) {
    if ((uint64_t)count > bytes->size / size)
        return NULL;
    bytes->size -= (size_t)count * size;
    return bytes->data + bytes->size;
}

static bool is_text(fl_bytes pool, int64_t offset) {
    return (uint64_t)offset < pool.size &&
           memchr(pool.data + offset, '\0', pool.size - (size_t)offset);
}

static bool has_sound_summary(const fl_coco_summary *summary, fl_bytes pool) {
    for (int64_t i = 0, name = summary->first_class; i < summary->classes; i++) {
        if (!is_text(pool, name))
            return false;
        name += (int64_t)strlen((const char *)pool.data + name) + 1;
    }
    return summary->images > 0 && (uint64_t)summary->keypoints <= UINT32_MAX &&
           is_text(pool, summary->first_class) && is_text(pool, summary->bad_images.example) &&
           is_text(pool, summary->strays.example) && is_text(pool, summary->maskless.example);
}

static bool is_sound_image(fl_coco_image image, const fl_coco_summary *summary, fl_bytes pool) {
    return is_text(pool, image.id) && is_text(pool, image.name) && is_text(pool, image.problem) &&
           (uint64_t)image.first_object <= (uint64_t)summary->objects &&
           (uint64_t)image.objects <= (uint64_t)(summary->objects - image.first_object);
}

static bool is_sound_object(fl_coco_object object, const fl_coco_summary *summary, fl_bytes pool) {
    size_t size = (size_t)object.keypoints * FL_COCO_KEYPOINT_SIZE + object.outline_size;
    return object.keypoints <= summary->keypoints && fl_bytes_take(&pool, (size_t)object.details) &&
           size <= pool.size;
}

bool fl_coco_index_open(fl_coco_index *index, fl_bytes bytes) {
    fl_coco_summary *summary = &index->summary;
    const uint8_t *last = take_last(&bytes, 1, sizeof *summary);
    if (!last)
        return false;
    memcpy(summary, last, sizeof *summary);
    index->images = take_last(&bytes, summary->images, sizeof(fl_coco_image));
    index->objects = take_last(&bytes, summary->objects, sizeof(fl_coco_object));
    index->pool = bytes.data;
    bool is_sound = index->images && index->objects && has_sound_summary(summary, bytes);
    for (int64_t i = 0; is_sound && i < summary->images; i++)
        is_sound = is_sound_image(fl_coco_image_at(index, i), summary, bytes);
    for (int64_t i = 0; is_sound && i < summary->objects; i++)
        is_sound = is_sound_object(fl_coco_object_at(index, i), summary, bytes);
    return is_sound;
}
