#include "dataset/alternatives.h"

#include "steps/general/first_present.h"

/* Lists the schema's columns that `name` lists, in its order and without repeats. */
static fl_status find_listed(const fl_schema *schema, const char *name, fl_strings *found,
                             fl_error *error) {
    for (const char *part = name; *part; part += strspn(part, ";")) {
        size_t length = strcspn(part, ";");
        int64_t column = fl_strings_find_part(&schema->names, part, length);
        if (column >= 0 && fl_strings_find_part(found, part, length) < 0)
            FL_TRY(fl_strings_add(found, fl_schema_name(schema, (int)column), error));
        part += length;
    }
    return FL_OK;
}

static fl_status add_column(fl_dataset **dataset, const char *name, fl_names listed,
                            fl_error *error) {
    fl_step *step;
    FL_TRY(fl_first_present_create(&step, error));
    fl_dataset *before = *dataset;
    fl_status status = fl_dataset_apply(before, step, listed, name, dataset, error);
    fl_step_release(step);
    if (status == FL_OK)
        fl_dataset_release(before);
    return status;
}

/* Adds the column for names[index], and appends the columns that it can replace to `replaced`. */
static fl_status resolve(fl_dataset **dataset, fl_names names, size_t index, fl_strings *replaced,
                         fl_error *error) {
    const char *name = names.items[index];
    if (!strchr(name, ';') || fl_schema_find(&(*dataset)->schema, name) >= 0)
        return FL_OK;
    fl_strings found = {0};
    fl_status status = find_listed(&(*dataset)->schema, name, &found, error);
    fl_names listed = fl_strings_view(&found);
    if (status == FL_OK && listed.count > 0)
        status = add_column(dataset, name, listed, error);
    for (size_t i = 0; status == FL_OK && i < listed.count; i++)
        if (fl_names_find(names, listed.items[i]) < 0)
            status = fl_strings_add(replaced, listed.items[i], error);
    fl_strings_free(&found);
    return status;
}

fl_status fl_dataset_add_alternatives(fl_dataset **dataset, fl_names names,
                                      fl_listed_columns listed, fl_error *error) {
    fl_strings replaced = {0};
    fl_status status = FL_OK;
    for (size_t i = 0; status == FL_OK && i < names.count; i++)
        status = resolve(dataset, names, i, &replaced, error);
    if (status == FL_OK && listed == FL_REPLACE_LISTED)
        status = fl_dataset_drop_in_place(dataset, fl_strings_view(&replaced), error);
    fl_strings_free(&replaced);
    return status;
}

fl_status fl_dataset_drop_in_place(fl_dataset **dataset, fl_names columns, fl_error *error) {
    if (columns.count == 0)
        return FL_OK;
    fl_dataset *before = *dataset;
    FL_TRY(fl_dataset_drop(before, columns, dataset, error));
    fl_dataset_release(before);
    return FL_OK;
}
