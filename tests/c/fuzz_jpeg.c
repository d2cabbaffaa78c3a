/* For libFuzzer; see `make fuzz`. One pack serves all inputs, so most meet the index of a file that
 * they were made from. */
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "jpeg_check.h"

int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static fl_pack *pack;

/* The last word is the corpus folder, which gets a file of each kind to start from. */
int LLVMFuzzerInitialize(int *count, char ***words) { // NOLINT(readability-non-const-parameter)
    pack = fl_pack_create("jpeg", (fl_cache_key){0}, NULL, FL_GIB);
    for (uint64_t seed = 0; seed < 200; seed++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/seed-%d", (*words)[*count - 1], (int)seed);
        FILE *file = fopen(path, "wb");
        if (!file)
            break;
        fl_vector bytes = {0};
        encode_any_jpeg(&bytes, 150, &(fl_random){fl_scramble(seed)});
        if (fwrite(bytes.data, 1, bytes.size, file) != bytes.size || fclose(file) != 0)
            abort();
        fl_vector_free(&bytes);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int inputs;
    if (++inputs % 100000 == 0)
        fl_pack_forget(pack);
    check_jpeg((fl_bytes){data, size}, pack, &(fl_random){fl_hash_bytes(0, data, size)});
    return 0;
}
