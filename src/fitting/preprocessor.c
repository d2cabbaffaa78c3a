/* Making, storing and applying preprocessors. */
#include "fitting/preprocessor.h"
#include "base/json.h"
#include "dataset/alternatives.h"

#include <stdlib.h>

#define FORMAT "feedline preprocessor"

enum { FORMAT_VERSION = 1 };

fl_preprocessor *fl_preprocessor_allocate(size_t count) {
    fl_preprocessor *made = calloc(1, sizeof *made + count * sizeof(fl_fitted *));
    if (made)
        made->count = count;
    return made;
}

void fl_preprocessor_release(fl_preprocessor *preprocessor) {
    if (!preprocessor)
        return;
    for (size_t i = 0; i < preprocessor->count; i++)
        fl_fitted_release(preprocessor->steps[i]);
    fl_strings_free(&preprocessor->columns);
    free(preprocessor);
}

fl_status fl_preprocessor_publish(fl_preprocessor *preprocessor, fl_status status,
                                  fl_preprocessor **out, fl_error *error) {
    for (size_t i = 0; status == FL_OK && i < preprocessor->count; i++) {
        fl_names read = fl_strings_view(&preprocessor->steps[i]->columns);
        for (size_t column = 0; status == FL_OK && column < read.count; column++)
            if (fl_strings_find(&preprocessor->columns, read.items[column]) < 0)
                status = fl_strings_add(&preprocessor->columns, read.items[column], error);
    }
    if (status == FL_OK)
        *out = preprocessor;
    else
        fl_preprocessor_release(preprocessor);
    return status;
}

static fl_status create_steps(const json_t *descriptions, fl_preprocessor **out, fl_error *error) {
    fl_preprocessor *made =
        descriptions ? fl_preprocessor_allocate(json_array_size(descriptions)) : NULL;
    if (!made)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = FL_OK;
    for (size_t i = 0; i < made->count && status == FL_OK; i++)
        status = fl_fitted_create(json_array_get(descriptions, i), &made->steps[i], error);
    return fl_preprocessor_publish(made, status, out, error);
}

fl_status fl_preprocessor_create(const char *name, const char *options, fl_preprocessor **out,
                                 fl_error *error) {
    json_t *parsed;
    FL_TRY(fl_json_parse(fl_bytes_of(options ? options : "{}"), JSON_REJECT_DUPLICATES, &parsed,
                         NULL, error));
    if (!parsed)
        return FL_REFUSE(error, "%s: the options must be a JSON object with finite numbers, not %s",
                         name, options);
    json_t *descriptions = json_pack("[{s:s, s:o}]", "step", name, "options", parsed);
    fl_status status = create_steps(descriptions, out, error);
    json_decref(descriptions);
    return status;
}

fl_status fl_preprocessor_chain(const fl_preprocessor *const *parts, size_t count,
                                fl_preprocessor **out, fl_error *error) {
    size_t steps = 0;
    for (size_t i = 0; i < count; i++)
        steps += parts[i]->count;
    if (steps == 0)
        return FL_REFUSE(error, "a chain needs at least one step");
    fl_preprocessor *made = fl_preprocessor_allocate(steps);
    if (!made)
        return FL_OUT_OF_MEMORY(error);
    for (size_t i = 0, next = 0; i < count; i++)
        for (size_t step = 0; step < parts[i]->count; step++)
            made->steps[next++] = (fl_fitted *)fl_step_retain(&parts[i]->steps[step]->base);
    return fl_preprocessor_publish(made, FL_OK, out, error);
}

fl_status fl_preprocessor_step(const fl_preprocessor *preprocessor, size_t index,
                               fl_preprocessor **out, fl_error *error) {
    if (index >= preprocessor->count)
        return FL_REFUSE(error, "there is no step %zu among %zu", index, preprocessor->count);
    fl_preprocessor *made = fl_preprocessor_allocate(1);
    if (!made)
        return FL_OUT_OF_MEMORY(error);
    made->steps[0] = (fl_fitted *)fl_step_retain(&preprocessor->steps[index]->base);
    return fl_preprocessor_publish(made, FL_OK, out, error);
}

fl_names fl_preprocessor_columns(const fl_preprocessor *preprocessor) {
    return fl_strings_view(&preprocessor->columns);
}

/* ---- Storing */

fl_status fl_preprocessor_save(const fl_preprocessor *preprocessor, char **json, fl_error *error) {
    fl_vector text = {0};
    fl_vector_print(&text, "{\"format\": \"" FORMAT "\", \"version\": %d, \"steps\": [",
                    FORMAT_VERSION);
    for (size_t i = 0; i < preprocessor->count; i++) {
        const char *description = preprocessor->steps[i]->base.arguments;
        fl_vector_print(&text, "%s\n", i > 0 ? "," : "");
        fl_vector_add(&text, description, strlen(description));
    }
    fl_vector_print(&text, "\n]}\n");
    if (text.failed) {
        fl_vector_free(&text);
        return FL_OUT_OF_MEMORY(error);
    }
    *json = text.data;
    return FL_OK;
}

