#include "steps/image/jpeg_indexes.h"

#include <stdlib.h>

#include "base/environment.h"
#include "image/codecs/codec.h"
#include "sources/folders/listing.h"
#include "sources/place.h"

/* Each file takes two descriptors, so the later sources of a large concat share the last file. That
 * file is named after all of them together, and so is no other dataset's. */
enum { MOST_FILES = 8, NO_FILE = -1 };

typedef struct index_files {
    int count;
    fl_cache_key names[MOST_FILES];
    const fl_source *first_sources[MOST_FILES];
    fl_kv *files[MOST_FILES]; /* A file is NULL if memory ran out. */
    int8_t by_route[];
} index_files;

static fl_cache_key name_place(const char *place) {
    static const char format[] = FL_JPEG_INDEX_FORMAT ", by place";
    fl_cache_key name = fl_cache_key_add((fl_cache_key){0}, format, sizeof format);
    return fl_cache_key_add(name, place, strlen(place));
}

/* One class of a dataset that has been indexed uses that dataset's file. */
static fl_cache_key name_folder(const fl_listing *listing, char *place) {
    fl_cache_key own = name_place(place);
    char *slash = strrchr(place, '/');
    if (!slash || fl_listing_folder_count(listing) > 1 || fl_kv_exists(FL_JPEG_INDEXES, own))
        return own;
    *slash = '\0';
    return fl_kv_exists(FL_JPEG_INDEXES, name_place(place)) ? name_place(place) : own;
}

/* Shards whose names differ only in their digits are one dataset, whichever of them comes first. */
static fl_cache_key name_shards(char *place) {
    char *kept = (char *)fl_path_name(place);
    for (const char *next = kept; *next; next++)
        if (*next < '0' || *next > '9')
            *kept++ = *next;
    *kept = '\0';
    return name_place(place);
}

static fl_cache_key name_of(const fl_source *source) {
    char place[PATH_MAX];
    fl_source_place(source, place);
    if (!*place)
        return fl_cache_key_add(name_place(""), &source->identity, sizeof source->identity);
    return source->listing ? name_folder(source->listing, place) : name_shards(place);
}

static int8_t choose_file(index_files *self, const fl_source *source) {
    if (!source || source->rows == 0)
        return NO_FILE;
    fl_cache_key name = name_of(source);
    for (int i = 0; i < self->count; i++)
        if (self->names[i].halves[0] == name.halves[0])
            return (int8_t)i;
    if (self->count == MOST_FILES) {
        self->names[MOST_FILES - 1] =
            fl_cache_key_add(self->names[MOST_FILES - 1], &name, sizeof name);
        return MOST_FILES - 1;
    }
    self->names[self->count] = name;
    self->first_sources[self->count] = source;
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
    for (int i = 0; i < self->count; i++) {
        self->files[i] = fl_kv_create(FL_JPEG_INDEXES, self->names[i], context->budget,
                                      context->memory / self->count);
        char place[PATH_MAX];
        fl_source_place(self->first_sources[i], place);
        if (self->files[i])
            fl_kv_label(self->files[i], place);
    }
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
