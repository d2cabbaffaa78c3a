/* The settings that decide which server an S3 request goes to. Each comes from the first place that
 * has it: the storage's options, the environment, or the profile. The rules are botocore's, except
 * that AWS_REGION is honoured too, as it is by every other AWS SDK. */
#pragma once

#include <limits.h>

#include "base/error.h"

enum { FL_ENDPOINT_SIZE = 512, FL_REGION_SIZE = 32 };

/* Whether a bucket is named in the URL's path or in its host name. */
typedef enum fl_s3_addressing { FL_S3_AUTO, FL_S3_PATH, FL_S3_VIRTUAL } fl_s3_addressing;
/* The name of each addressing, as Storage and the profile spell it. */
extern const fl_names fl_s3_addressing_names;

typedef struct fl_s3_settings {
    char endpoint[FL_ENDPOINT_SIZE]; /* Empty for AWS itself. It never ends in a slash. */
    char region[FL_REGION_SIZE];
    fl_s3_addressing addressing;
    bool uses_fips, uses_dual_stack; /* These choose among AWS's own host names. */
    char certificates[PATH_MAX];     /* The profile's ca_bundle, or empty. */
} fl_s3_settings;

/* Checks the endpoint, the region and the profile that the user gave. */
FL_CHECKED fl_status fl_s3_check_options(const fl_storage_options *options, fl_error *error);
/* `addressing` is the storage's option. */
FL_CHECKED fl_status fl_s3_settings_find(const fl_storage_options *options,
                                         fl_s3_addressing addressing, fl_s3_settings *out,
                                         fl_error *error);

/* Whether the text fits in FL_REGION_SIZE bytes, and is safe as a part of a host name. */
bool fl_s3_is_region(const char *text);
