#include "engine/ranks.h"

#include <stdlib.h>

/* Leaves `out` alone if the variable is unset or empty. */
static fl_status read_variable(const char *name, int64_t low, int64_t high, int64_t *out,
                               fl_error *error) {
    const char *text = getenv(name);
    if (!text || *text == '\0')
        return FL_OK;
    char *end;
    *out = strtoll(text, &end, 10);
    if (*end != '\0' || *out < low || *out > high)
        return FL_FAIL(error, FL_ERROR_ARGUMENT,
                       "the environment variable %s must be from %lld to %lld, not \"%s\"", name,
                       (long long)low, (long long)high, text);
    return FL_OK;
}

fl_status fl_ranks_find(const fl_loader_options *options, fl_ranks *out, fl_error *error) {
    *out = (fl_ranks){0, 1, 1};
    FL_TRY(read_variable("LOCAL_WORLD_SIZE", 1, FL_MAX_RANKS, &out->on_this_machine, error));
    if (!options->shard)
        return FL_OK;
    if (options->world_size != FL_AUTO) {
        out->rank = options->rank;
        out->world_size = options->world_size;
        return FL_OK;
    }
    FL_TRY(read_variable("WORLD_SIZE", 1, FL_MAX_RANKS, &out->world_size, error));
    if (out->world_size == 1)
        return FL_OK;
    out->rank = FL_AUTO;
    FL_TRY(read_variable("RANK", 0, out->world_size - 1, &out->rank, error));
    if (out->rank == FL_AUTO)
        return FL_FAIL(error, FL_ERROR_ARGUMENT,
                       "WORLD_SIZE is %lld, but RANK is not set; pass rank and world_size, or "
                       "shard=False",
                       (long long)out->world_size);
    return FL_OK;
}
