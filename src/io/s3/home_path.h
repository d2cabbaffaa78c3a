/* Expands the path of a settings file, as Python's expandvars and expanduser do. A path that comes
 * from a Dockerfile or a job's description has not been through a shell. */
#pragma once

#include "base/vector.h"

/* Adds `path` to `out`. A leading "~/" becomes the user's home folder. $NAME and ${NAME} become the
 * variable's value, and are kept as they are if the variable is not set. */
void fl_home_path_expand(fl_vector *out, const char *path);
