/* timm's Mixup and CutMix. Each row of a batch is mixed with the row that is as far from the other
 * end, and its label becomes a vector of probabilities. The step therefore waits for whole batches,
 * and reads and writes two columns. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/augment.h"
#include "kernels/cast.h"
#include "steps/image/image_step.h"
#include "steps/policies/distributions.h"

enum { IMAGES, LABELS };
/* The rows that share one draw. */
enum { WHOLE_BATCH, EACH_PAIR, EACH_ROW };

typedef struct timm_mixup {
    fl_step base;
    double mixup_alpha, cutmix_alpha, probability, switch_probability, smoothing, classes;
    fl_interval cut_sides; /* As shares of the image's sides. Both are 0 unless they are given. */
    int mode;
    bool corrects_share, is_multi_label;
    char *label_column;
} timm_mixup;

/* ---- Arguments and types */

static fl_status read_numbers(timm_mixup *self, fl_arguments *arguments, fl_error *error) {
    enum { ONE = FL_OPTIONAL | FL_COUNT_OF(1) };
    static const fl_number_rule alpha = {"a number from 0 up", ONE, 0, 1e6, false};
    static const fl_number_rule chance = {"a number from 0 to 1", ONE, 0, 1, false};
    static const fl_number_rule count = {"a whole number from 1 up", ONE, 1, 1e8, true};
    static const fl_number_rule sides = {"two shares from 0 to 1", FL_OPTIONAL | FL_COUNT_OF(2), 0,
                                         1, false};
    self->mixup_alpha = self->probability = 1;
    self->switch_probability = 0.5;
    self->smoothing = 0.1;
    self->classes = 1000;
    FL_TRY(fl_argument_number(arguments, "mixup_alpha", &alpha, &self->mixup_alpha, error));
    FL_TRY(fl_argument_number(arguments, "cutmix_alpha", &alpha, &self->cutmix_alpha, error));
    FL_TRY(fl_argument_interval(arguments, "cutmix_minmax", &sides, &self->cut_sides, error));
    FL_TRY(fl_argument_number(arguments, "prob", &chance, &self->probability, error));
    FL_TRY(fl_argument_number(arguments, "switch_prob", &chance, &self->switch_probability, error));
    FL_TRY(fl_argument_number(arguments, "label_smoothing", &chance, &self->smoothing, error));
    return fl_argument_number(arguments, "num_classes", &count, &self->classes, error);
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const char *const modes[] = {"batch", "pair", "elem"};
    timm_mixup *self = (timm_mixup *)step;
    const char *label = "label";
    self->corrects_share = true;
    FL_TRY(read_numbers(self, arguments, error));
    FL_TRY(fl_argument_choice(arguments, "mode", (fl_names){modes, FL_COUNT(modes)}, &self->mode,
                              error));
    FL_TRY(fl_argument_flag(arguments, "correct_lam", &self->corrects_share, error));
    FL_TRY(fl_argument_flag(arguments, "multi_label", &self->is_multi_label, error));
    FL_TRY(fl_argument_text(arguments, "label", &label, error));
    if (self->cut_sides.high > 0)
        self->cutmix_alpha = 1;
    if (self->mixup_alpha == 0 && self->cutmix_alpha == 0)
        return FL_REFUSE(error, "mixup_alpha or cutmix_alpha must be above 0; to smooth the labels "
                                "without mixing, pass prob=0");
    self->label_column = strdup(label);
    return self->label_column ? FL_OK : FL_OUT_OF_MEMORY(error);
}

static void destroy(fl_step *step) { free(((timm_mixup *)step)->label_column); }

static const char *second_input(const fl_step *step) {
    return ((const timm_mixup *)step)->label_column;
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    if ((type->dtype == FL_UINT8 || type->dtype == FL_FLOAT32) && type->ndim >= 2 &&
        type->ndim <= 4)
        return FL_OK;
    return FL_REFUSE(error,
                     "TimmMixup needs images or clips of uint8 or float32, not %s; put it after "
                     "the step that crops or resizes, and before Normalize",
                     fl_type_label(type).text);
}

static fl_status check_labels(const timm_mixup *self, const fl_type *type, fl_error *error) {
    bool fits =
        self->is_multi_label ? type->ndim == 1 : type->ndim == 0 && !fl_dtype_is_float(type->dtype);
    if (fits && fl_dtype_is_number(type->dtype))
        return FL_OK;
    return FL_REFUSE(error,
                     "TimmMixup needs column \"%s\" to hold a class's number or, with "
                     "multi_label=True, a number for each class, but it holds %s",
                     self->label_column, fl_type_label(type).text);
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const timm_mixup *self = (const timm_mixup *)step;
    if (fl_schema_count(context->inputs) != 2)
        return FL_REFUSE(error, "TimmMixup takes a column of images and a column of labels");
    fl_type images = *fl_schema_type(context->inputs, IMAGES);
    fl_type labels = {.dtype = FL_FLOAT32, .ndim = 1, .shape = {(int64_t)self->classes}};
    FL_TRY(bind_type(step, &images, error));
    FL_TRY(check_labels(self, fl_schema_type(context->inputs, LABELS), error));
    FL_TRY(fl_schema_add(results, context->into, &images, error));
    return fl_schema_add(results, self->label_column, &labels, error);
}

