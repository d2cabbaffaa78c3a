/* A step turns some columns of a row into other columns. It is immutable and reference-counted, and
 * many threads run it at once, each on a few rows.
 *
 * A step is made from its name and JSON arguments, or by a constructor of its own. When it is added
 * to a dataset it is bound: given the types of its inputs, it names its results and declares its
 * traits. steps/list.h has every class. */
#pragma once

#include "arguments/arguments.h"
#include "base/hash.h"
#include "column/column.h"
#include "steps/totals.h"
#include "steps/traits.h"

/* A step at one place in a pipeline. The salt gives each random step numbers of its own. */
typedef struct fl_placed_step {
    const fl_step *step;
    uint64_t salt;
} fl_placed_step;

/* One call of a step. Row n of the call lies in slot `slots[n]` of every column. */
typedef struct fl_step_work {
    int64_t count;
    const int64_t *slots;
    const int64_t *ids;      /* Each row's id in the dataset that the step was added to. */
    const uint64_t *keys;    /* Each row's random key, indexed by slot. See fl_step_key. */
    fl_buffer *const *bytes; /* Each row's object, if the class has an `address` function. */
    fl_column *const *inputs;
    int input_count;
    fl_column *const *outputs; /* An unwanted output is NULL, but at least one is wanted. */
    /* The step itself, followed by the steps that have joined its chain. */
    const fl_placed_step *chain;
    int chain_length;
    fl_budget *budget; /* The step takes all its memory from here. */
    /* Optional. The loader's worker processes, for a step that has an executor of its own. */
    struct fl_workers *workers;
    const atomic_bool *cancelled; /* It turns true when nobody wants the results any more. */

    /* ---- State. Each of these pointers is NULL when that state is not on offer. */

    void *loader_state;
    int64_t route; /* The rows' route, as fl_loader_state_context numbers them. */
    /* A place for state that lasts while one thread takes these rows through several steps. It is
     * offered to steps that share their input with another step. */
    fl_carried_state **run_state;
    /* A place for state that is handed to the next rows of the same affinity group. */
    fl_carried_state **group_state;

    /* ---- What the step reports. All of it starts at zero. */

    /* After a failure, the number of rows before the row at fault, or -1 if no one row is. */
    int64_t done;
    int64_t counters[FL_COUNTER_COUNT];
    int64_t decode_time;  /* The part of the call, in nanoseconds, that counts as decoding. */
    int64_t waiting_time; /* The part that was spent waiting for a worker, and counts as nothing. */
    /* Optional. A constant string that says why the result for the row in `warning_slot` is
     * unlikely to be what the user wants. A loader passes on the first such warning, with the row's
     * place. */
    const char *warning;
    int64_t warning_slot;
} fl_step_work;

/* The random key of the row in `slot`, for step number `link` of the chain. */
static inline uint64_t fl_step_key(const fl_step_work *work, int link, int64_t slot) {
    return fl_hash(work->keys[slot], work->chain[link].salt);
}

/* A batch's claim on rows that it is about to make, for a step that will keep them. */
typedef struct fl_row_claim {
    const int64_t *ids;
    int64_t count;
    uint32_t claimant; /* A random number, never 0, that stands for the batch. */
    void *loader_state;
    /* A place for the claim, which lasts until that state is destroyed or its process ends. If this
     * is NULL, the step claims nothing and only reports. */
    fl_carried_state **hold;

    /* ---- What the step reports. Both start at zero. */

    int64_t held_by_others; /* How many of the rows other batches have claimed. */
    int64_t patience;       /* How long those may take before they count as stopped. */
} fl_row_claim;

/* What a step is told about the dataset that it is being added to. */
typedef struct fl_bind_context {
    fl_dataset *dataset;     /* Only a class that is defined above dataset/ can look into it. */
    const fl_schema *inputs; /* The columns that the step reads, in order. */
    const char *into;        /* The name for the result of a step on one column. */
    int64_t rows, ids;       /* As in an fl_dataset. */
    bool rows_vary;          /* The dataset has other rows in each epoch. */
} fl_bind_context;

struct fl_formula;
struct fl_workers;

/* A level is divided by 255 if `to_unit_range` is set. The mean is then subtracted, and the result
 * is divided by the deviation, all in float32. */
typedef struct fl_level_formula {
    bool to_unit_range;
    float mean, deviation;
} fl_level_formula;

