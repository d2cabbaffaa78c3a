#include "loader/ranks.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/machine.h"
#include "base/numbers.h"

fl_status fl_ranks_check(const fl_ranks *ranks, fl_error *error) {
    if (ranks->rank < 0 || ranks->rank >= ranks->world_size || ranks->world_size > FL_MAX_RANKS)
        return FL_REFUSE(error, "%.*s says that this is rank %lld of %lld, which cannot be",
                         (int)sizeof ranks->origin, ranks->origin, (long long)ranks->rank,
                         (long long)ranks->world_size);
    return FL_OK;
}

static const char *variable(const char *name) {
    const char *text = getenv(name);
    return text ? text : "";
}

/* Leaves `out` alone if the variable is unset or empty. */
static fl_status read_variable(const char *name, int64_t low, int64_t high, int64_t *out,
                               fl_error *error) {
    const char *text = variable(name);
    if (*text == '\0')
        return FL_OK;
    char *end;
    *out = strtoll(text, &end, 10);
    if (*end != '\0' || *out < low || *out > high)
        return FL_REFUSE(error, "the environment variable %s must be from %lld to %lld, not \"%s\"",
                         name, (long long)low, (long long)high, text);
    return FL_OK;
}

static fl_status ask_torchrun(bool insist, fl_ranks *found, fl_error *error) {
    fl_ranks ranks = {
        .rank = FL_AUTO, .world_size = 1, .on_machine = FL_AUTO, .origin = "RANK and WORLD_SIZE"};
    FL_TRY(read_variable("WORLD_SIZE", 1, FL_MAX_RANKS, &ranks.world_size, error));
    if (ranks.world_size == 1)
        return FL_OK;
    FL_TRY(read_variable("RANK", 0, ranks.world_size - 1, &ranks.rank, error));
    if (ranks.rank != FL_AUTO)
        *found = ranks;
    else if (insist)
        return FL_REFUSE(error,
                         "WORLD_SIZE is %lld, but RANK is not set and torch.distributed has not "
                         "started; pass rank and world_size, or shard=False",
                         (long long)ranks.world_size);
    return FL_OK;
}

/* `address` is a host, with or without a port. */
static bool is_loopback(const char *address) {
    return strncmp(address, "127.", 4) == 0 || strcmp(address, "::1") == 0 ||
           (strncmp(address, "localhost", 9) == 0 && (address[9] == '\0' || address[9] == ':'));
}

/* Each is "host:port". */
static bool is_same_host(const char *a, const char *b) {
    const char *port = strrchr(a, ':');
    return (is_loopback(a) && is_loopback(b)) ||
           (port && strncmp(a, b, (size_t)(port - a) + 1) == 0);
}

/* A job's tasks are a list, or an object with their indexes as keys. */
static void add_tasks(json_t *tasks, json_t *job) {
    const char *index;
    json_t *address;
    json_array_extend(tasks, job);
    json_object_foreach(job, index, address) json_array_append(tasks, address);
}

/* The chief and the workers train. Any other task, such as an evaluator, reads on its own. */
static fl_status read_cluster(json_t *config, json_t *trainers, fl_ranks *found, fl_error *error) {
    json_t *cluster = json_object_get(config, "cluster"), *task = json_object_get(config, "task");
    const char *type = json_string_value(json_object_get(task, "type"));
    bool is_worker = type && strcmp(type, "worker") == 0;
    if (!is_worker && !(type && (strcmp(type, "chief") == 0 || strcmp(type, "master") == 0)))
        return FL_OK;
    add_tasks(trainers, json_object_get(cluster, "chief"));
    add_tasks(trainers, json_object_get(cluster, "master"));
    int64_t chiefs = (int64_t)json_array_size(trainers);
    add_tasks(trainers, json_object_get(cluster, "worker"));
    if (json_array_size(trainers) == 0)
        return FL_OK;

    json_t *index = json_object_get(task, "index");
    int64_t number = json_is_string(index) ? strtoll(json_string_value(index), NULL, 10)
                                           : json_integer_value(index);
    fl_ranks ranks = {.rank = number < 0 ? number
                                         : (is_worker ? chiefs : 0) + fl_min(number, INT32_MAX),
                      .world_size = (int64_t)json_array_size(trainers),
                      .on_machine = 0,
                      .origin = "TF_CONFIG"};
    FL_TRY(fl_ranks_check(&ranks, error));
    const char *own = json_string_value(json_array_get(trainers, (size_t)ranks.rank));
    for (size_t i = 0; own && i < json_array_size(trainers); i++) {
        const char *other = json_string_value(json_array_get(trainers, i));
        ranks.on_machine += other && is_same_host(own, other);
    }
    *found = ranks;
    return FL_OK;
}

