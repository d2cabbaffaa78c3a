/* Opens a TIFF in memory with the system's libtiff, and collects what libtiff has to say about it.
 *
 * The library is loaded on first use, and is never bundled, because distributions link it with
 * JBIG-KIT, which is under the GPL. Any release from 4.1 on will do. libtiff prints nothing about a
 * file that is opened here. A thread may have only one such file open at a time. */
#pragma once

#include <tiffio.h>

#include "base/bytes.h"
#include "base/error.h"

#define FL_TIFF_FUNCTIONS(X)                                                                       \
    X(ClientOpen)                                                                                  \
    X(Close)                                                                                       \
    X(SetErrorHandler)                                                                             \
    X(SetWarningHandler)                                                                           \
    X(GetField)                                                                                    \
    X(GetFieldDefaulted)                                                                           \
    X(SetField)                                                                                    \
    X(LastDirectory)                                                                               \
    X(ReadDirectory)                                                                               \
    X(IsCODECConfigured)                                                                           \
    X(IsTiled)                                                                                     \
    X(GetStrileOffset)                                                                             \
    X(GetStrileByteCount)                                                                          \
    X(ReadEncodedStrip)                                                                            \
    X(ReadEncodedTile)                                                                             \
    X(ReadRGBAStripExt)                                                                            \
    X(ReadRGBATileExt)

#define FL_TIFF_DECLARE(name) __typeof__(TIFF##name) *(name);
/* These can be called once fl_tiff_open() has succeeded. */
extern struct fl_tiff_functions {
    FL_TIFF_FUNCTIONS(FL_TIFF_DECLARE)
} fl_tiff;

typedef struct fl_tiff_file {
    TIFF *tiff;
    fl_bytes bytes;
    uint64_t position;
    int pages_passed;    /* The pages that come before the current one. */
    bool is_overrun;     /* True if libtiff has tried to read past the end. */
    char complaint[160]; /* The first sign of damage since fl_tiff_listen(), or empty. */
} fl_tiff_file;

/* Reads the header and the first page's tags. `file` must not move while it is open. Call
 * fl_tiff_close() afterwards, even after a failure. */
FL_CHECKED fl_status fl_tiff_open(fl_tiff_file *file, fl_bytes bytes, fl_error *error);
void fl_tiff_close(fl_tiff_file *file);
/* Forgets the complaints so far. libtiff recovers from many faults in tags that are of no use
 * here. */
void fl_tiff_listen(fl_tiff_file *file);
/* Sets the error from libtiff's complaint, and returns its status. */
FL_CHECKED fl_status fl_tiff_explain(const fl_tiff_file *file, fl_error *error);
