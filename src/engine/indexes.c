#include "engine/indexes.h"
#include "base/environment.h"

#include <stdlib.h>

/* Each has two open files. The sources of a large concat share the last. */
enum { MOST_KVS = 8 };

struct fl_indexes {
    int count;
    fl_cache_key names[MOST_KVS];
    fl_kv *kvs[MOST_KVS];
    int8_t by_leaf[]; /* -1 for none */
};

static bool decodes_images(const fl_plan *plan, const fl_route *route) {
    for (int i = 0; route->source->rows > 0 && i < fl_route_length(route); i++)
        if (fl_operation_decodes_image(plan, fl_route_operation(route, i)))
            return true;
    return false;
}

/* By the folder above its first file's, which is the same for any choice of classes or files. */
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

static int8_t choose_kv(fl_indexes *indexes, fl_cache_key name) {
    for (int i = 0; i < indexes->count; i++)
        if (i == MOST_KVS - 1 || indexes->names[i].halves[0] == name.halves[0])
            return (int8_t)i;
    indexes->names[indexes->count] = name;
    return (int8_t)indexes->count++;
}

fl_indexes *fl_indexes_create(const fl_plan *plan, fl_budget *budget, int64_t memory) {
    const char *setting = fl_environment("FEEDLINE_JPEG_INDEX");
    int64_t leaves = plan->dataset->leaves;
    fl_indexes *indexes =
        setting && strcmp(setting, "off") == 0 ? NULL : calloc(1, sizeof *indexes + (size_t)leaves);
    for (int64_t leaf = 0; indexes && leaf < leaves; leaf++) {
        const fl_route *route = fl_plan_route(plan, leaf);
        indexes->by_leaf[leaf] =
            (int8_t)(decodes_images(plan, route) ? choose_kv(indexes, name_of(route->source)) : -1);
    }
    if (!indexes || indexes->count == 0) {
        free(indexes);
        return NULL;
    }
    for (int i = 0; i < indexes->count; i++)
        indexes->kvs[i] = fl_kv_create("jpeg", indexes->names[i], budget, memory / indexes->count);
    return indexes;
}

void fl_indexes_destroy(fl_indexes *indexes) {
    fl_indexes_each(indexes, fl_kv_destroy);
    free(indexes);
}

fl_kv *fl_indexes_kv(const fl_indexes *indexes, int64_t leaf) {
    return indexes && indexes->by_leaf[leaf] >= 0 ? indexes->kvs[indexes->by_leaf[leaf]] : NULL;
}

void fl_indexes_each(const fl_indexes *indexes, void (*apply)(fl_kv *kv)) {
    for (int i = 0; indexes && i < indexes->count; i++)
        if (indexes->kvs[i])
            apply(indexes->kvs[i]);
}
