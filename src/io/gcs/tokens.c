#include "io/gcs/tokens.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/numbers.h"
#include "io/s3/program.h"

#define RENEWAL_MARGIN (300 * FL_SECOND)
#define LONGEST_RUN (300 * FL_SECOND)
/* The helper takes a second or more, and every request waits for it. So a run that did not help is
 * not repeated sooner than this. */
#define PAUSE (10 * FL_SECOND)

/* The times are values of fl_now. */
static struct {
    pthread_mutex_t lock; /* Guards the fields below, and is held while the helper runs. */
    char *helper;
    uint64_t settings; /* The hash of the environment for which `token` was found, or 0. */
    fl_google_token token;
    int64_t renew_at, expires_at;
    int64_t replace_at; /* Before this, a refusal does not make the helper run again. */
    int64_t failed_at;  /* When the helper last failed. */
    fl_error failure;
} shared = {PTHREAD_MUTEX_INITIALIZER};

/* If another thread held the lock, the token may be half written. */
static void unlock_in_child(void) {
    if (pthread_mutex_trylock(&shared.lock) != 0)
        shared.settings = 0;
    pthread_mutex_init(&shared.lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, unlock_in_child);
}

fl_status fl_set_google_token_helper(const char *command, fl_error *error) {
    char *copy = command ? strdup(command) : NULL;
    if (command && !copy)
        return FL_OUT_OF_MEMORY(error);
    pthread_mutex_lock(&shared.lock);
    free(shared.helper);
    shared.helper = copy;
    shared.settings = 0;
    pthread_mutex_unlock(&shared.lock);
    return FL_OK;
}

/* Hashes the variables that decide which credentials google-auth finds. The result is never 0. */
static uint64_t hash_settings(void) {
    static const char *const variables[] = {"GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG",
                                            "GOOGLE_CLOUD_QUOTA_PROJECT", "GOOGLE_CLOUD_PROJECT",
                                            "HOME"};
    uint64_t hash = 0;
    for (size_t i = 0; i < FL_COUNT(variables); i++) {
        const char *value = fl_environment(variables[i]);
        hash = fl_hash_text(hash, value ? value : "");
    }
    return hash | 1;
}

/* ---- Running the helper. The caller holds the lock. */

static const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static void set_lifetime(const json_t *seconds) {
    shared.renew_at = shared.expires_at = INT64_MAX;
    if (!json_is_integer(seconds))
        return;
    int64_t left = fl_clamp(json_integer_value(seconds), 0, 86400) * FL_SECOND;
    shared.expires_at = fl_now() + left;
    shared.renew_at = fl_now() + fl_max(left - RENEWAL_MARGIN, left / 2);
}

/* A message never quotes the helper's output, because the output holds the token. */
static fl_status keep_answer(const json_t *answer, fl_error *error) {
    const char *token = text_at(answer, "access_token"), *project = text_at(answer, "project");
    if (!json_is_object(answer))
        return FL_FAIL(error, FL_ERROR_IO, "its output is not a JSON object");
    if (*text_at(answer, "error"))
        return FL_FAIL(error, FL_ERROR_IO, "%s", text_at(answer, "error"));
    if (strlen(token) + sizeof "Bearer " > sizeof shared.token.authorization ||
        strlen(project) >= sizeof shared.token.project)
        return FL_FAIL(error, FL_ERROR_IO, "its token or its project is too long");
    if (!*token && *shared.token.authorization)
        return FL_FAIL(error, FL_ERROR_IO, "the credentials can no longer be found");
    snprintf(shared.token.authorization, sizeof shared.token.authorization, "%s%s",
             *token ? "Bearer " : "", token);
    snprintf(shared.token.project, sizeof shared.token.project, "%s", project);
    set_lifetime(json_object_get(answer, "expires_in"));
    return FL_OK;
}

static fl_status run_helper(fl_error *error) {
    fl_vector output = {0};
    json_t *answer = NULL;
    fl_status status = fl_program_run(shared.helper, LONGEST_RUN, &output, error);
    if (status == FL_OK)
        status = fl_json_parse((fl_bytes){output.data, output.size}, 0, &answer, NULL, error);
    if (status == FL_OK)
        status = keep_answer(answer, error);
    json_decref(answer);
    fl_vector_free(&output);
    return status;
}

/* Threads that were waiting for the lock while the helper failed share that failure. */
static fl_status renew(int64_t waiting_since, fl_error *error) {
    if (!shared.helper)
        return FL_OK;
    if (shared.failed_at > waiting_since)
        return fl_error_copy(error, &shared.failure);
    fl_status status = run_helper(&shared.failure);
    if (status == FL_OK)
        return FL_OK;
    if (status != FL_ERROR_CANCELLED) {
        fl_error_prefix(&shared.failure, "google-auth gave no token");
        shared.failed_at = fl_now();
    }
    return fl_error_copy(error, &shared.failure);
}

static fl_status make_current(int64_t waiting_since, fl_error *error) {
    uint64_t settings = hash_settings();
    if (settings != shared.settings) {
        shared.settings = settings;
        shared.token.authorization[0] = shared.token.project[0] = '\0';
        shared.renew_at = shared.expires_at = shared.replace_at = 0;
    }
    if (fl_now() < shared.renew_at)
        return FL_OK;
    fl_status status = renew(waiting_since, error);
    if (status == FL_OK || status == FL_ERROR_CANCELLED || fl_now() >= shared.expires_at)
        return status;
    /* Renewal begins early, so the old token serves until the next attempt. */
    shared.renew_at = fl_min(fl_now() + PAUSE, shared.expires_at);
    return FL_OK;
}

/* Copies only as much of the token's 16 KiB as is in use. */
static void copy_token(fl_google_token *out) {
    memcpy(out->authorization, shared.token.authorization, strlen(shared.token.authorization) + 1);
    memcpy(out->project, shared.token.project, sizeof out->project);
}

/* ---- Handing tokens out */

fl_status fl_google_token_get(fl_google_token *out, fl_error *error) {
    int64_t waiting_since = fl_now();
    pthread_mutex_lock(&shared.lock);
    fl_status status = make_current(waiting_since, error);
    copy_token(out);
    pthread_mutex_unlock(&shared.lock);
    return status;
}

fl_status fl_google_token_replace(fl_google_token *token, bool *has_changed, fl_error *error) {
    int64_t waiting_since = fl_now();
    pthread_mutex_lock(&shared.lock);
    fl_status status = FL_OK;
    /* Another thread may have been refused first, and have replaced the token already. */
    if (strcmp(token->authorization, shared.token.authorization) == 0 &&
        fl_now() >= shared.replace_at) {
        status = renew(waiting_since, error);
        shared.replace_at = status == FL_OK ? fl_now() + PAUSE : 0;
    }
    *has_changed = strcmp(token->authorization, shared.token.authorization) != 0;
    copy_token(token);
    pthread_mutex_unlock(&shared.lock);
    return status;
}
