#include "steps/policies/operations.h"

#include <math.h>

const fl_strengths fl_usual_strengths = {
    .shear = 0.3, .shift_share = 150.0 / 331, .degrees = 30, .factor = 0.9, .bits_lost = 4};

fl_status fl_bind_policy(const fl_step *step, fl_type *type, fl_error *error) {
    return fl_bind_values("fill", ((const fl_policy *)step)->warps.fill_count, type, error);
}

/* Shears are about the top left corner. */
static fl_status warp(const fl_policy *policy, fl_canvas *canvas, fl_augmentation chosen,
                      double share, fl_random *random, fl_error *error) {
    const fl_strengths *most = &policy->most;
    bool is_down = chosen == FL_AUGMENT_SHEAR_DOWN || chosen == FL_AUGMENT_SHIFT_DOWN;
    fl_direction direction = is_down ? FL_DOWN : FL_ACROSS;
    double length = (double)fl_canvas_length(canvas, direction);
    double shift = share * (most->shift_pixels + most->shift_share * length);
    fl_affine affine = {.scale = 1};
    fl_warp_style style = fl_draw_warp_style(random, &policy->warps);
    if (chosen == FL_AUGMENT_ROTATE) {
        affine.angle = share * most->degrees;
    } else if (chosen <= FL_AUGMENT_SHEAR_DOWN) {
        affine.shear[direction] = atan(share * most->shear) * 180 / M_PI;
        style.has_centre = true;
    } else if (policy->shifts_by_fractions) {
        affine.shift[direction] = shift;
    } else {
        affine.shift[direction] = trunc(shift);
        style.filter = FL_FILTER_NEAREST; /* A shift by whole pixels needs no filter. */
    }
    return fl_canvas_warp(canvas, &affine, &style, error);
}

fl_status fl_augment(const fl_policy *policy, fl_canvas *canvas, fl_augmentation chosen,
                     double share, fl_random *random, fl_error *error) {
    double factor = 1 + share * policy->most.factor;
    switch (chosen) {
    case FL_AUGMENT_IDENTITY: return FL_OK;
    case FL_AUGMENT_BRIGHTNESS: return fl_canvas_adjust(canvas, FL_BRIGHTNESS, factor, error);
    case FL_AUGMENT_SATURATION: return fl_canvas_adjust(canvas, FL_SATURATION, factor, error);
    case FL_AUGMENT_CONTRAST: return fl_canvas_adjust(canvas, FL_CONTRAST, factor, error);
    case FL_AUGMENT_SHARPNESS: return fl_canvas_adjust(canvas, FL_SHARPNESS, factor, error);
    case FL_AUGMENT_POSTERIZE:
        return fl_canvas_adjust(canvas, FL_POSTERIZE,
                                rint(8 - fabs(share) * policy->most.bits_lost), error);
    case FL_AUGMENT_SOLARIZE:
        return fl_canvas_adjust(canvas, FL_SOLARIZE, 255 * (1 - fabs(share)) - 1e-9, error);
    case FL_AUGMENT_AUTO_CONTRAST: return fl_canvas_adjust(canvas, FL_AUTO_CONTRAST, 0, error);
    case FL_AUGMENT_EQUALIZE: return fl_canvas_adjust(canvas, FL_EQUALIZE, 0, error);
    case FL_AUGMENT_INVERT: return fl_canvas_adjust(canvas, FL_SOLARIZE, 0, error);
    default: return warp(policy, canvas, chosen, share, random, error);
    }
}
