/* The store of s3:// paths, on AWS or any compatible service. This file defines the class, and
 * signs and sends its requests. */
#include <stdio.h>
#include <string.h>

#include "base/threads/fork.h"
#include "io/list.h"
#include "io/s3/folders.h"
#include "io/s3/internal.h"
#include "io/s3/objects.h"
#include "io/s3/signature.h"
#include "io/web/refusal.h"

/* Enough for a new region and new credentials, and for both again if they change meanwhile. */
enum { MOST_CORRECTIONS = 4 };

static fl_status send_to_url(const fl_s3_store *store, fl_s3_call *call, const fl_s3_url *url,
                             const char *query, fl_request request, fl_response *response,
                             fl_error *error) {
    request.url = url->whole.data;
    request.is_exact_url = true;
    request.certificates_variable = "AWS_CA_BUNDLE";
    request.certificates = *store->settings.certificates ? store->settings.certificates : NULL;
    fl_wanted_header region = {"x-amz-bucket-region"};
    request.wanted_headers = &region;
    request.wanted_header_count = 1;
    fl_signed_headers headers;
    if (*call->credentials.key) {
        fl_unsigned_request to_sign = {.host = url->host.data,
                                       .path = url->path.data,
                                       .query = query,
                                       .region = call->region,
                                       .requester_pays = store->requester_pays,
                                       .time = time(NULL)};
        fl_s3_sign(&to_sign, &call->credentials, &headers);
        request.headers = headers.items;
        request.header_count = headers.count;
    }
    fl_status status = fl_http_get(&request, response, error);
    snprintf(call->named_region.text, sizeof call->named_region.text, "%s",
             region.value.data ? (const char *)region.value.data : "");
    fl_vector_free(&region.value);
    return status;
}

static fl_status explain_refusal(const fl_s3_call *call, fl_response *response, fl_error *error) {
    /* Retry-After is ignored, as botocore ignores it. MinIO asks for a minute whenever it stops,
     * although it is usually back within seconds. */
    response->retry_after = 0;
    fl_status status = fl_refusal_explain(response, error);
    if (status == FL_ERROR_PERMISSION && !*call->credentials.key)
        fl_error_append(error, "; the request was anonymous, since no AWS credentials were used");
    return status;
}

static fl_status send_request(fl_store *store, const char *path, const char *query,
                              fl_request request, fl_response *response, fl_error *error) {
    fl_s3_store *self = (fl_s3_store *)store;
    fl_s3_path parsed;
    FL_TRY(fl_s3_parse(path, &parsed, error));
    for (int corrections = 0;; corrections++) {
        fl_s3_call call;
        FL_TRY(fl_s3_call_prepare(self, &parsed, &call, error));
        fl_s3_url url = {0};
        fl_status status =
            fl_s3_url_build(&self->settings, call.region, &parsed, query, &url, error);
        if (status == FL_OK)
            status = send_to_url(self, &call, &url, query, request, response, error);
        fl_s3_url_free(&url);
        if (status != FL_OK || !fl_is_refusal(response))
            return status;
        if (corrections == MOST_CORRECTIONS || !fl_s3_correct(self, &parsed, &call, response))
            return explain_refusal(&call, response, error);
    }
}

static fl_status init(fl_store *store, fl_error *error) {
    fl_s3_store *self = (fl_s3_store *)store;
    fl_http_store_init(store, send_request);
    self->generation = fl_process_generation();
    pthread_mutex_init(&self->lock, NULL);
    return fl_s3_check_options(store->options, error);
}

static fl_status configure(fl_store *store, fl_arguments *arguments, fl_error *error) {
    fl_s3_store *self = (fl_s3_store *)store;
    int style = FL_S3_AUTO;
    FL_TRY(fl_argument_choice(arguments, "addressing", fl_s3_addressing_names, &style, error));
    self->addressing = (fl_s3_addressing)style;
    return fl_argument_flag(arguments, "requester_pays", &self->requester_pays, error);
}

static void destroy(fl_store *store) {
    explicit_bzero(&((fl_s3_store *)store)->credentials, sizeof(fl_credentials));
    fl_http_store_destroy(store);
}

const fl_store_class fl_s3_store_class = {
    .schemes = {"s3"},
    .alias = "s3a",
    .traits = FL_STORE_CAN_LIST | FL_STORE_HIGH_LATENCY | FL_STORE_HAS_VERSIONS,
    .size = sizeof(fl_s3_store),
    .init = init,
    .configure = configure,
    .destroy = destroy,
    .stat = fl_s3_stat,
    .list = fl_s3_list,
    .read = fl_s3_read,
    .read_whole = fl_s3_read_whole,
    .part_size = FL_HTTP_PART_SIZE,
    .most_reads = fl_http_most_connections,
    .uses_disk_cache = true,
    .hash_server = fl_s3_hash_endpoint,
};
