/* The URLs of objects on AWS itself, which no test may visit. Each is the URL that botocore makes.
 * tests/python/stores/test_s3_settings.py compares other endpoints with botocore directly. */
#include <stdio.h>
#include <stdlib.h>

#include "io/s3/address.h"
#include "support.h"

typedef struct address_case {
    const char *config, *path, *url;
} address_case;

static void expect_url(const address_case *expected) {
    char config[256];
    snprintf(config, sizeof config, "[default]\n%s\n", expected->config);
    write_file(getenv("AWS_CONFIG_FILE"), config, strlen(config));
    fl_storage_options options = {.endpoint = "", .region = "", .profile = ""};
    fl_s3_settings settings;
    OK(fl_s3_settings_find(&options, FL_S3_AUTO, &settings, &last_error));
    fl_s3_path path;
    OK(fl_s3_parse(expected->path, &path, &last_error));
    fl_s3_url url = {0};
    OK(fl_s3_url_build(&settings, settings.region, &path, NULL, &url, &last_error));
    assert_string_equal(url.whole.data, expected->url);
    fl_s3_url_free(&url);
}

#define PARIS "region = eu-west-3\n"

static void urls_are_those_of_botocore(void **state) {
    static const address_case cases[] = {
        {PARIS, "s3://data/a b", "https://data.s3.eu-west-3.amazonaws.com/a%20b"},
        {PARIS, "s3://my.data/k", "https://s3.eu-west-3.amazonaws.com/my.data/k"},
        {PARIS, "s3://Old_Data/k", "https://s3.eu-west-3.amazonaws.com/Old_Data/k"},
        {PARIS, "s3://data-/k", "https://s3.eu-west-3.amazonaws.com/data-/k"},
        {PARIS "s3 =\n addressing_style = path", "s3://data/k",
         "https://s3.eu-west-3.amazonaws.com/data/k"},
        {PARIS "s3 =\n use_dualstack_endpoint = true", "s3://data/k",
         "https://data.s3.dualstack.eu-west-3.amazonaws.com/k"},
        {"region = us-gov-west-1\nuse_fips_endpoint = True\nuse_dualstack_endpoint = true",
         "s3://data/k", "https://data.s3-fips.dualstack.us-gov-west-1.amazonaws.com/k"},
        {"region = cn-north-1", "s3://data/k", "https://data.s3.cn-north-1.amazonaws.com.cn/k"},
        {"region = eusc-de-east-1", "s3://data/k", "https://data.s3.eusc-de-east-1.amazonaws.eu/k"},
        {"region = us-isob-east-1", "s3://data/k",
         "https://data.s3.us-isob-east-1.sc2s.sgov.gov/k"},
        {PARIS "sts =\n endpoint_url = http://localhost", "s3://data/k",
         "https://data.s3.eu-west-3.amazonaws.com/k"},
        {PARIS "endpoint_url = http://localhost\nignore_configured_endpoint_urls = true",
         "s3://data/k", "https://data.s3.eu-west-3.amazonaws.com/k"},
        {"endpoint_url = https://localhost\ns3 =\n addressing_style = virtual", "s3://my.data/k",
         "https://localhost/my.data/k"},
    };
    clearenv();
    make_scratch();
    setenv("AWS_CONFIG_FILE", scratch_path("config"), 1);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", 1);
    for (size_t i = 0; i < FL_COUNT(cases); i++)
        expect_url(&cases[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(urls_are_those_of_botocore)};
    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}
