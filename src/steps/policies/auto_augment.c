/* AutoAugment, with the three policies that Cubuk et al. (2019) learnt, as torchvision has them. */
#include "steps/policies/operations.h"

enum { SUB_POLICIES = 25, OPERATIONS_EACH = 2, HIGHEST_MAGNITUDE = 9 };

typedef struct planned_operation {
    fl_augmentation operation;
    int percent; /* The chance that the operation is applied. */
    int magnitude;
} planned_operation;

typedef planned_operation sub_policy[OPERATIONS_EACH];

static const sub_policy imagenet[SUB_POLICIES] = {
    {{FL_AUGMENT_POSTERIZE, 40, 8}, {FL_AUGMENT_ROTATE, 60, 9}},
    {{FL_AUGMENT_SOLARIZE, 60, 5}, {FL_AUGMENT_AUTO_CONTRAST, 60}},
    {{FL_AUGMENT_EQUALIZE, 80}, {FL_AUGMENT_EQUALIZE, 60}},
    {{FL_AUGMENT_POSTERIZE, 60, 7}, {FL_AUGMENT_POSTERIZE, 60, 6}},
    {{FL_AUGMENT_EQUALIZE, 40}, {FL_AUGMENT_SOLARIZE, 20, 4}},
    {{FL_AUGMENT_EQUALIZE, 40}, {FL_AUGMENT_ROTATE, 80, 8}},
    {{FL_AUGMENT_SOLARIZE, 60, 3}, {FL_AUGMENT_EQUALIZE, 60}},
    {{FL_AUGMENT_POSTERIZE, 80, 5}, {FL_AUGMENT_EQUALIZE, 100}},
    {{FL_AUGMENT_ROTATE, 20, 3}, {FL_AUGMENT_SOLARIZE, 60, 8}},
    {{FL_AUGMENT_EQUALIZE, 60}, {FL_AUGMENT_POSTERIZE, 40, 6}},
    {{FL_AUGMENT_ROTATE, 80, 8}, {FL_AUGMENT_SATURATION, 40, 0}},
    {{FL_AUGMENT_ROTATE, 40, 9}, {FL_AUGMENT_EQUALIZE, 60}},
    {{FL_AUGMENT_EQUALIZE, 0}, {FL_AUGMENT_EQUALIZE, 80}},
    {{FL_AUGMENT_INVERT, 60}, {FL_AUGMENT_EQUALIZE, 100}},
    {{FL_AUGMENT_SATURATION, 60, 4}, {FL_AUGMENT_CONTRAST, 100, 8}},
    {{FL_AUGMENT_ROTATE, 80, 8}, {FL_AUGMENT_SATURATION, 100, 2}},
    {{FL_AUGMENT_SATURATION, 80, 8}, {FL_AUGMENT_SOLARIZE, 80, 7}},
    {{FL_AUGMENT_SHARPNESS, 40, 7}, {FL_AUGMENT_INVERT, 60}},
    {{FL_AUGMENT_SHEAR_ACROSS, 60, 5}, {FL_AUGMENT_EQUALIZE, 100}},
    {{FL_AUGMENT_SATURATION, 40, 0}, {FL_AUGMENT_EQUALIZE, 60}},
    {{FL_AUGMENT_EQUALIZE, 40}, {FL_AUGMENT_SOLARIZE, 20, 4}},
    {{FL_AUGMENT_SOLARIZE, 60, 5}, {FL_AUGMENT_AUTO_CONTRAST, 60}},
    {{FL_AUGMENT_INVERT, 60}, {FL_AUGMENT_EQUALIZE, 100}},
    {{FL_AUGMENT_SATURATION, 60, 4}, {FL_AUGMENT_CONTRAST, 100, 8}},
    {{FL_AUGMENT_EQUALIZE, 80}, {FL_AUGMENT_EQUALIZE, 60}},
};