static fl_status ask_tensorflow(fl_ranks *found, fl_error *error) {
    const char *text = variable("TF_CONFIG");
    if (*text == '\0')
        return FL_OK;
    json_error_t problem;
    json_t *config;
    FL_TRY(fl_json_parse(fl_bytes_of(text), 0, &config, &problem, error));
    if (!config)
        return FL_REFUSE(error, "the environment variable TF_CONFIG is not JSON: %s", problem.text);
    json_t *trainers = json_array();
    fl_status status =
        trainers ? read_cluster(config, trainers, found, error) : FL_OUT_OF_MEMORY(error);
    json_decref(trainers);
    json_decref(config);
    return status;
}

/* For launchers that do not set LOCAL_WORLD_SIZE. */
static int64_t guess_on_machine(const fl_ranks *ranks) {
    if (ranks->on_machine < 1 && is_loopback(variable("MASTER_ADDR")))
        return ranks->world_size;
    return fl_clamp(fl_max(ranks->on_machine, fl_machine_sharers()), 1, ranks->world_size);
}

static fl_status find_job(const fl_ranks *framework, bool insist, fl_ranks *found,
                          fl_error *error) {
    *found = *framework;
    if (found->world_size == 0)
        FL_TRY(ask_torchrun(insist, found, error));
    if (found->world_size == 0)
        FL_TRY(ask_tensorflow(found, error));
    if (found->world_size > 0)
        found->on_machine = guess_on_machine(found);
    return FL_OK;
}

static bool is_told_its_rows(const fl_loader_options *options) {
    return !options->shard || options->world_size != FL_AUTO;
}

fl_status fl_ranks_find(const fl_loader_options *options, const fl_ranks *framework, bool insist,
                        fl_ranks *ranks, fl_error *error) {
    bool told = is_told_its_rows(options);
    fl_ranks found;
    fl_status status = find_job(framework, insist && ranks->origin[0] == '\0', &found, error);
    if (status != FL_OK && !told)
        return status;
    bool has_job = status == FL_OK && found.world_size > 0;
    if (!has_job)
        found = *ranks;
    if (!has_job && options->world_size != FL_AUTO) {
        found = (fl_ranks){
            .rank = options->rank, .world_size = options->world_size, .on_machine = FL_AUTO};
        found.on_machine = guess_on_machine(&found);
    }
    FL_TRY(read_variable("LOCAL_WORLD_SIZE", 1, FL_MAX_RANKS, &found.on_machine, error));
    if (!options->shard)
        found = (fl_ranks){
            .rank = 0, .world_size = 1, .on_machine = found.on_machine, .origin = "shard=False"};
    else if (told)
        found = (fl_ranks){.rank = options->rank,
                           .world_size = options->world_size,
                           .on_machine = found.on_machine,
                           .origin = "the arguments"};
    *ranks = found;
    return FL_OK;
}

fl_status fl_ranks_split(const fl_loader_options *options, const fl_ranks *job, fl_rank_part part,
                         fl_ranks *out, fl_error *error) {
    *out = *job;
    out->on_machine *= part.count;
    if (part.count == 1 || is_told_its_rows(options))
        return FL_OK;
    out->rank = job->rank * part.count + part.index;
    out->world_size *= part.count;
    if (out->origin[0] == '\0')
        strcpy(out->origin, "the number of workers");
    return fl_ranks_check(out, error);
}
