/* A source that has rows but no columns. A callback on top of it makes the values. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "sources/memory/internal.h"

fl_status fl_counter_open(int64_t rows, fl_source **out, fl_error *error) {
    if (rows < 0 || rows > FL_HUGE_SIZE)
        return FL_REFUSE(error, "a dataset cannot have %lld rows", (long long)rows);
    fl_source *source = calloc(1, sizeof *source);
    if (!source)
        return FL_OUT_OF_MEMORY(error);
    source->class = &fl_counter_class;
    source->rows = rows;
    source->identity = fl_hash_text((uint64_t)rows, fl_counter_class.name);
    *out = source;
    return FL_OK;
}

static fl_status decode_nothing(const fl_source *source, fl_source_work *work, fl_error *error) {
    return FL_OK;
}

static void save_counter(const fl_source *source, fl_vector *out) {
    fl_write_number(out, source->rows);
}

static fl_status load_counter(fl_reader *in, fl_source **out, fl_error *error) {
    return fl_counter_open(fl_read_bounded(in, 0, FL_HUGE_SIZE), out, error);
}

const fl_source_class fl_counter_class = {
    .name = "counter",
    .decode = decode_nothing,
    .save = save_counter,
    .load = load_counter,
};
