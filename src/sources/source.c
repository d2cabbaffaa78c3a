#include "sources/source.h"

#include <stdlib.h>

#include "base/threads/cancel_scope.h"

fl_status fl_source_open(const fl_source_class *class, fl_names paths, const char *json,
                         const fl_open_context *context, fl_source **out, fl_error *error) {
    fl_arguments arguments;
    FL_TRY(fl_arguments_open_raw(&arguments, json ? json : "{}", class->name, error));
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = context->monitor});
    fl_source *source = NULL;
    fl_status status = class->open(paths, &arguments, context, &source, error);
    fl_cancel_scope_swap(before);
    return fl_source_publish(source, fl_arguments_close(&arguments, status, error), out);
}

void fl_source_destroy(fl_source *source) {
    if (!source)
        return;
    if (source->class->destroy)
        source->class->destroy(source);
    fl_schema_free(&source->schema);
    fl_strings_free(&source->classes);
    fl_vector_free(&source->block_starts);
    fl_vector_free(&source->block_set_starts);
    free(source->costs);
    free(source);
}

fl_status fl_source_publish(fl_source *source, fl_status status, fl_source **out) {
    if (status == FL_OK)
        *out = source;
    else
        fl_source_destroy(source);
    return status;
}

fl_status fl_source_name_column(const fl_source *source, int64_t column, fl_status status,
                                fl_error *error) {
    if (status != FL_OK && status != FL_BUSY)
        fl_error_prefix(error, "column \"%s\"", fl_schema_name(&source->schema, (int)column));
    return status;
}

bool fl_locate_planned_value(const fl_source *source, int column, int64_t row, fl_range *out) {
    if (!source->class->is_read(source, column))
        return false;
    *out = source->class->plan(source, column, row, true);
    return true;
}

void fl_source_save(const fl_source *source, fl_vector *out) {
    fl_write_text(out, source->class->name);
    source->class->save(source, out);
}
