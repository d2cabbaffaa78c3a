#pragma once

#include <stdlib.h>

/* The variable, or NULL if it is unset or empty. */
static inline const char *fl_environment(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}
