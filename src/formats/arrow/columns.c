/* Derives columns from an Arrow schema. Each gets the type that the same data would have if it were
 * read from Parquet. */
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/arrow/nested.h"

static bool begins_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool find_number_type(const char *format, fl_dtype *out) {
    static const char letters[] = "CcSsIiLle fg"; /* in the order of fl_dtype, from FL_UINT8 */
    const char *letter = *format && *format != ' ' && !format[1] ? strchr(letters, *format) : NULL;
    if (letter)
        *out = (fl_dtype)(FL_UINT8 + (letter - letters));
    else if (strcmp(format, "tdD") == 0 || strcmp(format, "tts") == 0 || strcmp(format, "ttm") == 0)
        *out = FL_INT32;
    else if (*format == 't' && format[1] != 'i')
        *out = FL_INT64;
    else
        return false;
    return true;
}

/* The format of a time is "t", a letter for its kind and a letter for its unit. The kinds are date,
 * time of day, timestamp and duration. */
static fl_time find_time(const char *format) {
    if (format[0] != 't')
        return (fl_time){0};
    fl_time_kind kind = format[1] == 'd' || format[1] == 's' ? FL_INSTANT : FL_DURATION;
    switch (format[2]) {
    case 'D': return (fl_time){kind, FL_DAYS};
    case 's': return (fl_time){kind, FL_SECONDS};
    case 'm': return (fl_time){kind, FL_MILLISECONDS};
    case 'u': return (fl_time){kind, FL_MICROSECONDS};
    default: return (fl_time){kind, FL_NANOSECONDS};
    }
}

/* The format of a decimal is "d:precision,scale", optionally followed by ",bits". */
static bool describe_decimals(const char *format, fl_arrow_column *column) {
    char *rest = strchr(format, ',');
    long scale = rest ? strtol(rest + 1, &rest, 10) : -1;
    column->layout = FL_ARROW_DECIMALS;
    column->width = rest && *rest == ',' ? strtol(rest + 1, NULL, 10) / 8 : 16;
    column->scale = (int)scale;
    column->type.dtype = scale > 0 ? FL_FLOAT64 : FL_INT64;
    return scale >= 0 && scale < 100 && column->width > 0;
}

static bool describe_values(const char *format, fl_arrow_column *column) {
    fl_dtype *dtype = &column->type.dtype;
    bool is_view = *format == 'v';
    if (find_number_type(format, dtype)) {
        column->layout = FL_ARROW_NUMBERS;
        column->width = fl_dtype_size(*dtype);
        column->type.time = find_time(format);
    } else if (*format == 'n' || *format == 'b') {
        column->layout = *format == 'n' ? FL_ARROW_NULLS : FL_ARROW_BITS;
        *dtype = *format == 'n' ? FL_FLOAT64 : FL_BOOL;
    } else if (begins_with(format, "w:")) {
        column->layout = FL_ARROW_FIXED_STRINGS;
        column->width = strtol(format + 2, NULL, 10);
        *dtype = FL_BYTES;
    } else if (format[is_view] && strchr("uUzZ", format[is_view])) {
        column->layout = is_view ? FL_ARROW_VIEWS : FL_ARROW_STRINGS;
        column->width = strchr("uz", format[is_view]) ? 4 : 8;
        *dtype = strchr("uU", format[is_view]) ? FL_TEXT : FL_BYTES;
    } else {
        return begins_with(format, "d:") && describe_decimals(format, column);
    }
    return true;
}

static fl_bytes take_sized(const char **at) {
    int32_t size;
    memcpy(&size, *at, sizeof size);
    *at += sizeof size + (size_t)size;
    return (fl_bytes){(const uint8_t *)*at - size, (size_t)size};
}

fl_arrow_extension fl_arrow_extension_of(const struct ArrowSchema *field) {
    fl_arrow_extension extension = {fl_bytes_of(""), fl_bytes_of("")};
    int32_t count = 0;
    if (field->metadata)
        memcpy(&count, field->metadata, sizeof count);
    for (const char *at = count > 0 ? field->metadata + sizeof count : NULL; count > 0; count--) {
        fl_bytes key = take_sized(&at), value = take_sized(&at);
        if (fl_bytes_are(key, "ARROW:extension:name"))
            extension.name = value;
        else if (fl_bytes_are(key, "ARROW:extension:metadata"))
            extension.metadata = value;
    }
    return extension;
}

static fl_status find_tensor_shape(const struct ArrowSchema *field, fl_arrow_column *column,
                                   fl_error *error) {
    fl_type *type = &column->type, shaped = *type;
    fl_axis_order order;
    fl_bytes metadata = fl_arrow_extension_of(field).metadata;
    fl_status status = type->ndim == 1 && metadata.size > 0
                           ? fl_arrow_tensor_shape(metadata, &shaped, &order, error)
                           : FL_DECLINED;
    if (status != FL_OK)
        return status == FL_DECLINED ? FL_OK : status;
    int64_t items = fl_shape_bytes(FL_UINT8, shaped.ndim, shaped.shape);
    if (shaped.ndim > 0 && items > 0 && (type->shape[0] == FL_UNEVEN || type->shape[0] == items)) {
        *type = shaped;
        column->axis_order = order;
    }
    return FL_OK;
}

