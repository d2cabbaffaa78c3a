#include "steps/fitted/fitted.h"

#include <errno.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/numbers.h"

static fl_status find_class(const char *name, const fl_fitted_class **out, fl_error *error) {
    const fl_step_class *class;
    for (size_t i = 0; name && (class = fl_step_class_at(i)); i++) {
        *out = (const fl_fitted_class *)class;
        if (fl_step_class_is_in(class, FL_FITTED_FAMILY) && strcmp(class->name, name) == 0)
            return FL_OK;
    }
    fl_error_set(error, FL_ERROR_ARGUMENT,
                 "there is no preprocessor \"%s\"; they are:", name ? name : "");
    for (size_t i = 0; (class = fl_step_class_at(i)); i++)
        if (fl_step_class_is_in(class, FL_FITTED_FAMILY))
            fl_error_append(error, " %s", class->name);
    return FL_ERROR_ARGUMENT;
}

fl_status fl_fitted_blame(const fl_fitted *step, const char *column, fl_status status,
                          fl_error *error) {
    if (status != FL_OK)
        fl_error_prefix(error, "%s on column \"%s\"", step->base.class->name, column);
    return status;
}

fl_status fl_entry_set(json_t *entry, const char *key, json_t *value, fl_error *error) {
    if (json_object_set_new(entry, key, value) == 0)
        return FL_OK;
    /* Jansson gives NULL when memory runs out, but also for an infinity and for text that is not
     * UTF-8. */
    return value || errno == ENOMEM
               ? FL_OUT_OF_MEMORY(error)
               : FL_FAIL(error, FL_ERROR_DATA, "its \"%s\" is beyond what JSON can hold", key);
}

/* ---- Making a step */

static fl_status configure(fl_fitted *self, fl_error *error) {
    if (!json_is_object(self->options))
        return FL_REFUSE(error, "its options must be a JSON object");
    /* json_copy would leave out whatever it had no memory for. */
    fl_arguments arguments = {json_object()};
    if (json_object_update(arguments.remaining, self->options) != 0) {
        json_decref(arguments.remaining);
        return FL_OUT_OF_MEMORY(error);
    }
    fl_status status = FL_OK;
    if (!fl_fitted_class_of(self)->encodes_label) {
        status =
            fl_argument_names(&arguments, "columns", &self->named, &self->names_columns, error);
        if (status == FL_OK)
            status = fl_argument_names(&arguments, "exclude", &self->excluded, &(bool){0}, error);
    }
    if (status == FL_OK && self->base.class->configure)
        status = self->base.class->configure(&self->base, &arguments, error);
    return fl_arguments_close(&arguments, status, error);
}

static fl_status recall(fl_fitted *self, const json_t *entries, fl_error *error) {
    const fl_fitted_class *class = fl_fitted_class_of(self);
    if (!json_is_array(entries))
        return FL_DAMAGED_ENTRY(error, "fitted");
    self->is_fitted = true;
    self->states = calloc(json_array_size(entries) + 1, class->state_size + 1);
    self->list_lengths = calloc(json_array_size(entries) + 1, sizeof *self->list_lengths);
    if (!self->states || !self->list_lengths)
        return FL_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *name = json_string_value(json_object_get(entry, "column"));
        if (!name || fl_strings_find(&self->columns, name) >= 0)
            return FL_DAMAGED_ENTRY(error, "column");
        self->list_lengths[i] = json_integer_value(json_object_get(entry, "list_length"));
        if (self->list_lengths[i] < FL_UNEVEN || self->list_lengths[i] > INT32_MAX)
            return FL_DAMAGED_ENTRY(error, "list_length");
        FL_TRY(fl_strings_add(&self->columns, name, error));
        fl_status status =
            class->recall ? class->recall(self, entry, fl_fitted_state(self, i), error) : FL_OK;
        if (status != FL_OK) {
            fl_error_prefix(error, "column \"%s\"", name);
            return status;
        }
    }
    return FL_OK;
}

static fl_status build(fl_fitted *self, const json_t *description, fl_error *error) {
    self->options = json_incref(json_object_get(description, "options"));
    FL_TRY(configure(self, error));
    self->base.arguments = fl_json_write(description, JSON_COMPACT | JSON_SORT_KEYS);
    if (!self->base.arguments)
        return FL_OUT_OF_MEMORY(error);
    const json_t *entries = json_object_get(description, "fitted");
    return entries ? recall(self, entries, error) : FL_OK;
}

