/* Decides each column's type from what a pass has seen. If a guess proves wrong, the files are
 * parsed again. If the result could surprise the user, a warning or an error names a line that
 * shows why. */
#include <stdio.h>

#include "base/hash.h"
#include "base/threads/cancel_scope.h"
#include "sources/csv/internal.h"

enum { STORED_AS_NUMBER = FL_CSV_NUMBER | FL_CSV_BOOL | FL_CSV_SOFT_NULL };

typedef struct remark {
    char text[PATH_MAX + 400];
} remark;

/* Quotes a cell that has the trait, in the form: a.csv: line 7: column "x" has "12kg" */
static remark quote_example(const fl_csv_source *source, const fl_csv_pass *pass, int column,
                            unsigned trait) {
    const fl_csv_example *example = &pass->columns[column].examples[__builtin_ctz(trait)];
    remark made;
    snprintf(made.text, sizeof made.text, "%s: line %lld: column \"%.200s\" has \"%s\"",
             fl_files_object(&source->files, example->place.file).path,
             (long long)example->place.line, source->columns[column].name, example->value);
    return made;
}

/* Returns true if the column has values such as 1.234.567, and no other text. */
static bool has_only_repeated_points(const fl_csv_findings *found) {
    return found->repeated_points > 0 && found->repeated_points == found->texts &&
           !(found->traits & (FL_CSV_AMOUNT | FL_CSV_PADDED | FL_CSV_BOOL));
}

/* Among words, a value such as 1.234.567 is a code, and says nothing about the file's numbers. */
static bool are_repeated_points_numbers(const fl_csv_source *source, const fl_csv_pass *pass) {
    for (int i = 0; i < fl_csv_column_count(source); i++)
        if (pass->columns[i].repeated_points > 0 && !has_only_repeated_points(&pass->columns[i]))
            return false;
    return true;
}

/* Returns the decimal mark that a file's values call for, or 0 if the first guess can stand. A
 * value such as 1.234.567 may be a code, so it is used only to settle a value such as 1.234. */
static char find_point(const fl_csv_dialect *dialect, unsigned traits,
                       bool trusts_repeated_points) {
    if (traits & FL_CSV_OTHER_MARK && !(traits & FL_CSV_MARKED) && dialect->delimiter != ',')
        return ',';
    if (!(traits & FL_CSV_DOUBTFUL_POINT))
        return 0;
    bool says_point = traits & FL_CSV_REPEATED_MARK;
    bool says_comma = traits & FL_CSV_REPEATED_POINT && trusts_repeated_points;
    if (traits & FL_CSV_MARKED || (says_point && !says_comma))
        return '.';
    return says_comma && !says_point ? ',' : 0;
}

/* A file's encoding and decimal mark are guessed from its first lines, which may have no accented
 * letter or no fraction. This corrects such guesses, and returns true if any has changed. */
static bool correct_dialects(fl_csv_source *source, const fl_csv_pass *pass) {
    bool any = false, trusts_repeated_points = are_repeated_points_numbers(source, pass);
    for (int64_t file = 0; file < fl_files_count(&source->files); file++) {
        fl_csv_dialect *dialect = &source->layouts[file].dialect;
        unsigned traits = pass->files[file].traits;
        if (!dialect->encoding_is_sure && (traits & FL_CSV_NOT_UTF8) &&
            !(traits & FL_CSV_NOT_ASCII)) {
            dialect->encoding = (fl_label){FL_WESTERN_ENCODING};
            any = dialect->encoding_is_sure = true;
        }
        char point = find_point(dialect, traits, trusts_repeated_points);
        if (point && !dialect->point_is_sure) {
            dialect->point = point;
            any = dialect->point_is_sure = true;
        }
    }
    return any;
}

static bool is_text(unsigned traits) {
    return traits & (FL_CSV_TEXT | FL_CSV_PADDED) ||
           (traits & FL_CSV_BOOL && traits & FL_CSV_NUMBER) ||
           (traits & FL_CSV_HUGE && !(traits & FL_CSV_REAL));
}

/* Warns of a column that is read as text although most of its cells are numbers. Otherwise one
 * stray word could take a feature out of a model unnoticed. */
