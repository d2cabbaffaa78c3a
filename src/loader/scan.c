#include "loader/scan.h"

#include <stdlib.h>

#include "base/machine.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"

enum { POLL_MS = 50 };

/* A batch this small stays in a core's cache. */
#define BYTES_IN_BATCH (512 * FL_KIB)

static int64_t rows_in_batch(const fl_scan *scan) {
    const fl_schema *schema = &scan->dataset->schema;
    int64_t bytes = 1;
    for (size_t i = 0; i < scan->columns.count; i++) {
        int column = fl_schema_find(schema, scan->columns.items[i]);
        if (column < 0) /* The loader adds `valid`, which the dataset does not have. */
            continue;
        const fl_type *type = fl_schema_type(schema, column);
        bytes = fl_min(bytes + (fl_type_is_fixed(type) ? fl_column_row_cost(type, true) : 8),
                       FL_HUGE_SIZE);
    }
    int64_t room =
        scan->memory_limit ? fl_min(scan->memory_limit / 64, BYTES_IN_BATCH) : BYTES_IN_BATCH;
    return fl_clamp(room / bytes / FL_TILE * FL_TILE, FL_TILE, FL_MOST_ROWS_IN_SCAN);
}

static fl_status visit_batches(const fl_scan *scan, fl_iterator *iterator, int64_t rows,
                               fl_error *error) {
    int64_t slots[FL_MOST_ROWS_IN_SCAN];
    for (int64_t slot = 0; slot < FL_MOST_ROWS_IN_SCAN; slot++)
        slots[slot] = slot;
    fl_status status = FL_OK;
    for (int64_t row = 0; status == FL_OK || status == FL_PENDING;) {
        fl_batch *batch = NULL;
        status = fl_report_progress(scan->doing, row, rows)
                     ? fl_iterator_next(iterator, POLL_MS, &batch, error)
                     : fl_check_wanted(error);
        if (!batch)
            continue;
        if (scan->see)
            status = scan->see(scan->context, row, batch, (fl_slots){slots, batch->rows}, error);
        row += batch->rows;
        fl_batch_release(batch);
    }
    return status == FL_END ? FL_OK : status;
}

fl_status fl_scan_run(const fl_scan *scan, fl_error *error) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = scan->batch_size ? scan->batch_size : rows_in_batch(scan);
    options.columns = scan->columns;
    options.shard = false;
    options.seed = scan->seed;
    options.replace_bad_rows = scan->replaces_bad_rows;
    options.max_errors = INT64_MAX;
    options.threads = scan->threads ? scan->threads : FL_AUTO;
    options.memory_limit = scan->memory_limit ? scan->memory_limit : fl_machine_memory() / 2;
    fl_loader_extras extras = scan->extras ? *scan->extras : fl_one_pass(0, scan->dataset->rows);
    fl_loader *loader;
    FL_TRY(fl_loader_create_with(scan->dataset, &options, &extras, &loader, error));
    fl_iterator *iterator = NULL;
    fl_status status = fl_loader_iterate(loader, &iterator, error);
    if (status == FL_OK)
        status = visit_batches(scan, iterator, extras.rows, error);
    fl_error warning;
    if (status == FL_OK && fl_iterator_next_warning(iterator, &warning))
        fl_warn("%s", warning.message);
    fl_iterator_release(iterator);
    fl_loader_release(loader);
    return status;
}