bool fl_arrow_describe_values(const struct ArrowSchema *field, fl_arrow_column *column) {
    column->has_dictionary = field->dictionary != NULL;
    if (field->dictionary && !find_number_type(field->format, &column->index_dtype))
        return false;
    return describe_values(field->dictionary ? field->dictionary->format : field->format, column);
}

/* Returns false unless the field is single values, a list of values, or nested lists in which every
 * inner list has a fixed length. */
static bool describe_column(const struct ArrowSchema *field, fl_arrow_column *column) {
    fl_type *type = &column->type;
    for (; field->format[0] == '+'; field = field->children[0]) {
        char kind = field->format[1];
        if (!strchr("wlL", kind) || column->depth == FL_ARROW_DEEPEST ||
            (kind != 'w' && type->ndim > 0))
            return false;
        fl_arrow_level level = {FL_ARROW_LIST, kind == 'l' ? 4 : 8};
        if (kind == 'w')
            level = (fl_arrow_level){FL_ARROW_FIXED_LIST, strtol(field->format + 3, NULL, 10)};
        column->levels[column->depth++] = level;
        type->shape[type->ndim++] = kind == 'w' ? level.number : FL_UNEVEN;
    }
    if (!fl_arrow_describe_values(field, column))
        return false;
    if (!fl_dtype_is_number(type->dtype) && type->ndim == 1)
        type->shape[0] = FL_UNEVEN;
    return fl_dtype_is_number(type->dtype) || type->ndim <= 1;
}

static fl_status add_column(fl_arrow_finder *self, const struct ArrowSchema *field,
                            fl_arrow_column path, fl_error *error) {
    fl_arrow_column described = path;
    if (!describe_column(field, &described))
        return fl_arrow_add_nested(self, &path, field, error);
    fl_arrow_column *column = fl_vector_extend(self->columns, sizeof *column);
    if (!column)
        return FL_OUT_OF_MEMORY(error);
    *column = described;
    if (column->type.ndim > 1 && !fl_type_is_fixed(&column->type))
        FL_TRY(fl_arrow_add_tree(column, field, error));
    if (fl_dtype_is_number(column->type.dtype))
        FL_TRY(find_tensor_shape(field, column, error));
    fl_warn_of_axis_order(self->name.data, &column->type, column->axis_order);
    return fl_strings_add(self->names, self->name.data, error);
}

static fl_status add_fields(fl_arrow_finder *self, const struct ArrowSchema *parent,
                            fl_arrow_column above, fl_error *error) {
    size_t prefix = self->name.size;
    for (int64_t i = 0; i < parent->n_children; i++) {
        const struct ArrowSchema *field = parent->children[i];
        self->name.size = prefix;
        fl_vector_print(&self->name, "%s%s", above.depth > 0 ? "." : "",
                        field->name ? field->name : "");
        FL_TRY(fl_vector_check(&self->name, error));
        fl_arrow_column column = above;
        column.levels[column.depth++] = (fl_arrow_level){FL_ARROW_FIELD, i};
        /* pandas saves an unnamed index under this name, as after filtering. It is not data. */
        if (begins_with(self->name.data, "__index_level_"))
            continue;
        if (strcmp(field->format, "+s") == 0 && column.depth < FL_ARROW_DEEPEST) {
            FL_TRY(fl_arrow_add_tensor(self, &column, field, error));
            FL_TRY(add_fields(self, field, column, error));
        } else {
            FL_TRY(add_column(self, field, column, error));
        }
    }
    return FL_OK;
}

static fl_status list_flat_names(const fl_arrow_finder *self, fl_strings *flat, fl_error *error) {
    fl_names names = fl_strings_view(self->names);
    for (size_t i = 0; i < names.count; i++)
        if (!((const fl_arrow_column *)self->columns->data)[i].is_only_nested)
            FL_TRY(fl_strings_add(flat, names.items[i], error));
    return FL_OK;
}

/* Lists the names of the columns that stay. A nested column gives way to a flat column of the same
 * name, such as a field that the user has flattened by hand. */
static fl_status leave_out_namesakes(const fl_arrow_finder *self, fl_strings *kept,
                                     fl_error *error) {
    fl_strings flat = {0};
    fl_status status = list_flat_names(self, &flat, error);
    fl_names names = fl_strings_view(self->names);
    fl_arrow_column *columns = self->columns->data;
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++) {
        if (columns[i].is_only_nested && fl_strings_find(&flat, names.items[i]) >= 0) {
            fl_arrow_tree_destroy(columns[i].tree);
            continue;
        }
        columns[count++] = columns[i];
        if (status == FL_OK)
            status = fl_strings_add(kept, names.items[i], error);
    }
    self->columns->size = count * sizeof *columns;
    fl_strings_free(&flat);
    return status;
}

fl_status fl_arrow_find_columns(const struct ArrowSchema *schema, fl_strings *names,
                                fl_vector *columns, fl_error *error) {
    if (strcmp(schema->format, "+s") != 0)
        return FL_REFUSE(error, "from_arrow needs a table, not one column");
    fl_strings found = {0};
    fl_arrow_finder self = {.names = &found, .columns = columns};
    fl_status status = add_fields(&self, schema, (fl_arrow_column){0}, error);
    if (status == FL_OK)
        status = leave_out_namesakes(&self, names, error);
    fl_strings_free(&found);
    fl_vector_free(&self.name);
    if (status == FL_OK && columns->size == 0)
        return FL_REFUSE(error, "the table has no column that can be read");
    return status;
}
