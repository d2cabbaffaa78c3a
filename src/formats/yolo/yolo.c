#include "formats/yolo/yolo.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/common/real.h"

enum { BOX_NUMBERS = 4, LEAST_POLYGON_NUMBERS = 6, LONGEST_QUOTE = 40 };

/* Ultralytics lets a share lie this far outside the range from 0 to 1. */
static const double SLACK = 0.01;

/* ---- Lines and words */

static bool is_blank(uint8_t byte) { return byte == ' ' || byte == '\t'; }

static fl_bytes trim(fl_bytes text) {
    while (text.size > 0 && is_blank(text.data[0]))
        fl_bytes_take(&text, 1);
    while (text.size > 0 && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

static bool skip(fl_bytes *text, const char *start) {
    size_t size = strlen(start);
    return text->size >= size && memcmp(text->data, start, size) == 0 && fl_bytes_take(text, size);
}

/* Consumes a line and its end, which is LF, CRLF or CR. Any line may begin with a byte order mark,
 * because files get joined. */
static fl_bytes take_line(fl_bytes *text) {
    skip(text, "\xef\xbb\xbf");
    fl_bytes line = {text->data, 0};
    while (line.size < text->size && line.data[line.size] != '\n' && line.data[line.size] != '\r')
        line.size++;
    fl_bytes_take(text, line.size);
    skip(text, "\r");
    skip(text, "\n");
    return trim(line);
}

/* The line must have been trimmed, and stays so. */
static fl_bytes take_word(fl_bytes *line) {
    fl_bytes word = {line->data, 0};
    while (word.size < line->size && !is_blank(word.data[word.size]))
        word.size++;
    fl_bytes_take(line, word.size);
    *line = trim(*line);
    return word;
}

static fl_status check_is_text(fl_bytes text, fl_error *error) {
    if (text.size > 0 && memchr(text.data, 0, text.size))
        return FL_FAIL(error, FL_ERROR_DATA, "it has zero bytes, as UTF-16 does; save it as UTF-8");
    return FL_OK;
}

fl_status fl_yolo_parse_list(fl_bytes text, fl_strings *lines, fl_error *error) {
    FL_TRY(check_is_text(text, error));
    for (int64_t blank_lines = 0; text.size > 0;) {
        fl_bytes line = take_line(&text);
        if (line.size == 0) {
            blank_lines++;
            continue;
        }
        for (; blank_lines > 0; blank_lines--)
            FL_TRY(fl_strings_add(lines, "", error));
        char *copy = strndup((const char *)line.data, line.size);
        fl_status status = copy ? fl_strings_add(lines, copy, error) : FL_OUT_OF_MEMORY(error);
        free(copy);
        FL_TRY(status);
    }
    return FL_OK;
}

/* ---- Numbers */

static fl_status parse_number(fl_bytes word, double *out, fl_error *error) {
    fl_bytes digits = word;
    skip(&digits, "+");
    if (fl_parse_float64((const char *)digits.data, digits.size, '.', out) && isfinite((float)*out))
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA, "\"%.*s\" is not a number%s",
                   (int)fl_min((int64_t)word.size, LONGEST_QUOTE), (const char *)word.data,
                   memchr(word.data, ',', word.size)
                       ? "; use a decimal point, and only spaces between the numbers"
                       : "");
}

/* Some programs write a class as they write any other number, such as 3.0e+00. */
static fl_status parse_class(fl_bytes word, int64_t classes, int64_t *out, fl_error *error) {
    double number;
    FL_TRY(parse_number(word, &number, error));
    if (number < 0 || number > INT32_MAX || number != floor(number))
        return FL_FAIL(error, FL_ERROR_DATA, "the class is %g, but must be a whole number from 0",
                       number);
    *out = (int64_t)number;
    if (classes > 0 && *out >= classes)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the class is %lld, but only the classes from 0 to %lld have names; name "
                       "them all in classes= or classes.txt",
                       (long long)*out, (long long)classes - 1);
    return FL_OK;
}

static fl_status check_shares(const double *numbers, size_t count, fl_error *error) {
    for (size_t i = 0; i < count; i++)
        if (numbers[i] < -SLACK || numbers[i] > 1 + SLACK)
            return FL_FAIL(error, FL_ERROR_DATA,
                           "%g is not between 0 and 1, as a share of the image's size must be",
                           numbers[i]);
    return FL_OK;
}

/* ---- The three forms of a line. `numbers` are those that follow the class. */

/* A centre and a side are rounded separately, so a box that touches the image's edge can come out a
 * hair beyond it. SanitizeBoundingBoxes would then drop the box. */
static double snap_to_edge(double share) {
    double inside = fmin(fmax(share, 0), 1);
    return fabs(share - inside) < 1e-5 ? inside : share;
}

static fl_status read_box(const double *numbers, double box[4], fl_error *error) {
    FL_TRY(check_shares(numbers, BOX_NUMBERS, error));
    for (int axis = 0; axis < 2; axis++) {
        double centre = numbers[axis], side = numbers[axis + 2];
        if (side < 0)
            return FL_FAIL(error, FL_ERROR_DATA, "the box has a negative %s",
                           axis == 0 ? "width" : "height");
        box[axis] = snap_to_edge(centre - side / 2);
        box[axis + 2] = snap_to_edge(centre + side / 2);
    }
    return FL_OK;
}

