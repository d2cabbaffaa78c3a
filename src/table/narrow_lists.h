/* Token ids and masks come as int64 or int32, although they need only a byte or two each. Such a
 * list is kept as unsigned little-endian integers of the least width that holds all its items. */
#pragma once

#include "column/column.h"

/* Returns 1, 2 or 4 bytes, or 0 if the value is not such a list or would not shrink. */
int fl_narrow_list_width(const fl_array *value);
void fl_narrow_list_write(const fl_array *list, int width, void *out);
/* Fills the data of `list`. Returns false if its dtype cannot have been narrowed to this width. */
bool fl_narrow_list_read(const void *in, int width, const fl_array *list);
