#include "engine/survey.h"

#include "base/interrupt.h"

enum { ROWS_IN_SCAN = 4096, POLL_MS = 50 };

static fl_status scan(fl_iterator *iterator, int64_t rows, fl_surveyor *see, void *context,
                      fl_error *error) {
    fl_status status = FL_OK;
    for (int64_t row = 0; status == FL_OK || status == FL_PENDING;) {
        fl_batch *batch = NULL;
        status = fl_carry_on("Reading", row, rows)
                     ? fl_iterator_next(iterator, POLL_MS, &batch, error)
                     : fl_check_wanted(error);
        fl_array value;
        for (int64_t i = 0; batch && status == FL_OK && fl_batch_value(batch, 0, i, &value); i++)
            status = see(context, row++, &value, error);
        fl_batch_release(batch);
    }
    return status == FL_END ? FL_OK : status;
}

fl_status fl_survey(fl_dataset *dataset, const char *column, const fl_monitor *monitor,
                    fl_surveyor *see, void *context, fl_error *error) {
    fl_dataset *alone;
    FL_TRY(fl_dataset_select(dataset, (fl_names){&column, 1}, &alone, error));
    fl_watch before = fl_watch_swap((fl_watch){.monitor = monitor});
    fl_iterator *iterator = NULL;
    fl_status status = fl_dataset_scan(alone, 0, alone->rows, ROWS_IN_SCAN, &iterator, error);
    if (status == FL_OK)
        status = scan(iterator, alone->rows, see, context, error);
    fl_iterator_release(iterator);
    fl_watch_swap(before);
    fl_dataset_release(alone);
    return status;
}
