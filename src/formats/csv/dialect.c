/* Saves and loads a dialect, as part of a saved dataset. */
#include <stdio.h>

#include "base/numbers.h"
#include "formats/csv/csv.h"

void fl_csv_dialect_write(const fl_csv_dialect *dialect, fl_vector *out) {
    fl_write_text(out, dialect->encoding.text);
    int64_t facts[] = {dialect->delimiter,  dialect->point,         dialect->quoting,
                       dialect->has_header, dialect->skip_rows,     dialect->is_padded,
                       dialect->quotes_all, dialect->is_compressed, dialect->fields,
                       dialect->surplus,    dialect->data_start,    dialect->first_line,
                       dialect->escapes};
    for (size_t i = 0; i < FL_COUNT(facts); i++)
        fl_write_small(out, facts[i]);
}

void fl_csv_dialect_read(fl_reader *in, fl_csv_dialect *dialect) {
    *dialect = (fl_csv_dialect){.encoding_is_sure = true, .point_is_sure = true};
    snprintf(dialect->encoding.text, sizeof dialect->encoding.text, "%s", fl_read_text(in));
    dialect->delimiter = (char)fl_read_small(in, INT8_MAX);
    dialect->point = (char)fl_read_small(in, INT8_MAX);
    dialect->quoting = fl_read_small(in, 1);
    dialect->has_header = fl_read_small(in, 1);
    dialect->skip_rows = fl_read_small(in, FL_HUGE_SIZE);
    dialect->is_padded = fl_read_small(in, 1);
    dialect->quotes_all = fl_read_small(in, 1);
    dialect->is_compressed = fl_read_small(in, 1);
    dialect->fields = (int)fl_read_small(in, fl_min(in->end - in->at, FL_MOST_CSV_ROW));
    dialect->surplus = (int)fl_read_small(in, FL_MOST_CSV_ROW);
    dialect->data_start = fl_read_small(in, FL_HUGE_SIZE);
    dialect->first_line = fl_read_small(in, FL_HUGE_SIZE);
    dialect->escapes = fl_read_small(in, 1);
}
