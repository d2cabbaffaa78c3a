/* A function for each parser, which takes any bytes and aborts if something is wrong. libFuzzer
 * runs them (see `make fuzz`), and the C tests replay what it has found. */
#pragma once

#include "base/bytes.h"

typedef void fuzz_target(fl_bytes input);

/* NULL if there is none of that name. */
fuzz_target *find_fuzz_target(const char *name);

/* Parsers of bytes in memory. */
fuzz_target fuzz_jpeg, fuzz_png, fuzz_bmp, fuzz_tiff, fuzz_netpbm, fuzz_gif, fuzz_avif, fuzz_exif,
    fuzz_snappy, fuzz_listing, fuzz_hub, fuzz_profile, fuzz_timeline, fuzz_timm, fuzz_npy,
    fuzz_yolo, fuzz_webp;
/* Those that are reached through datasets and loaders. */
fuzz_target fuzz_parquet, fuzz_csv, fuzz_json, fuzz_text, fuzz_tar, fuzz_tokens, fuzz_coco,
    fuzz_index, fuzz_state, fuzz_preprocessor;

/* Calls `add` with inputs to start from. tests/fuzz/seeds.py makes those of the other targets. */
void seed_jpeg(fuzz_target *add);
void seed_index(fuzz_target *add);
void seed_timeline(fuzz_target *add);
