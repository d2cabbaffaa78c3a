/* SSD's crop. It draws a least overlap, and then looks for a crop that overlaps some box that much.
 * A box whose centre is outside the crop becomes empty, for SanitizeBoundingBoxes to drop. */
#include <math.h>

#include "base/json.h"
#include "image/annotations/boxes.h"
#include "steps/image/image_step.h"

/* torchvision draws overlaps for ever if none can be met. Here the image is then left whole. With
 * the default options, that changes one row in 10^13. */
enum { MOST_ROUNDS = 200, MOST_OPTIONS = 64 };

typedef struct iou_crop {
    fl_step base;
    fl_interval scale, ratio;
    double trials;
    int option_count;
    double options[MOST_OPTIONS]; /* Least overlaps. One of 1 or more leaves the image whole. */
} iou_crop;

static fl_status read_options(iou_crop *self, fl_arguments *arguments, fl_error *error) {
    static const double defaults[] = {0, 0.1, 0.3, 0.5, 0.7, 0.9, 1};
    memcpy(self->options, defaults, sizeof defaults);
    self->option_count = FL_COUNT(defaults);
    bool is_valid = true;
    if (fl_argument_is_given(arguments, "sampler_options")) {
        const json_t *list = json_object_get(arguments->remaining, "sampler_options");
        is_valid = json_array_size(list) >= 1 && json_array_size(list) <= MOST_OPTIONS;
        self->option_count = is_valid ? (int)json_array_size(list) : 0;
        for (int i = 0; i < self->option_count; i++) {
            is_valid &= json_is_number(json_array_get(list, (size_t)i));
            self->options[i] = json_number_value(json_array_get(list, (size_t)i));
        }
    }
    json_object_del(arguments->remaining, "sampler_options");
    return is_valid ? FL_OK
                    : FL_REFUSE(error, "sampler_options must be a list of 1 to %d numbers",
                                MOST_OPTIONS);
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    enum { ONE = FL_OPTIONAL | FL_COUNT_OF(1) };
    static const fl_number_rule share = {"a share from 0 to 1", ONE, 0, 1, false};
    static const fl_number_rule ratio = {"a number from 0 up", ONE, 0, 1e30, false};
    static const fl_number_rule trials = {"a whole number from 1 to 10000", ONE, 1, 1e4, true};
    iou_crop *self = (iou_crop *)step;
    self->scale = (fl_interval){0.3, 1};
    self->ratio = (fl_interval){0.5, 2};
    self->trials = 40;
    FL_TRY(fl_argument_number(arguments, "min_scale", &share, &self->scale.low, error));
    FL_TRY(fl_argument_number(arguments, "max_scale", &share, &self->scale.high, error));
    FL_TRY(fl_argument_number(arguments, "min_aspect_ratio", &ratio, &self->ratio.low, error));
    FL_TRY(fl_argument_number(arguments, "max_aspect_ratio", &ratio, &self->ratio.high, error));
    FL_TRY(fl_argument_number(arguments, "trials", &trials, &self->trials, error));
    FL_TRY(fl_check_order("min_scale and max_scale", self->scale, error));
    FL_TRY(fl_check_order("min_aspect_ratio and max_aspect_ratio", self->ratio, error));
    return read_options(self, arguments, error);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    return fl_bind_size(type, FL_UNEVEN, FL_UNEVEN, error);
}

static bool has_centre_in(const fl_box *box, const fl_box *crop) {
    for (int axis = 0; axis < 2; axis++) {
        float centre = (box->low[axis] + box->high[axis]) / 2;
        if (centre <= crop->low[axis] || centre >= crop->high[axis])
            return false;
    }
    return true;
}

static double area_of(const fl_box *box) {
    return (double)(box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

static double intersection_over_union(const fl_box *a, const fl_box *b) {
    double shared = 1;
    for (int axis = 0; axis < 2; axis++)
        shared *= fmaxf(fminf(a->high[axis], b->high[axis]) - fmaxf(a->low[axis], b->low[axis]), 0);
    return shared / (area_of(a) + area_of(b) - shared);
}

static fl_box box_of(fl_region region) {
    return (fl_box){.low = {(float)region.x, (float)region.y},
                    .high = {(float)(region.x + region.width), (float)(region.y + region.height)}};
}

static bool overlaps_enough(const fl_vector *list, fl_region region, double least) {
    fl_box crop = box_of(region);
    for (size_t i = 0; i < FL_VECTOR_COUNT(list, fl_box); i++) {
        const fl_box *box = (const fl_box *)list->data + i;
        if (has_centre_in(box, &crop) && intersection_over_union(box, &crop) >= least)
            return true;
    }
    return false;
}

/* Returns false if the crop that was drawn has a shape that is not allowed. */
static bool draw_region(const iou_crop *self, const fl_canvas *canvas, fl_random *random,
                        fl_region *out) {
    int64_t width = fl_canvas_length(canvas, FL_ACROSS), height = fl_canvas_length(canvas, FL_DOWN);
    out->width = (int64_t)((double)width * fl_draw(random, self->scale));
    out->height = (int64_t)((double)height * fl_draw(random, self->scale));
    if (out->width == 0 || out->height == 0)
        return false;
    out->x = (int64_t)fl_random_between(random, 0, (double)(width - out->width));
    out->y = (int64_t)fl_random_between(random, 0, (double)(height - out->height));
    double ratio = (double)out->width / (double)out->height;
    return ratio >= self->ratio.low && ratio <= self->ratio.high;
}

/* Returns false if the image is to be left whole. */
static bool find_crop(const iou_crop *self, const fl_canvas *canvas, const fl_vector *boxes,
                      fl_random *random, fl_region *out) {
    for (int round = 0; round < MOST_ROUNDS && boxes->size > 0; round++) {
        double least = self->options[fl_random_below(random, self->option_count)];
        if (least >= 1)
            return false;
        for (int trial = 0; trial < (int)self->trials; trial++)
            if (draw_region(self, canvas, random, out) && overlaps_enough(boxes, *out, least))
                return true;
    }
    return false;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    fl_vector *list;
    FL_TRY(fl_canvas_boxes(canvas, &list, error));
    fl_region region;
    if (!find_crop((const iou_crop *)step, canvas, list, random, &region))
        return FL_OK;
    fl_box crop = box_of(region), *boxes = list->data;
    /* A box whose centre is outside becomes an empty box at the origin, where the crop leaves
     * it. */
    for (size_t i = 0; i < FL_VECTOR_COUNT(list, fl_box); i++)
        if (!has_centre_in(&boxes[i], &crop))
            boxes[i] = (fl_box){.index = boxes[i].index};
    fl_canvas_crop(canvas, region);
    return FL_OK;
}

const fl_image_step_class fl_random_iou_crop_class = {
    FL_GEOMETRY_STEP("RandomIoUCrop", iou_crop),
    .base.traits.is_random = true,
    .base.traits.needs_boxes = true,
    .base.configure = configure,
    .base.bind_type = bind_type,
    .fold = fold,
};
