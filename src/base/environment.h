/* Reads environment variables. Like getenv, this is not safe while another thread changes them. */
#pragma once

#include <stdlib.h>

/* Returns the variable's value, or NULL if it is unset or empty. */
static inline const char *fl_environment(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}
