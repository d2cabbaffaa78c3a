/* Says which of a folder's files are images. */
#pragma once

#include "sources/folders/listing.h"

extern const fl_file_kind fl_image_files;