static fl_status read_polygon(const double *numbers, size_t count, double box[4], fl_error *error) {
    FL_TRY(check_shares(numbers, count, error));
    box[0] = box[2] = numbers[0];
    box[1] = box[3] = numbers[1];
    for (size_t i = 2; i < count; i++) {
        box[i % 2] = fmin(box[i % 2], numbers[i]);
        box[i % 2 + 2] = fmax(box[i % 2 + 2], numbers[i]);
    }
    return FL_OK;
}

/* Returns true if a box is followed by whole keypoints that each end in a visibility. */
static bool has_visibilities(const double *numbers, size_t count) {
    bool has = count > BOX_NUMBERS && (count - BOX_NUMBERS) % 3 == 0;
    for (size_t i = BOX_NUMBERS + 2; has && i < count; i += 3)
        has = numbers[i] == 0 || numbers[i] == 1 || numbers[i] == 2;
    return has;
}

/* Without a visibility, a keypoint counts as labelled unless a coordinate is negative. */
static void keep_keypoint(const double *point, size_t size, fl_vector *kept) {
    bool is_unlabelled = size == 2 && (point[0] < 0 || point[1] < 0);
    double keypoint[3] = {point[0], point[1], size == 3 ? point[2] : 1};
    fl_vector_add(kept, is_unlabelled ? (double[3]){0} : keypoint, sizeof keypoint);
}

static fl_status read_pose(const double *numbers, size_t count, const fl_yolo_rules *rules,
                           fl_yolo_object *object, fl_vector *kept, fl_error *error) {
    long long with_pairs = BOX_NUMBERS + 2 * rules->keypoints;
    size_t size = (long long)count == with_pairs ? 2 : 3;
    size = rules->keypoint_size > 0 ? (size_t)rules->keypoint_size : size;
    if (count != BOX_NUMBERS + size * (size_t)rules->keypoints) {
        fl_error_set(error, FL_ERROR_DATA,
                     "it has %zu numbers, but a class, a box and %lld keypoints take %lld",
                     count + 1, (long long)rules->keypoints,
                     1 + BOX_NUMBERS + (long long)size * rules->keypoints);
        if (rules->keypoint_size == 0)
            fl_error_append(error, ", or %lld without visibilities", 1 + with_pairs);
        return FL_ERROR_DATA;
    }
    for (size_t i = BOX_NUMBERS; i < count; i += size)
        keep_keypoint(numbers + i, size, kept);
    return read_box(numbers, object->box, error);
}

/* A polygon has an even count of numbers. So a line with an odd count can be known to have
 * keypoints, and then gives its box. */
static fl_status read_shape(const double *numbers, size_t count, fl_yolo_object *object,
                            fl_vector *kept, fl_error *error) {
    bool may_be_polygon = count >= LEAST_POLYGON_NUMBERS && count % 2 == 0;
    if (count == BOX_NUMBERS || (!may_be_polygon && has_visibilities(numbers, count)))
        return read_box(numbers, object->box, error);
    if (!may_be_polygon)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it has %zu numbers, but a class and a box take 5, and a class and a "
                       "polygon take an odd number from 7",
                       count + 1);
    fl_vector_add(kept, numbers, count * sizeof *numbers);
    fl_status status = read_polygon(numbers, count, object->box, error);
    if (status != FL_OK && has_visibilities(numbers, count))
        fl_error_append(error, "; if the line has keypoints, pass keypoints=%zu",
                        (count - BOX_NUMBERS) / 3);
    return status;
}

/* `scratch` is a vector that every line of a file uses. */
static fl_status parse_line(fl_bytes line, const fl_yolo_rules *rules, fl_vector *scratch,
                            fl_yolo_file *file, fl_error *error) {
    fl_yolo_object object = {.first_number = FL_VECTOR_COUNT(&file->numbers, double)};
    FL_TRY(parse_class(take_word(&line), rules->classes, &object.label, error));
    if (line.size == 0)
        return FL_FAIL(error, FL_ERROR_DATA, "it has only a class");
    for (scratch->size = 0; line.size > 0;) {
        double number;
        FL_TRY(parse_number(take_word(&line), &number, error));
        fl_vector_add(scratch, &number, sizeof number);
    }
    FL_TRY(fl_vector_check(scratch, error));
    size_t count = FL_VECTOR_COUNT(scratch, double);
    FL_TRY(rules->keypoints > 0
               ? read_pose(scratch->data, count, rules, &object, &file->numbers, error)
               : read_shape(scratch->data, count, &object, &file->numbers, error));
    FL_TRY(fl_vector_check(&file->numbers, error));
    object.number_count = FL_VECTOR_COUNT(&file->numbers, double) - object.first_number;
    if (rules->needs_polygons && object.number_count == 0)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it has a box, but a mask needs a polygon; leave out masks=True");
    fl_vector_add(&file->objects, &object, sizeof object);
    return fl_vector_check(&file->objects, error);
}

fl_status fl_yolo_parse(fl_bytes text, const fl_yolo_rules *rules, fl_yolo_file *out,
                        fl_error *error) {
    fl_vector scratch = {0};
    fl_status status = check_is_text(text, error);
    for (long long number = 1; status == FL_OK && text.size > 0; number++) {
        fl_bytes line = take_line(&text);
        if (line.size > 0)
            status = parse_line(line, rules, &scratch, out, error);
        if (status != FL_OK)
            fl_error_prefix(error, "line %lld", number);
    }
    fl_vector_free(&scratch);
    return status;
}

void fl_yolo_file_free(fl_yolo_file *file) {
    fl_vector_free(&file->objects);
    fl_vector_free(&file->numbers);
}
