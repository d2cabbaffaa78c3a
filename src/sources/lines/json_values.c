/* Follows each column's path through a parsed row, and converts the values that it finds. */
#include <math.h>
#include <stdlib.h>

#include "formats/common/dates.h"
#include "sources/lines/json.h"

/* An object's keys are matched to fields once, however many columns go through the object. */
typedef struct fl_field_visit {
    const fl_json_token *object; /* the field's latest value whose keys were matched */
    int64_t matched_at;          /* the decoder's clock at that time */
    const fl_json_token *value;  /* the field's value, as a member */
    int64_t found_at;            /* `value` is current if this is the parent's `matched_at` */
} fl_field_visit;

/* A value on a column's path. Its token is NULL if the value is absent or null. */
typedef struct position {
    const fl_json_column *column;
    int step; /* how many steps have been taken */
    int field;
    const fl_json_token *token;
} position;

/* Holds a number of any dtype. */
typedef union number {
    int64_t integer;
    uint64_t natural;
    double real;
} number;

static const fl_json_field *field_at(const fl_json_decoder *self, int field) {
    return fl_json_field_at(&self->source->fields, field);
}

static const fl_json_token *unless_null(const fl_json_token *token) {
    return token && token->kind != FL_JSON_NULL ? token : NULL;
}

static fl_status refuse_kind(const fl_json_token *token, const char *expected, fl_error *error) {
    return FL_FAIL(error, FL_ERROR_DATA, "it has %s in place of %s", fl_json_kind_name(token->kind),
                   expected);
}

fl_status fl_json_decoder_parse(fl_json_decoder *self, fl_bytes row, fl_error *error) {
    size_t fields = (size_t)fl_json_field_count(&self->source->fields);
    if (!self->visits && !(self->visits = calloc(fields, sizeof *self->visits)))
        return FL_OUT_OF_MEMORY(error);
    self->row_began = ++self->clock;
    return fl_json_parse_row(&self->parser, row, error);
}

void fl_json_decoder_free(fl_json_decoder *self) {
    fl_json_parser_free(&self->parser);
    free(self->visits);
    fl_vector_free(&self->items);
    fl_vector_free(&self->missing);
    fl_nested_builder_free(&self->builder);
}

/* ---- Paths */

/* Of two members with the same key, the later counts. */
static void match_keys(fl_json_decoder *self, int parent, const fl_json_token *object) {
    self->visits[parent].object = object;
    self->visits[parent].matched_at = ++self->clock;
    int member = FL_NO_FIELD;
    for (const fl_json_token *key = object + 1; key < object + object->extent;
         key = fl_json_after(key + 1)) {
        member = fl_json_find_member(&self->source->fields, parent, member, fl_json_text(key));
        self->visits[member].value = key + 1;
        self->visits[member].found_at = self->clock;
    }
}

static const fl_json_token *member_of(fl_json_decoder *self, int parent,
                                      const fl_json_token *object, int member) {
    const fl_field_visit *visit = &self->visits[parent];
    if (visit->object != object || visit->matched_at < self->row_began)
        match_keys(self, parent, object);
    return self->visits[member].found_at == visit->matched_at
               ? unless_null(self->visits[member].value)
               : NULL;
}

static int next_field(const fl_json_decoder *self, const position *at) {
    return ((const int *)self->source->steps.data)[at->column->first_step + (size_t)at->step];
}

/* Goes on through objects, up to the path's end, a null, or a list that the path enters. */
static fl_status follow(fl_json_decoder *self, position *at, fl_error *error) {
    for (; at->token && at->step < at->column->step_count; at->step++) {
        int next = next_field(self, at);
        if (next == field_at(self, at->field)->items)
            return at->token->kind == FL_JSON_LIST ? FL_OK
                                                   : refuse_kind(at->token, "a list", error);
        if (at->token->kind != FL_JSON_OBJECT)
            return refuse_kind(at->token, "an object", error);
        at->token = member_of(self, at->field, at->token, next);
        at->field = next;
    }
    return FL_OK;
}

static fl_status follow_from_row(fl_json_decoder *self, int column, position *out,
                                 fl_error *error) {
    *out = (position){.column = (const fl_json_column *)self->source->columns.data + column,
                      .field = FL_JSON_ROOT,
                      .token = self->parser.tokens};
    return follow(self, out, error);
}

static fl_status follow_from_item(fl_json_decoder *self, const position *list,
                                  const fl_json_token *item, position *out, fl_error *error) {
    *out = (position){list->column, list->step + 1, next_field(self, list), unless_null(item)};
    return out->step == out->column->step_count ? FL_OK : follow(self, out, error);
}

