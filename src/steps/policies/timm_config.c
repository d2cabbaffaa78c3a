#include "steps/policies/timm_config.h"

#include <math.h>
#include <string.h>

#include "formats/common/real.h"

static const int usual_weights[FL_AUGMENTATIONS] = {
    [FL_AUGMENT_SHEAR_ACROSS] = 1, [FL_AUGMENT_SHEAR_DOWN] = 1, [FL_AUGMENT_SHIFT_ACROSS] = 1,
    [FL_AUGMENT_SHIFT_DOWN] = 1,   [FL_AUGMENT_ROTATE] = 1,     [FL_AUGMENT_BRIGHTNESS] = 1,
    [FL_AUGMENT_SATURATION] = 1,   [FL_AUGMENT_CONTRAST] = 1,   [FL_AUGMENT_SHARPNESS] = 1,
    [FL_AUGMENT_POSTERIZE] = 1,    [FL_AUGMENT_SOLARIZE] = 1,   [FL_AUGMENT_AUTO_CONTRAST] = 1,
    [FL_AUGMENT_EQUALIZE] = 1,     [FL_AUGMENT_INVERT] = 1,     [FL_AUGMENT_SOLARIZE_ADD] = 1,
};

/* The sets of operations that a section beginning with "t" can name. All of them increase. */
static const struct operation_set {
    const char *section;
    bool repeats;
    int weights[FL_AUGMENTATIONS];
} sets[] = {
    {"t3a", true, {[FL_AUGMENT_SOLARIZE] = 1, [FL_AUGMENT_DESATURATE] = 1, [FL_AUGMENT_BLUR] = 1}},
    {"t3aw",
     false,
     {[FL_AUGMENT_SOLARIZE] = 6,
      [FL_AUGMENT_DESATURATE] = 6,
      [FL_AUGMENT_BLUR] = 6,
      [FL_AUGMENT_ROTATE] = 3,
      [FL_AUGMENT_SHEAR_ACROSS] = 2,
      [FL_AUGMENT_SHEAR_DOWN] = 2,
      [FL_AUGMENT_BRIGHTNESS] = 1,
      [FL_AUGMENT_SATURATION] = 1,
      [FL_AUGMENT_CONTRAST] = 1,
      [FL_AUGMENT_SHARPNESS] = 1,
      [FL_AUGMENT_POSTERIZE] = 1,
      [FL_AUGMENT_AUTO_CONTRAST] = 1,
      [FL_AUGMENT_EQUALIZE] = 1,
      [FL_AUGMENT_INVERT] = 1}},
    {"tweights",
     false,
     {[FL_AUGMENT_ROTATE] = 60,
      [FL_AUGMENT_SHEAR_ACROSS] = 40,
      [FL_AUGMENT_SHEAR_DOWN] = 40,
      [FL_AUGMENT_SHIFT_ACROSS] = 20,
      [FL_AUGMENT_SHIFT_DOWN] = 20,
      [FL_AUGMENT_SATURATION] = 5,
      [FL_AUGMENT_SHARPNESS] = 5,
      [FL_AUGMENT_AUTO_CONTRAST] = 5,
      [FL_AUGMENT_BRIGHTNESS] = 1,
      [FL_AUGMENT_CONTRAST] = 1,
      [FL_AUGMENT_POSTERIZE] = 1,
      [FL_AUGMENT_SOLARIZE] = 1,
      [FL_AUGMENT_EQUALIZE] = 1,
      [FL_AUGMENT_INVERT] = 1,
      [FL_AUGMENT_SOLARIZE_ADD] = 1}},
};

typedef enum setting { MAGNITUDE, LAYERS, PROBABILITY, DEVIATION, HIGHEST, INCREASES, SET } setting;

/* The sections that are a key followed by a number. */
static const struct numeric_section {
    const char *key;
    double usual, most;
    bool is_whole;
} numeric_sections[SET] = {
    [MAGNITUDE] = {"m", FL_TIMM_FULL_MAGNITUDE, 1000, true},
    [LAYERS] = {"n", 2, 1000, true},
    [PROBABILITY] = {"p", 0.5, 1, false},
    [DEVIATION] = {"mstd", 0, 1e9, false},
    [HIGHEST] = {"mmax", 0, 1000, true},
    [INCREASES] = {"inc", 0, 1000, true},
};