static fl_status check_format(const json_t *saved, const json_error_t *problem, fl_error *error) {
    const char *format = json_string_value(json_object_get(saved, "format"));
    json_int_t version = json_integer_value(json_object_get(saved, "version"));
    if (!saved)
        return FL_FAIL(error, FL_ERROR_DATA, "it is not JSON: line %d: %s", problem->line,
                       problem->text);
    if (!format || strcmp(format, FORMAT) != 0)
        return FL_FAIL(error, FL_ERROR_DATA, "it is not a saved preprocessor");
    if (version > FORMAT_VERSION)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "it is in version %lld of the format, and this Feedline reads up to %d; "
                       "upgrade Feedline",
                       (long long)version, FORMAT_VERSION);
    if (version < 1)
        return FL_DAMAGED_ENTRY(error, "version");
    return json_array_size(json_object_get(saved, "steps")) > 0 ? FL_OK
                                                                : FL_DAMAGED_ENTRY(error, "steps");
}

fl_status fl_preprocessor_load(const char *json, fl_preprocessor **out, fl_error *error) {
    json_error_t problem;
    json_t *saved;
    FL_TRY(fl_json_parse(fl_bytes_of(json), JSON_ALLOW_NUL, &saved, &problem, error));
    fl_status status = check_format(saved, &problem, error);
    if (status == FL_OK)
        status = create_steps(json_object_get(saved, "steps"), out, error);
    json_decref(saved);
    return status;
}

/* ---- Applying to a dataset */

fl_status fl_refuse_unfitted(const fl_fitted *step, fl_error *error) {
    return FL_REFUSE(error, "this %s has not been fitted; call fit or fit_transform",
                     step->base.class->name);
}

fl_status fl_check_target(const fl_fitted *step, fl_names columns, fl_error *error) {
    const char *into = fl_concatenator_target(step);
    if (fl_names_find(columns, into) >= 0 && fl_strings_find(&step->columns, into) < 0)
        return FL_REFUSE(error, "Concatenator: there is a column \"%s\" already", into);
    return FL_OK;
}

static fl_status drop_joined(fl_dataset *joined, const fl_fitted *step, fl_dataset **out,
                             fl_error *error) {
    fl_names parts = fl_strings_view(&step->columns);
    fl_strings dropped = {0};
    fl_status status = FL_OK;
    for (size_t i = 0; i < parts.count && status == FL_OK; i++)
        if (strcmp(parts.items[i], fl_concatenator_target(step)) != 0)
            status = fl_strings_add(&dropped, parts.items[i], error);
    if (status == FL_OK)
        status = fl_dataset_drop(joined, fl_strings_view(&dropped), out, error);
    fl_strings_free(&dropped);
    return status;
}

fl_status fl_add_fitted_step(fl_dataset **dataset, fl_fitted *step, fl_error *error) {
    bool joins = fl_fitted_class_of(step)->joins_columns;
    if (joins)
        FL_TRY(fl_check_target(step, fl_strings_view(&(*dataset)->schema.names), error));
    fl_dataset *applied, *result;
    FL_TRY(fl_dataset_apply(*dataset, &step->base, fl_strings_view(&step->columns), NULL, &applied,
                            error));
    result = applied;
    fl_status status = joins ? drop_joined(applied, step, &result, error) : FL_OK;
    if (joins)
        fl_dataset_release(applied);
    FL_TRY(status);
    fl_dataset_release(*dataset);
    *dataset = result;
    return FL_OK;
}

fl_status fl_fit_to_schema(const fl_fitted *step, const fl_schema *schema, fl_fitted **out,
                           fl_error *error) {
    fl_strings columns = {0};
    fl_status status = fl_fitted_choose(step, schema, &columns, error);
    if (status == FL_OK)
        status = fl_fitted_learn(step, schema, fl_strings_view(&columns), NULL, out, error);
    fl_strings_free(&columns);
    return status;
}

static fl_status transform_by(fl_dataset **dataset, fl_fitted *step, bool in_chain,
                              fl_error *error) {
    FL_TRY(
        fl_dataset_add_alternatives(dataset, fl_strings_view(&step->named), FL_KEEP_LISTED, error));
    /* A test set may have no labels. */
    if (in_chain && step->is_fitted && fl_fitted_class_of(step)->encodes_label &&
        fl_schema_find(&(*dataset)->schema, fl_strings_view(&step->named).items[0]) < 0)
        return FL_OK;
    if (step->is_fitted)
        return fl_add_fitted_step(dataset, step, error);
    if (fl_fitted_needs(step))
        return fl_refuse_unfitted(step, error);
    fl_fitted *fitted;
    FL_TRY(fl_fit_to_schema(step, &(*dataset)->schema, &fitted, error));
    fl_status status = fl_add_fitted_step(dataset, fitted, error);
    fl_fitted_release(fitted);
    return status;
}

fl_status fl_preprocessor_transform(const fl_preprocessor *preprocessor, fl_dataset *dataset,
                                    fl_dataset **out, fl_error *error) {
    fl_dataset *result = fl_dataset_retain(dataset);
    fl_status status = FL_OK;
    for (size_t i = 0; i < preprocessor->count && status == FL_OK; i++)
        status = transform_by(&result, preprocessor->steps[i], preprocessor->count > 1, error);
    if (status == FL_OK)
        *out = result;
    else
        fl_dataset_release(result);
    return status;
}
