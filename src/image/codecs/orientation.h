/* Finds an image's orientation in its metadata, by the rules of Pillow's exif_transpose. Labels are
 * usually drawn on images that Pillow has turned, so the rules match even for odd files. */
#pragma once

#include "base/bytes.h"

/* Returns an orientation from 1 to 8, where 1 is upright. The XMP packet counts only if the EXIF
 * block has no orientation tag. Either may be empty or damaged. */
int fl_find_orientation(fl_bytes exif, fl_bytes xmp);
