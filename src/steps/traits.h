/* What a step declares about itself. The planner and the engine go by these traits alone, and never
 * ask which step they have. A zeroed struct describes a cheap step that always gives the same
 * result for a row and that runs on the engine threads. */
#pragma once

#include "base/threads/task_pool.h"
#include "column/string_map.h"
#include "steps/state.h"

typedef enum fl_step_scope {
    /* The step treats each row separately, so it may be given any few rows. */
    FL_SCOPE_ROWS,
    /* The step must see all of a batch's rows in one call. It is a barrier: the rows wait for each
     * other in front of it. */
    FL_SCOPE_BATCH,
} fl_step_scope;

/* Threads on which one step runs, in place of the engine threads. Each engine starts its own. */
typedef struct fl_step_executor {
    const char *name; /* Tells the user what a slow batch is waiting for. */
    int threads;
    fl_thread_host host; /* Optional. Wraps the life of each thread. */
} fl_step_executor;

/* Whether a step only turns each of a pixel's 256 levels into a number. Such a step can be replaced
 * by a table, and so be finished on a GPU. */
typedef enum fl_level_table {
    FL_NO_LEVEL_TABLE,
    FL_ONE_LEVEL_TABLE,
    FL_LEVEL_TABLE_PER_CHANNEL,
} fl_level_table;

typedef struct fl_step_traits {
    /* ---- Its inputs and results */

    /* It draws random numbers from the row's key. */
    bool is_random;
    /* Its random numbers are those of the steps that come after it, so it takes no salt itself. */
    bool borrows_salts;
    /* It cannot be bound until fl_step_settle has completed its arguments from sample rows. */
    bool is_unsettled;
    /* It reads `ids` in its work. Finding the ids takes time, so other steps do not get them. */
    bool needs_ids;
    /* It works only in a transform that has been given boxes. */
    bool needs_boxes;
    /* It may drop some of those boxes, and with them whatever else describes their objects. */
    bool drops_boxes;
    /* It may crop, flip, resize, pad or warp an image. */
    bool moves_pixels;
    /* It may flip an image, which turns a left hand into a right hand. */
    bool flips;
    /* It decodes images as they are stored, without applying their EXIF orientation. */
    bool ignores_orientation;
    /* It gives images a few chosen shapes, which a loader with buckets must never mix. */
    bool chooses_shapes;
    /* It accepts null numbers. Otherwise a row with a null input is bad before the step sees it. */
    bool takes_nulls;
    /* It accepts nested rows in a column of numbers. Otherwise such a row is bad. */
    bool takes_nested;
    /* Result n depends on input n alone. An input is then NULL unless its result is wanted. */
    bool is_columnwise;
    /* All it does is to cast the numbers of its inputs, and lay them end to end in one result. */
    bool joins_inputs;
    /* Its result says which dataset of a mix a row came from, so an outer mix may overwrite it. */
    bool marks_origin;
    /* A result that it derives from a column of times is still a time, in the unit that the
     * result's type has. The results of any other step are plain numbers. */
    bool keeps_time;
    fl_level_table level_table;
    /* Optional, for a columnwise step: all that it does to a column of single strings. A source may
     * apply this in the step's place, so the step may be run with none of its results wanted. */
    fl_string_map string_map;
    /* It replaces every column with rows that it has stored, any of which is as cheap to read as
     * any other. How the sources below it are stored then does not matter. */
    bool stores_rows;
    /* The rows that its `has_row` finds include those that other processes have kept. */
    bool shares_kept_rows;

    /* ---- Where it runs */

    fl_step_scope scope;
    /* One row takes long enough to be worth a task of its own. */
    bool is_heavy;
    /* NULL for the engine threads. The step owns the executor. */
    const fl_step_executor *executor;

    /* ---- Work that it shares with other steps */

    /* It can run steps of this family on its first result, in the same pass. NULL if it cannot. */
    const char *runs_chain_of;
    /* It can join the chain of the step that makes its input, if that step runs its family. */
    bool joins_chain;
    /* It can reuse the work of another such step that reads the same input, through `run_state`. */
    bool shares_input;
    /* All it does is to expand one input into one result, as drawing turns outlines into masks. */
    bool expands_compact_form;
    /* In place of its first input, it can take the compact form that such a step would expand. It
     * tells the two apart by the column's type. */
    bool takes_compact_form;
    /* Optional. The state that it keeps for each loader. */
    const fl_loader_state_class *loader_state;
} fl_step_traits;
