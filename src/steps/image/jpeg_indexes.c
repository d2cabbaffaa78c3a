#include "steps/image/jpeg_indexes.h"

#include <stdlib.h>

#include "base/environment.h"
#include "image/codecs/codec.h"

/* Each file takes two descriptors, so the later sources of a large concat share the last file. */
enum { MOST_FILES = 8, NO_FILE = -1 };

typedef struct index_files {
    int count;
    fl_cache_key names[MOST_FILES];
    fl_kv *files[MOST_FILES]; /* A file is NULL if memory ran out. */
    int8_t by_route[];
} index_files;

/* The name comes from the folder two levels above the source's first image. In a folder of classes,
 * that is the same for any choice of classes or images. */
static fl_cache_key name_of(const fl_source *source) {
    fl_cache_key name =
        fl_cache_key_add((fl_cache_key){0}, FL_JPEG_INDEX_FORMAT, sizeof FL_JPEG_INDEX_FORMAT);
    if (!source->class->describe)
        return fl_cache_key_add(name, &source->identity, sizeof source->identity);
    char place[PATH_MAX];
    source->class->describe(source, 0, place, sizeof place);
    size_t length = strcspn(place, "?,");
    for (int level = 0; level < 2; level++) {
        const char *slash = memrchr(place, '/', length);
        length = slash ? (size_t)(slash - place) : 0;
    }
    return fl_cache_key_add(name, place, length);
}

static int8_t choose_file(index_files *self, const fl_source *source) {
    if (!source || source->rows == 0)
        return NO_FILE;
    fl_cache_key name = name_of(source);
    for (int i = 0; i < self->count; i++)
        if (i == MOST_FILES - 1 || self->names[i].halves[0] == name.halves[0])
            return (int8_t)i;
    self->names[self->count] = name;
    return (int8_t)self->count++;
}

static void *open_files(const fl_loader_state_context *context) {
    const char *setting = fl_environment("FEEDLINE_JPEG_INDEX");
    if (setting && strcmp(setting, "off") == 0)
        return NULL;
    index_files *self = calloc(1, sizeof *self + (size_t)context->route_count);
    if (!self)
        return NULL;
    for (int64_t route = 0; route < context->route_count; route++)
        self->by_route[route] = choose_file(self, context->sources[route]);
    for (int i = 0; i < self->count; i++)
        self->files[i] =
            fl_kv_create("jpeg", self->names[i], context->budget, context->memory / self->count);
    return self;
}

static void for_each_file(const index_files *self, void (*apply)(fl_kv *file)) {
    for (int i = 0; i < self->count; i++)
        if (self->files[i])
            apply(self->files[i]);
}

static void notify(void *state, fl_step_event event) {
    for_each_file(state, event == FL_STEP_MEMORY_IS_SHORT ? fl_kv_forget : fl_kv_sync);
}

static void close_files(void *state) {
    for_each_file(state, fl_kv_destroy);
    free(state);
}

const fl_loader_state_class fl_jpeg_index_state = {
    .name = "JPEG indexes",
    .open = open_files,
    .notify = notify,
    .close = close_files,
};

fl_kv *fl_jpeg_index_file(const void *state, int64_t route) {
    const index_files *self = state;
    return self && self->by_route[route] != NO_FILE ? self->files[self->by_route[route]] : NULL;
}
