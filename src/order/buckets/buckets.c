#include "order/buckets/buckets.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"

/* A graded bucket's shape is larger than its smallest row by at most one part in this many. Its
 * rows are thus padded by about 1.5%. */
enum { GRADE = 32 };
/* With so few shapes, someone has chosen them, and expects each batch to have only one. Images that
 * were resized by aspect ratio have more of them than sequences that were cut to some lengths. */
enum { MOST_EXACT_LENGTHS = 8, MOST_EXACT_SHAPES = 256 };

int64_t fl_buckets_size(const fl_buckets *buckets, const int64_t *shape) {
    int64_t size = 1;
    for (int axis = 0; axis < buckets->shapes.ndim; axis++)
        size = fl_size_product(size, fl_max(shape[axis], 1));
    return size;
}

void fl_buckets_enclose(const fl_buckets *buckets, int64_t *shape, const int64_t *other) {
    for (int axis = 0; axis < buckets->shapes.ndim; axis++)
        shape[axis] = fl_max(shape[axis], other[axis]);
}

/* ---- Putting the shapes in a line, so that neighbours are alike */

/* A place on the curve has the bits of every axis, and must fit in an int64_t. */
enum { LOGARITHM_BITS = 12, MOST_AXES = 5 };

/* Returns about 64 log2(length + 1). It uses only integers, so that every machine agrees. */
static unsigned logarithm(int64_t length) {
    uint64_t value = (uint64_t)length + 1;
    int zeros = __builtin_clzll(value);
    return (unsigned)(63 - zeros) << 6 | (unsigned)(value << zeros >> 57 & 63);
}

/* Returns how far along a Hilbert curve a point lies. Points that are close on that curve are close
 * in space. With one axis, the result is the coordinate. The point is overwritten. */
static int64_t place_on_curve(unsigned *point, int axes) {
    int64_t place = 0;
    for (int bit = LOGARITHM_BITS - 1; bit >= 0; bit--) {
        unsigned lower = (1U << bit) - 1;
        /* The cell's bits are a Gray code. Each also mirrors or turns the curve inside the cell. */
        for (int axis = 0; axis < axes; axis++) {
            bool is_set = point[axis] >> bit & 1;
            place = place << 1 | ((place & 1) ^ is_set);
            unsigned difference = is_set ? 0 : (point[0] ^ point[axis]) & lower;
            point[0] ^= is_set ? lower : difference;
            point[axis] ^= difference;
        }
    }
    return place;
}

typedef struct axis_list {
    int count;
    int items[MOST_AXES];
} axis_list;

/* A null or empty row is 0 along every axis, and does not count. */
static axis_list find_uneven_axes(const fl_row_shapes *shapes) {
    axis_list uneven = {0};
    for (int axis = 0; axis < shapes->ndim && uneven.count < MOST_AXES; axis++) {
        int64_t least = INT64_MAX, most = 0;
        for (int64_t code = 0; code < shapes->count; code++) {
            int64_t length = fl_row_shapes_of_code(shapes, code)[axis];
            least = length > 0 ? fl_min(least, length) : least;
            most = fl_max(most, length);
        }
        if (least < most)
            uneven.items[uneven.count++] = axis;
    }
    return uneven;
}

typedef struct placed_code {
    int64_t place, size, code;
} placed_code;

static int compare_places(const void *first, const void *second) {
    const placed_code *a = first, *b = second;
    if (a->place != b->place)
        return a->place < b->place ? 1 : -1;
    if (a->size != b->size)
        return a->size < b->size ? 1 : -1;
    return (a->code > b->code) - (a->code < b->code);
}

static void line_up(const fl_buckets *buckets, axis_list uneven, placed_code *line) {
    const fl_row_shapes *shapes = &buckets->shapes;
    for (int64_t code = 0; code < shapes->count; code++) {
        const int64_t *shape = fl_row_shapes_of_code(shapes, code);
        unsigned point[MOST_AXES];
        for (int i = 0; i < uneven.count; i++)
            point[i] = logarithm(shape[uneven.items[i]]);
        line[code] = (placed_code){buckets->are_exact ? 0 : place_on_curve(point, uneven.count),
                                   fl_buckets_size(buckets, shape), code};
    }
    if (shapes->ndim > 0)
        qsort(line, (size_t)shapes->count, sizeof *line, compare_places);
}

/* ---- Cutting the line into buckets */

static bool should_be_exact(const fl_row_shapes *shapes, int uneven_axes) {
    if (shapes->ndim == 0 || shapes->are_chosen)
        return true;
    int64_t most = uneven_axes > 1 ? MOST_EXACT_SHAPES : MOST_EXACT_LENGTHS;
    return shapes->count <= fl_min(most, shapes->rows / 2);
}

static bool can_join(const fl_buckets *buckets, fl_bucket bucket, const int64_t *shape,
                     int64_t smallest) {
    fl_buckets_enclose(buckets, bucket.shape, shape);
    return !buckets->are_exact &&
           fl_buckets_size(buckets, bucket.shape) <= smallest + smallest / GRADE;
}

static void group(fl_buckets *buckets, const placed_code *line) {
    const fl_row_shapes *shapes = &buckets->shapes;
    fl_bucket *bucket = NULL;
    int64_t smallest = FL_HUGE_SIZE;
    for (const placed_code *at = line; at < line + shapes->count; at++) {
        const int64_t *shape = fl_row_shapes_of_code(shapes, at->code);
        smallest = fl_min(smallest, at->size);
        if (!bucket || !can_join(buckets, *bucket, shape, smallest)) {
            bucket = &buckets->items[buckets->count++];
            smallest = at->size;
        }
        fl_buckets_enclose(buckets, bucket->shape, shape);
        bucket->ids += shapes->histogram[at->code];
        buckets->bucket_of_code[at->code] = (uint32_t)(buckets->count - 1);
    }
}

fl_status fl_buckets_create(fl_row_shapes shapes, fl_buckets **out, fl_error *error) {
    fl_buckets *buckets = calloc(1, sizeof *buckets);
    if (!buckets) {
        fl_row_shapes_free(&shapes);
        return FL_OUT_OF_MEMORY(error);
    }
    buckets->shapes = shapes;
    buckets->items = calloc((size_t)shapes.count, sizeof *buckets->items);
    buckets->bucket_of_code = calloc((size_t)shapes.count, sizeof *buckets->bucket_of_code);
    placed_code *line = calloc((size_t)shapes.count, sizeof *line);
    if (!buckets->items || !buckets->bucket_of_code || !line) {
        free(line);
        fl_buckets_release(buckets);
        return FL_OUT_OF_MEMORY(error);
    }
    axis_list uneven = find_uneven_axes(&shapes);
    buckets->hash = fl_hash_bytes(shapes.are_chosen, shapes.storage.data, shapes.storage.size);
    buckets->are_exact = should_be_exact(&shapes, uneven.count);
    line_up(buckets, uneven, line);
    group(buckets, line);
    free(line);
    *out = buckets;
    return FL_OK;
}

fl_buckets *fl_buckets_retain(fl_buckets *buckets) {
    fl_reference_add(&buckets->references);
    return buckets;
}

void fl_buckets_release(fl_buckets *buckets) {
    if (!buckets || !fl_reference_drop(&buckets->references))
        return;
    fl_row_shapes_free(&buckets->shapes);
    free(buckets->items);
    free(buckets->bucket_of_code);
    free(buckets);
}
