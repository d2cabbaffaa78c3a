#pragma once

#include "base/vector.h"

/* Runs a shell command and adds what it prints to `output`. It is killed if it takes longer than
 * `nanoseconds`, or if the thread's work is no longer wanted. */
FL_CHECKED fl_status fl_program_run(const char *command, int64_t nanoseconds, fl_vector *output,
                                    fl_error *error);
