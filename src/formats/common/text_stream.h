/* A text file from front to back as UTF-8, whatever its compression and its encoding. */
#pragma once

#include <iconv.h>

#include "formats/common/byte_stream.h"

typedef struct fl_text_stream {
    fl_byte_stream raw;
    fl_label encoding;
    bool converts;
    iconv_t converter;
    fl_vector unconverted;
} fl_text_stream;

#define FL_UTF8 "UTF-8"
#define FL_WESTERN_ENCODING "WINDOWS-1252"

/* iconv's name for an encoding, given that or Python's. */
FL_CHECKED fl_status fl_encoding_find(const char *name, fl_label *out, fl_error *error);

/* It must be closed on failure too. A byte order mark is passed on. */
FL_CHECKED fl_status fl_text_stream_open(fl_text_stream *stream, fl_storage *storage,
                                         fl_object file, const fl_label *encoding, fl_error *error);
void fl_text_stream_close(fl_text_stream *stream);
/* Adds the text of the file's next `size` bytes, once inflated; on failure, as much of it as is
 * sound. */
FL_CHECKED fl_status fl_text_stream_read(fl_text_stream *stream, fl_vector *text, size_t size,
                                         bool *ended, fl_error *error);
