/* The operations from which augmentation policies draw, and torchvision's way of applying them. */
#pragma once

#include "image/canvas/colour.h"
#include "steps/image/image_step.h"

/* RandAugment and TrivialAugmentWide draw a number below FL_AUGMENT_INVERT, so the order up to
 * there must not change. */
typedef enum fl_augmentation {
    FL_AUGMENT_IDENTITY,
    FL_AUGMENT_SHEAR_ACROSS,
    FL_AUGMENT_SHEAR_DOWN,
    FL_AUGMENT_SHIFT_ACROSS,
    FL_AUGMENT_SHIFT_DOWN,
    FL_AUGMENT_ROTATE,
    FL_AUGMENT_BRIGHTNESS,
    FL_AUGMENT_SATURATION,
    FL_AUGMENT_CONTRAST,
    FL_AUGMENT_SHARPNESS,
    FL_AUGMENT_POSTERIZE,
    FL_AUGMENT_SOLARIZE,
    FL_AUGMENT_AUTO_CONTRAST,
    FL_AUGMENT_EQUALIZE,
    FL_AUGMENT_INVERT,
    /* Only timm has these. */
    FL_AUGMENT_SOLARIZE_ADD,
    FL_AUGMENT_DESATURATE,
    FL_AUGMENT_BLUR,
    FL_AUGMENTATIONS
} fl_augmentation;

/* The strength of each kind of operation at the highest magnitude. */
typedef struct fl_strengths {
    double shear, shift_pixels, shift_share, degrees, factor, bits_lost;
} fl_strengths;

/* The strengths in torchvision's AutoAugment and RandAugment. */
extern const fl_strengths fl_usual_strengths;

/* The first member of each policy's struct. */
typedef struct fl_policy {
    fl_step base;
    fl_strengths most;
    fl_warp_options warps;
    bool shifts_by_fractions; /* If false, a shift is cut to whole pixels, as in torchvision. */
} fl_policy;

/* The `bind_type` of a policy. */
fl_status fl_bind_policy(const fl_step *step, fl_type *type, fl_error *error);

/* Applies one of torchvision's operations. `share` is a fraction of the operation's full strength,
 * from -1 to 1. */
FL_CHECKED fl_status fl_augment(const fl_policy *policy, fl_canvas *canvas, fl_augmentation chosen,
                                double share, fl_random *random, fl_error *error);

static inline double fl_draw_sign(fl_random *random) { return fl_happens(random, 0.5) ? -1 : 1; }
