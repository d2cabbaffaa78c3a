/* What OrdinalEncoder and HashEncoder share. Each replaces a single value with an int64 id, and a
 * list with a list of ids. A list that is null stays null. */
#pragma once

#include "steps/fitted/fitted.h"

/* Gives the id of the value in hand, whose key is `key`. The key's `data` is NULL for a null. */
typedef fl_status fl_id_function(const fl_fitted *step, const fl_column_work *work, fl_bytes key,
                                 int64_t *id, fl_error *error);

/* Returns the type of the ids of a column. With `keeps_nulls`, a row that is null stays null. */
fl_type fl_ids_type(const fl_type *input, bool keeps_nulls);
/* Fills the work's output, which must have the type that fl_ids_type gave. `function` is not called
 * for a row that stays null. */
FL_CHECKED fl_status fl_ids_run(const fl_fitted *step, fl_column_work *work,
                                fl_id_function *function, fl_error *error);
