/* Chooses the columns of read_json, and their types, from the fields that the scan has found. */
#include "base/input_limits.h"
#include "base/threads/cancel_scope.h"
#include "sources/lines/json.h"

#define TRAIT(trait) (1U << (trait))

enum {
    WHOLE_NUMBERS = TRAIT(FL_JSON_INTEGER) | TRAIT(FL_JSON_UNSIGNED),
    NUMBERS = WHOLE_NUMBERS | TRAIT(FL_JSON_HUGE) | TRAIT(FL_JSON_REAL),
    VALUES = TRAIT(FL_JSON_OBJECT + 1) - 1 - TRAIT(FL_JSON_NULL),
};

/* ---- What a field holds */

static bool holds_only(const fl_json_field *field, unsigned kinds) {
    return (field->traits & VALUES & ~kinds) == 0 && (field->traits & kinds) != 0;
}

fl_dtype fl_json_field_dtype(const fl_json_field *field) {
    if (holds_only(field, TRAIT(FL_JSON_INTEGER)))
        return FL_INT64;
    if (holds_only(field, WHOLE_NUMBERS) && !fl_json_field_has(field, FL_JSON_NEGATIVE))
        return FL_UINT64;
    if (holds_only(field, NUMBERS))
        return FL_FLOAT64;
    if (holds_only(field, TRAIT(FL_JSON_BOOL)))
        return FL_BOOL;
    return field->traits & VALUES & ~TRAIT(FL_JSON_TEXT) ? FL_NESTED : FL_TEXT;
}

bool fl_json_field_is_struct(const fl_json_field *field) {
    return holds_only(field, TRAIT(FL_JSON_OBJECT)) && !field->is_mapping;
}

/* Returns whichever of the kinds the field had first, or FL_JSON_NULL if it had none of them. */
static fl_json_kind earliest_kind(const fl_json_field *field, unsigned kinds) {
    fl_json_kind earliest = FL_JSON_NULL;
    for (fl_json_kind kind = FL_JSON_BOOL; kind <= FL_JSON_OBJECT; kind++)
        if (field->traits & kinds & TRAIT(kind) &&
            (earliest == FL_JSON_NULL || field->first_rows[kind] < field->first_rows[earliest]))
            earliest = kind;
    return earliest;
}

static int64_t bytes_within(const fl_json_fields *tree, int number) {
    const fl_json_field *field = fl_json_field_at(tree, number);
    int64_t bytes =
        field->bytes + (field->items == FL_NO_FIELD ? 0 : bytes_within(tree, field->items));
    for (int member = field->first_member; member != FL_NO_FIELD;
         member = fl_json_field_at(tree, member)->next_member)
        bytes = fl_min(bytes + bytes_within(tree, member), FL_HUGE_SIZE);
    return fl_min(bytes, FL_HUGE_SIZE);
}

/* ---- The user's dtypes */

static fl_status parse_dtype(const char *column, const char *name, fl_json_column *out,
                             fl_error *error) {
    static const struct {
        const char *name;
        fl_dtype dtype;
        fl_time time;
    } others[] = {{"text", FL_TEXT},
                  {"str", FL_TEXT},
                  {"string", FL_TEXT},
                  {"int", FL_INT64},
                  {"float", FL_FLOAT64},
                  {"date", FL_INT64, {FL_INSTANT, FL_DAYS}},
                  {"timestamp", FL_INT64, {FL_INSTANT, FL_MICROSECONDS}}};
    for (size_t i = 0; i < FL_COUNT(others); i++) {
        if (strcmp(name, others[i].name) != 0)
            continue;
        out->dtype = others[i].dtype;
        out->time = others[i].time;
        return FL_OK;
    }
    return fl_dtype_parse(name, &out->dtype)
               ? FL_OK
               : FL_REFUSE(
                     error,
                     "the dtype of column \"%s\" must be \"text\", \"date\", \"timestamp\" or "
                     "a number's, such as \"float32\", not \"%s\"",
                     column, name);
}

fl_status fl_json_check_wishes(const fl_json_wishes *wishes, fl_error *error) {
    fl_names columns = fl_strings_view(&wishes->typed_columns);
    for (size_t i = 0; i < columns.count; i++)
        FL_TRY(parse_dtype(columns.items[i], fl_strings_view(&wishes->dtypes).items[i],
                           &(fl_json_column){0}, error));
    return FL_OK;
}

/* ---- Walking the tree */

