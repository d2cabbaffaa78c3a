#include "workers/workers.h"

#include <stdlib.h>

fl_status fl_workers_check_count(int64_t count, fl_error *error) {
    if (count < 1 || count > FL_MAX_WORKERS)
        return FL_REFUSE(error, "there can be from 1 to %d workers, not %lld", FL_MAX_WORKERS,
                         (long long)count);
    return FL_OK;
}

fl_workers *fl_workers_retain(fl_workers *workers) {
    if (workers)
        fl_reference_add(&workers->references);
    return workers;
}

void fl_workers_stop(fl_workers *workers) {
    if (workers)
        workers->class->stop(workers);
}

void fl_workers_release(fl_workers *workers) {
    if (!workers || !fl_reference_drop(&workers->references))
        return;
    workers->class->stop(workers);
    if (workers->class->destroy)
        workers->class->destroy(workers);
    free(workers);
}
