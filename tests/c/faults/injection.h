/* Makes the Nth call of some kind fail. The linker sends the library's calls here. */
#pragma once

#include <stdbool.h>

typedef enum fault { FAULT_NONE, FAULT_ALLOCATION, FAULT_READ, FAULT_WRITE, FAULT_THREAD } fault;

/* Counted from 1. If it `lasts`, all later calls fail too. */
void inject_fault(fault kind, long call, bool lasts);
/* Returns whether that call was reached. */
bool end_fault(void);