static const sub_policy cifar10[SUB_POLICIES] = {
    {{FL_AUGMENT_INVERT, 10}, {FL_AUGMENT_CONTRAST, 20, 6}},
    {{FL_AUGMENT_ROTATE, 70, 2}, {FL_AUGMENT_SHIFT_ACROSS, 30, 9}},
    {{FL_AUGMENT_SHARPNESS, 80, 1}, {FL_AUGMENT_SHARPNESS, 90, 3}},
    {{FL_AUGMENT_SHEAR_DOWN, 50, 8}, {FL_AUGMENT_SHIFT_DOWN, 70, 9}},
    {{FL_AUGMENT_AUTO_CONTRAST, 50}, {FL_AUGMENT_EQUALIZE, 90}},
    {{FL_AUGMENT_SHEAR_DOWN, 20, 7}, {FL_AUGMENT_POSTERIZE, 30, 7}},
    {{FL_AUGMENT_SATURATION, 40, 3}, {FL_AUGMENT_BRIGHTNESS, 60, 7}},
    {{FL_AUGMENT_SHARPNESS, 30, 9}, {FL_AUGMENT_BRIGHTNESS, 70, 9}},
    {{FL_AUGMENT_EQUALIZE, 60}, {FL_AUGMENT_EQUALIZE, 50}},
    {{FL_AUGMENT_CONTRAST, 60, 7}, {FL_AUGMENT_SHARPNESS, 60, 5}},
    {{FL_AUGMENT_SATURATION, 70, 7}, {FL_AUGMENT_SHIFT_ACROSS, 50, 8}},
    {{FL_AUGMENT_EQUALIZE, 30}, {FL_AUGMENT_AUTO_CONTRAST, 40}},
    {{FL_AUGMENT_SHIFT_DOWN, 40, 3}, {FL_AUGMENT_SHARPNESS, 20, 6}},
    {{FL_AUGMENT_BRIGHTNESS, 90, 6}, {FL_AUGMENT_SATURATION, 20, 8}},
    {{FL_AUGMENT_SOLARIZE, 50, 2}, {FL_AUGMENT_INVERT, 0}},
    {{FL_AUGMENT_EQUALIZE, 20}, {FL_AUGMENT_AUTO_CONTRAST, 60}},
    {{FL_AUGMENT_EQUALIZE, 20}, {FL_AUGMENT_EQUALIZE, 60}},
    {{FL_AUGMENT_SATURATION, 90, 9}, {FL_AUGMENT_EQUALIZE, 60}},
    {{FL_AUGMENT_AUTO_CONTRAST, 80}, {FL_AUGMENT_SOLARIZE, 20, 8}},
    {{FL_AUGMENT_BRIGHTNESS, 10, 3}, {FL_AUGMENT_SATURATION, 70, 0}},
    {{FL_AUGMENT_SOLARIZE, 40, 5}, {FL_AUGMENT_AUTO_CONTRAST, 90}},
    {{FL_AUGMENT_SHIFT_DOWN, 90, 9}, {FL_AUGMENT_SHIFT_DOWN, 70, 9}},
    {{FL_AUGMENT_AUTO_CONTRAST, 90}, {FL_AUGMENT_SOLARIZE, 80, 3}},
    {{FL_AUGMENT_EQUALIZE, 80}, {FL_AUGMENT_INVERT, 10}},
    {{FL_AUGMENT_SHIFT_DOWN, 70, 9}, {FL_AUGMENT_AUTO_CONTRAST, 90}},
};

