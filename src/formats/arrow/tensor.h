/* Arrow's tensors and Ray's are lists, with their shape in the metadata of an extension. */
#pragma once

#include "base/bytes.h"
#include "column/type.h"

/* Sets the type's dimensions. FL_DECLINED if there is no shape, or the dimensions are stored
 * reordered.
 */
FL_CHECKED fl_status fl_arrow_tensor_shape(fl_bytes metadata, fl_type *type, fl_error *error);
