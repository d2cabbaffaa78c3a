/* timm's RandAugment. It differs from torchvision's in its operations and their strengths, in
 * applying each drawn operation only by chance, and in drawing the magnitudes. */
#include <math.h>
#include <string.h>

#include "steps/policies/distributions.h"
#include "steps/policies/timm_config.h"

typedef struct timm_augment {
    fl_policy policy;
    fl_timm_config config;
} timm_augment;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    timm_augment *self = (timm_augment *)step;
    const char *config = "";
    FL_TRY(fl_argument_text(arguments, "config", &config, error));
    FL_TRY(fl_timm_config_parse(config, &self->config, error));
    self->policy.most = (fl_strengths){.shear = 0.3, .shift_share = 0.45, .degrees = 30};
    self->policy.shifts_by_fractions = true;
    self->policy.warps = (fl_warp_options){
        .style = {.filter = FL_FILTER_BILINEAR, .fill = {128}, .follows_pillow = true}};
    return fl_argument_warp(arguments, false, &self->policy.warps, error);
}

static fl_augmentation draw_operation(const int weights[FL_AUGMENTATIONS], fl_random *random) {
    int64_t total = 0;
    for (int i = 0; i < FL_AUGMENTATIONS; i++)
        total += weights[i];
    int64_t rest = fl_random_below(random, total);
    int chosen = 0;
    while (rest >= weights[chosen])
        rest -= weights[chosen++];
    return (fl_augmentation)chosen;
}

/* Returns a fraction of an operation's full strength. It is over 1 only if mmax allows that. */
static double draw_share(const fl_timm_config *config, fl_random *random) {
    double magnitude = isinf(config->deviation)
                           ? fl_random_between(random, 0, config->magnitude)
                           : config->magnitude + config->deviation * fl_draw_normal(random);
    return fmax(fmin(magnitude, config->highest_magnitude), 0) / FL_TIMM_FULL_MAGNITUDE;
}

static fl_status apply(const timm_augment *self, fl_canvas *canvas, fl_augmentation chosen,
                       fl_random *random, fl_error *error) {
    bool increases = self->config.increases;
    double share = draw_share(&self->config, random), signed_share = fl_draw_sign(random) * share;
    double factor = increases ? fmax(1 + signed_share * 0.9, 0.1) : share * 1.8 + 0.1;
    double bits = floor(share * 4), threshold = fmin(floor(share * 256), 256);
    switch (chosen) {
    case FL_AUGMENT_BRIGHTNESS: return fl_canvas_adjust(canvas, FL_BRIGHTNESS, factor, error);
    case FL_AUGMENT_SATURATION:
        return fl_canvas_adjust(canvas, FL_PILLOW_SATURATION, factor, error);
    case FL_AUGMENT_CONTRAST: return fl_canvas_adjust(canvas, FL_PILLOW_CONTRAST, factor, error);
    case FL_AUGMENT_SHARPNESS: return fl_canvas_adjust(canvas, FL_SHARPNESS, factor, error);
    case FL_AUGMENT_POSTERIZE:
        return fl_canvas_adjust(canvas, FL_POSTERIZE, increases ? fmax(4 - bits, 0) : fmin(bits, 8),
                                error);
    case FL_AUGMENT_SOLARIZE:
        return fl_canvas_adjust(canvas, FL_SOLARIZE, increases ? 256 - threshold : threshold,
                                error);
    case FL_AUGMENT_SOLARIZE_ADD:
        return fl_canvas_adjust(canvas, FL_SOLARIZE_ADD, fmin(floor(share * 110), 128), error);
    case FL_AUGMENT_DESATURATE:
        return fl_canvas_adjust(canvas, FL_PILLOW_SATURATION, fmax(0.5 - share / 2, 0), error);
    case FL_AUGMENT_BLUR: return fl_canvas_box_blur(canvas, fmin(0.1 + share * 1.9, 2), error);
    default: return fl_augment(&self->policy, canvas, chosen, signed_share, random, error);
    }
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const timm_augment *self = (const timm_augment *)step;
    int weights[FL_AUGMENTATIONS];
    memcpy(weights, self->config.weights, sizeof weights);
    for (int64_t layer = 0; layer < self->config.layers; layer++) {
        fl_augmentation chosen = draw_operation(weights, random);
        if (!self->config.repeats)
            weights[chosen] = 0;
        if (fl_happens(random, self->config.probability))
            FL_TRY(apply(self, canvas, chosen, random, error));
    }
    return FL_OK;
}

const fl_image_step_class fl_timm_augment_class = {
    FL_GEOMETRY_STEP("TimmAugment", timm_augment),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_policy,
    .fold = fold,
};
