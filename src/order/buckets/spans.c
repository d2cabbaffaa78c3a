/* In a state, a span is a list of numbers. */
#include "order/buckets/spans.h"

#include <inttypes.h>
#include <jansson.h>

enum { WORLD_SIZE, STEPS, BATCH_SIZE, TAIL, LEAST_STEPS, MOST_VALUES, MULTIPLE, AXES, FIELD_COUNT };

void fl_bucket_spans_write(const fl_bucket_spans *spans, fl_vector *text) {
    for (int i = 0; i < spans->count; i++) {
        const fl_bucket_terms *terms = &spans->items[i].terms;
        int64_t fields[FIELD_COUNT] = {
            [WORLD_SIZE] = terms->world_size,   [STEPS] = spans->items[i].steps,
            [BATCH_SIZE] = terms->batch_size,   [TAIL] = terms->tail,
            [LEAST_STEPS] = terms->least_steps, [MOST_VALUES] = terms->limit.values,
            [MULTIPLE] = terms->limit.multiple, [AXES] = terms->limit.axes,
        };
        fl_vector_print(text, "%s[", i > 0 ? ", " : "");
        for (int field = 0; field < FIELD_COUNT; field++)
            fl_vector_print(text, "%s%" PRId64, field > 0 ? ", " : "", fields[field]);
        fl_vector_print(text, "]");
    }
}

static bool read_span(const json_t *array, fl_bucket_span *out) {
    int64_t fields[FIELD_COUNT];
    for (int field = 0; field < FIELD_COUNT; field++) {
        const json_t *number = json_array_get(array, (size_t)field);
        fields[field] = json_is_integer(number) ? json_integer_value(number) : -1;
        if (fields[field] < (field <= BATCH_SIZE) ||
            fields[field] > (field == MOST_VALUES ? FL_HUGE_SIZE : INT32_MAX))
            return false;
    }
    if (json_array_size(array) != FIELD_COUNT || fields[TAIL] > FL_TAIL_PAD ||
        (fields[AXES] != 0 && fields[MULTIPLE] == 0))
        return false;
    *out = (fl_bucket_span){
        .terms = {.world_size = fields[WORLD_SIZE],
                  .batch_size = fields[BATCH_SIZE],
                  .tail = (fl_tail)fields[TAIL],
                  .limit = {fields[MOST_VALUES], fields[MULTIPLE], fields[AXES]},
                  .least_steps = fields[LEAST_STEPS]},
        .steps = fields[STEPS],
    };
    return true;
}

bool fl_bucket_spans_read(const json_t *array, fl_bucket_spans *out) {
    size_t count = json_array_size(array);
    if (count == 0 || count > FL_COUNT(out->items))
        return false;
    out->count = (int)count;
    for (size_t i = 0; i < count; i++)
        if (!read_span(json_array_get(array, i), &out->items[i]))
            return false;
    return true;
}