/* What the sections have said so far. The value of SET is an index into `sets`. */
typedef struct settings {
    double values[SET + 1];
    bool is_given[SET + 1];
} settings;

static bool is_word(const char *text, size_t length, const char *word) {
    return strlen(word) == length && memcmp(text, word, length) == 0;
}

static fl_status give(settings *found, setting which, double value, fl_error *error) {
    if (found->is_given[which])
        return FL_REFUSE(error, "an earlier section has set that already");
    found->is_given[which] = true;
    found->values[which] = value;
    return FL_OK;
}

static fl_status read_number(settings *found, setting which, const char *text, size_t length,
                             fl_error *error) {
    const struct numeric_section *rule = &numeric_sections[which];
    double value;
    if (!fl_parse_float64(text, length, '.', &value) || value > rule->most ||
        (rule->is_whole && value != floor(value)))
        return FL_REFUSE(error, "%s must be followed by a %snumber from 0 to %.0f", rule->key,
                         rule->is_whole ? "whole " : "", rule->most);
    return give(found, which, value, error);
}

/* The section is `length` bytes long, and ends at a hyphen or at the end of the string. */
static fl_status read_section(settings *found, const char *text, size_t length, fl_error *error) {
    for (size_t i = 0; i < FL_COUNT(sets); i++)
        if (is_word(text, length, sets[i].section))
            return give(found, SET, (double)i, error);
    size_t key = strcspn(text, "0123456789-");
    for (setting which = MAGNITUDE; which < SET; which++)
        if (is_word(text, key, numeric_sections[which].key))
            return read_number(found, which, text + key, length - key, error);
    return FL_REFUSE(error, "a section must be m, n, p, mstd, mmax or inc followed by a number, "
                            "or one of tweights, t3a and t3aw");
}

static fl_timm_config interpret(const settings *found) {
    const double *values = found->values;
    const struct operation_set *set = found->is_given[SET] ? &sets[(int)values[SET]] : NULL;
    return (fl_timm_config){
        .weights = set ? set->weights : usual_weights,
        .repeats = !set || set->repeats,
        .increases = set || values[INCREASES] > 0,
        .layers = (int64_t)values[LAYERS],
        .probability = values[PROBABILITY],
        .magnitude = values[MAGNITUDE],
        .deviation = values[DEVIATION] > 100 ? INFINITY : values[DEVIATION],
        .highest_magnitude = values[HIGHEST] > 0 ? values[HIGHEST] : FL_TIMM_FULL_MAGNITUDE,
    };
}

static fl_status check_layers(const fl_timm_config *config, fl_error *error) {
    int operations = 0;
    for (int i = 0; i < FL_AUGMENTATIONS; i++)
        operations += config->weights[i] > 0;
    if (!config->repeats && config->layers > operations)
        return FL_REFUSE(error, "n must be at most %d, because this set draws no operation twice",
                         operations);
    return FL_OK;
}

fl_status fl_timm_config_parse(const char *text, fl_timm_config *out, fl_error *error) {
    size_t length = strcspn(text, "-");
    if (!is_word(text, length, "rand"))
        return FL_REFUSE(error,
                         "config must begin with \"rand\", as \"rand-m9-mstd0.5-inc1\" does, but "
                         "is \"%.80s\"; for timm's other policies, use AutoAugment() or give "
                         "timm's own transform to transform()",
                         text);
    settings found = {0};
    for (setting which = MAGNITUDE; which < SET; which++)
        found.values[which] = numeric_sections[which].usual;
    while (text[length] == '-') {
        text += length + 1;
        length = strcspn(text, "-");
        if (read_section(&found, text, length, error) != FL_OK) {
            fl_error_prefix(error, "config has the section \"%.*s\"",
                            (int)fl_min((int64_t)length, 80), text);
            return FL_ERROR_ARGUMENT;
        }
    }
    *out = interpret(&found);
    return check_layers(out, error);
}
