/* Saves a source's rows by value, in the layout that memory.c describes. The source must be one
 * that reads no ranges. */
#pragma once

#include "sources/list.h"
#include "sources/memory/memory.h"

/* Serves as the `save` of a class that is named "memory". The result loads as
 * an fl_memory_class. */
void fl_memory_save(const fl_source *source, fl_vector *out);
/* Writes only the values of `count` rows, starting at row `first`. */
void fl_memory_write_rows(const fl_source *source, int64_t first, int64_t count, fl_vector *out);
