/* Counts the cases of one problem and keeps the first as an example, so that one warning covers all
 * the cases. */
#pragma once

#include <stdint.h>

typedef struct fl_cases {
    int64_t count;
    char example[512];
} fl_cases;

void fl_cases_add(fl_cases *cases, const char *folder, const char *name);
/* Adds the cases of `from`, and leaves it with none. */
void fl_cases_move(fl_cases *cases, fl_cases *from);
/* Warns "WHAT (N in all, such as EXAMPLE): WHY", unless there were no cases. */
void fl_cases_warn(const fl_cases *cases, const char *what, const char *why);