static const sub_policy svhn[SUB_POLICIES] = {
    {{FL_AUGMENT_SHEAR_ACROSS, 90, 4}, {FL_AUGMENT_INVERT, 20}},
    {{FL_AUGMENT_SHEAR_DOWN, 90, 8}, {FL_AUGMENT_INVERT, 70}},
    {{FL_AUGMENT_EQUALIZE, 60}, {FL_AUGMENT_SOLARIZE, 60, 6}},
    {{FL_AUGMENT_INVERT, 90}, {FL_AUGMENT_EQUALIZE, 60}},
    {{FL_AUGMENT_EQUALIZE, 60}, {FL_AUGMENT_ROTATE, 90, 3}},
    {{FL_AUGMENT_SHEAR_ACROSS, 90, 4}, {FL_AUGMENT_AUTO_CONTRAST, 80}},
    {{FL_AUGMENT_SHEAR_DOWN, 90, 8}, {FL_AUGMENT_INVERT, 40}},
    {{FL_AUGMENT_SHEAR_DOWN, 90, 5}, {FL_AUGMENT_SOLARIZE, 20, 6}},
    {{FL_AUGMENT_INVERT, 90}, {FL_AUGMENT_AUTO_CONTRAST, 80}},
    {{FL_AUGMENT_EQUALIZE, 60}, {FL_AUGMENT_ROTATE, 90, 3}},
    {{FL_AUGMENT_SHEAR_ACROSS, 90, 4}, {FL_AUGMENT_SOLARIZE, 30, 3}},
    {{FL_AUGMENT_SHEAR_DOWN, 80, 8}, {FL_AUGMENT_INVERT, 70}},
    {{FL_AUGMENT_EQUALIZE, 90}, {FL_AUGMENT_SHIFT_DOWN, 60, 6}},
    {{FL_AUGMENT_INVERT, 90}, {FL_AUGMENT_EQUALIZE, 60}},
    {{FL_AUGMENT_CONTRAST, 30, 3}, {FL_AUGMENT_ROTATE, 80, 4}},
    {{FL_AUGMENT_INVERT, 80}, {FL_AUGMENT_SHIFT_DOWN, 0, 2}},
    {{FL_AUGMENT_SHEAR_DOWN, 70, 6}, {FL_AUGMENT_SOLARIZE, 40, 8}},
    {{FL_AUGMENT_INVERT, 60}, {FL_AUGMENT_ROTATE, 80, 4}},
    {{FL_AUGMENT_SHEAR_DOWN, 30, 7}, {FL_AUGMENT_SHIFT_ACROSS, 90, 3}},
    {{FL_AUGMENT_SHEAR_ACROSS, 10, 6}, {FL_AUGMENT_INVERT, 60}},
    {{FL_AUGMENT_SOLARIZE, 70, 2}, {FL_AUGMENT_SHIFT_DOWN, 60, 7}},
    {{FL_AUGMENT_SHEAR_DOWN, 80, 4}, {FL_AUGMENT_INVERT, 80}},
    {{FL_AUGMENT_SHEAR_ACROSS, 70, 9}, {FL_AUGMENT_SHIFT_DOWN, 80, 3}},
    {{FL_AUGMENT_SHEAR_DOWN, 80, 5}, {FL_AUGMENT_AUTO_CONTRAST, 70}},
    {{FL_AUGMENT_SHEAR_ACROSS, 70, 2}, {FL_AUGMENT_INVERT, 10}},
};

typedef struct auto_augment {
    fl_policy policy;
    const sub_policy *choices;
} auto_augment;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const char *const names[] = {"imagenet", "cifar10", "svhn"};
    static const sub_policy *const policies[] = {imagenet, cifar10, svhn};
    auto_augment *self = (auto_augment *)step;
    int index = 0;
    FL_TRY(
        fl_argument_choice(arguments, "policy", (fl_names){names, FL_COUNT(names)}, &index, error));
    self->choices = policies[index];
    self->policy.most = fl_usual_strengths;
    return fl_argument_warp(arguments, false, &self->policy.warps, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const auto_augment *self = (const auto_augment *)step;
    const planned_operation *plan = self->choices[fl_random_below(random, SUB_POLICIES)];
    for (const planned_operation *next = plan; next < plan + OPERATIONS_EACH; next++) {
        if (fl_random_below(random, 100) >= next->percent)
            continue;
        double share = fl_draw_sign(random) * next->magnitude / HIGHEST_MAGNITUDE;
        FL_TRY(fl_augment(&self->policy, canvas, next->operation, share, random, error));
    }
    return FL_OK;
}

const fl_image_step_class fl_auto_augment_class = {
    FL_GEOMETRY_STEP("AutoAugment", auto_augment),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_policy,
    .fold = fold,
};
