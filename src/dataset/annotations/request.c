#include "dataset/annotations/request.h"

#include <math.h>

#include "base/json.h"

/* The argument that names each follower's column. */
static const char *const keywords[FL_FOLLOWER_KINDS] = {
    [FL_FOLLOW_BOXES] = "boxes",
    [FL_FOLLOW_KEYPOINTS] = "keypoints",
    [FL_REPORT_ORIGINAL_SIZE] = "original_size",
    [FL_REPORT_SCALE] = "scale",
    [FL_REPORT_OFFSET] = "offset",
    [FL_REPORT_MATRIX] = "matrix",
};

/* Reads one name, which goes in `lone`, or a list of names. */
static fl_status read_names(fl_arguments *arguments, const char *keyword, const char **lone,
                            fl_names *out, fl_error *error) {
    if (!json_is_string(json_object_get(arguments->remaining, keyword)))
        return fl_argument_list(arguments, keyword, out, error);
    *out = (fl_names){lone, 1};
    return fl_argument_text(arguments, keyword, lone, error);
}

/* JSON has only finite numbers, so the others are strings. Returns false for anything else. */
static bool read_fill(const json_t *given, double *out) {
    static const char *const names[] = {"nan", "inf", "-inf"};
    static const double values[] = {NAN, INFINITY, -INFINITY};
    int64_t named = json_is_string(given) ? fl_names_find((fl_names){names, FL_COUNT(names)},
                                                          json_string_value(given))
                                          : -1;
    *out = named >= 0 ? values[named] : json_number_value(given);
    return named >= 0 || !given || json_is_null(given) || json_is_number(given);
}

static fl_status read_fills(fl_annotation_request *self, const json_t *given, fl_error *error) {
    double fill;
    if (self->masks.count == 0 && (!read_fill(given, &fill) || fill != 0))
        return FL_REFUSE(error, "mask_fill needs a mask");
    bool is_list = json_is_array(given);
    for (size_t i = 0; i < self->masks.count; i++) {
        if ((is_list && json_array_size(given) != self->masks.count) ||
            !read_fill(is_list ? json_array_get(given, i) : given, &fill))
            return FL_REFUSE(error, "mask_fill must be a number, or a list of one for each mask");
        fl_vector_add(&self->mask_fills, &fill, sizeof fill);
    }
    return fl_vector_check(&self->mask_fills, error);
}

static fl_status add_paired(fl_annotation_request *self, const json_t *given, fl_error *error) {
    int64_t index = json_is_integer(given) ? json_integer_value(given) : -1;
    if (index < 0)
        return FL_REFUSE(error, "flip_pairs must be pairs of indexes, such as [(1, 2), (3, 4)]");
    for (size_t i = 0; i < FL_VECTOR_COUNT(&self->pairs, int64_t); i++)
        if (((const int64_t *)self->pairs.data)[i] == index)
            return FL_REFUSE(error, "flip_pairs has the index %lld twice", (long long)index);
    fl_vector_add(&self->pairs, &index, sizeof index);
    return fl_vector_check(&self->pairs, error);
}

static fl_status read_pairs(fl_annotation_request *self, const json_t *given, fl_error *error) {
    if (given && !json_is_null(given) && !json_is_array(given))
        return add_paired(self, NULL, error);
    self->has_pairs = json_is_array(given);
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *pair = json_array_get(given, i);
        for (size_t side = 0; side < 2; side++)
            FL_TRY(add_paired(self, json_array_size(pair) == 2 ? json_array_get(pair, side) : NULL,
                              error));
    }
    return FL_OK;
}

/* Leaves `out` as it is unless the argument is given. */
static fl_status read_choice(fl_arguments *arguments, const char *keyword, fl_names choices,
                             int *out, fl_error *error) {
    bool is_given = fl_argument_is_given(arguments, keyword);
    int choice = 0;
    FL_TRY(fl_argument_choice(arguments, keyword, choices, &choice, error));
    *out = is_given ? choice : *out;
    return FL_OK;
}

static fl_status read_options(fl_annotation_request *self, fl_arguments *arguments,
                              fl_error *error) {
    const char *dtypes[FL_FLOAT64 + 1];
    for (int i = 0; i <= FL_FLOAT64; i++)
        dtypes[i] = fl_dtype_name((fl_dtype)i);
    FL_TRY(read_choice(arguments, "mask_dtype", (fl_names){dtypes, FL_COUNT(dtypes)},
                       &self->mask_dtype, error));
    FL_TRY(read_choice(arguments, "box_format", (fl_names){fl_box_format_names, FL_BOX_FORMATS},
                       &self->box_format, error));
    FL_TRY(read_fills(self, json_object_get(arguments->remaining, "mask_fill"), error));
    FL_TRY(read_pairs(self, json_object_get(arguments->remaining, "flip_pairs"), error));
    json_object_del(arguments->remaining, "mask_fill");
    json_object_del(arguments->remaining, "flip_pairs");
    return FL_OK;
}

static fl_status check_options(const fl_annotation_request *self, fl_error *error) {
    if (!self->columns[FL_FOLLOW_BOXES] && self->labels.count > 0)
        return FL_REFUSE(error, "labels need boxes; a label of the whole image needs no mention");
    if (!self->columns[FL_FOLLOW_BOXES] && self->box_format != FL_UNNAMED_FORMAT)
        return FL_REFUSE(error, "box_format needs boxes");
    if (!self->columns[FL_FOLLOW_KEYPOINTS] && self->pairs.size > 0)
        return FL_REFUSE(error, "flip_pairs needs keypoints");
    if (self->masks.count == 0 && self->mask_dtype != FL_OWN_DTYPE)
        return FL_REFUSE(error, "mask_dtype needs a mask");
    return FL_OK;
}

fl_status fl_annotation_request_read(fl_annotation_request *self, const char *image,
                                     fl_arguments *arguments, fl_error *error) {
    *self = (fl_annotation_request){
        .image = image, .mask_dtype = FL_OWN_DTYPE, .box_format = FL_UNNAMED_FORMAT};
    FL_TRY(fl_argument_text(arguments, "into", &self->into, error));
    for (int kind = 0; kind < FL_FOLLOWER_KINDS; kind++)
        if (keywords[kind])
            FL_TRY(fl_argument_text(arguments, keywords[kind], &self->columns[kind], error));
    FL_TRY(read_names(arguments, "mask", &self->lone_mask, &self->masks, error));
    FL_TRY(read_names(arguments, "labels", &self->lone_label, &self->labels, error));
    FL_TRY(read_options(self, arguments, error));
    FL_TRY(fl_arguments_refuse_unknown(arguments, error));
    return check_options(self, error);
}

void fl_annotation_request_free(fl_annotation_request *self) {
    fl_vector_free(&self->mask_fills);
    fl_vector_free(&self->pairs);
}
