/* Replays the inputs with which the fuzzers once found a fault. */
#include <glob.h>
#include <libgen.h>
#include <stdlib.h>

#include "support.h"
#include "targets.h"

static void no_finding_comes_back(void **state) {
    glob_t files;
    assert_int_equal(glob(SAMPLES "../fuzz/findings/*/*", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        print_message("%s\n", files.gl_pathv[i]);
        fl_vector bytes = {0};
        read_file(files.gl_pathv[i], &bytes);
        fl_vector_trim(&bytes);
        find_fuzz_target(basename(dirname(files.gl_pathv[i])))((fl_bytes){bytes.data, bytes.size});
        fl_vector_free(&bytes);
    }
    globfree(&files);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_finding_comes_back)};
    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}
