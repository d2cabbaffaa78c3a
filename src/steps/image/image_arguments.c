#include "steps/image/image_arguments.h"

#include <float.h>
#include <math.h>

#include "base/json.h"
#include "base/numbers.h"

fl_status fl_argument_size(fl_arguments *arguments, fl_size *out, fl_error *error) {
    static const fl_number_rule rule = {"a whole number from 1 to 65535, or two: height and width",
                                        FL_COUNT_OF(1) | FL_COUNT_OF(2), 1, 65535, true};
    fl_numbers size;
    FL_TRY(fl_argument_numbers(arguments, "size", &rule, &size, error));
    *out =
        (fl_size){(int64_t)size.values[size.count - 1], (int64_t)size.values[0], size.count == 1};
    return FL_OK;
}

/* Pillow's nearest is what torch calls nearest-exact. */
static const char *const filter_names[] = {"nearest", "bilinear",      "bicubic",
                                           "lanczos", "nearest-exact", "random"};
enum { NEAREST_EXACT = FL_FILTER_LANCZOS + 1, ANY_OF_TIMMS };

static fl_filter filter_named(int64_t index) {
    return index == NEAREST_EXACT ? FL_FILTER_NEAREST : (fl_filter)index;
}

static fl_status read_filter_list(fl_arguments *arguments, fl_filters *out, fl_error *error) {
    fl_names given = {0};
    FL_TRY(fl_argument_list(arguments, "interpolation", &given, error));
    if (given.count < 1 || given.count > FL_MOST_FILTERS)
        return FL_REFUSE(error, "interpolation must list from 1 to %d filters, not %zu",
                         FL_MOST_FILTERS, given.count);
    out->count = (int)given.count;
    for (size_t i = 0; i < given.count; i++) {
        int64_t index = fl_names_find((fl_names){filter_names, ANY_OF_TIMMS}, given.items[i]);
        if (index < 0)
            return FL_REFUSE(error,
                             "interpolation may list \"nearest\", \"bilinear\", \"bicubic\" and "
                             "\"lanczos\", but not \"%s\"",
                             given.items[i]);
        out->choices[i] = filter_named(index);
    }
    return FL_OK;
}

/* Reads `interpolation`, which is a filter, a list of filters, or "random" as in timm. */
static fl_status read_filters(fl_arguments *arguments, fl_filter usual, fl_filters *out,
                              fl_error *error) {
    if (json_is_array(json_object_get(arguments->remaining, "interpolation")))
        return read_filter_list(arguments, out, error);
    int index = (int)usual;
    FL_TRY(fl_argument_choice(arguments, "interpolation",
                              (fl_names){filter_names, FL_COUNT(filter_names)}, &index, error));
    *out = index == ANY_OF_TIMMS ? (fl_filters){2, {FL_FILTER_BILINEAR, FL_FILTER_BICUBIC}}
                                 : (fl_filters){1, {filter_named(index)}};
    return FL_OK;
}

fl_status fl_argument_filter(fl_arguments *arguments, fl_filters *out, fl_error *error) {
    FL_TRY(read_filters(arguments, FL_FILTER_BILINEAR, out, error));
    bool antialias = true;
    FL_TRY(fl_argument_flag(arguments, "antialias", &antialias, error));
    for (int i = 0; !antialias && i < out->count; i++)
        if (out->choices[i] != FL_FILTER_NEAREST)
            return FL_REFUSE(
                error, "antialias cannot be turned off: as in Pillow, resizing always antialiases");
    return FL_OK;
}

fl_status fl_argument_number(fl_arguments *arguments, const char *name, const fl_number_rule *rule,
                             double *out, fl_error *error) {
    fl_numbers given = {1, {*out}};
    FL_TRY(fl_argument_numbers(arguments, name, rule, &given, error));
    *out = given.values[0];
    return FL_OK;
}

fl_status fl_argument_probability(fl_arguments *arguments, double *out, fl_error *error) {
    static const fl_number_rule rule = {"a probability from 0 to 1", FL_OPTIONAL | FL_COUNT_OF(1),
                                        0, 1, false};
    return fl_argument_number(arguments, "p", &rule, out, error);
}

fl_status fl_check_order(const char *name, fl_interval interval, fl_error *error) {
    if (interval.low > interval.high)
        return FL_REFUSE(error, "%s must give the least first, not (%g, %g)", name, interval.low,
                         interval.high);
    return FL_OK;
}

