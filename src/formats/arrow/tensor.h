/* Reads the shape of a tensor column. Arrow and Ray both store a tensor as a flat list, and put its
 * shape in the metadata of an extension type. */
#pragma once

#include "base/bytes.h"
#include "column/type.h"

/* Sets the dimensions of `type` from an extension's metadata. Returns FL_DECLINED if the metadata
 * has no usable shape, or if the dimensions are stored permuted. The dimensions of `type` are
 * overwritten even then. */
FL_CHECKED fl_status fl_arrow_tensor_shape(fl_bytes metadata, fl_type *type, fl_error *error);