/* ---- Drawing */

typedef struct mixture {
    float own_share; /* The weight of the row's own label, which timm calls lambda. */
    bool blends;     /* If false, the row keeps its own pixels except in `cut`. */
    fl_region cut;
} mixture;

/* Draws one side of the cut. The side is centred on any pixel, and then clipped to the image. */
static fl_pixel_span draw_centred_side(int64_t length, double share, fl_random *random) {
    int64_t side = (int64_t)((double)length * share);
    int64_t start = fl_random_below(random, length) - side / 2;
    return (fl_pixel_span){fl_max(start, 0), fl_min(start + side, length) - fl_max(start, 0)};
}

/* Draws one side of a cut that lies wholly inside the image. */
static fl_pixel_span draw_inner_side(int64_t length, fl_interval shares, fl_random *random) {
    int64_t least = (int64_t)((double)length * shares.low);
    int64_t side = least + fl_random_below(random, (int64_t)((double)length * shares.high) - least);
    return (fl_pixel_span){fl_random_below(random, length - side + 1), side};
}

static mixture draw_cut(const timm_mixup *self, const fl_image_type *image, fl_random *random) {
    double own_share = fl_draw_beta(random, self->cutmix_alpha);
    bool has_sides = self->cut_sides.high > 0;
    int64_t lengths[2] = {image->width, image->height};
    fl_pixel_span sides[2];
    for (int i = 0; i < 2; i++)
        sides[i] = has_sides ? draw_inner_side(lengths[i], self->cut_sides, random)
                             : draw_centred_side(lengths[i], sqrt(1 - own_share), random);
    fl_region cut = {sides[0].start, sides[1].start, sides[0].length, sides[1].length};
    if (self->corrects_share || has_sides)
        own_share = 1 - (double)(cut.width * cut.height) / (double)(lengths[0] * lengths[1]);
    return (mixture){.own_share = (float)own_share, .cut = cut};
}

static mixture draw_mixture(const timm_mixup *self, const fl_image_type *image, fl_random *random) {
    if (!fl_happens(random, self->probability))
        return (mixture){.own_share = 1};
    if (self->mixup_alpha == 0 ||
        (self->cutmix_alpha > 0 && fl_happens(random, self->switch_probability)))
        return draw_cut(self, image, random);
    return (mixture){.own_share = (float)fl_draw_beta(random, self->mixup_alpha), .blends = true};
}

/* ---- Mixing */

static void paste(uint8_t *out, const fl_array *from, const fl_image_type *image, fl_region cut) {
    int64_t pixel = fl_dtype_size(from->dtype) * (image->channels_last ? image->channels : 1);
    int64_t row = image->width * pixel;
    for (int64_t plane = 0; plane < (int64_t)from->size; plane += image->height * row) {
        for (int64_t y = cut.y; y < cut.y + cut.height; y++) {
            int64_t at = plane + y * row + cut.x * pixel;
            memcpy(out + at, (const uint8_t *)from->data + at, (size_t)(cut.width * pixel));
        }
    }
}

static fl_status mix_image(const fl_step_work *work, int64_t slot, int64_t partner,
                           const mixture *mix, fl_error *error) {
    const fl_column *images = work->inputs[IMAGES];
    fl_array own = fl_column_get(images, slot), other = fl_column_get(images, partner);
    void *out;
    FL_TRY(fl_column_reserve(work->outputs[IMAGES], slot, own.shape, &out, error));
    const fl_augment_kernels *kernels = fl_best_augment_kernels();
    if (!mix->blends) {
        fl_image_type image = fl_name_dimensions(&images->type, own.shape);
        paste(memcpy(out, own.data, own.size), &other, &image, mix->cut);
    } else if (own.dtype == FL_UINT8) {
        kernels->mix_levels(out, own.data, other.data, own.size, mix->own_share);
    } else {
        kernels->mix_floats(out, own.data, other.data, own.size / sizeof(float), mix->own_share);
    }
    return FL_OK;
}