fl_status fl_argument_interval(fl_arguments *arguments, const char *name,
                               const fl_number_rule *rule, fl_interval *out, fl_error *error) {
    fl_numbers given = {2, {out->low, out->high}};
    FL_TRY(fl_argument_numbers(arguments, name, rule, &given, error));
    double first = given.values[0];
    if (given.count == 1 && first < 0)
        return FL_REFUSE(error, "%s must be %s, not %g", name, rule->expected, first);
    *out = given.count == 1 ? (fl_interval){fmax(out->low - first, rule->low), out->high + first}
                            : (fl_interval){first, given.values[1]};
    return fl_check_order(name, *out, error);
}

/* `out[0]` holds the default on entry. */
static fl_status read_fill(fl_arguments *arguments, uint8_t out[FL_PIXEL_BYTES], int *count,
                           fl_error *error) {
    static const fl_number_rule rule = {
        "a level from 0 to 255, or one for each channel",
        FL_OPTIONAL | FL_COUNT_OF(1) | FL_COUNT_OF(3) | FL_COUNT_OF(4), 0, 255, false};
    fl_numbers fill = {1, {out[0]}};
    FL_TRY(fl_argument_numbers(arguments, "fill", &rule, &fill, error));
    for (int i = 0; i < FL_PIXEL_BYTES; i++)
        out[i] = (uint8_t)fill.values[i % fill.count];
    *count = fill.count;
    return FL_OK;
}

fl_status fl_argument_channel_values(fl_arguments *arguments, const char *name,
                                     const fl_number_rule *rule, fl_channel_values *out,
                                     fl_error *error) {
    fl_vector given = {0};
    fl_status status = fl_argument_many_numbers(arguments, name, rule, &given, error);
    size_t count = status == FL_OK ? FL_VECTOR_COUNT(&given, double) : 0;
    if (count == 1)
        out->all = (float)*(const double *)given.data;
    if (count > 1) {
        *out = (fl_channel_values){.count = (int)count, .each = calloc(count, sizeof(float))};
        status = out->each ? FL_OK : FL_OUT_OF_MEMORY(error);
    }
    for (size_t i = 0; out->each && i < count; i++)
        out->each[i] = (float)((const double *)given.data)[i];
    fl_vector_free(&given);
    return status;
}

fl_status fl_argument_border(fl_arguments *arguments, fl_padding *out, fl_error *error) {
    static const char *const modes[] = {"constant", "edge", "reflect", "symmetric"};
    static const fl_number_rule rule = {"a number, or a finite number for each channel",
                                        FL_OPTIONAL, -FLT_MAX, FLT_MAX, false};
    int mode = FL_PAD_CONSTANT;
    FL_TRY(fl_argument_choice(arguments, "padding_mode", (fl_names){modes, FL_COUNT(modes)}, &mode,
                              error));
    out->mode = (fl_pad_mode)mode;
    out->fill.all = fl_argument_is_word(arguments, "fill", "nan")    ? NAN
                    : fl_argument_is_word(arguments, "fill", "inf")  ? INFINITY
                    : fl_argument_is_word(arguments, "fill", "-inf") ? -INFINITY
                                                                     : out->fill.all;
    return fl_argument_channel_values(arguments, "fill", &rule, &out->fill, error);
}

fl_status fl_argument_padding(fl_arguments *arguments, fl_padding *out, fl_error *error) {
    static const fl_number_rule rule = {
        "one whole number from 0 to 65535, two (across, down) or four (left, top, right, bottom)",
        FL_OPTIONAL | FL_COUNT_OF(1) | FL_COUNT_OF(2) | FL_COUNT_OF(4), 0, 65535, true};
    fl_numbers sides = {.count = 1};
    FL_TRY(fl_argument_numbers(arguments, "padding", &rule, &sides, error));
    int64_t *targets[] = {&out->left, &out->top, &out->right, &out->bottom};
    for (int i = 0; i < 4; i++)
        *targets[i] = (int64_t)sides.values[i % sides.count];
    return fl_argument_border(arguments, out, error);
}

fl_status fl_argument_warp(fl_arguments *arguments, bool has_centre, fl_warp_options *out,
                           fl_error *error) {
    static const fl_number_rule rule = {"two numbers: x and y", FL_OPTIONAL | FL_COUNT_OF(2), -1e6,
                                        1e6, false};
    FL_TRY(read_filters(arguments, out->style.filter, &out->filters, error));
    FL_TRY(fl_argument_flag(arguments, "follows_pillow", &out->style.follows_pillow, error));
    fl_numbers centre = {0};
    if (has_centre)
        FL_TRY(fl_argument_numbers(arguments, "center", &rule, &centre, error));
    out->style.has_centre = centre.count > 0;
    for (int i = 0; i < 2; i++)
        out->style.centre[i] = centre.values[i];
    return read_fill(arguments, out->style.fill, &out->fill_count, error);
}