/* ---- Single values */

/* A value that is not a string gives its own JSON. */
static fl_status to_string(fl_json_decoder *self, const fl_json_token *token, fl_bytes *out,
                           fl_error *error) {
    *out = token && token->kind == FL_JSON_TEXT ? fl_json_text(token) : (fl_bytes){0};
    return !token || out->data ? FL_OK : fl_json_spelling(&self->parser, token, out, error);
}

static fl_status to_time(const fl_json_token *token, fl_time time, int64_t *out, fl_error *error) {
    bool is_date = time.unit == FL_DAYS;
    const char *expected = is_date ? "a date, such as \"2024-01-31\""
                                   : "a timestamp, such as \"2024-01-31T12:00:00Z\"";
    if (token->kind != FL_JSON_TEXT)
        return refuse_kind(token, expected, error);
    if ((is_date ? fl_parse_date : fl_parse_timestamp)(fl_json_text(token), out))
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA, "\"%.*s\" is not %s", (int)fl_min(token->size, 60),
                   (const char *)token->text, expected);
}

static fl_dtype dtype_of(const fl_json_token *token) {
    if (token->kind == FL_JSON_UNSIGNED)
        return FL_UINT64;
    return token->kind <= FL_JSON_INTEGER ? FL_INT64 : FL_FLOAT64;
}

/* Writes a number of `dtype` to `out`. */
static fl_status to_number(const fl_json_token *token, fl_dtype dtype, fl_time time, void *out,
                           fl_error *error) {
    if (time.kind != FL_NOT_TIME)
        return to_time(token, time, out, error);
    if (token->kind >= FL_JSON_TEXT)
        return refuse_kind(token, "a number", error);
    if (dtype == dtype_of(token))
        memcpy(out, &token->integer, sizeof token->integer);
    else if (fl_cast(out, dtype, &token->integer, dtype_of(token), 1, true) == 0)
        return FL_FAIL(error, FL_ERROR_DATA, "%s cannot hold %.17g", fl_dtype_name(dtype),
                       fl_number_at(&token->integer, dtype_of(token), 0));
    return FL_OK;
}

fl_status fl_json_decoder_string(fl_json_decoder *self, int column, fl_bytes *out,
                                 fl_error *error) {
    position at;
    FL_TRY(follow_from_row(self, column, &at, error));
    return to_string(self, at.token, out, error);
}

/* ---- Lists of single values */

/* Writes one item. A null number is NaN if the dtype has that, and is otherwise flagged. */
static fl_status convert_item(fl_json_decoder *self, const position *at, void *out,
                              bool *is_missing, fl_error *error) {
    fl_dtype dtype = at->column->dtype;
    *is_missing = !at->token && !fl_dtype_is_float(dtype);
    if (dtype == FL_TEXT)
        return to_string(self, at->token, out, error);
    if (at->token)
        return to_number(at->token, dtype, at->column->time, out, error);
    fl_cast(out, dtype, &(float){*is_missing ? 0 : NAN}, FL_FLOAT32, 1, false);
    return FL_OK;
}

static fl_status write_list(fl_json_decoder *self, const position *list, fl_column *to,
                            int64_t slot, fl_error *error) {
    fl_dtype dtype = list->column->dtype;
    size_t count = list->token->size;
    size_t size = dtype == FL_TEXT ? sizeof(fl_bytes) : (size_t)fl_dtype_size(dtype);
    self->items.size = self->missing.size = 0;
    uint8_t *items = fl_vector_extend(&self->items, count * size);
    bool *missing = fl_vector_extend(&self->missing, count), any_missing = false;
    if (!items || !missing)
        return FL_OUT_OF_MEMORY(error);
    const fl_json_token *item = list->token + 1;
    for (size_t i = 0; i < count; i++, item = fl_json_after(item)) {
        position at;
        FL_TRY(follow_from_item(self, list, item, &at, error));
        FL_TRY(convert_item(self, &at, items + i * size, &missing[i], error));
        any_missing |= missing[i];
    }
    if (dtype == FL_TEXT)
        return fl_column_set_list(to, slot, self->items.data, (int64_t)count,
                                  any_missing ? missing : NULL, error);
    fl_array array = {.dtype = dtype,
                      .ndim = 1,
                      .shape = {(int64_t)count},
                      .missing = any_missing ? missing : NULL};
    FL_TRY(fl_column_reserve_like(to, slot, &array, error));
    memcpy(array.data, items, array.size);
    return FL_OK;
}

/* ---- Nested values */

