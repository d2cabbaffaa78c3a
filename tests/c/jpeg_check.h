/* Our JPEG path against libjpeg-turbo's, on any bytes. The tests and the fuzzer share it. */
#pragma once

#include "base/bytes.h"
#include "base/hash.h"
#include "image/codecs/codec.h"

typedef enum jpeg_verdict { JPEG_NOT_OURS, JPEG_SOUND, JPEG_DAMAGED, JPEG_VERDICTS } jpeg_verdict;

/* Aborts unless the coefficients and the verdict are libjpeg's, without an index, with a cold one
 * and with a warm one. Then it decodes from damaged marks, for a sanitizer to watch. The key-value
 * file may hold the indexes of other files, and of this one before it was changed. */
jpeg_verdict check_jpeg(fl_bytes file, fl_kv *kv, fl_random *random);

/* A picture that depends on `random`, in a sampling and with codes, restarts and scans that do too.
 */
void encode_any_jpeg(fl_vector *out, int longest_side, bool is_progressive, fl_random *random);
