#include "table/narrow_lists.h"

#include <string.h>

/* A narrow list lies in its row's record, which is read even if the list's column is not wanted. */
enum { SHORTEST = 4, LONGEST = 1 << 20 };

static int width_of(fl_dtype dtype) { return dtype == FL_INT64 ? 8 : dtype == FL_INT32 ? 4 : 0; }

/* With constant widths, the compiler turns these two into plain loads and stores. */
static inline uint64_t union_of_bits(const char *in, size_t width, size_t count) {
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t item = 0;
        memcpy(&item, in + i * width, width);
        bits |= item;
    }
    return bits;
}

static inline void copy(char *out, size_t to, const char *in, size_t from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t item = 0;
        memcpy(&item, in + i * from, from);
        memcpy(out + i * to, &item, to);
    }
}

static inline void copy_from(char *out, int to, const char *in, size_t from, size_t count) {
    if (to == 1)
        copy(out, 1, in, from, count);
    else if (to == 2)
        copy(out, 2, in, from, count);
    else if (to == 4)
        copy(out, 4, in, from, count);
    else
        copy(out, 8, in, from, count);
}

static void change_width(void *out, int to, const void *in, int from, size_t count) {
    if (from == 1)
        copy_from(out, to, in, 1, count);
    else if (from == 2)
        copy_from(out, to, in, 2, count);
    else if (from == 4)
        copy_from(out, to, in, 4, count);
    else
        copy_from(out, to, in, 8, count);
}

int fl_narrow_list_width(const fl_array *value) {
    int own = width_of(value->dtype);
    if (!own || !value->data || value->missing || value->ndim != 1 || value->shape[0] < SHORTEST ||
        value->shape[0] > LONGEST)
        return 0;
    size_t count = (size_t)value->shape[0];
    uint64_t bits =
        own == 8 ? union_of_bits(value->data, 8, count) : union_of_bits(value->data, 4, count);
    for (int width = 1; width < own; width *= 2)
        if (bits >> 8 * width == 0)
            return width;
    return 0;
}

void fl_narrow_list_write(const fl_array *list, int width, void *out) {
    change_width(out, width, list->data, width_of(list->dtype), (size_t)list->shape[0]);
}

bool fl_narrow_list_read(const void *in, int width, const fl_array *list) {
    int own = width_of(list->dtype);
    if (width == 3 || width >= own || list->size != (size_t)(list->shape[0] * own))
        return false;
    change_width(list->data, own, in, width, (size_t)list->shape[0]);
    return true;
}