typedef struct chooser {
    fl_json_source *source;
    bool warns;
    bool has_found;                /* some field had the wanted name */
    fl_vector name;                /* of the current field */
    int path[FL_MOST_NESTING + 2]; /* begins with the root, and ends with the current field */
    int depth;                     /* the index of that end */
} chooser;

static const fl_json_field *field_on_path(const chooser *self, int depth) {
    return fl_json_field_at(&self->source->fields, self->path[depth]);
}

static const fl_json_field *current(const chooser *self) {
    return field_on_path(self, self->depth);
}

static bool leads_to_items(const chooser *self, int depth) {
    return self->path[depth] == field_on_path(self, depth - 1)->items;
}

static const char *wished_dtype(const chooser *self) {
    const fl_json_wishes *wishes = &self->source->wishes;
    int64_t index = fl_strings_find(&wishes->typed_columns, self->name.data);
    return index < 0 ? NULL : fl_strings_view(&wishes->dtypes).items[index];
}

/* Moves to a member of the current field, whose name has `outer_size` bytes. A name cannot hold a
 * zero byte, so that is written as JSON writes it. */
static fl_status enter_member(chooser *self, int member, size_t outer_size, fl_error *error) {
    self->name.size = outer_size;
    fl_vector_add(&self->name, ".", self->depth > 0);
    fl_bytes key = fl_json_field_name(&self->source->fields, member);
    for (const uint8_t *at = key.data; at < key.data + key.size; at++)
        fl_vector_add(&self->name, *at ? (const void *)at : "\\u0000", *at ? 1 : 6);
    self->path[++self->depth] = member;
    return fl_vector_check(&self->name, error);
}

typedef fl_status field_visitor(chooser *self, const char *wanted, fl_error *error);

static fl_status visit_members(chooser *self, field_visitor *visit, const char *wanted,
                               fl_error *error) {
    int depth = self->depth;
    size_t size = self->name.size;
    for (int member = current(self)->first_member; member != FL_NO_FIELD;
         member = fl_json_field_at(&self->source->fields, member)->next_member) {
        FL_TRY(enter_member(self, member, size, error));
        FL_TRY(visit(self, wanted, error));
        self->depth = depth;
    }
    return FL_OK;
}

/* ---- Warnings */

static fl_error place_of(const chooser *self, int trait) {
    const fl_source *source = &self->source->lines.base;
    fl_error place = {0};
    fl_lines_describe(source, fl_min(current(self)->first_rows[trait], source->rows - 1),
                      place.message, sizeof place.message);
    return place;
}

static void warn_of_guess(const chooser *self, fl_dtype dtype) {
    const fl_json_field *field = current(self);
    const char *name = self->name.data;
    fl_json_kind usual = earliest_kind(field, VALUES);
    fl_json_kind other =
        earliest_kind(field, TRAIT(usual) & NUMBERS ? ~(unsigned)NUMBERS : ~TRAIT(usual));
    if (other != FL_JSON_NULL)
        fl_warn(
            "%s: column \"%s\" has %s, after %s in an earlier row, so it keeps each value as it "
            "is and is not an array; give its type in dtypes=",
            place_of(self, (int)other).message, name, fl_json_kind_name(other),
            fl_json_kind_name(usual));
    else if (dtype == FL_FLOAT64 && fl_json_field_has(field, FL_JSON_WIDE))
        fl_warn("%s: column \"%s\" is float64, which may lose the last digits of the whole number "
                "there; to keep them, make it \"text\" in dtypes=",
                place_of(self, FL_JSON_WIDE).message, name);
}

/* ---- Adding columns */

/* Extends the path to the values inside the current field's lists. A numeric dtype goes by the
 * first value, so that a stray value of another kind is the bad row. */
static void enter_lists(chooser *self, bool wants_numbers) {
    while (wants_numbers ? earliest_kind(current(self), VALUES) == FL_JSON_LIST
                         : holds_only(current(self), TRAIT(FL_JSON_LIST))) {
        int items = current(self)->items;
        self->path[++self->depth] = items;
    }
}

/* A null list is a missing cell in any column, so only what follows the last list counts. */
static bool may_be_null(const chooser *self) {
    for (int depth = self->depth; depth > 0; depth--) {
        const fl_json_field *field = field_on_path(self, depth);
        if (fl_json_field_has(field, FL_JSON_NULL))
            return true;
        if (leads_to_items(self, depth))
            return false;
        if (field->appearances < field_on_path(self, depth - 1)->objects)
            return true;
    }
    return false;
}