typedef struct fl_step_class {
    const char *name; /* Saved datasets hold it, so it must never change. */
    size_t size;      /* The size of the class's own struct, whose first member is an fl_step. */
    /* Optional. Classes of one family begin a larger struct, such as an fl_image_step_class. */
    const char *family;
    /* The traits that its steps start with. `configure` and then `bind` may change them. */
    fl_step_traits traits;
    /* Optional. The warning to give if cache() freezes the step's random choices. */
    const char *frozen_warning;

    /* Optional. Takes the step's arguments, and has their defaults and their rules. */
    fl_status (*configure)(fl_step *step, fl_arguments *arguments, fl_error *error);
    /* Optional. Names a column that `transform` gives the step besides the one it was called on. */
    const char *(*second_input)(const fl_step *step);
    /* Only for a step that can be unsettled. The first describes one row's bytes as an array
     * without data. The second is given the type that holds those arrays, and writes complete
     * arguments. */
    fl_status (*inspect_sample)(const fl_step *step, fl_bytes row, fl_array *out, fl_error *error);
    void (*write_settled)(const fl_step *step, const fl_type *seen, fl_vector *json);
    /* Adds the step's results to `results`, or refuses its inputs. */
    fl_status (*bind)(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error);
    /* Only for a step that turns one column into one, which are the steps that fl_step_create
     * makes. Changes the input's type into the result's. fl_bind_one_column calls it. */
    fl_status (*bind_type)(const fl_step *step, fl_type *type, fl_error *error);
    /* Optional. Does slow work before a loader asks for `rows` rows in each epoch, and must heed
     * the thread's cancel scope. `workers` are the loader's worker processes, or NULL. */
    fl_status (*warm_up)(const fl_step *step, int64_t rows, struct fl_workers *workers,
                         fl_error *error);
    /* Fills the outputs for the work's rows. */
    fl_status (*run)(const fl_step *step, fl_step_work *work, fl_error *error);

    /* Optional, for a columnwise step. Adds to a formula (see table/formula.h) what `run` does to
     * input number `input`, which has one value in each row. Returns false if it cannot. */
    bool (*amend_formula)(const fl_step *step, int input, struct fl_formula *formula);
    /* For a step with the trait `level_table`. Returns what it does to one channel's levels. */
    fl_level_formula (*level_formula)(const fl_step *step, int channel);
    /* Optional. Names an object that the engine reads whole, for each row, before it calls `run`.
     * `input` is the row's first input. The caller frees `path`. */
    fl_status (*address)(const fl_step *step, const fl_array *input, fl_storage **storage,
                         char **path, fl_error *error);
    /* Optional, for a step that keeps the rows that pass through it. Returns whether it has kept
     * the row's value for every column of `wanted` that is not NULL. If so, the row starts at this
     * step, and `run` gets no input for it. A row that has been kept must stay kept. */
    bool (*has_row)(const fl_step *step, fl_column *const *wanted, int64_t id);
    /* Optional, for a step whose kept rows other loaders share. Claims those of the rows that no
     * other batch has claimed. It must not wait for the others. */
    void (*claim_rows)(const fl_step *step, fl_row_claim *claim);

    /* Optional. Without `save` and `load`, a step is saved as its arguments. With `portable`,
     * `save` writes only what is the same in every process, for the dataset's fingerprint. */
    void (*save)(const fl_step *step, bool portable, fl_vector *out);
    fl_status (*load)(fl_reader *in, fl_step **out, fl_error *error);
    /* Optional. Frees what the class added to the struct, which may be half built. */
    void (*destroy)(fl_step *step);
} fl_step_class;

struct fl_step {
    const fl_step_class *class;
    fl_references references;
    fl_step_traits traits; /* The traits as they are before the step is bound. */
    char *arguments;       /* As JSON, if it was made from arguments. */
    fl_strings classes;    /* The class names that it gives its dataset, if any. */
};

/* Returns a step of this class with the rest of its struct zeroed, or NULL if memory ran out. */
void *fl_step_allocate(const fl_step_class *class);
fl_step *fl_step_retain(fl_step *step);
/* Hands a step that was being built to `out` if `status` is FL_OK, and releases it otherwise. */
FL_CHECKED fl_status fl_step_publish(fl_step *step, fl_status status, fl_step **out);
void fl_step_save(const fl_step *step, bool portable, fl_vector *out);
FL_CHECKED fl_status fl_step_load(fl_reader *in, fl_step **out, fl_error *error);

/* The `bind` of a class that has `bind_type`. */
fl_status fl_bind_one_column(const fl_step *step, const fl_bind_context *context,
                             fl_schema *results, fl_step_traits *traits, fl_error *error);

/* Returns class number `index` of steps/list.h, or NULL after the last. */
const fl_step_class *fl_step_class_at(size_t index);
/* `family` may be NULL, and no class belongs to that. */
bool fl_step_class_is_in(const fl_step_class *class, const char *family);
