/* The table of stores: what every class must supply, and how a path finds its class. */
#include <stdio.h>
#include <stdlib.h>

#include "io/schemes.h"
#include "support.h"

static void every_class_is_complete(void **state) {
    for (int index = 0; index < FL_STORE_CLASS_COUNT; index++) {
        const fl_store_class *class = fl_store_classes[index];
        assert_true(class->size >= sizeof(fl_store));
        assert_true(class->stat && class->list && class->read && class->read_whole);
        assert_int_equal(class->submit != NULL, class->cancel != NULL);
        assert_true(class->schemes[0] || !class->alias);
    }
}

static void expect_class(const char *scheme, int index) {
    char typed[64], *path;
    snprintf(typed, sizeof typed, "%s://host/file", scheme);
    OK(fl_path_resolve(typed, &path, &last_error));
    assert_int_equal(fl_store_index(path), index);
    free(path);
}

static void every_scheme_leads_to_its_class_and_is_offered(void **state) {
    for (int index = 0; index < FL_STORE_CLASS_COUNT; index++) {
        const fl_store_class *class = fl_store_classes[index];
        if (class->alias)
            expect_class(class->alias, index);
        for (int i = 0; i < FL_MOST_SCHEMES && class->schemes[i]; i++) {
            expect_class(class->schemes[i], index);
            char offer[64], *path;
            snprintf(offer, sizeof offer, " %s://", class->schemes[i]);
            FAILS(fl_path_resolve("://host/file", &path, &last_error), FL_ERROR_ARGUMENT, offer);
        }
    }
}

static void a_resolved_path_has_the_traits_of_its_store(void **state) {
    enum { REMOTE = FL_STORE_HIGH_LATENCY | FL_STORE_HAS_VERSIONS };
    static const struct {
        const char *typed, *resolved, *without_query;
        unsigned traits;
    } cases[] = {
        {"/a//b/./c?d", "/a/b/c?d", "/a/b/c?d", FL_STORE_CAN_LIST},
        {"File:///http://a", "/http:/a", "/http:/a", FL_STORE_CAN_LIST},
        {"S3A://b/k?a b", "s3://b/k?a b", "s3://b/k?a b", REMOTE | FL_STORE_CAN_LIST},
        {"HTTPS://h/a b?c d", "https://h/a b?c%20d", "https://h/a b",
         REMOTE | FL_STORE_PATH_HAS_QUERY},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        char *path;
        OK(fl_path_resolve(cases[i].typed, &path, &last_error));
        assert_string_equal(path, cases[i].resolved);
        assert_int_equal(fl_path_length(path), strlen(cases[i].without_query));
        for (unsigned trait = 1; trait <= FL_STORE_PATH_HAS_QUERY; trait <<= 1)
            assert_int_equal(fl_path_has_trait(path, trait), (cases[i].traits & trait) != 0);
        free(path);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_class_is_complete),
        cmocka_unit_test(every_scheme_leads_to_its_class_and_is_offered),
        cmocka_unit_test(a_resolved_path_has_the_traits_of_its_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