static void warn_of_text(const fl_csv_source *source, const fl_csv_pass *pass, int column) {
    const fl_csv_findings *found = &pass->columns[column];
    unsigned cause = found->traits & FL_CSV_TEXT ? FL_CSV_TEXT : found->traits & FL_CSV_BOOL;
    cause = cause || !(found->traits & FL_CSV_REAL) ? cause : found->traits & FL_CSV_PADDED;
    if (!cause || 2 * found->texts >= pass->contents->rows - found->nulls)
        return;
    if (found->traits & FL_CSV_AMOUNT)
        fl_warn("%s, so it is read as text; take the units out, or make it \"text\" in dtypes=",
                quote_example(source, pass, column, FL_CSV_AMOUNT).text);
    else if (found->traits & (FL_CSV_INTEGER | FL_CSV_REAL | FL_CSV_BOOL | FL_CSV_OTHER_MARK))
        fl_warn("%s, so it is read as text, though most of it is numbers; if that means missing, "
                "add it to null_values=, and otherwise give the column's type in dtypes=",
                quote_example(source, pass, column, cause).text);
}

/* Marks the columns that have turned out to be text. Returns true if the pass stored some of their
 * cells as numbers, so that another pass is needed. */
static bool find_text_columns(fl_csv_source *source, const fl_csv_pass *pass, bool glimpse) {
    bool any = false;
    for (int i = 0; i < fl_csv_column_count(source); i++) {
        unsigned traits = pass->columns[i].traits;
        /* A word such as "None" means missing only in a column of numbers. A glimpse may have ended
         * before the column's first number. */
        bool has_only_words = !glimpse && (traits & STORED_AS_NUMBER) == FL_CSV_SOFT_NULL;
        bool may_be_numbers = glimpse && has_only_repeated_points(&pass->columns[i]);
        if (source->columns[i].mode != FL_CSV_GUESS || may_be_numbers ||
            !(is_text(traits) || has_only_words))
            continue;
        warn_of_text(source, pass, i);
        source->columns[i].mode = FL_CSV_AS_TEXT;
        any |= (traits & STORED_AS_NUMBER) != 0;
    }
    return any;
}

static bool has_decimal_mark(const fl_csv_source *source, const fl_csv_pass *pass, int64_t file) {
    return source->layouts[file].dialect.point_is_sure ||
           pass->files[file].traits & (FL_CSV_MARKED | FL_CSV_REPEATED_MARK);
}

static fl_status refuse_point(const fl_csv_source *source, const fl_csv_example *example,
                              fl_error *error) {
    return FL_FAIL(error, FL_ERROR_DATA,
                   "%s: line %lld: the point in %s could be a decimal mark or part thousands; pass "
                   "decimal=\".\" or decimal=\",\"",
                   fl_files_object(&source->files, example->place.file).path,
                   (long long)example->place.line, example->value);
}

static fl_status check_column(const fl_csv_source *source, const fl_csv_pass *pass, int column,
                              fl_error *error) {
    const fl_csv_findings *found = &pass->columns[column];
    fl_csv_mode mode = source->columns[column].mode;
    const char *why = NULL;
    unsigned cause = 0;
    if (found->traits & (cause = FL_CSV_NOT_UTF8))
        why = "which is not UTF-8; pass the file's encoding=";
    else if (mode == FL_CSV_AS_TEXT)
        return FL_OK;
    else if (found->traits & (cause = FL_CSV_OTHER_MARK))
        why = "whose decimal mark is not that of the rest; pass decimal= if the file has no "
              "other mark, and otherwise mend the value or make the column \"text\" in dtypes=";
    else if (found->traits & (cause = FL_CSV_AMBIGUOUS) &&
             !has_decimal_mark(source, pass, found->examples[__builtin_ctz(cause)].place.file))
        why = "whose mark could be a decimal one or part thousands; pass decimal=\",\" or "
              "decimal=\".\"";
    else if (found->traits & FL_CSV_DOUBTFUL_POINT)
        return refuse_point(source, &found->examples[__builtin_ctz(FL_CSV_DOUBTFUL_POINT)], error);
    else if (found->traits & (cause = FL_CSV_REPEATED_POINT))
        why = "which is a number only if its points part thousands; if they do, pass decimal=\",\"";
    else if (mode == FL_CSV_GUESS && found->traits & FL_CSV_REAL &&
             found->traits & (cause = FL_CSV_INEXACT))
        why = "which float64 would change, and fractions too; make it \"float64\" or \"text\" in "
              "dtypes=";
    return why ? FL_FAIL(error, FL_ERROR_DATA, "%s, %s",
                         quote_example(source, pass, column, cause).text, why)
               : FL_OK;
}

