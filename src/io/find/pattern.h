/* Wildcards in relative paths: a shell's, and ** for any number of folders. */
#pragma once

#include <limits.h>
#include <stdbool.h>

bool fl_pattern_matches(const char *pattern, const char *path);
/* Whether a match may have this name after `depth` others. */
bool fl_pattern_allows(const char *pattern, int depth, const char *name);
/* The names in a match; INT_MAX if there can be any number. */
int fl_pattern_depth(const char *pattern);
