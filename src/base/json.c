#include "base/json.h"

#include <stdlib.h>

static _Thread_local enum { UNWATCHED, WATCHED, RAN_OUT } memory;

/* Once an allocation has failed inside one of the wrappers, every later allocation fails too, so
 * that Jansson's call cannot succeed. */
static void *allocate(size_t size) {
    void *data = memory == RAN_OUT ? NULL : malloc(size);
    if (!data && memory == WATCHED)
        memory = RAN_OUT;
    return data;
}

/* Installs the allocator above, unless the program has already given Jansson its own. */
__attribute__((constructor)) static void watch_jansson(void) {
    json_free_t release;
    json_get_alloc_funcs(NULL, &release);
    if (release == free)
        json_set_alloc_funcs(allocate, free);
}

fl_status fl_json_parse(fl_bytes text, size_t flags, json_t **out, json_error_t *problem,
                        fl_error *error) {
    memory = WATCHED;
    *out = json_loadb(text.data ? (const char *)text.data : "", text.size, flags, problem);
    bool ran_out = memory == RAN_OUT && !*out;
    memory = UNWATCHED;
    return ran_out ? FL_OUT_OF_MEMORY(error) : FL_OK;
}

char *fl_json_write(const json_t *value, size_t flags) {
    memory = WATCHED;
    char *text = json_dumps(value, flags);
    memory = UNWATCHED;
    return text;
}
