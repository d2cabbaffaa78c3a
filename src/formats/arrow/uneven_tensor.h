/* Tensors whose shape may differ between rows. Hugging Face stores them as lists of lists. Ray and
 * Arrow store each as a struct of two lists, `data` and `shape`. In every case the field has an
 * extension type that says so. */
#pragma once

#include "column/nested.h"
#include "formats/arrow/tensor.h"

/* A field's extension type. Both parts are empty if it has none. */
typedef struct fl_arrow_extension {
    fl_bytes name, metadata;
} fl_arrow_extension;

/* If the extension is one of Hugging Face's Array2D to Array5D, gives its lengths to the dimensions
 * of `type` from `axis` on. */
FL_CHECKED fl_status fl_apply_hugging_face_shape(fl_arrow_extension extension, int axis,
                                                 fl_type *type, fl_error *error);
/* If the extension is Ray's or Arrow's tensor of varying shape, sets `order` and the dimensions of
 * `type`. Otherwise returns FL_DECLINED. `shape_length` is the fixed size of the list `shape`, or
 * FL_UNEVEN. */
FL_CHECKED fl_status fl_uneven_tensor_shape(fl_arrow_extension extension, int64_t shape_length,
                                            fl_type *type, fl_axis_order *order, fl_error *error);

/* Like fl_nested_store, for a builder that holds a struct of `data` and `shape`. The row becomes
 * the tensor that those describe. */
FL_CHECKED fl_status fl_uneven_tensor_store(fl_nested_builder *builder, fl_axis_order order,
                                            fl_column *column, int64_t row, fl_error *error);
