/* Roles and single sign-on are left to a helper program, which is run in the same way as a
 * profile's credential_process. As a result no reader thread ever needs Python's GIL, and a forked
 * child can renew its credentials too. */
#include "io/s3/credentials.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/vector.h"
#include "io/s3/profile.h"
#include "io/s3/program.h"

#define RENEWAL_MARGIN (300 * FL_SECOND)
/* A program may run this long, so that a person has time to answer its prompt. */
#define LONGEST_RUN (300 * FL_SECOND)
/* An answer without credentials is reused only for this long, because the cause may pass. */
#define LIFE_OF_EMPTY_ANSWER (30 * FL_SECOND)
#define DENY(error, ...) FL_FAIL(error, FL_ERROR_PERMISSION, __VA_ARGS__)

static struct {
    pthread_mutex_t lock; /* Guards the fields below, and is held while a program runs. */
    char *helper;
    /* The latest answer is shared by all storages, because a program takes a second to run and a
     * mix may have a hundred storages. The question is a hash of the command and of the
     * environment variables that bear on it. */
    uint64_t latest_question;
    fl_credentials latest_answer;
    int64_t latest_expires_at;
} programs = {PTHREAD_MUTEX_INITIALIZER};

static void unlock_in_child(void) {
    pthread_mutex_init(&programs.lock, NULL);
    programs.latest_question = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, unlock_in_child);
}

fl_status fl_set_credential_helper(const char *command, fl_error *error) {
    char *copy = command ? strdup(command) : NULL;
    if (command && !copy)
        return FL_OUT_OF_MEMORY(error);
    pthread_mutex_lock(&programs.lock);
    free(programs.helper);
    programs.helper = copy;
    pthread_mutex_unlock(&programs.lock);
    return FL_OK;
}

/* Refuses a line break, which would end the HTTP header that the text goes into. */
static bool copy_part(char *to, size_t size, const char *from) {
    from = from ? from : "";
    return (size_t)snprintf(to, size, "%s", from) < size && !strpbrk(from, "\r\n");
}

static fl_status set_keys(fl_credentials *out, const char *key, const char *secret,
                          const char *token, const char *origin, fl_error *error) {
    if (!secret || !*secret)
        return DENY(error, "%s has an access key but no secret key", origin);
    if (!copy_part(out->key, sizeof out->key, key) ||
        !copy_part(out->secret, sizeof out->secret, secret) ||
        !copy_part(out->token, sizeof out->token, token))
        return DENY(error, "%s has credentials that are too long or hold a line break", origin);
    return FL_OK;
}

/* Returns a value of fl_now somewhat before the expiry. The expiry looks like
 * "2026-01-31T12:00:00Z", and may have a fraction of a second or an offset from UTC. */
