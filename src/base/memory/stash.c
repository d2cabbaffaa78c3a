#include "base/memory/stash.h"

#include "base/memory.h"

fl_buffer *fl_stash_take(fl_stash *stash, size_t capacity) {
    for (int i = stash->count - 1; i >= 0; i--) {
        fl_buffer *buffer = stash->buffers[i];
        if (buffer->capacity < capacity || buffer->capacity >= 2 * capacity)
            continue;
        for (stash->count--; i < stash->count; i++)
            stash->buffers[i] = stash->buffers[i + 1];
        stash->room += (int64_t)buffer->capacity;
        return buffer;
    }
    return NULL;
}

fl_buffer *fl_stash_take_latest(fl_stash *stash) {
    fl_buffer *first = NULL;
    int64_t bytes = 0;
    for (int taken = 0; taken < FL_BUFFERS_IN_STASH / 2 && stash->count > 0; taken++) {
        fl_buffer *buffer = stash->buffers[stash->count - 1];
        bytes += (int64_t)buffer->capacity;
        if (bytes > stash->size / 2)
            break;
        stash->count--;
        stash->room += (int64_t)buffer->capacity;
        buffer->attached = first;
        first = buffer;
    }
    return first;
}

bool fl_stash_put(fl_stash *stash, fl_buffer *buffer) {
    if (stash->count == FL_BUFFERS_IN_STASH || (int64_t)buffer->capacity > stash->room)
        return false;
    stash->buffers[stash->count++] = buffer;
    stash->room -= (int64_t)buffer->capacity;
    return true;
}

bool fl_stash_charge(fl_stash *stash, int64_t bytes) {
    if (bytes > stash->credit)
        return false;
    stash->credit -= bytes;
    stash->room += bytes;
    return true;
}

bool fl_stash_refund(fl_stash *stash, int64_t bytes) {
    if (bytes > stash->room)
        return false;
    stash->credit += bytes;
    stash->room -= bytes;
    return true;
}