static fl_status build_single(fl_json_decoder *self, const fl_json_token *token, fl_dtype dtype,
                              fl_time time, fl_error *error) {
    if (dtype == FL_TEXT) {
        fl_bytes string;
        FL_TRY(to_string(self, token, &string, error));
        fl_nested_add_string(&self->builder, FL_TEXT, string);
        return FL_OK;
    }
    number value;
    FL_TRY(to_number(token, dtype, time, &value, error));
    fl_nested_add_number(&self->builder, dtype, &value);
    return FL_OK;
}

static fl_status build_value(fl_json_decoder *self, int field, const fl_json_token *token,
                             fl_error *error);

/* As in pyarrow, a struct has every field that any row has, and those that it lacks are null. */
static fl_status build_struct(fl_json_decoder *self, int field, const fl_json_token *object,
                              fl_error *error) {
    for (int member = field_at(self, field)->first_member;
         member != FL_NO_FIELD && !fl_nested_has_failed(&self->builder);
         member = field_at(self, member)->next_member) {
        fl_nested_add_string(&self->builder, FL_TEXT,
                             fl_json_field_name(&self->source->fields, member));
        FL_TRY(build_value(self, member, member_of(self, field, object, member), error));
    }
    return FL_OK;
}

static fl_status build_container(fl_json_decoder *self, int field, const fl_json_token *token,
                                 fl_error *error) {
    bool is_list = token->kind == FL_JSON_LIST, is_known = field != FL_NO_FIELD;
    if (is_known && !is_list && fl_json_field_is_struct(field_at(self, field)))
        return build_struct(self, field, token, error);
    /* The keys and the values of any other object are simply copied. */
    int inner_field = is_known && is_list ? field_at(self, field)->items : FL_NO_FIELD;
    for (const fl_json_token *inner = token + 1; inner < token + token->extent;
         inner = fl_json_after(inner))
        FL_TRY(build_value(self, inner_field, unless_null(inner), error));
    return FL_OK;
}

/* Numbers take their field's dtype, if it has one. `field` may be FL_NO_FIELD. */
static fl_status build_value(fl_json_decoder *self, int field, const fl_json_token *token,
                             fl_error *error) {
    if (!token) {
        fl_nested_add_null(&self->builder);
        return FL_OK;
    }
    if (token->kind >= FL_JSON_LIST) {
        fl_open_item container = fl_nested_begin(
            &self->builder, token->kind == FL_JSON_LIST ? FL_ITEM_LIST : FL_ITEM_STRUCT);
        FL_TRY(build_container(self, field, token, error));
        fl_nested_end(&self->builder, container);
        return FL_OK;
    }
    fl_dtype dtype = field == FL_NO_FIELD ? FL_NESTED : fl_json_field_dtype(field_at(self, field));
    if (token->kind == FL_JSON_TEXT || token->kind == FL_JSON_BOOL)
        dtype = token->kind == FL_JSON_TEXT ? FL_TEXT : FL_BOOL;
    return build_single(self, token, dtype == FL_NESTED ? dtype_of(token) : dtype, (fl_time){0},
                        error);
}

static fl_status build_path(fl_json_decoder *self, const position *at, fl_error *error) {
    const fl_json_column *column = at->column;
    if (!at->token || (at->step == column->step_count && column->dtype == FL_NESTED))
        return build_value(self, at->field, at->token, error);
    if (at->step == column->step_count)
        return build_single(self, at->token, column->dtype, column->time, error);
    fl_open_item list = fl_nested_begin(&self->builder, FL_ITEM_LIST);
    for (const fl_json_token *item = at->token + 1; item < at->token + at->token->extent;
         item = fl_json_after(item)) {
        position inner;
        FL_TRY(follow_from_item(self, at, item, &inner, error));
        FL_TRY(build_path(self, &inner, error));
    }
    fl_nested_end(&self->builder, list);
    return FL_OK;
}

fl_status fl_json_decoder_write(fl_json_decoder *self, int column, fl_column *to, int64_t slot,
                                fl_error *error) {
    position at;
    FL_TRY(follow_from_row(self, column, &at, error));
    if (!at.token)
        return fl_column_set_null(to, slot, error);
    if (at.column->dtype == FL_NESTED || at.column->lists > 1) {
        FL_TRY(build_path(self, &at, error));
        return fl_nested_store(&self->builder, at.column->usual_shape, to, slot, error);
    }
    if (at.column->lists == 1)
        return write_list(self, &at, to, slot, error);
    void *room;
    FL_TRY(fl_column_reserve(to, slot, to->type.shape, &room, error));
    return to_number(at.token, at.column->dtype, at.column->time, room, error);
}
