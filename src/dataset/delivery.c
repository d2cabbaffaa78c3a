#include "dataset/delivery.h"

#include "base/numbers.h"
#include "dataset/annotations/alignment.h"

typedef fl_status check(const fl_delivery *delivery, fl_vector *warning, fl_error *error);

static check *const checks[] = {fl_check_alignment};

fl_status fl_delivery_check(const fl_delivery *delivery, fl_vector *warning, fl_error *error) {
    for (size_t i = 0; i < FL_COUNT(checks); i++)
        FL_TRY(checks[i](delivery, warning, error));
    return fl_vector_check(warning, error);
}
