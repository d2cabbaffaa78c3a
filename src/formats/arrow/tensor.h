/* Tensor columns. Arrow and Ray both store a tensor as a flat list, and put its shape in the
 * metadata of an extension type. Arrow may also store the dimensions in another order. */
#pragma once

#include "base/bytes.h"
#include "base/json.h"
#include "column/column.h"

/* Dimension i of a tensor is dimension axes[i] of the stored array, as in NumPy's transpose. A
 * zeroed struct means that the tensor is stored in C order. Saved datasets hold its bytes. */
typedef struct fl_axis_order {
    uint8_t axes[FL_MAX_DIMS];
} fl_axis_order;

static inline bool fl_is_permuted(fl_axis_order order) { return order.axes[0] != order.axes[1]; }

/* Returns true if `order` is zeroed, or names each of `ndim` dimensions once. */
bool fl_axis_order_is_sound(fl_axis_order order, int ndim);

/* Sets `order` from an extension's metadata, and gives `type` the dimensions that the tensor has
 * once that order is applied. Returns FL_DECLINED, and changes nothing, if the metadata has no
 * usable shape. */
FL_CHECKED fl_status fl_arrow_tensor_shape(fl_bytes metadata, fl_type *type, fl_axis_order *order,
                                           fl_error *error);
/* Appends the integers in a pickle to the dimensions of `type`, without executing the pickle. Some
 * versions of Ray pickled their metadata. Returns false if the pickle has anything else. */
bool fl_read_pickled_integers(fl_bytes in, fl_type *type);
/* Applies a JSON list to the stored shape in `type`, and sets `order` unless it changes nothing.
 * `permutation` may be NULL. Returns false if it is no permutation. */
bool fl_apply_permutation(const json_t *permutation, fl_type *type, fl_axis_order *order);
/* Warns if the order is not its own inverse. pyarrow's from_numpy_ndarray records the inverse of
 * the order that Arrow's specification asks for, and nothing in the data says who wrote it. Returns
 * true if it warned. */
bool fl_warn_of_axis_order(const char *column, const fl_type *type, fl_axis_order order);

/* Puts a row's numbers in C order. The row must have the tensor's own shape, and hold the numbers
 * as they were stored. A null row is left alone. */
FL_CHECKED fl_status fl_tensor_reorder(fl_column *column, int64_t slot, fl_axis_order order,
                                       fl_error *error);
