#include "io/hub/settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/environment.h"
#include "io/s3/home_path.h"
#include "io/url.h"

#define SPACES " \t\r\n"

void fl_hub_add_endpoint(fl_vector *url) {
    const char *endpoint = fl_environment("HF_ENDPOINT");
    fl_url_add_endpoint(url, endpoint ? endpoint : "https://huggingface.co");
}

static bool is_on(const char *variable) {
    const char *value = fl_environment(variable);
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0);
}

static void add_token_path(fl_vector *path) {
    const char *file = fl_environment("HF_TOKEN_PATH"), *home = fl_environment("HF_HOME"),
               *caches = fl_environment("XDG_CACHE_HOME");
    if (file) {
        fl_home_path_expand(path, file);
    } else if (home) {
        fl_home_path_expand(path, home);
        fl_vector_print(path, "/token");
    } else {
        fl_home_path_expand(path, caches ? caches : "~/.cache");
        fl_vector_print(path, "/huggingface/token");
    }
}

/* A token that was pasted or echoed often has a line break at its end. */
static fl_status set_token(fl_hub_authorization *out, const char *token, fl_error *error) {
    token += strspn(token, SPACES);
    size_t length = strcspn(token, SPACES);
    if (length == 0)
        return FL_OK;
    int written = snprintf(out->text, sizeof out->text, "Bearer %.*s", (int)length, token);
    if ((size_t)written >= sizeof out->text || token[length + strspn(token + length, SPACES)])
        return FL_FAIL(error, FL_ERROR_PERMISSION,
                       "HF_TOKEN, or the file of the Hub's token, holds more than a token");
    return FL_OK;
}

static fl_status read_token(const char *path, fl_hub_authorization *out, fl_error *error) {
    char token[sizeof out->text + 1];
    FILE *file = fopen(path, "re");
    if (!file && (errno == ENOENT || errno == ENOTDIR))
        return FL_OK;
    size_t length = file ? fread(token, 1, sizeof token - 1, file) : 0;
    int failure = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (failure) {
        fl_status status = fl_error_from_errno(error, failure, "cannot read the Hub's token");
        fl_error_prefix(error, "%s", path);
        return status;
    }
    token[length] = '\0';
    return set_token(out, token, error);
}

fl_status fl_hub_authorization_find(fl_hub_authorization *out, fl_error *error) {
    out->text[0] = '\0';
    if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return FL_OK;
    const char *token = fl_environment("HF_TOKEN");
    if (!token)
        token = fl_environment("HUGGING_FACE_HUB_TOKEN");
    if (token)
        return set_token(out, token, error);
    fl_vector path = {0};
    add_token_path(&path);
    fl_status status = fl_vector_check(&path, error);
    if (status == FL_OK)
        status = read_token(path.data, out, error);
    fl_vector_free(&path);
    return status;
}
