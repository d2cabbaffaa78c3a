#include "io/s3/address.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "io/url.h"

#define DIGITS "0123456789"
#define LABEL_LETTERS "abcdefghijklmnopqrstuvwxyz" DIGITS "-"
#define BUCKET_LETTERS LABEL_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"

static bool is_made_of(const char *text, const char *letters) {
    return text[strspn(text, letters)] == '\0';
}

fl_status fl_s3_parse(const char *path, fl_s3_path *out, fl_error *error) {
    static const char anonymous[] = "anonymous@";
    const char *bucket = strstr(path, "://") + 3;
    out->anonymous = strncmp(bucket, anonymous, sizeof anonymous - 1) == 0;
    bucket += out->anonymous ? sizeof anonymous - 1 : 0;
    size_t length = strcspn(bucket, "/");
    snprintf(out->bucket, sizeof out->bucket, "%.*s", (int)length, bucket);
    out->key = bucket + length + (bucket[length] == '/');
    if (strpbrk(out->bucket, ":@") && strncmp(path, "s3:", 3) != 0)
        return FL_REFUSE(error, "keys cannot be part of a %.*s:// path", (int)strcspn(path, ":"),
                         path);
    if (strpbrk(out->bucket, ":@"))
        return FL_REFUSE(error,
                         "keys cannot be part of an S3 path; put them in AWS_ACCESS_KEY_ID and "
                         "AWS_SECRET_ACCESS_KEY, or in a profile");
    /* A bucket becomes part of a host name, so it must hold nothing that ends a host name early. */
    if (length == 0 || length >= sizeof out->bucket || !is_made_of(out->bucket, BUCKET_LETTERS))
        return FL_REFUSE(error, "\"%s\" is not the name of a bucket", out->bucket);
    return FL_OK;
}

/* ---- Choosing the host */

/* Over HTTPS the bucket must be a single label, or the server's certificate would not match. */
static bool can_begin_host_name(const char *bucket, bool is_secure) {
    size_t length = strlen(bucket);
    return length >= 3 && length <= 63 && isalnum((unsigned char)bucket[0]) &&
           isalnum((unsigned char)bucket[length - 1]) &&
           is_made_of(bucket, is_secure ? LABEL_LETTERS : LABEL_LETTERS ".");
}

/* `host` may be followed by a port or a path. */
static bool is_ip_address(const char *host) {
    return *host == '[' || strspn(host, DIGITS ".") == strcspn(host, ":/");
}

static const char *domain_of(const char *region) {
    static const struct {
        const char *region_prefix, *domain;
    } partitions[] = {
        {"cn-", "amazonaws.com.cn"},    {"eusc-", "amazonaws.eu"},
        {"us-iso-", "c2s.ic.gov"},      {"us-isob-", "sc2s.sgov.gov"},
        {"us-isof-", "csp.hci.ic.gov"}, {"eu-isoe-", "cloud.adc-e.uk"},
    };
    for (size_t i = 0; i < FL_COUNT(partitions); i++)
        if (strncmp(region, partitions[i].region_prefix, strlen(partitions[i].region_prefix)) == 0)
            return partitions[i].domain;
    return "amazonaws.com";
}

static void add_aws_host(const fl_s3_settings *settings, const char *region, fl_s3_url *url) {
    fl_vector_print(&url->host, "s3%s%s.%s.%s", settings->uses_fips ? "-fips" : "",
                    settings->uses_dual_stack ? ".dualstack" : "", region, domain_of(region));
}

/* `server` is what follows the endpoint's "://". Its path, if any, begins the URL's path. */
static void add_custom_host(const char *server, bool is_secure, fl_s3_url *url) {
    const char *usual_port = is_secure ? ":443" : ":80";
    size_t length = strcspn(server, "/"), port_length = strlen(usual_port);
    fl_vector_print(&url->path, "%s", server + length);
    if (length > port_length && memcmp(server + length - port_length, usual_port, port_length) == 0)
        length -= port_length;
    for (size_t i = 0; i < length; i++)
        fl_vector_add(&url->host, &(char){(char)tolower((unsigned char)server[i])}, 1);
}

/* ---- Building the URL */

fl_status fl_s3_url_build(const fl_s3_settings *settings, const char *region,
                          const fl_s3_path *path, const char *query, fl_s3_url *url,
                          fl_error *error) {
    const char *server = *settings->endpoint ? strstr(settings->endpoint, "://") + 3 : NULL;
    bool is_secure = strncmp(settings->endpoint, "http://", 7) != 0;
    bool wants_virtual = server ? settings->addressing == FL_S3_VIRTUAL && !is_ip_address(server)
                                : settings->addressing != FL_S3_PATH;
    bool is_virtual = wants_virtual && can_begin_host_name(path->bucket, is_secure);
    if (is_virtual)
        fl_vector_print(&url->host, "%s.", path->bucket);
    if (server)
        add_custom_host(server, is_secure, url);
    else
        add_aws_host(settings, region, url);
    if (!is_virtual)
        fl_vector_print(&url->path, "/%s", path->bucket);
    fl_vector_print(&url->path, "/");
    fl_url_encode(&url->path, query ? "" : path->key, "-._~/");
    FL_TRY(fl_vector_check(&url->host, error));
    FL_TRY(fl_vector_check(&url->path, error));
    fl_vector_print(&url->whole, "%s://%s%s%s%s", is_secure ? "https" : "http",
                    (char *)url->host.data, (char *)url->path.data, query ? "?" : "",
                    query ? query : "");
    return fl_vector_check(&url->whole, error);
}

void fl_s3_url_free(fl_s3_url *url) {
    fl_vector_free(&url->whole);
    fl_vector_free(&url->host);
    fl_vector_free(&url->path);
}