static void add_label(const timm_mixup *self, float *out, fl_array label, double weight) {
    if (!self->is_multi_label)
        out[(int64_t)fl_number_at(label.data, label.dtype, 0)] += (float)weight;
    for (int64_t i = 0; self->is_multi_label && i < label.shape[0]; i++)
        out[i] += (float)(weight * fl_number_at(label.data, label.dtype, i));
}

static fl_status mix_label(const timm_mixup *self, const fl_step_work *work, int64_t slot,
                           int64_t partner, double own_share, fl_error *error) {
    int64_t classes = (int64_t)self->classes;
    float *out, least = (float)(self->smoothing / (self->is_multi_label ? 2 : self->classes));
    FL_TRY(fl_column_reserve(work->outputs[LABELS], slot, &classes, (void **)&out, error));
    for (int64_t i = 0; i < classes; i++)
        out[i] = least;
    double rest = 1 - self->smoothing;
    add_label(self, out, fl_column_get(work->inputs[LABELS], slot), rest * own_share);
    add_label(self, out, fl_column_get(work->inputs[LABELS], partner), rest * (1 - own_share));
    return FL_OK;
}

/* Mixes the first `count` rows of the work among themselves. The two rows of a pair are made one
 * after the other, while their pixels are in the cache. */
static fl_status mix_rows(const timm_mixup *self, const fl_step_work *work, int64_t count,
                          fl_error *error) {
    fl_random random = {0};
    for (int64_t i = 0; i < count; i++)
        random.state = fl_hash(random.state, fl_step_key(work, 0, work->slots[i]));
    const fl_column *images = work->inputs[IMAGES];
    fl_image_type image =
        fl_name_dimensions(&images->type, fl_column_get(images, work->slots[0]).shape);
    mixture mix;
    for (int64_t turn = 0; turn < count; turn++) {
        int64_t row = turn % 2 == 0 ? turn / 2 : count - 1 - turn / 2;
        int64_t slot = work->slots[row], partner = work->slots[count - 1 - row];
        if (turn == 0 || self->mode == EACH_ROW || (self->mode == EACH_PAIR && turn % 2 == 0))
            mix = draw_mixture(self, &image, &random);
        if (work->outputs[IMAGES])
            FL_TRY(mix_image(work, slot, partner, &mix, error));
        if (work->outputs[LABELS])
            FL_TRY(mix_label(self, work, slot, partner, mix.own_share, error));
    }
    return FL_OK;
}

static fl_status check_row(const timm_mixup *self, const fl_step_work *work, int64_t slot,
                           fl_error *error) {
    fl_array label = fl_column_get(work->inputs[LABELS], slot);
    if (fl_column_get(work->inputs[IMAGES], slot).size == 0 || !label.data)
        return FL_FAIL(error, FL_ERROR_DATA, "TimmMixup: the %s is missing",
                       label.data ? "image" : "label");
    if (self->is_multi_label && label.shape[0] != (int64_t)self->classes)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "TimmMixup: the label has %lld numbers, but num_classes is %.0f",
                       (long long)label.shape[0], self->classes);
    double class = self->is_multi_label ? 0 : fl_number_at(label.data, label.dtype, 0);
    if (class < 0 || class >= self->classes)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "TimmMixup: the label is %.0f, but must be from 0 to %.0f; set num_classes "
                       "to the number of classes",
                       class, self->classes - 1);
    return FL_OK;
}

static fl_status check_shapes(const fl_step_work *work, int64_t count, fl_error *error) {
    fl_array first = fl_column_get(work->inputs[IMAGES], work->slots[0]);
    for (int64_t i = 1; i < count; i++)
        if (memcmp(fl_column_get(work->inputs[IMAGES], work->slots[i]).shape, first.shape,
                   (size_t)first.ndim * sizeof *first.shape) != 0)
            return FL_REFUSE(error, "TimmMixup: the images of a batch differ in shape; crop or "
                                    "resize them to one size first");
    return FL_OK;
}

/* The rows before a bad row must get results, although they are not kept: if the bad row is
 * replaced, the whole batch comes here again. */
static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    const timm_mixup *self = (const timm_mixup *)step;
    int64_t good = 0;
    while (good < work->count && check_row(self, work, work->slots[good], NULL) == FL_OK)
        good++;
    work->done = -1;
    FL_TRY(check_shapes(work, good, error));
    FL_TRY(mix_rows(self, work, good, error));
    work->done = good;
    return good < work->count ? check_row(self, work, work->slots[good], error) : FL_OK;
}

const fl_step_class fl_timm_mixup_class = {
    .name = "TimmMixup",
    .size = sizeof(timm_mixup),
    .traits = {.is_random = true, .scope = FL_SCOPE_BATCH},
    .configure = configure,
    .second_input = second_input,
    .bind = bind,
    .bind_type = bind_type,
    .run = run,
    .destroy = destroy,
};
