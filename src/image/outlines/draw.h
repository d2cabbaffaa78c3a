/* Draws outlines as masks. formats/outlines/outlines.h says what an outline is. */
#pragma once

#include "image/outlines/polygon.h"

/* Returns the map from a frame to the upright picture. Both are measured from the top left. */
fl_matrix fl_frame_matrix(fl_frame frame);

/* Writes every pixel of a plane that has the size of the upright frame. The outline must have been
 * checked against the frame. */
void fl_outline_draw(fl_bytes outline, fl_frame frame, const fl_mask_plane *plane);