static int64_t renewal_time(const char *expiry) {
    struct tm parts = {0};
    const char *rest = expiry ? strptime(expiry, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    if (!rest)
        return INT64_MAX;
    strptime(rest + strspn(rest, ".0123456789"), "%z", &parts);
    int64_t offset = parts.tm_gmtoff;
    int64_t left = fl_clamp(timegm(&parts) - offset - time(NULL), 0, 86400) * FL_SECOND;
    return fl_now() + fl_max(fl_max(left - RENEWAL_MARGIN, left / 2), FL_SECOND);
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* A message never quotes the program's output, because the output holds the secret. */
static fl_status run_program(const char *command, const char *origin, fl_credentials *out,
                             fl_error *error) {
    fl_vector output = {0};
    fl_status status = fl_program_run(command, LONGEST_RUN, &output, error);
    json_t *answer = NULL;
    if (status == FL_OK)
        status = fl_json_parse((fl_bytes){output.data, output.size}, 0, &answer, NULL, error);
    fl_vector_free(&output);
    if (status != FL_OK) {
        fl_error_prefix(error, "%s", origin);
        return status;
    }
    if (!json_is_object(answer) || text_at(answer, "Error"))
        status = FL_FAIL(error, FL_ERROR_IO, "%s gave no credentials: %s", origin,
                         text_at(answer, "Error") ? text_at(answer, "Error")
                                                  : "its output is not a JSON object");
    else if (text_at(answer, "AccessKeyId"))
        status = set_keys(out, text_at(answer, "AccessKeyId"), text_at(answer, "SecretAccessKey"),
                          text_at(answer, "SessionToken"), origin, error);
    out->renew_at = renewal_time(text_at(answer, "Expiration"));
    json_decref(answer);
    return status;
}

/* The caller holds the lock. */
static fl_status ask_program(const char *command, const char *origin, bool afresh,
                             fl_credentials *out, fl_error *error) {
    uint64_t question = fl_hash_text(0, command);
    for (char **setting = environ; *setting; setting++)
        if (strncmp(*setting, "AWS_", 4) == 0 || strncmp(*setting, "HOME=", 5) == 0)
            question = fl_hash_text(question, *setting);
    if (afresh || question != programs.latest_question || fl_now() >= programs.latest_expires_at) {
        FL_TRY(run_program(command, origin, out, error));
        programs.latest_question = question;
        programs.latest_answer = *out;
        programs.latest_expires_at = *out->key ? out->renew_at : fl_now() + LIFE_OF_EMPTY_ANSWER;
    }
    *out = programs.latest_answer;
    return FL_OK;
}

static fl_status ask_helper(const char *profile, bool afresh, fl_credentials *out,
                            fl_error *error) {
    fl_vector command = {0};
    fl_vector_print(&command, "%s '", programs.helper);
    for (const char *letter = profile; *letter; letter++)
        fl_vector_print(&command, *letter == '\'' ? "'\\'%c" : "%c", *letter);
    fl_vector_print(&command, "'");
    fl_status status = fl_vector_check(&command, error);
    if (status == FL_OK)
        status = ask_program(command.data, "botocore", afresh, out, error);
    fl_vector_free(&command);
    return status;
}

/* A profile may continue the command on further lines. A shell would run each line by itself. */
static fl_status ask_process(const char *lines, bool afresh, fl_credentials *out, fl_error *error) {
    char *command = strdup(lines);
    if (!command)
        return FL_OUT_OF_MEMORY(error);
    for (char *end = strchr(command, '\n'); end; end = strchr(end, '\n'))
        *end = ' ';
    fl_status status = ask_program(command, "the profile's credential_process", afresh, out, error);
    free(command);
    return status;
}

/* The key, the secret and the token all come from one file. */
static fl_status take_keys(const json_t *settings, fl_credentials *out, fl_error *error) {
    const char *token = fl_setting_in(settings, "aws_security_token");
    return set_keys(out, fl_setting_in(settings, "aws_access_key_id"),
                    fl_setting_in(settings, "aws_secret_access_key"),
                    token ? token : fl_setting_in(settings, "aws_session_token"), "the AWS profile",
                    error);
}

static fl_status take_keys_from_environment(fl_credentials *out, fl_error *error) {
    const char *token = fl_environment("AWS_SECURITY_TOKEN");
    return set_keys(out, fl_environment("AWS_ACCESS_KEY_ID"),
                    fl_environment("AWS_SECRET_ACCESS_KEY"),
                    token ? token : fl_environment("AWS_SESSION_TOKEN"), "the environment", error);
}

/* Whether botocore would sign in, or assume a role, before it looks at the profile's own keys. */
static bool needs_botocore(const fl_profile *profile, const char *given) {
    static const char *const settings[] = {"role_arn", "web_identity_token_file", "sso_role_name",
                                           "sso_account_id"};
    for (size_t i = 0; i < FL_COUNT(settings); i++)
        if (fl_profile_get(profile, settings[i]))
            return true;
    if (!*given && fl_environment("AWS_WEB_IDENTITY_TOKEN_FILE"))
        return true;
    return fl_profile_get(profile, "login_session") &&
           !fl_setting_in(profile->credentials, "aws_access_key_id");
}

/* The order is botocore's. The caller holds the lock. */
static fl_status find_in_profile(const fl_profile *profile, const char *given, bool afresh,
                                 fl_credentials *out, fl_error *error) {
    if (needs_botocore(profile, given))
        return programs.helper
                   ? ask_helper(given, afresh, out, error)
                   : DENY(error,
                          "AWS roles and single sign-on need botocore: pip install botocore");
    if (fl_setting_in(profile->credentials, "aws_access_key_id"))
        return take_keys(profile->credentials, out, error);
    const char *command = fl_profile_get(profile, "credential_process");
    if (command)
        return ask_process(command, afresh, out, error);
    if (fl_setting_in(profile->config, "aws_access_key_id"))
        return take_keys(profile->config, out, error);
    return programs.helper ? ask_helper(given, afresh, out, error) : FL_OK;
}

/* A missing profile is refused even if the environment has keys. The profile might have named an
 * endpoint, and those keys would go to AWS instead. */
static fl_status find_anywhere(const fl_profile *profile, const char *given, bool afresh,
                               fl_credentials *out, fl_error *error) {
    if (profile->is_missing)
        return FL_REFUSE(error, "there is no AWS profile \"%s\"", profile->name);
    if (!*given && fl_environment("AWS_ACCESS_KEY_ID"))
        return take_keys_from_environment(out, error);
    pthread_mutex_lock(&programs.lock);
    fl_status status = find_in_profile(profile, given, afresh, out, error);
    pthread_mutex_unlock(&programs.lock);
    return status;
}

fl_status fl_credentials_find(const char *profile, bool afresh, fl_credentials *out,
                              fl_error *error) {
    *out = (fl_credentials){.renew_at = INT64_MAX};
    fl_profile settings = {0};
    fl_status status = fl_profile_read(&settings, profile, error);
    if (status == FL_OK)
        status = find_anywhere(&settings, profile, afresh, out, error);
    fl_profile_free(&settings);
    return status;
}