static fl_type type_of(const fl_json_column *column, bool nullable) {
    bool is_number = fl_dtype_is_number(column->dtype);
    if (column->dtype == FL_NESTED || column->lists > (is_number ? FL_MAX_DIMS : 1))
        return (fl_type){.dtype = FL_NESTED};
    fl_type type = {.dtype = column->dtype,
                    .ndim = column->lists,
                    .nullable = nullable && column->lists <= 1 &&
                                !fl_dtype_is_float(column->dtype) &&
                                (is_number || column->lists == 1),
                    .may_be_nested = column->lists > 1,
                    .time = column->time};
    for (int axis = 0; axis < type.ndim; axis++)
        type.shape[axis] = FL_UNEVEN;
    return type;
}

static fl_status choose_dtype(chooser *self, fl_json_column *column, fl_error *error) {
    const char *wished = wished_dtype(self);
    if (wished)
        FL_TRY(parse_dtype(self->name.data, wished, column, error));
    int named = self->depth;
    enter_lists(self, wished && column->dtype != FL_TEXT);
    /* As text, a value that has objects in it is one string of JSON. */
    if (wished && column->dtype == FL_TEXT && fl_json_field_has(current(self), FL_JSON_OBJECT))
        self->depth = named;
    if (!wished)
        column->dtype = fl_json_field_dtype(current(self));
    if (!wished && self->warns)
        warn_of_guess(self, column->dtype);
    return FL_OK;
}

static int last_field_of(const fl_json_source *source, int column) {
    const fl_json_column *found = (const fl_json_column *)source->columns.data + column;
    return ((const int *)source->steps.data)[found->first_step + (size_t)found->step_count - 1];
}

static fl_status add_column(chooser *self, fl_error *error) {
    fl_json_source *source = self->source;
    fl_json_column column = {.first_step = FL_VECTOR_COUNT(&source->steps, int)};
    FL_TRY(choose_dtype(self, &column, error));
    self->has_found = true;
    /* The user may name a field, and also the struct around it. */
    int earlier = fl_schema_find(&source->lines.base.schema, self->name.data);
    if (earlier >= 0 && last_field_of(source, earlier) == self->path[self->depth])
        return FL_OK;
    column.step_count = self->depth;
    for (int depth = 1; depth <= self->depth; depth++) {
        if (leads_to_items(self, depth) && column.lists < FL_MAX_DIMS)
            column.usual_shape[column.lists] = field_on_path(self, depth - 1)->list_length;
        column.lists += leads_to_items(self, depth);
    }
    fl_vector_add(&source->steps, self->path + 1, (size_t)self->depth * sizeof(int));
    fl_vector_add(&source->columns, &column, sizeof column);
    FL_TRY(fl_vector_check(&source->steps, error));
    FL_TRY(fl_vector_check(&source->columns, error));
    fl_type type = type_of(&column, may_be_null(self));
    return fl_schema_add(&source->lines.base.schema, self->name.data, &type, error);
}

static bool is_inside_list(const chooser *self) {
    for (int depth = 1; depth <= self->depth; depth++)
        if (leads_to_items(self, depth))
            return true;
    return false;
}

/* Adds the current field, or its members if it holds structs. As in Parquet, an outermost list of
 * structs is a column as well as its members are. */
static fl_status add_field(chooser *self, const char *unused, fl_error *error) {
    int named = self->depth;
    bool is_outermost = !is_inside_list(self);
    enter_lists(self, false);
    int innermost = self->depth;
    bool has_members = fl_json_field_is_struct(current(self)) &&
                       current(self)->first_member != FL_NO_FIELD && !wished_dtype(self);
    self->depth = named;
    if (!has_members || (is_outermost && innermost > named))
        FL_TRY(add_column(self, error));
    self->depth = innermost;
    return has_members ? visit_members(self, add_field, NULL, error) : FL_OK;
}

/* Adds the current field if it has the wanted name, and otherwise looks inside the field. */
static fl_status add_if_named(chooser *self, const char *wanted, fl_error *error) {
    size_t size = self->name.size;
    if (strncmp(wanted, self->name.data, size) != 0 || (wanted[size] && wanted[size] != '.'))
        return FL_OK;
    if (!wanted[size])
        return add_field(self, NULL, error);
    enter_lists(self, false);
    return current(self)->is_mapping ? FL_OK : visit_members(self, add_if_named, wanted, error);
}

/* ---- The whole schema */

