/* The colour changes of SSD's training. Each is made with the same probability, independently. */
#include "image/canvas/colour.h"
#include "steps/image/image_step.h"

enum { KINDS = FL_HUE + 1, COLOURS = 3 };

typedef struct photometric_distort {
    fl_step base;
    fl_interval amounts[KINDS]; /* Indexed by fl_adjustment. */
    double probability;
    bool follows_pillow;
} photometric_distort;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    enum { TWO = FL_OPTIONAL | FL_COUNT_OF(2) };
    static const char *const names[KINDS] = {"brightness", "contrast", "saturation", "hue"};
    static const fl_interval defaults[KINDS] = {
        {0.875, 1.125}, {0.5, 1.5}, {0.5, 1.5}, {-0.05, 0.05}};
    static const fl_number_rule factor_rule = {"two numbers from 0 up: the least and the most", TWO,
                                               0, 1e6, false};
    static const fl_number_rule hue_rule = {"two numbers from -0.5 to 0.5: the least and the most",
                                            TWO, -0.5, 0.5, false};
    photometric_distort *self = (photometric_distort *)step;
    for (int kind = 0; kind < KINDS; kind++) {
        self->amounts[kind] = defaults[kind];
        FL_TRY(fl_argument_interval(arguments, names[kind],
                                    kind == FL_HUE ? &hue_rule : &factor_rule, &self->amounts[kind],
                                    error));
    }
    FL_TRY(fl_argument_flag(arguments, "follows_pillow", &self->follows_pillow, error));
    self->probability = 0.5;
    return fl_argument_probability(arguments, &self->probability, error);
}

static void swap_planes(uint8_t *restrict first, uint8_t *restrict second, int64_t size) {
    for (int64_t i = 0; i < size; i++) {
        uint8_t level = first[i];
        first[i] = second[i];
        second[i] = level;
    }
}

/* Puts red, green and blue in a random order. Alpha stays last. */
static fl_status shuffle_colours(fl_canvas *canvas, fl_random *random, fl_error *error) {
    if (canvas->only_measures || canvas->format.channels < COLOURS)
        return FL_OK;
    fl_raster raster;
    FL_TRY(fl_canvas_rasterise(canvas, &raster, error));
    int64_t size = raster.width * raster.height;
    for (int64_t last = COLOURS - 1; last > 0; last--) {
        int64_t other = fl_random_below(random, last + 1);
        if (other != last)
            swap_planes(raster.data + other * size, raster.data + last * size, size);
    }
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    static const fl_adjustment orders[2][KINDS] = {
        {FL_BRIGHTNESS, FL_CONTRAST, FL_SATURATION, FL_HUE},
        {FL_BRIGHTNESS, FL_SATURATION, FL_HUE, FL_CONTRAST}};
    const photometric_distort *self = (const photometric_distort *)step;
    const fl_adjustment *order = orders[fl_random_below(random, 2)];
    for (const fl_adjustment *kind = order; kind < order + KINDS; kind++) {
        fl_adjustment applied = self->follows_pillow ? fl_adjustment_of_pillow(*kind) : *kind;
        if (fl_happens(random, self->probability))
            FL_TRY(fl_canvas_adjust(canvas, applied, fl_draw(random, self->amounts[*kind]), error));
    }
    return fl_happens(random, self->probability) ? shuffle_colours(canvas, random, error) : FL_OK;
}

const fl_image_step_class fl_random_photometric_distort_class = {
    FL_IMAGE_STEP("RandomPhotometricDistort", photometric_distort),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_same_size,
    .fold = fold,
};
