/* The source for an Arrow table that its owner can provide again in another process, for example by
 * mapping the same files. It reads as any Arrow table does, but it is saved as a tag and not by
 * value. */
#include <stdlib.h>

#include "sources/memory/internal.h"

typedef struct linked_source {
    fl_source base;
    fl_source *table;
    uint64_t tag;
} linked_source;

static fl_status fill(linked_source *self, struct ArrowArrayStream *stream, fl_names classes,
                      fl_error *error) {
    FL_TRY(fl_arrow_open(stream, &self->table, error));
    self->base.rows = self->table->rows;
    self->base.bytes = self->table->bytes;
    self->base.identity = self->table->identity;
    FL_TRY(fl_schema_add_all(&self->base.schema, &self->table->schema, error));
    return fl_strings_add_all(&self->base.classes, classes, error);
}

fl_status fl_linked_arrow_open(struct ArrowArrayStream *stream, uint64_t tag, fl_names classes,
                               fl_source **out, fl_error *error) {
    linked_source *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    *self = (linked_source){.base = {.class = &fl_linked_arrow_class}, .tag = tag};
    return fl_source_publish(&self->base, fill(self, stream, classes, error), out);
}

static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    const fl_source *table = ((const linked_source *)source)->table;
    return table->class->decode(table, work, error);
}

static bool row_shape(const fl_source *source, int column, int64_t row, int64_t *shape) {
    const fl_source *table = ((const linked_source *)source)->table;
    return table->class->row_shape(table, column, row, shape);
}

static void save(const fl_source *source, fl_vector *out) {
    fl_write_number(out, (int64_t)((const linked_source *)source)->tag);
    fl_write_number(out, (int64_t)source->identity);
    fl_write_names(out, fl_strings_view(&source->classes));
}

static fl_status relink(const fl_relinker *relinker, uint64_t tag, fl_names classes,
                        fl_source **out, fl_error *error) {
    struct ArrowArrayStream *stream =
        relinker->arrow ? relinker->arrow(relinker->context, &tag) : NULL;
    if (!stream)
        return FL_REFUSE(error, "the saved dataset has an Arrow table, and none was given for it");
    return fl_linked_arrow_open(stream, tag, classes, out, error);
}

static fl_status load(fl_reader *in, fl_source **out, fl_error *error) {
    uint64_t tag = (uint64_t)fl_read_number(in), identity = (uint64_t)fl_read_number(in);
    fl_strings classes = {0};
    fl_source *source = NULL;
    fl_status status = fl_read_names(in, &classes, error);
    if (status == FL_OK)
        status = fl_reader_check(in, error);
    if (status == FL_OK)
        status = relink(&in->relinker, tag, fl_strings_view(&classes), &source, error);
    fl_strings_free(&classes);
    if (status == FL_OK && source->identity != identity)
        status = FL_FAIL(error, FL_ERROR_IO,
                         "an Arrow file has changed since the dataset was made; make it again");
    return fl_source_publish(source, status, out);
}

static void destroy(fl_source *source) { fl_source_destroy(((linked_source *)source)->table); }

const fl_source_class fl_linked_arrow_class = {
    .name = "linked arrow",
    .is_table = true,
    .decode = decode,
    .row_shape = row_shape,
    .save = save,
    .load = load,
    .destroy = destroy,
};
