/* Draws outlines as masks. formats/outlines/outlines.h says what an outline is. */
#pragma once

#include "image/outlines/polygon.h"

/* Returns the map from a sheet to the upright picture. Both are measured from the top left. */
fl_matrix fl_sheet_matrix(fl_sheet sheet);

/* Writes every pixel of a plane that has the size of the upright sheet. The outline must have been
 * checked against the sheet. */
void fl_outline_draw(fl_bytes outline, fl_sheet sheet, const fl_mask_plane *plane);
