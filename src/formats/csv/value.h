/* Classifies the text of one CSV field as a number, a boolean, a null or text.
 * These functions never allocate, and keep no state. */
#pragma once

#include "base/bytes.h"
#include "base/text.h"

/* A trait is a fact about one value. A column's type follows from the union of its values'
 * traits. */
typedef enum fl_csv_trait {
    FL_CSV_INTEGER = 1 << 0,
    FL_CSV_REAL = 1 << 1,
    FL_CSV_BOOL = 1 << 2,
    FL_CSV_TEXT = 1 << 3,
    FL_CSV_HUGE = 1 << 4,        /* a whole number beyond int64 */
    FL_CSV_INEXACT = 1 << 5,     /* a whole number that float64 cannot hold exactly */
    FL_CSV_PADDED = 1 << 6,      /* a number written like a code, such as 007 or +4412345678 */
    FL_CSV_GROUPED = 1 << 7,     /* a number with thousands separators, such as 1,234.5 */
    FL_CSV_AMBIGUOUS = 1 << 8,   /* 1,234: a different number under the other decimal mark */
    FL_CSV_OTHER_MARK = 1 << 9,  /* text that would be a number under the other decimal mark */
    FL_CSV_SPELT_NULL = 1 << 10, /* a null that was spelt out, such as NA */
    FL_CSV_SOFT_NULL = 1 << 11,  /* a null if the column is numbers, but not if it is text */
    FL_CSV_NOT_UTF8 = 1 << 12,
    FL_CSV_NOT_ASCII = 1 << 13, /* valid UTF-8 that is not all ASCII */
    FL_CSV_AMOUNT = 1 << 14,    /* text that is a number with a unit, such as $5 or 12% */
    FL_CSV_MARKED = 1 << 15,    /* a number whose decimal mark cannot be anything else */
    /* 1.234, in a file whose points might separate thousands; see fl_csv_doubts_points. */
    FL_CSV_DOUBTFUL_POINT = 1 << 16,
    /* 1,234,567: a number in which the other decimal mark comes twice, and so separates thousands.
     */
    FL_CSV_REPEATED_MARK = 1 << 17,
    /* 1.234.567, in a file whose points might separate thousands. It is text unless they do. */
    FL_CSV_REPEATED_POINT = 1 << 18,
    FL_CSV_TRAITS = 19, /* the number of traits */
    FL_CSV_NUMBER = FL_CSV_INTEGER | FL_CSV_REAL | FL_CSV_HUGE,
} fl_csv_trait;

typedef struct fl_csv_value {
    unsigned traits;
    /* The value of an INTEGER or a BOOL. For a HUGE value this holds its bits as a uint64, or 0 if
     * it does not fit in one. */
    int64_t integer;
    double real; /* the value of any NUMBER or BOOL */
} fl_csv_value;

static inline char fl_other_decimal_mark(char point) { return point == '.' ? ',' : '.'; }

/* Returns the field without the spaces and tabs at either end. */
fl_bytes fl_csv_trim(fl_bytes field);
/* Classifies and parses a field, with `point` as the decimal mark. This function and those below
 * need a field that has been trimmed. */
fl_csv_value fl_csv_classify(fl_bytes field, char point);
/* Returns true if the field is a usual spelling of a missing value, such as NA. `among_numbers`
 * also accepts spellings that could be real text, such as "none" and "-". */
bool fl_csv_spells_null(fl_bytes field, bool among_numbers);
