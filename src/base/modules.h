/* Loads modules. A module is a small shared library that makes all of Feedline's calls to one of
 * the system's libraries, such as FFmpeg.
 *
 * Such a library's structs change between major releases, so a module works with only one release.
 * A build may hold a module for each release. They are named libfeedline_NAME_RELEASE.so, and lie
 * in the same folder as Feedline's own library. */
#pragma once

#include "base/error.h"

/* A module's only exported symbol. Returns the module's table of functions, or NULL unless the
 * module was built with this `version` of Feedline. */
FL_API const void *fl_module_start(const char *version);

/* Explains why no module could be loaded. */
typedef struct fl_module_failure {
    char releases[64]; /* The releases that have a module, such as "5, 6 or 7". It may be empty. */
    char cause[256];   /* What went wrong with one of those modules. */
} fl_module_failure;

/* Returns the table of the newest module of that name whose libraries the system has, or NULL. The
 * module is never unloaded. `library` is how the name of the module's main library begins, such as
 * "libavformat.so". */
const void *fl_module_load(const char *name, const char *library, fl_module_failure *failure);
