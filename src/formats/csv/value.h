/* What the text of one field means. */
#pragma once

#include "base/bytes.h"
#include "base/text.h"

/* What a value can be. A column's type follows from the union of its values' traits. */
typedef enum fl_csv_trait {
    FL_CSV_INTEGER = 1 << 0,
    FL_CSV_REAL = 1 << 1,
    FL_CSV_BOOL = 1 << 2,
    FL_CSV_TEXT = 1 << 3,
    FL_CSV_HUGE = 1 << 4,        /* a whole number beyond int64 */
    FL_CSV_INEXACT = 1 << 5,     /* a whole number that float64 would change */
    FL_CSV_PADDED = 1 << 6,      /* a number written as codes are: 007, +4412345678 */
    FL_CSV_GROUPED = 1 << 7,     /* 1,234.5 */
    FL_CSV_AMBIGUOUS = 1 << 8,   /* 1,234, which with the other decimal mark is another number */
    FL_CSV_OTHER_MARK = 1 << 9,  /* text that with the other decimal mark is a number */
    FL_CSV_SPELT_NULL = 1 << 10, /* NA, in a column of text */
    FL_CSV_SOFT_NULL = 1 << 11,  /* missing among numbers, but not among text */
    FL_CSV_NOT_UTF8 = 1 << 12,
    FL_CSV_NOT_ASCII = 1 << 13, /* but UTF-8 */
    FL_CSV_AMOUNT = 1 << 14,    /* text that is a number and a unit: $5, 12% */
    FL_CSV_MARKED = 1 << 15,    /* a number whose decimal mark can be nothing else */
    FL_CSV_TRAITS = 16,
    FL_CSV_NUMBER = FL_CSV_INTEGER | FL_CSV_REAL | FL_CSV_HUGE,
} fl_csv_trait;

typedef struct fl_csv_value {
    unsigned traits;
    int64_t integer; /* of an INTEGER or a BOOL; of a HUGE one, its bits as uint64 or else 0 */
    double real;     /* of any NUMBER or BOOL */
} fl_csv_value;

static inline char fl_other_decimal_mark(char point) { return point == '.' ? ',' : '.'; }

/* Without the spaces and tabs at either end. */
fl_bytes fl_csv_trim(fl_bytes field);
/* The rest take a trimmed field. */
fl_csv_value fl_csv_classify(fl_bytes field, char point);
/* Whether it is a usual spelling of missing: anywhere, or only where numbers are expected. */
bool fl_csv_spells_null(fl_bytes field, bool among_numbers);

/* ISO 8601. Days since 1970; and microseconds, in UTC if it has a zone. */
bool fl_parse_date(fl_bytes field, int64_t *days);
bool fl_parse_timestamp(fl_bytes field, int64_t *microseconds);
