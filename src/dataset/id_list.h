/* The ids that a take keeps. They are packed in groups of 64. Within a group, each id is stored as
 * its distance from where it would be in an unbroken run, in as few bits as the group needs. A run
 * of consecutive ids thus costs 2 bits for each id, and a random half of a dataset costs about 9.
 * Any id is found in constant time. */
#pragma once

#include "base/serial.h"

enum { FL_IDS_IN_GROUP = 64 };

typedef struct fl_id_group {
    int64_t base; /* Id i of the group is base + i + its distance. */
    /* Where the group's distances start in `words`. A group whose distances have n bits takes n
     * words, so the next group's start gives n. */
    int64_t first_word;
} fl_id_group;

typedef struct fl_id_list {
    int64_t count;
    bool is_sorted;     /* No id is less than the one before it. */
    bool is_increasing; /* Each id is greater than the one before it. */
    uint64_t digest;    /* XXH3 of the ids as an array of int64. Saved states depend on it. */
    fl_vector groups;   /* Of fl_id_group, with one more after the last group. */
    fl_vector words;    /* Of uint64_t. */
} fl_id_list;

static inline int64_t fl_id_list_get(const fl_id_list *list, int64_t index) {
    const fl_id_group *group =
        (const fl_id_group *)list->groups.data + (uint64_t)index / FL_IDS_IN_GROUP;
    int64_t place = index & (FL_IDS_IN_GROUP - 1), bits = group[1].first_word - group->first_word;
    if (bits == 0)
        return group->base + place;
    const uint64_t *word =
        (const uint64_t *)list->words.data + group->first_word + place * bits / 64;
    int64_t shift = place * bits % 64;
    uint64_t distance = word[0] >> shift | (shift + bits > 64 ? word[1] << 1 << (63 - shift) : 0);
    return group->base + place + (int64_t)(distance & (UINT64_MAX >> (-bits & 63)));
}

void fl_id_list_destroy(fl_id_list *list);

/* ---- Building a list. Start from a zeroed builder, and always end with fl_id_builder_finish. */

typedef struct fl_id_builder {
    int64_t count, previous;
    bool goes_back, stands_still, failed;
    struct XXH3_state_s *digest;
    fl_vector groups, words;
    int64_t pending[FL_IDS_IN_GROUP]; /* The ids of the group that is being filled. */
} fl_id_builder;

/* `id` is from 0 to FL_HUGE_SIZE. */
void fl_id_builder_add(fl_id_builder *builder, int64_t id);
/* Frees the builder. If `status` is FL_OK, hands the list to `out`. Otherwise returns `status`. */
FL_CHECKED fl_status fl_id_builder_finish(fl_id_builder *builder, fl_status status,
                                          fl_id_list **out, fl_error *error);

/* ---- The serial form. It begins with a number other than 0, and leaves out the count. */

void fl_id_list_write(const fl_id_list *list, fl_vector *out);
/* Reads `count` ids, which must all be less than `limit`. `form` is that first number. */
FL_CHECKED fl_status fl_id_list_read(fl_reader *in, int64_t form, int64_t count, int64_t limit,
                                     fl_id_list **out, fl_error *error);
