/* For libFuzzer. The last word is the corpus folder, or a file in one, and the folder is named
 * after the target. */
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "support.h"
#include "targets.h"

int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static fuzz_target *target;
static const char *corpus;

static void add_seed(fl_bytes seed) {
    static int seeds;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%d", corpus, seeds++);
    write_file(path, seed.data, seed.size);
}

static void clean_up(void) { remove_scratch(NULL); }

int LLVMFuzzerInitialize(int *count, char ***words) { // NOLINT(readability-non-const-parameter)
    corpus = (*words)[*count - 1];
    struct stat facts;
    bool is_folder = stat(corpus, &facts) == 0 && S_ISDIR(facts.st_mode);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", corpus);
    target = find_fuzz_target(basename(is_folder ? path : dirname(path)));
    if (!target || atexit(clean_up) != 0)
        abort();
    if (is_folder && target == fuzz_jpeg)
        seed_jpeg(add_seed);
    if (is_folder && target == fuzz_index)
        seed_index(add_seed);
    if (is_folder && target == fuzz_timeline)
        seed_timeline(add_seed);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    target((fl_bytes){data, size});
    return 0;
}
