/* Runs a program that prints credentials. */
#pragma once

#include "base/vector.h"

/* Runs a shell command and adds its standard output to `output`. The command is killed if it runs
 * for longer than `nanoseconds`, prints a mebibyte, or the calling thread's work is cancelled. */
FL_CHECKED fl_status fl_program_run(const char *command, int64_t nanoseconds, fl_vector *output,
                                    fl_error *error);
