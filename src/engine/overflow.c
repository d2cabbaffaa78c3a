#include "engine/overflow.h"

#include "base/numbers.h"

/* A larger value goes on counting, so that a batch of huge rows is an error. */
#define LARGEST_CELL FL_MIB

void fl_run_overflow(const fl_run *run) {
    fl_job *job = run->job;
    for (const fl_column *column = job->variables; column < job->variables + job->variable_count;
         column++) {
        for (int64_t i = 0; column->storage && !column->dense && i < run->count; i++) {
            const fl_array *cell = fl_column_cell(column, run->slots[i]);
            if (!cell->owner || cell->owner->size > LARGEST_CELL ||
                atomic_load(&job->overflow) >= job->overflow_allowed)
                continue;
            atomic_fetch_add(&job->overflow, (int64_t)cell->owner->size);
            fl_buffer_hand_over(cell->owner);
        }
    }
}
