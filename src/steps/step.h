/* What happens to columns. A step is immutable and counted, and works on a run of rows at once. */
#pragma once

#include "arguments/arguments.h"
#include "base/hash.h"
#include "column/column.h"
#include "image/canvas/canvas.h"
#include "image/codecs/decoded_once.h"
#include "io/storage.h"

/* A step, and which of the pipeline's random steps it is. */
typedef struct fl_placed_step {
    const fl_step *step;
    uint64_t salt;
} fl_placed_step;

/* What a step leaves for the next rows of a affinity group. The first member of its own struct. */
typedef struct fl_carried_state {
    void (*destroy)(struct fl_carried_state *carried);
} fl_carried_state;

static inline void fl_carried_state_drop(fl_carried_state **carried) {
    if (*carried)
        (*carried)->destroy(*carried);
    *carried = NULL;
}

/* Some rows of a batch, which lie in `slots` of its columns. */
typedef struct fl_step_work {
    int64_t count;
    const int64_t *slots;
    const int64_t *rows;     /* ids in the dataset that it was added to; if the class needs them */
    const uint64_t *keys;    /* by slot */
    fl_buffer *const *bytes; /* of each row, if the class has an `address` */
    fl_column *const *inputs;
    fl_column *const *outputs; /* NULL where not wanted; never all */
    /* The step itself, then those that were folded into it. */
    const fl_placed_step *chain;
    int chain_length;
    fl_budget *budget;
    const atomic_bool *cancelled;
    fl_jpeg_indexes indexes;
    fl_shared_image *shared;    /* NULL unless other steps make views of the same encoded image */
    fl_carried_state **carried; /* NULL unless the rows are of a affinity group */

    int64_t done; /* after a failure, the rows before the one at fault; -1 if no one row is */
    int64_t decode_time, frames_decoded, bytes_read, values_not_kept;
} fl_step_work;

static inline uint64_t fl_step_key(const fl_step_work *work, int link, int64_t slot) {
    return fl_hash(work->keys[slot], work->chain[link].salt);
}

typedef struct fl_step_class {
    const char *name;
    size_t size;      /* of the class's own struct, which begins with an fl_step */
    bool is_random;   /* unless a step of it says otherwise */
    bool heads_chain; /* it runs the image steps that are folded into it, on its first result */
    bool needs_rows;
    bool takes_nulls; /* else a row that lacks a number is bad before it gets here */
    fl_status (*run)(const fl_step *step, fl_step_work *work, fl_error *error);

    /* A step that users name turns one column into one. `configure` is optional. */
    fl_status (*configure)(fl_step *step, fl_arguments *arguments, fl_error *error);
    fl_status (*bind)(const fl_step *step, fl_type *type, fl_error *error);
    /* Optional. Notes the step on a canvas, so that it shares a pass with the image steps before
     * it; `folds`, also optional, says whether it can for this input. */
    fl_status (*fold)(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error);
    bool (*folds)(const fl_step *step, const fl_type *input);
    /* Optional. Names an object to be read whole for a row before `run`. The caller frees `path`.
     */
    fl_status (*address)(const fl_step *step, const fl_array *input, fl_storage **storage,
                         char **path, fl_error *error);

    /* A step on a table's columns has this instead. If it `is_columnwise`, each result comes from
     * the input in its place, and an input is NULL unless its result is wanted. */
    fl_status (*bind_all)(const fl_step *step, const fl_schema *inputs, fl_schema *results,
                          fl_error *error);
    bool is_columnwise;

    /* Any other step brings its columns with it, in `results`, and has these. What `save` writes
     * when `portable` is the same in every process. */
    void (*save)(const fl_step *step, bool portable, fl_vector *out);
    fl_status (*load)(fl_reader *in, fl_step **out, fl_error *error);
    void (*destroy)(fl_step *step);
} fl_step_class;

struct fl_step {
    const fl_step_class *class;
    fl_references references;
    bool is_random;
    char *arguments; /* as JSON */
    fl_schema results;
    fl_strings classes; /* that it gives its dataset, if any */
};

/* A zeroed step of this class, or NULL. */
void *fl_step_allocate(const fl_step_class *class);
fl_step *fl_step_retain(fl_step *step);
void fl_step_save(const fl_step *step, bool portable, fl_vector *out);
FL_CHECKED fl_status fl_step_load(fl_reader *in, fl_step **out, fl_error *error);
/* Hands a step that was being built to `out` if all went well, and releases it if not. */
FL_CHECKED fl_status fl_step_publish(fl_step *step, fl_status status, fl_step **out);

extern const fl_step_class fl_cache_class, fl_callback_class, fl_cast_class, fl_center_crop_class,
    fl_channels_last_class, fl_color_jitter_class, fl_decode_image_class, fl_decode_video_class,
    fl_download_class, fl_gaussian_blur_class, fl_horizontal_flip_class, fl_mask_follower_class,
    fl_mask_start_class, fl_normalize_class, fl_pad_class, fl_rand_augment_class,
    fl_random_affine_class, fl_random_apply_class, fl_random_crop_class, fl_random_erasing_class,
    fl_random_grayscale_class, fl_random_resized_crop_class, fl_random_rotation_class,
    fl_random_solarize_class, fl_read_clip_class, fl_resize_class, fl_tag_class,
    fl_trivial_augment_class, fl_values_class, fl_vertical_flip_class;

/* A step that looks each row up in a copy of `values`. */
FL_CHECKED fl_status fl_values_step_create(const fl_batch *values, fl_step **out, fl_error *error);
int64_t fl_values_step_rows(const fl_step *step);

/* A step that keeps the values of that many columns, for that many ids. */
FL_CHECKED fl_status fl_cache_step_create(int64_t ids, int64_t columns, int64_t memory_limit,
                                          fl_step **out, fl_error *error);
bool fl_cache_step_fits(const fl_step *step, int64_t ids, int64_t columns);
/* Whether it has the id's value in each column that is not NULL. It then needs no input for it. */
bool fl_cache_step_has(const fl_step *step, fl_column *const *wanted, int64_t id);

/* Loads any of the steps that steps/fitted/fitted.h describes. */
FL_CHECKED fl_status fl_fitted_load(fl_reader *in, fl_step **out, fl_error *error);

#define FL_TAG_COLUMN "source"

/* A step that gives every row this number, in FL_TAG_COLUMN. */
FL_CHECKED fl_status fl_tag_step_create(int64_t number, fl_step **out, fl_error *error);
