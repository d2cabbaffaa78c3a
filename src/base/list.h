/* A circular, doubly linked list whose links are embedded in its items, so that queueing never
 * allocates. The list's head is an fl_link too, and needs fl_list_init before use. Every operation
 * takes constant time, and none takes a lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct fl_link {
    struct fl_link *previous, *next;
} fl_link;

/* Given a pointer to `member`, returns the struct of `type` that contains it. */
#define FL_CONTAINER(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

static inline void fl_list_init(fl_link *list) { list->previous = list->next = list; }
static inline bool fl_list_empty(const fl_link *list) { return list->next == list; }

static inline void fl_list_insert_after(fl_link *place, fl_link *link) {
    link->previous = place;
    link->next = place->next;
    place->next->previous = link;
    place->next = link;
}

static inline void fl_list_append(fl_link *list, fl_link *link) {
    fl_list_insert_after(list->previous, link);
}

/* Unlinks an item. Afterwards fl_list_empty is true of its link, and removing it again is
 * harmless. */
static inline void fl_list_remove(fl_link *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    fl_list_init(link);
}

/* Removes and returns the first link of a list that is not empty. */
static inline fl_link *fl_list_pop(fl_link *list) {
    fl_link *first = list->next;
    list->next = first->next;
    first->next->previous = list;
    fl_list_init(first);
    return first;
}
