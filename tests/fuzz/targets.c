#include "targets.h"

#include <string.h>

#include "base/numbers.h"

fuzz_target *find_fuzz_target(const char *name) {
    static const struct {
        const char *name;
        fuzz_target *run;
    } targets[] = {
        {"jpeg", fuzz_jpeg},         {"png", fuzz_png},         {"bmp", fuzz_bmp},
        {"tiff", fuzz_tiff},         {"netpbm", fuzz_netpbm},   {"gif", fuzz_gif},
        {"avif", fuzz_avif},         {"exif", fuzz_exif},       {"snappy", fuzz_snappy},
        {"listing", fuzz_listing},   {"hub", fuzz_hub},         {"profile", fuzz_profile},
        {"timeline", fuzz_timeline}, {"parquet", fuzz_parquet}, {"csv", fuzz_csv},
        {"json", fuzz_json},         {"text", fuzz_text},       {"tar", fuzz_tar},
        {"index", fuzz_index},       {"state", fuzz_state},     {"preprocessor", fuzz_preprocessor},
        {"timm", fuzz_timm},         {"npy", fuzz_npy},         {"tokens", fuzz_tokens},
        {"yolo", fuzz_yolo},         {"coco", fuzz_coco},       {"webp", fuzz_webp},
    };
    for (size_t i = 0; i < FL_COUNT(targets); i++)
        if (strcmp(targets[i].name, name) == 0)
            return targets[i].run;
    return NULL;
}
