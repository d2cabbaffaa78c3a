/* flat_map. Its input is a dataset whose one column holds parcels (parcel.h). A keeper has an item
 * for each parcel. The item's first row is the parcel's summary, and the others are its records.
 * The result is a new source, which retains the input so that it can make lost rows again. */
#pragma once

#include "passes/flat/parcel.h"
#include "passes/kept/keeper.h"

enum { FL_SUMMARY_PART = 0, FL_FIRST_ROW_PART = 1 };

struct fl_flat_map {
    fl_dataset *parcels;
    fl_keeper *keeper;
    fl_vector empty_object; /* As in fl_flat_map_create. */
};

/* ---- flat_map.c */

/* Sets up a zeroed struct, which must be passed to fl_flat_map_free even after a failure. */
FL_CHECKED fl_status fl_flat_map_init(fl_flat_map *self, fl_dataset *parcels,
                                      const fl_keeper_name *name, fl_bytes empty_object,
                                      fl_error *error);
void fl_flat_map_free(fl_flat_map *self);
/* Makes every item that the cache folder lacks. Fails if the folder cannot take them. */
FL_CHECKED fl_status fl_flat_map_fill(const fl_flat_map *self, fl_workers *workers,
                                      fl_error *error);
/* Reads records into a new column, and makes any that are missing. The caller must free the zeroed
 * `records` even after a failure. */
FL_CHECKED fl_status fl_flat_map_read(const fl_flat_map *self, const fl_kept_row *rows,
                                      int64_t count, fl_column *records, fl_error *error);
/* Writes where a row of the input comes from, for a message. */
void fl_flat_map_describe(const fl_flat_map *self, int64_t item, char *text, size_t size);

static inline fl_bytes fl_record_in(const fl_column *records, int64_t slot) {
    fl_array value = fl_column_get(records, slot);
    return (fl_bytes){value.data, value.size};
}

/* ---- source.c */

/* `starts` has the number of each item's first row, and then the number of rows. This call takes
 * ownership of it, even on failure. */
FL_CHECKED fl_status fl_flat_source_create(const fl_flat_map *from, const fl_rows_summary *summary,
                                           fl_id_list *starts, fl_source **out, fl_error *error);
/* Returns the flat_map that gives the source's rows, or NULL for a source of another class. */
const fl_flat_map *fl_flat_map_of(const fl_source *source);
