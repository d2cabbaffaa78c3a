/* Works out the columns of flat_map's rows. Every row counts, so no later row can fail to fit. */
#include "base/numbers.h"
#include "passes/flat/parcel.h"

enum { ANY_VALUE = 1, ANY_MISSING = 2, ANY_EMPTY = 4, ANY_NESTED = 8 };

void fl_rows_summary_free(fl_rows_summary *summary) {
    fl_strings_free(&summary->names);
    fl_vector_free(&summary->guesses);
}

static void describe_fault(const fl_rows_summary *summary, const char *fault, fl_error *error) {
    fl_names names = fl_strings_view(&summary->names);
    fl_error_set(error, FL_ERROR_DATA, "%s; every row must have the first row's columns:", fault);
    for (size_t i = 0; i < names.count; i++)
        fl_error_append(error, "%s \"%s\"", i > 0 ? "," : "", names.items[i]);
}

/* Only the first row can add a column. */
static fl_status find_guess(fl_rows_summary *summary, const char *name, fl_type_guess **out,
                            fl_error *error) {
    int64_t column = fl_strings_find(&summary->names, name);
    if (column < 0 && summary->rows > 0) {
        describe_fault(summary, "it is new", error);
        return FL_ERROR_DATA;
    }
    if (column < 0) {
        column = (int64_t)fl_strings_view(&summary->names).count;
        fl_vector_add(&summary->guesses, &(fl_type_guess){.type.dtype = FL_OBJECT},
                      sizeof(fl_type_guess));
        FL_TRY(fl_vector_check(&summary->guesses, error));
        FL_TRY(fl_strings_add(&summary->names, name, error));
    }
    *out = (fl_type_guess *)summary->guesses.data + column;
    return FL_OK;
}

fl_status fl_rows_summary_observe(fl_rows_summary *summary, const char *name, const fl_array *value,
                                  fl_error *error) {
    fl_type_guess *guess;
    FL_TRY(find_guess(summary, name, &guess, error));
    FL_TRY(fl_type_guess_observe(guess, value, error));
    summary->bytes += (int64_t)value->size;
    /* The reader turns an empty list into an object, if the other rows hold objects. */
    if (guess->any_empty && guess->type.ndim == 0 && guess->type.dtype != FL_OBJECT)
        return FL_FAIL(error, FL_ERROR_DATA, "one row is %s and another is an empty list",
                       fl_type_label(&guess->type).text);
    return FL_OK;
}

fl_status fl_rows_summary_check_count(const fl_rows_summary *summary, size_t columns,
                                      fl_error *error) {
    if (columns < fl_strings_view(&summary->names).count) {
        describe_fault(summary, "a row lacks a column", error);
        return FL_ERROR_DATA;
    }
    return columns > 0 ? FL_OK : FL_FAIL(error, FL_ERROR_DATA, "a row has no columns");
}

void fl_rows_summary_write(const fl_rows_summary *summary, fl_vector *out) {
    fl_write_small(out, summary->rows);
    fl_write_small(out, summary->bytes);
    fl_names names = fl_strings_view(&summary->names);
    const fl_type_guess *guess = summary->guesses.data;
    for (size_t i = 0; i < names.count; i++, guess++) {
        fl_array like = {guess->type.dtype, guess->type.ndim};
        memcpy(like.shape, guess->type.shape, sizeof like.shape);
        fl_parcel_write_name(out, names.items[i]);
        fl_parcel_write_shape(out, &like);
        fl_write_small(out, guess->any_value * ANY_VALUE | guess->any_missing * ANY_MISSING |
                                guess->any_empty * ANY_EMPTY | guess->any_nested * ANY_NESTED);
    }
}

/* Observes one stand-in for each kind of value that the column has had. */
static fl_status add_column(fl_rows_summary *summary, const char *name, fl_reader *in,
                            fl_error *error) {
    fl_array like = fl_parcel_read_shape(in);
    like.data = &like;
    fl_array missing = {0}, empty = {like.dtype, .ndim = 1, .data = &like};
    int64_t kinds = fl_read_small(in, ANY_VALUE | ANY_MISSING | ANY_EMPTY | ANY_NESTED);
    if (kinds & ANY_NESTED)
        FL_TRY(
            fl_rows_summary_observe(summary, name, &(fl_array){FL_NESTED, .data = &like}, error));
    if (kinds & ANY_VALUE)
        FL_TRY(fl_rows_summary_observe(summary, name, &like, error));
    if (kinds & ANY_MISSING)
        FL_TRY(fl_rows_summary_observe(summary, name, &missing, error));
    return kinds & ANY_EMPTY ? fl_rows_summary_observe(summary, name, &empty, error) : FL_OK;
}

fl_status fl_rows_summary_add(fl_rows_summary *summary, fl_bytes record, fl_error *error) {
    fl_reader in = {record.data, record.data + record.size};
    int64_t rows = fl_read_small(&in, UINT32_MAX), bytes = fl_read_small(&in, FL_HUGE_SIZE);
    size_t columns = 0;
    for (; in.at < in.end && !in.failed; columns++) {
        const char *name = fl_parcel_read_name(&in);
        fl_status status = add_column(summary, name, &in, error);
        if (status != FL_OK) {
            fl_error_prefix(error, "column \"%s\"", name);
            return status;
        }
    }
    FL_TRY(fl_reader_check(&in, error));
    if (rows > 0)
        FL_TRY(fl_rows_summary_check_count(summary, columns, error));
    summary->rows += rows;
    summary->bytes = fl_min(summary->bytes + bytes, FL_HUGE_SIZE);
    return FL_OK;
}

fl_status fl_rows_summary_schema(const fl_rows_summary *summary, fl_schema *schema,
                                 fl_error *error) {
    fl_names names = fl_strings_view(&summary->names);
    const fl_type_guess *guess = summary->guesses.data;
    for (size_t i = 0; i < names.count; i++, guess++) {
        fl_type_guess settled = *guess;
        if (fl_type_guess_admit_nested(&settled, error) != FL_OK) {
            fl_error_prefix(error, "column \"%s\"", names.items[i]);
            return FL_ERROR_DATA;
        }
        fl_type type = settled.type;
        if (guess->any_empty && type.ndim > 0)
            type.shape[0] = FL_UNEVEN;
        bool has_nan = type.ndim == 0 && fl_dtype_is_float(type.dtype);
        type.nullable = guess->any_missing && fl_type_is_fixed(&type) && !has_nan;
        FL_TRY(fl_schema_add(schema, names.items[i], &type, error));
    }
    return FL_OK;
}
