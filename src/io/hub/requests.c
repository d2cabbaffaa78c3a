/* Sends single requests to the Hub: with the token, within the rate limit, and with its refusals
 * put into words. */
#include <string.h>

#include "base/clock.h"
#include "base/threads/cancel_scope.h"
#include "io/hub/answers.h"
#include "io/hub/internal.h"
#include "io/hub/settings.h"
#include "io/web/refusal.h"

static const char *meaning_of(const char *code) {
    static const struct {
        const char *code, *meaning;
    } known[] = {
        {"RepoNotFound", "there is no such dataset, or it is private"},
        {"GatedRepo", "the dataset is gated, so ask for access on its page"},
        {"RevisionNotFound", "there is no such branch, tag or commit"},
        {"EntryNotFound", "there is no such file or folder"},
    };
    for (size_t i = 0; i < FL_COUNT(known); i++)
        if (strcmp(code, known[i].code) == 0)
            return known[i].meaning;
    return NULL;
}

static fl_status explain_refusal(fl_response *response, const char *code, bool lacked_token,
                                 fl_error *error) {
    fl_status status = fl_refusal_explain(response, error);
    const char *meaning = code ? meaning_of(code) : NULL;
    if (meaning)
        fl_error_append(error, ": %s", meaning);
    if (response->status == 429)
        fl_error_append(error, ": the Hub's rate limit has been reached");
    if (lacked_token && (status == FL_ERROR_PERMISSION || response->status == 429))
        fl_error_append(error,
                        "; the request was anonymous, so set HF_TOKEN or run `hf auth login`");
    if (!lacked_token && response->status == 401)
        fl_error_append(error, "; check the token in HF_TOKEN, or run `hf auth login` again");
    return status;
}

/* The last request that the limit allows says so too, which spares the others a refusal. */
static void note_rate_limit(fl_hub_limit *limit, const char *header, fl_response *response) {
    if (header && response->status != 429)
        atomic_fetch_add(&limit->allowed, 1);
    int64_t wait = fl_hub_rate_limit_read(header, response->status == 429);
    if (wait == 0)
        return;
    atomic_store(&limit->closed_until, fl_now() + wait);
    response->retry_after = wait;
}

static fl_status await_rate_limit(const fl_hub_limit *limit, fl_error *error) {
    int64_t wait = atomic_load(&limit->closed_until) - fl_now();
    return wait > 0 ? fl_sleep(wait, error) : FL_OK;
}

static fl_status send_counted(fl_hub_limit *limit, bool lacks_token, fl_request request,
                              fl_response *response, fl_error *error) {
    enum { RATE_LIMIT, ERROR_CODE, CALLERS };
    fl_wanted_header *callers = request.wanted_headers;
    fl_wanted_header wanted[] = {
        {"RateLimit"}, {"X-Error-Code"}, callers ? *callers : (fl_wanted_header){0}};
    request.wanted_headers = wanted;
    request.wanted_header_count = CALLERS + (callers != NULL);
    fl_status status = fl_http_get(&request, response, error);
    if (callers)
        *callers = wanted[CALLERS];
    note_rate_limit(limit, wanted[RATE_LIMIT].value.data, response);
    bool is_wanted_redirect = request.is_exact_url && response->status / 100 == 3;
    if (status == FL_OK && fl_is_refusal(response) && !is_wanted_redirect)
        status = explain_refusal(response, wanted[ERROR_CODE].value.data, lacks_token, error);
    fl_vector_free(&wanted[RATE_LIMIT].value);
    fl_vector_free(&wanted[ERROR_CODE].value);
    return status;
}

/* Ranks compete for each window of the limit, so a request may lose several in a row. That is no
 * failure for as long as other requests of this store get through between its refusals. */
static fl_status send_in_turn(fl_hub_limit *limit, bool lacks_token, fl_request request,
                              fl_response *response, fl_error *error) {
    for (int64_t allowed_before = 0;;) {
        *response = (fl_response){0};
        FL_TRY(await_rate_limit(limit, error));
        fl_status status = send_counted(limit, lacks_token, request, response, error);
        int64_t allowed = atomic_load(&limit->allowed);
        bool is_limited = response->status == 429 && atomic_load(&limit->closed_until) > fl_now();
        if (!is_limited || allowed == allowed_before)
            return status;
        allowed_before = allowed;
    }
}

fl_status fl_hub_request(fl_hub_store *store, fl_hub_service service, bool is_elsewhere,
                         fl_request request, fl_response *response, fl_error *error) {
    *response = (fl_response){0};
    fl_hub_authorization authorization;
    authorization.text[0] = '\0';
    if (!is_elsewhere && !store->http.base.options->anonymous)
        FL_TRY(fl_hub_authorization_find(&authorization, error));
    request.headers = &(fl_http_header){"Authorization", authorization.text};
    request.header_count = *authorization.text ? 1 : 0;
    bool lacks_token = !is_elsewhere && request.header_count == 0;
    return send_in_turn(&store->limits[service], lacks_token, request, response, error);
}
