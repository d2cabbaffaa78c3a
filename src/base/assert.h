/* Checks of the library's own rules, such as which lock is held. Only debug builds make them, and
 * `make sanitize` is such a build. They are never for checking input. */
#pragma once

#include <assert.h>

/* A release build still compiles the condition, so that it cannot go stale, but does not run it. */
#ifdef NDEBUG
#define FL_ASSERT(condition) ((void)(0 && (condition)))
#else
#define FL_ASSERT(condition) assert(condition)
#endif
