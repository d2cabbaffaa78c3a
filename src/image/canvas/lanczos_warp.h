/* Samples an image under an affine map with the Lanczos filter, which neither Pillow nor
 * torchvision offers for warps. The image has Pillow's hard outline, and results are rounded to the
 * nearest level. Like the other filters of a warp, it does not antialias. */
#pragma once

#include "image/canvas/pillow_warp.h"

/* Writes every pixel of `warp->out`, and ignores `warp->filter`. */
void fl_warp_with_lanczos(const fl_pillow_warp *warp);
