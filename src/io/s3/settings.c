#include "io/s3/settings.h"

#include <stdio.h>
#include <strings.h>

#include "base/environment.h"
#include "base/numbers.h"
#include "base/text.h"
#include "io/s3/profile.h"

#define REGION_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

enum { PROFILE_SIZE = 128 };

static const char *const addressing_names[] = {"auto", "path", "virtual"};
const fl_names fl_s3_addressing_names = {addressing_names, FL_COUNT(addressing_names)};

/* ---- Checking */

bool fl_s3_is_region(const char *text) {
    size_t length = strlen(text);
    return length > 0 && length < FL_REGION_SIZE && strspn(text, REGION_LETTERS) == length;
}

static fl_status check_length(const char *name, const char *value, size_t size, fl_error *error) {
    if (strlen(value) >= size)
        return FL_REFUSE(error, "%s may have at most %zu bytes", name, size - 1);
    return FL_OK;
}

/* A wrongly indented line of a profile joins the value above it. The line may hold a secret, so the
 * value is not quoted. */
static fl_status check_value(const char *name, const char *value, size_t size, fl_error *error) {
    if (strchr(value, '\n'))
        return FL_REFUSE(
            error, "%s has several lines; in a profile, do not indent the next setting", name);
    return check_length(name, value, size, error);
}

static fl_status check_server(const char *endpoint, const char *region, fl_error *error) {
    FL_TRY(check_value("endpoint", endpoint, FL_ENDPOINT_SIZE, error));
    FL_TRY(check_value("region", region, FL_REGION_SIZE, error));
    if (strpbrk(endpoint, "@?#"))
        return FL_REFUSE(error, "an endpoint cannot hold a password or a query");
    const char *host = strncmp(endpoint, "http://", 7) == 0    ? endpoint + 7
                       : strncmp(endpoint, "https://", 8) == 0 ? endpoint + 8
                                                               : NULL;
    if (*endpoint && !host)
        return FL_REFUSE(error, "the endpoint must begin with https:// or http://, but is \"%s\"",
                         endpoint);
    if (host && (strcspn(host, "/:") == 0 || strpbrk(host, " \t\r")))
        return FL_REFUSE(error, "the endpoint \"%s\" is not a URL", endpoint);
    if (*region && !fl_s3_is_region(region))
        return FL_REFUSE(error, "\"%s\" is not the name of a region", region);
    return FL_OK;
}

fl_status fl_s3_check_options(const fl_storage_options *options, fl_error *error) {
    FL_TRY(check_length("profile", options->profile, PROFILE_SIZE, error));
    return check_server(options->endpoint, options->region, error);
}

/* ---- Finding */

static const char *either(const char *first, const char *second) {
    return first && *first ? first : second;
}

static bool is_true(const char *value) { return value && strcasecmp(value, "true") == 0; }

static bool is_on(const fl_profile *profile, const char *variable, const char *setting) {
    return is_true(either(fl_environment(variable), fl_profile_get(profile, setting)));
}

static fl_status find_endpoint(const char *given, const fl_profile *profile, const char **out,
                               fl_error *error) {
    *out = given;
    if (*given ||
        is_on(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls"))
        return FL_OK;
    *out = either(fl_environment("AWS_ENDPOINT_URL_S3"), fl_environment("AWS_ENDPOINT_URL"));
    if (*out)
        return FL_OK;
    const char *services = fl_profile_get(profile, "services");
    if (services && json_object_size(profile->services) == 0)
        return FL_REFUSE(error,
                         "the AWS profile \"%s\" uses the section [services %.*s], which the "
                         "config file lacks",
                         profile->name, (int)strcspn(services, "\n"), services);
    *out = either(fl_setting_in(json_object_get(profile->services, "s3"), "endpoint_url"),
                  either(fl_profile_get(profile, "endpoint_url"), ""));
    return FL_OK;
}

static const char *find_region(const char *given, const fl_profile *profile) {
    const char *variable =
        either(fl_environment("AWS_REGION"), fl_environment("AWS_DEFAULT_REGION"));
    return either(either(given, variable), either(fl_profile_get(profile, "region"), "us-east-1"));
}

static fl_status find_addressing(const fl_profile *profile, fl_s3_addressing *addressing,
                                 fl_error *error) {
    const char *name = fl_profile_get_s3(profile, "addressing_style");
    if (*addressing != FL_S3_AUTO || !name)
        return FL_OK;
    int64_t index = fl_names_find(fl_s3_addressing_names, name);
    if (index < 0)
        return FL_REFUSE(error,
                         "the AWS profile's addressing_style must be auto, path or virtual, not %s",
                         name);
    *addressing = (fl_s3_addressing)index;
    return FL_OK;
}

static fl_status fill_settings(const fl_storage_options *options, const fl_profile *profile,
                               fl_s3_settings *out, fl_error *error) {
    const char *endpoint, *region = find_region(options->region, profile);
    const char *certificates = either(fl_profile_get(profile, "ca_bundle"), "");
    FL_TRY(find_endpoint(options->endpoint, profile, &endpoint, error));
    FL_TRY(check_server(endpoint, region, error));
    FL_TRY(check_value("ca_bundle", certificates, sizeof out->certificates, error));
    size_t length = strlen(endpoint);
    while (length > 0 && endpoint[length - 1] == '/')
        length--;
    snprintf(out->endpoint, sizeof out->endpoint, "%.*s", (int)length, endpoint);
    snprintf(out->region, sizeof out->region, "%s", region);
    snprintf(out->certificates, sizeof out->certificates, "%s", certificates);
    out->uses_fips = is_on(profile, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint");
    out->uses_dual_stack = is_true(fl_profile_get_s3(profile, "use_dualstack_endpoint")) ||
                           is_on(profile, "AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint");
    return find_addressing(profile, &out->addressing, error);
}

fl_status fl_s3_settings_find(const fl_storage_options *options, fl_s3_addressing addressing,
                              fl_s3_settings *out, fl_error *error) {
    *out = (fl_s3_settings){.addressing = addressing};
    fl_profile profile = {0};
    fl_status status = fl_profile_read(&profile, options->profile, error);
    if (status == FL_OK)
        status = fill_settings(options, &profile, out, error);
    fl_profile_free(&profile);
    return status;
}