static void forget_columns(fl_json_source *source) {
    fl_schema_free(&source->lines.base.schema);
    source->lines.base.schema = (fl_schema){0};
    source->columns.size = source->steps.size = 0;
}

/* Adds the columns that a name stands for, or all the columns if `name` is NULL. */
static fl_status add_named(chooser *self, const char *name, fl_error *error) {
    self->depth = 0;
    self->name.size = 0;
    self->has_found = false;
    FL_TRY(visit_members(self, name ? add_if_named : add_field, name, error));
    if (self->has_found || !name)
        return FL_OK;
    forget_columns(self->source);
    self->warns = false;
    FL_TRY(add_named(self, NULL, error));
    return FL_NO_SUCH_COLUMN(name, fl_strings_view(&self->source->lines.base.schema.names), error);
}

static fl_status add_wanted(chooser *self, fl_error *error) {
    /* A column in `dtypes` must exist, but need not be among the chosen columns. */
    fl_names typed = fl_strings_view(&self->source->wishes.typed_columns);
    for (size_t i = 0; i < typed.count; i++)
        FL_TRY(add_named(self, typed.items[i], error));
    forget_columns(self->source);
    fl_names wanted = fl_strings_view(&self->source->wishes.columns);
    for (size_t i = 0; i < wanted.count; i++)
        FL_TRY(add_named(self, wanted.items[i], error));
    return wanted.count > 0 ? FL_OK : add_named(self, NULL, error);
}

static fl_status merge_fields(fl_json_source *self, fl_error *error) {
    const fl_lines_source *lines = &self->lines;
    for (int64_t i = 0; i < fl_lines_piece_count(lines); i++) {
        const fl_line_piece *piece = fl_lines_piece(lines, i);
        fl_reader in = fl_reader_of_bytes(piece->index.fields);
        FL_TRY(fl_json_fields_merge(&self->fields, &in, piece->first_row, error));
        fl_status status = FL_OK;
        if (in.failed)
            status = FL_FAIL(error, FL_ERROR_DATA, "its index is damaged");
        else if (fl_json_field_at(&self->fields, FL_JSON_ROOT)->is_mapping)
            status = FL_FAIL(error, FL_ERROR_DATA,
                             "its rows have over %d different fields; a row's keys must be the "
                             "names of columns, and not data",
                             FL_MOST_JSON_FIELDS);
        FL_TRY(fl_files_blame(&lines->files, piece->file, status, error));
    }
    return FL_OK;
}

static fl_status refuse_without_fields(const fl_lines_source *lines, fl_error *error) {
    if (lines->base.rows == 0)
        return fl_files_blame(&lines->files, 0, FL_FAIL(error, FL_ERROR_DATA, "it is empty"),
                              error);
    fl_bytes problem = fl_lines_piece(lines, fl_lines_block(lines, 0)->piece)->index.problem;
    if (fl_lines_block(lines, 0)->stored.form == FL_OVERSIZED_BLOCK)
        problem = fl_bytes_of("its size is over the limit (FEEDLINE_MAX_ROW_BYTES)");
    char place[PATH_MAX];
    fl_lines_describe(&lines->base, 0, place, sizeof place);
    return FL_FAIL(error, FL_ERROR_DATA, "%s: %.*s%sno row is a JSON object with fields", place,
                   (int)problem.size, (const char *)problem.data, problem.size > 0 ? "; and " : "");
}

fl_status fl_json_choose_columns(fl_json_source *self, bool warns, fl_error *error) {
    fl_source *source = &self->lines.base;
    FL_TRY(merge_fields(self, error));
    if (source->rows == 0 ||
        fl_json_field_at(&self->fields, FL_JSON_ROOT)->first_member == FL_NO_FIELD)
        return refuse_without_fields(&self->lines, error);
    chooser walk = {.source = self, .warns = warns};
    fl_status status = add_wanted(&walk, error);
    fl_vector_free(&walk.name);
    FL_TRY(fl_files_blame(&self->lines.files, 0, status, error));
    FL_TRY(fl_lines_set_costs(&self->lines, error));
    for (int i = 0; i < fl_schema_count(&source->schema); i++) {
        const fl_json_column *column = (const fl_json_column *)self->columns.data + i;
        int64_t bytes = bytes_within(&self->fields, last_field_of(self, i)) / source->rows;
        bool is_narrow = fl_dtype_is_number(column->dtype) && column->dtype != FL_BOOL;
        source->costs[i].row_bytes = is_narrow ? bytes / 8 * fl_dtype_size(column->dtype) : bytes;
    }
    return FL_OK;
}
