/* A circular list whose links live inside its items, so that queueing never allocates. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct fl_link {
    struct fl_link *previous, *next;
} fl_link;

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
