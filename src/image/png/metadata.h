/* Finds a PNG's orientation. It may be in an EXIF chunk, in an XMP text chunk, or in the "raw
 * profile" text chunk in which ImageMagick and GIMP store EXIF as hexadecimal digits. */
#pragma once

#include "image/png/chunks.h"

/* The contents of a chunk, after any keyword. */
typedef struct fl_png_text {
    fl_bytes bytes;
    bool is_compressed;
} fl_png_text;

/* The last chunk of each kind. Zero this struct before its first use. */
typedef struct fl_png_metadata {
    fl_png_text exif, raw_profile, xmp;
} fl_png_metadata;

/* Keeps the chunk if it is of a kind that can hold an orientation, and returns whether it is. */
bool fl_png_note_metadata(fl_png_metadata *metadata, const fl_png_chunk *chunk);
/* Fails only if memory runs out. */
FL_CHECKED fl_status fl_png_find_orientation(const fl_png_metadata *metadata, int *out,
                                             fl_error *error);
