#include "sources/source.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static const fl_source_class *const classes[] = {
    &fl_arrays_class, &fl_counter_class, &fl_csv_class, &fl_memory_class,
    &fl_images_class, &fl_parquet_class, &fl_tar_class, &fl_videos_class};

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

void fl_source_save(const fl_source *source, fl_vector *out) {
    fl_write_text(out, source->class->name);
    source->class->save(source, out);
}

fl_status fl_source_load(fl_reader *in, fl_source **out, fl_error *error) {
    const char *name = fl_read_text(in);
    for (size_t i = 0; i < FL_COUNT(classes); i++)
        if (strcmp(classes[i]->name, name) == 0)
            return classes[i]->load(in, out, error);
    return FL_DAMAGED_DATASET(error);
}
