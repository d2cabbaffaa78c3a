/* Reads a text file from start to end as UTF-8, whatever its compression and encoding. Other
 * encodings are converted with iconv. A file that is opened as UTF-8 is neither converted nor
 * validated. A stream is for one thread at a time. */
#pragma once

#include <iconv.h>

#include "formats/common/byte_stream.h"

typedef struct fl_text_stream {
    fl_byte_stream raw;
    fl_label encoding;
    bool converts; /* false if the file is already UTF-8 */
    iconv_t converter;
    fl_vector unconverted; /* the start of a character that the last read cut short */
} fl_text_stream;

#define FL_UTF8 "UTF-8"
#define FL_WESTERN_ENCODING "WINDOWS-1252"

/* Sets `out` to iconv's name for an encoding. `name` may be iconv's name or Python's. */
FL_CHECKED fl_status fl_encoding_find(const char *name, fl_label *out, fl_error *error);

/* Opens a stream, which the caller must close even on failure. `encoding` is a name that iconv
 * knows. A byte order mark is not removed. */
FL_CHECKED fl_status fl_text_stream_open(fl_text_stream *stream, fl_storage *storage,
                                         fl_object file, const fl_label *encoding, fl_error *error);
void fl_text_stream_close(fl_text_stream *stream);
/* Reads the next `size` bytes of the inflated file, and appends them to `text` as UTF-8. Sets
 * `*ended` if the file had fewer bytes left. On failure, `text` may still have gained the part
 * before the fault. */
FL_CHECKED fl_status fl_text_stream_read(fl_text_stream *stream, fl_vector *text, size_t size,
                                         bool *ended, fl_error *error);
