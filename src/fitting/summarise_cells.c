/* The sections are measured in rounds, so that only one round's results are in memory at a time. */
#include "fitting/summarise_cells.h"

#include <stdlib.h>

#include "base/machine.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/parallel.h"
#include "plan/plan.h"
#include "table/section.h"

/* A section has about VALUES_IN_SECTION values, but never less than one tile. A round gives each
 * thread about SECTIONS_IN_ROUND times that many values. */
enum { VALUES_IN_SECTION = 1 << 19, MOST_TILES_IN_SECTION = 64, SECTIONS_IN_ROUND = 32 };

typedef struct survey {
    const fl_dataset *dataset;
    const fl_source *source;
    int64_t threads, section_rows, section_count;
    fl_section *sections; /* those of one round */
    int64_t first_row;    /* of the round */
    atomic_long rows_done;
} survey;

static fl_status add_tile(const survey *self, fl_section *section, fl_span tile,
                          fl_table_rows *found, fl_error *error) {
    int64_t rows[FL_TILE];
    for (int64_t i = 0; i < tile.length; i++)
        rows[i] = tile.start + i;
    fl_dataset_find_rows(self->dataset, rows, tile.length);
    const fl_table *table;
    FL_TRY(self->source->class->lend_table(self->source, rows, tile.length, &table, error));
    FL_TRY(fl_table_find(table, rows, tile.length, found, error));
    return fl_section_add_tile(section, found, tile.length, error);
}

static fl_status measure_section(void *context, int64_t index, fl_error *error) {
    survey *self = context;
    int64_t first = self->first_row + index * self->section_rows;
    int64_t end = fl_min(first + self->section_rows, self->dataset->rows);
    fl_table_rows found;
    found.read_back = (fl_vector){0};
    fl_status status = FL_OK;
    for (int64_t row = first; row < end && status == FL_OK; row += FL_TILE)
        status = add_tile(self, &self->sections[index], (fl_span){row, fl_min(end - row, FL_TILE)},
                          &found, error);
    fl_vector_free(&found.read_back);
    atomic_fetch_add(&self->rows_done, end - first);
    return status;
}

static fl_status run_round(survey *self, const char *doing, fl_error *error) {
    int64_t rows = self->dataset->rows;
    if (!fl_report_progress(doing, self->first_row, rows))
        return fl_check_wanted(error);
    fl_parallel round = {.doing = doing,
                         .count = fl_min(self->section_count,
                                         fl_divide_up(rows - self->first_row, self->section_rows)),
                         .threads = self->threads,
                         .run = measure_section,
                         .context = self,
                         .done = &self->rows_done,
                         .total = rows};
    fl_status status = fl_parallel_run(&round, error);
    for (int64_t i = 0; i < round.count; i++) {
        status = status == FL_OK ? fl_section_report(&self->sections[i], error) : status;
        fl_section_clear(&self->sections[i]);
    }
    self->first_row += round.count * self->section_rows;
    return status;
}

static fl_status run_survey(const fl_plan *plan, fl_section empty, const char *doing,
                            fl_error *error) {
    survey self = {.dataset = plan->dataset,
                   .source = fl_plan_route(plan, 0)->source,
                   .threads = fl_machine_cpus(fl_machine_sharers())};
    if (self.source->class->warm_up)
        FL_TRY(self.source->class->warm_up(self.source, error));
    int64_t values_in_tile = (int64_t)empty.column_count * FL_TILE;
    self.section_rows =
        FL_TILE * fl_clamp(VALUES_IN_SECTION / values_in_tile, 1, MOST_TILES_IN_SECTION);
    self.section_count =
        self.threads * fl_clamp((int64_t)SECTIONS_IN_ROUND * VALUES_IN_SECTION / values_in_tile, 1,
                                SECTIONS_IN_ROUND);
    if (!(self.sections = calloc((size_t)self.section_count, sizeof *self.sections)))
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < self.section_count; i++)
        self.sections[i] = empty;
    fl_status status = FL_OK;
    while (self.first_row < self.dataset->rows && status == FL_OK)
        status = run_round(&self, doing, error);
    free(self.sections);
    return status;
}

/* Lists the plan's outputs in the table's order. Returns false unless sections can summarise all.
 */
static bool list_columns(const fl_plan *plan, fl_summary *summaries, fl_summarised_column *out) {
    const fl_route *route = fl_plan_route(plan, 0);
    if (!route->source->class->lend_table || fl_route_length(route) > 0)
        return false;
    for (int column = 0; column < route->columns.count; column++) {
        int output = fl_plan_bound(plan, route->columns, column);
        if (output == FL_NONE)
            continue;
        *out = (fl_summarised_column){column, fl_schema_type(&route->source->schema, column)->dtype,
                                      &summaries[output]};
        if (!fl_section_can_summarise(out++))
            return false;
    }
    return true;
}

fl_status fl_summarise_cells(fl_dataset *dataset, fl_names columns, fl_summary *summaries,
                             const char *doing, fl_error *error) {
    if (dataset->leaves > 1 || dataset->varies)
        return FL_DECLINED;
    const fl_plan *plan;
    fl_plan_options options = {.columns = columns, .shuffle = FL_SHUFFLE_NONE, .visits_ids = true};
    FL_TRY(fl_plan_create(dataset, &options, &plan, error));
    fl_summarised_column *listed = calloc(columns.count, sizeof *listed);
    fl_status status = listed ? FL_DECLINED : FL_OUT_OF_MEMORY(error);
    if (listed && list_columns(plan, summaries, listed))
        status = run_survey(plan, (fl_section){listed, (int)columns.count}, doing, error);
    for (size_t i = 0; status == FL_DECLINED && i < columns.count; i++)
        fl_summary_clear(&summaries[i]);
    free(listed);
    fl_plan_release(plan);
    return status;
}