static void warn_of_column(const fl_csv_source *source, const fl_csv_pass *pass, int column) {
    unsigned traits = pass->columns[column].traits;
    fl_csv_mode mode = source->columns[column].mode;
    if (mode == FL_CSV_AS_TEXT && traits & FL_CSV_SPELT_NULL)
        fl_warn("%s, which is read as missing, though the column is text; say what means missing "
                "with null_values=",
                quote_example(source, pass, column, FL_CSV_SPELT_NULL).text);
    if (mode == FL_CSV_GUESS && traits & FL_CSV_GROUPED)
        fl_warn("%s, which is read as one number with its thousands parted; give the column's type "
                "in dtypes= to say whether it is",
                quote_example(source, pass, column, FL_CSV_GROUPED).text);
}

static void warn_of_files(const fl_csv_source *source, const fl_csv_pass *pass) {
    bool has_doubted = false, has_skipped = false, has_swallowed = false;
    for (int64_t file = 0; file < fl_files_count(&source->files); file++) {
        const char *path = fl_files_object(&source->files, file).path;
        const char *doubt = source->layouts[file].dialect.doubt;
        if (*doubt && !has_doubted)
            fl_warn("%s: %s", path, doubt);
        if (pass->files[file].empty_line > 0 && !has_skipped)
            fl_warn("%s: line %lld: it has no values, so it was left out, as is any other like it",
                    path, (long long)pass->files[file].empty_line);
        if (pass->files[file].swallowing_line > 0 && !has_swallowed)
            fl_warn("%s: line %lld: a quoted field takes in the lines after it, which look like "
                    "rows; if quotes are ordinary characters in this file, pass quoting=False",
                    path, (long long)pass->files[file].swallowing_line);
        has_swallowed |= pass->files[file].swallowing_line > 0;
        has_doubted |= *doubt != '\0';
        has_skipped |= pass->files[file].empty_line > 0;
    }
}

static fl_type type_of(const fl_csv_column *column, const fl_csv_findings *found) {
    fl_dtype dtype = column->mode == FL_CSV_AS_TEXT ? FL_TEXT : column->dtype;
    if (column->mode == FL_CSV_GUESS && found->traits & (FL_CSV_BOOL | FL_CSV_INTEGER) &&
        !(found->traits & FL_CSV_REAL))
        dtype = found->traits & FL_CSV_BOOL ? FL_BOOL : FL_INT64;
    else if (column->mode == FL_CSV_GUESS)
        dtype = FL_FLOAT64;
    return (fl_type){.dtype = dtype,
                     .nullable = found->nulls > 0 && !fl_dtype_is_float(dtype),
                     .time = fl_csv_time_of(column->mode)};
}

static fl_status settle(fl_csv_source *source, const fl_shared_subject *subject, fl_csv_pass *pass,
                        fl_error *error) {
    /* The first pass is only a glimpse. It finds most text columns, which saves a second
     * full pass. */
    for (bool glimpse = true, again = true; again; glimpse = false) {
        fl_csv_pass_free(pass);
        FL_TRY(fl_csv_pass_run(pass, source, glimpse, glimpse ? NULL : subject, error));
        again =
            correct_dialects(source, pass) || find_text_columns(source, pass, glimpse) || glimpse;
    }
    for (int i = 0; i < fl_csv_column_count(source); i++)
        FL_TRY(check_column(source, pass, i, error));
    warn_of_files(source, pass);
    for (int i = 0; i < fl_csv_column_count(source); i++) {
        warn_of_column(source, pass, i);
        *fl_schema_type(&source->base.schema, i) = type_of(&source->columns[i], &pass->columns[i]);
    }
    source->base.rows = pass->contents->rows;
    source->base.bytes = pass->contents->bytes;
    source->base.identity = fl_hash(source->base.identity, (uint64_t)source->base.rows);
    atomic_store(&source->contents, pass->contents);
    pass->contents = NULL;
    return FL_OK;
}

fl_status fl_csv_settle(fl_csv_source *source, const fl_shared_subject *subject, fl_error *error) {
    fl_csv_pass pass = {0};
    fl_status status = settle(source, subject, &pass, error);
    fl_csv_pass_free(&pass);
    return status;
}
