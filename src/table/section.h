/* Summarises some columns of a table from its cells, without copying them into columns first.
 *
 * The rows are cut into sections of whole tiles. Threads measure different sections at once, and
 * the results are then added to the summaries in order. Each tile keeps its own moments until then,
 * so the summaries are those that fl_summary_add would make, to the last bit. */
#pragma once

#include "table/summary.h"
#include "table/table.h"

typedef struct fl_summarised_column {
    int index; /* in the table */
    fl_dtype dtype;
    fl_summary *summary;
} fl_summarised_column;

/* Returns true if a section can gather what the column's summary needs. */
bool fl_section_can_summarise(const fl_summarised_column *column);

/* The statistics of consecutive tiles. The caller sets the first two fields and zeroes the rest. */
typedef struct fl_section {
    const fl_summarised_column *columns; /* borrowed; in the table's order */
    int column_count;

    int64_t rows;
    fl_vector moments; /* an fl_moments for each tile and each column */
    fl_tally *tallies; /* one for each column */
} fl_section;

/* Adds the section's next tile. Returns FL_DECLINED if a column that needs moments has an infinity.
 */
FL_CHECKED fl_status fl_section_add_tile(fl_section *section, const fl_table_rows *rows,
                                         int64_t count, fl_error *error);
/* Adds the section to the summaries of its columns. */
FL_CHECKED fl_status fl_section_report(const fl_section *section, fl_error *error);
/* Frees what the section holds, and leaves it ready for other rows. */
void fl_section_clear(fl_section *section);
