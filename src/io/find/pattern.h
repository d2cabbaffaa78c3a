/* Matches relative paths against patterns. A segment of a pattern may have a shell's wildcards: *,
 * ? and [...]. A segment that is just ** stands for any number of folders. */
#pragma once

#include <limits.h>
#include <stdbool.h>

bool fl_pattern_matches(const char *pattern, const char *path);
/* Whether a matching path can have `name` as its segment number `depth`, counted from 0. */
bool fl_pattern_allows(const char *pattern, int depth, const char *name);
/* The number of segments in a matching path, or INT_MAX if the pattern has **. */
int fl_pattern_depth(const char *pattern);