fl_status fl_fitted_create(const json_t *description, fl_fitted **out, fl_error *error) {
    const fl_fitted_class *class;
    FL_TRY(find_class(json_string_value(json_object_get(description, "step")), &class, error));
    fl_fitted *self = fl_step_allocate(&class->base);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = build(self, description, error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", class->base.name);
    if (status != FL_OK || self->is_fitted || !self->names_columns || fl_fitted_needs(self))
        return fl_step_publish(&self->base, status, (fl_step **)out);
    fl_strings columns = {0};
    status = fl_fitted_choose(self, NULL, &columns, error);
    if (status == FL_OK)
        status = fl_fitted_learn(self, NULL, fl_strings_view(&columns), NULL, out, error);
    fl_strings_free(&columns);
    fl_fitted_release(self);
    return status;
}

fl_status fl_fitted_load(fl_reader *in, fl_step **out, fl_error *error) {
    json_t *description;
    FL_TRY(fl_json_parse(fl_bytes_of(fl_read_text(in)), JSON_ALLOW_NUL, &description, NULL, error));
    fl_status status = json_object_get(description, "fitted")
                           ? fl_fitted_create(description, (fl_fitted **)out, error)
                           : FL_DAMAGED_DATASET(error);
    json_decref(description);
    return status;
}

void fl_fitted_destroy(fl_step *step) {
    fl_fitted *self = (fl_fitted *)step;
    for (size_t i = 0;
         fl_fitted_class_of(self)->forget && i < fl_strings_view(&self->columns).count; i++)
        fl_fitted_class_of(self)->forget(fl_fitted_state(self, i));
    free(self->states);
    free(self->list_lengths);
    json_decref(self->options);
    fl_strings_free(&self->named);
    fl_strings_free(&self->excluded);
    fl_strings_free(&self->columns);
}

/* ---- Fitting */

/* Adds advice to a refusal, if the type may be that of lists of strings from a function. */
static bool advise_on_objects(const fl_fitted *step, const fl_type *type, fl_error *error) {
    if (!fl_fitted_class_of(step)->takes_lists || type->dtype != FL_OBJECT)
        return false;
    fl_error_append(error,
                    "; lists of strings that come from Python are objects, so pass them through "
                    "from_arrow or, if a function returns them, encode them first, and apply the "
                    "function to the ids");
    return true;
}

static fl_status refuse_empty_choice(const fl_fitted *step, const fl_schema *schema,
                                     fl_error *error) {
    fl_error_set(error, FL_ERROR_ARGUMENT, "it has no column to work on; name some in columns=");
    for (int i = 0; schema && i < fl_schema_count(schema); i++)
        if (advise_on_objects(step, fl_schema_type(schema, i), error))
            break;
    return FL_ERROR_ARGUMENT;
}

static fl_status check_type(const fl_fitted *step, const fl_type *type, fl_error *error) {
    const char *needed = fl_fitted_class_of(step)->objection(step, type);
    if (!needed)
        return FL_OK;
    fl_error_set(error, FL_ERROR_ARGUMENT, "it needs %s, not %s", needed, fl_type_label(type).text);
    advise_on_objects(step, type, error);
    return FL_ERROR_ARGUMENT;
}

static fl_status choose(const fl_fitted *step, const fl_schema *schema, fl_strings *columns,
                        fl_error *error) {
    const fl_fitted_class *class = fl_fitted_class_of(step);
    fl_names excluded = fl_strings_view(&step->excluded);
    bool by_type = schema && !step->names_columns;
    fl_names names = fl_strings_view(by_type ? &schema->names : &step->named);
    int column = 0;
    /* A misspelt name in `exclude` would let a label into the features. */
    for (size_t i = 0; schema && i < excluded.count; i++)
        FL_TRY(fl_schema_require(schema, excluded.items[i], &column, error));
    for (size_t i = 0; i < names.count; i++) {
        const fl_type *type = by_type ? fl_schema_type(schema, (int)i) : NULL;
        if (fl_strings_find(&step->excluded, names.items[i]) >= 0 ||
            (type &&
             (type->may_be_nested || class->objection(step, type) || !class->suits(step, type))))
            continue;
        /* The index that pandas leaves in a Parquet file is not a feature. */
        if (type && strncmp(names.items[i], "__index_level_", strlen("__index_level_")) == 0)
            continue;
        if (schema && !type)
            FL_TRY(fl_schema_require(schema, names.items[i], &column, error));
        if (!type && fl_strings_find(&step->named, names.items[i]) < (int64_t)i)
            return FL_REFUSE(error, "\"%s\" is named twice", names.items[i]);
        FL_TRY(fl_strings_add(columns, names.items[i], error));
    }
    return fl_strings_view(columns).count > 0 ? FL_OK : refuse_empty_choice(step, schema, error);
}

fl_status fl_fitted_choose(const fl_fitted *step, const fl_schema *schema, fl_strings *columns,
                           fl_error *error) {
    fl_status status = choose(step, schema, columns, error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", step->base.class->name);
    return status;
}

static fl_status learn_column(const fl_fitted *step, const fl_schema *schema, const char *name,
                              fl_summary *summary, json_t *entries, fl_error *error) {
    const fl_type *type = schema ? fl_schema_type(schema, fl_schema_find(schema, name)) : NULL;
    if (type)
        FL_TRY(check_type(step, type, error));
    errno = 0;
    json_t *entry = json_object();
    if (json_array_append_new(entries, entry) != 0)
        return FL_OUT_OF_MEMORY(error);
    FL_TRY(fl_entry_set(entry, "column", json_string(name), error));
    const fl_fitted_class *class = fl_fitted_class_of(step);
    if (class->takes_lists && type && type->ndim == 1)
        FL_TRY(fl_entry_set(entry, "list_length", json_integer(type->shape[0]), error));
    return class->learn
               ? class->learn(step, type, summary ? summary : &(fl_summary){0}, entry, error)
               : FL_OK;
}

fl_status fl_fitted_learn(const fl_fitted *step, const fl_schema *schema, fl_names columns,
                          fl_summary *const *summaries, fl_fitted **out, fl_error *error) {
    json_t *description = json_pack("{s:s, s:o, s:[]}", "step", step->base.class->name, "options",
                                    json_incref(step->options), "fitted");
    fl_status status = description ? FL_OK : FL_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < columns.count && status == FL_OK; i++)
        status = fl_fitted_blame(step, columns.items[i],
                                 learn_column(step, schema, columns.items[i],
                                              summaries ? summaries[i] : NULL,
                                              json_object_get(description, "fitted"), error),
                                 error);
    if (status == FL_OK)
        status = fl_fitted_create(description, out, error);
    json_decref(description);
    return status;
}

/* ---- Applying */

fl_status fl_fitted_bind_column(const fl_fitted *step, size_t column, fl_type *type,
                                fl_error *error) {
    fl_status status = check_type(step, type, error);
    if (status == FL_OK)
        status =
            fl_fitted_class_of(step)->bind_column(step, fl_fitted_state(step, column), type, error);
    return fl_fitted_blame(step, fl_strings_view(&step->columns).items[column], status, error);
}

fl_status fl_fitted_bind_columns(const fl_step *step, const fl_bind_context *context,
                                 fl_schema *results, fl_step_traits *traits, fl_error *error) {
    const fl_schema *inputs = context->inputs;
    const fl_fitted *self = (const fl_fitted *)step;
    fl_names columns = fl_strings_view(&self->columns);
    if ((size_t)fl_schema_count(inputs) != columns.count)
        return FL_DAMAGED_DATASET(error);
    for (size_t i = 0; i < columns.count; i++) {
        fl_type type = *fl_schema_type(inputs, (int)i);
        FL_TRY(fl_fitted_bind_column(self, i, &type, error));
        FL_TRY(fl_schema_add(results, columns.items[i], &type, error));
    }
    return FL_OK;
}

/* After a failure the other columns stop at the failed row, so the earliest bad row is reported. */
fl_status fl_fitted_run_columns(const fl_step *step, fl_step_work *work, fl_error *error) {
    const fl_fitted *self = (const fl_fitted *)step;
    fl_names columns = fl_strings_view(&self->columns);
    fl_status status = FL_OK;
    work->done = work->count;
    for (size_t i = 0; i < columns.count; i++) {
        if (!work->outputs[i])
            continue;
        fl_column_work part = {.state = fl_fitted_state(self, i),
                               .in = work->inputs[i],
                               .out = work->outputs[i],
                               .slots = {work->slots, work->done}};
        fl_status own = fl_fitted_class_of(self)->run_column(self, &part, error);
        if (own != FL_OK) {
            status = fl_fitted_blame(self, columns.items[i], own, error);
            work->done = part.done;
        }
    }
    return status;
}
