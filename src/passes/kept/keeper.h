/* A keeper holds in the cache folder what each row of a dataset, its input, has given. It has an
 * item for each of the input's ids, and an item is any number of rows. Every process that opens a
 * keeper by the same name shares the items, and the work of making them.
 *
 * The folder may lose any item at any time, so a keeper retains its input and makes again whatever
 * it cannot read. An item is the same whoever makes it: random steps depend only on the row, and a
 * step that sees whole batches always gets the same batches.
 *
 * Any number of threads may use a keeper at once. */
#pragma once

#include "dataset/dataset.h"
#include "feedline_front.h"
#include "table/kept_rows.h"

typedef struct fl_keeper fl_keeper;

/* Adds to the draft, with fl_kept_rows_write, the item for one slot of a batch of the input. The
 * item's rows have the input's columns. */
typedef fl_status fl_item_encoder(const fl_keeper *keeper, const fl_batch *batch, int64_t slot,
                                  int64_t item, fl_item_draft *draft, fl_error *error);

/* What a saved dataset holds in place of the rows. */
typedef struct fl_keeper_name {
    fl_item_log_name log;
    const char *key; /* The user's key, or "" for a temporary log. */
} fl_keeper_name;

struct fl_keeper {
    fl_keeper_name name; /* The keeper owns `key`. */
    fl_item_log *log;
    fl_item_encoder *encode;
    int64_t items;

    /* The input with its random steps frozen, and with its rows in the order in which they are
     * stored. An item's position is its place in this dataset. Passes read this dataset. */
    fl_dataset *ordered;
    int64_t *positions;     /* Each item's position, or NULL if that is the item's own number. */
    fl_vector block_starts; /* Of int64_t: the first position of each stored block, and the end. */
    /* The rows in each batch of a step that sees whole batches, or 1 if there is no such step.
     * Items are always made in whole groups of this many positions. */
    int64_t group;
};

/* ---- name.c */

/* Names the rows of a dataset by everything that they depend on. The library cannot see into a
 * callback, so `key` stands for those. If `key` is NULL, the name is new and temporary. `contents`
 * is anything else that the rows depend on. The name borrows `key`. */
FL_CHECKED fl_status fl_keeper_name_create(const fl_dataset *input, const char *key,
                                           fl_bytes contents, fl_keeper_name *out, fl_error *error);
void fl_keeper_name_save(const fl_keeper_name *name, bool portable, fl_vector *out);
/* The name points into the reader's input. */
fl_keeper_name fl_keeper_name_load(fl_reader *in);

/* ---- versions.c */

/* Gives a hash of the present versions of the local files that this node itself reads. */
FL_CHECKED fl_status fl_sum_local_versions(const fl_dataset *node, uint64_t *out, fl_error *error);

/* ---- keeper.c */

/* If `encode` is NULL, an item is one row, with all the input's columns. */
FL_CHECKED fl_status fl_keeper_create(fl_dataset *input, const fl_keeper_name *name,
                                      fl_item_encoder *encode, fl_keeper **out, fl_error *error);
void fl_keeper_destroy(fl_keeper *keeper);
/* Writes the label by which `feedline cache` lists what is kept about this input. */
void fl_keeper_write_label(const fl_dataset *input, const char *key, fl_vector *label);
/* Returns the most threads of any callback that makes the dataset's rows, or 0 if none does. */
int64_t fl_dataset_callback_threads(const fl_dataset *node);
/* Returns whether making the dataset's rows involves a step that sees whole batches. */
bool fl_dataset_sees_batches(const fl_dataset *node);

static inline int64_t fl_keeper_item_at(const fl_keeper *keeper, int64_t position) {
    return keeper->ordered->taken ? fl_id_list_get(keeper->ordered->taken, position) : position;
}

static inline int64_t fl_keeper_position_of(const fl_keeper *keeper, int64_t item) {
    return keeper->positions ? keeper->positions[item] : item;
}

/* One pass that makes some items. */
typedef struct fl_keeper_pass {
    const int64_t *positions; /* In ascending order, and in whole groups. */
    int64_t count;
    int64_t batch_size;  /* It is ignored if the keeper has groups. */
    int64_t threads;     /* It may be FL_AUTO. */
    fl_workers *workers; /* Optional. They must have been made for `ordered`. */
    bool shows_progress;
    /* Is given the items of each batch, in order, on the calling thread. */
    fl_status (*see)(void *context, const fl_item_draft *draft, fl_error *error);
    void *context;
} fl_keeper_pass;

/* Stops if the thread's cancel scope is cancelled. */
FL_CHECKED fl_status fl_keeper_make(const fl_keeper *keeper, const fl_keeper_pass *pass,
                                    fl_error *error);
/* Appends to `positions` the group that contains `position`, unless they already end with it. */
void fl_keeper_list_group(const fl_keeper *keeper, int64_t position, fl_vector *positions);

/* ---- fill.c */

/* Makes the items that the folder lacks, and waits for those that other processes are making. If
 * the folder cannot take them, it warns and succeeds. `workers` is as in an fl_keeper_pass. */
FL_CHECKED fl_status fl_keeper_fill(const fl_keeper *keeper, fl_workers *workers, fl_error *error);

/* ---- read.c */

/* Asks for rows[i] to be written to slots[i] of those columns that are not NULL. */
typedef struct fl_keeper_read {
    const fl_schema *schema; /* The schema of the kept rows. */
    fl_column *const *columns;
    const fl_kept_row *rows;
    const int64_t *slots;
    int64_t count;
    int64_t done;      /* It starts at 0, and is set as in an fl_step_work. */
    bool cannot_write; /* It is set if an item had to be made, and could not be kept. */
} fl_keeper_read;

/* Reads the rows, and makes those that are missing or damaged. */
FL_CHECKED fl_status fl_keeper_read_rows(const fl_keeper *keeper, fl_keeper_read *read,
                                         fl_error *error);
/* A quicker way to parts of lists, for packing. It stops at the first slice that needs
 * fl_keeper_read_rows, and returns how many it has read. */
int64_t fl_keeper_read_slices(const fl_keeper *keeper, int column, const fl_kept_slice *slices,
                              int64_t count);

/* ---- check.c */

/* If the input has callbacks, makes an item or two again, and warns if they differ from those that
 * are kept. */
FL_CHECKED fl_status fl_keeper_check(const fl_keeper *keeper, fl_error *error);
/* Makes the item's group without keeping it. `see` is as in an fl_keeper_pass. */
FL_CHECKED fl_status fl_keeper_make_one(const fl_keeper *keeper, int64_t item,
                                        fl_status (*see)(void *, const fl_item_draft *, fl_error *),
                                        void *context, fl_error *error);
void fl_keeper_warn_of_change(const char *key, int64_t row);
