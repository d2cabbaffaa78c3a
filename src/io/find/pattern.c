#include "io/find/pattern.h"

#include <fnmatch.h>
#include <string.h>

static const char *next_segment(const char *path) {
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

static bool is_any_depth(const char *segment) {
    return strncmp(segment, "**", 2) == 0 && (segment[2] == '/' || segment[2] == '\0');
}

static bool segment_matches(const char *pattern, const char *path) {
    char pattern_segment[NAME_MAX * 4] = "", name[NAME_MAX * 4] = "";
    size_t pattern_length = strcspn(pattern, "/"), name_length = strcspn(path, "/");
    if (pattern_length >= sizeof pattern_segment || name_length >= sizeof name)
        return false;
    memcpy(pattern_segment, pattern, pattern_length);
    memcpy(name, path, name_length);
    return fnmatch(pattern_segment, name, FNM_PERIOD) == 0;
}

/* `pattern` or `path` is NULL once all of its segments have been used. */
bool fl_pattern_matches(const char *pattern, const char *path) {
    for (; pattern && path; pattern = next_segment(pattern), path = next_segment(path)) {
        if (is_any_depth(pattern)) {
            const char *rest = next_segment(pattern);
            while (rest && path && !fl_pattern_matches(rest, path))
                path = next_segment(path);
            return path != NULL;
        }
        if (!segment_matches(pattern, path))
            return false;
    }
    return !pattern && !path;
}

bool fl_pattern_allows(const char *pattern, int depth, const char *name) {
    for (; pattern && !is_any_depth(pattern); pattern = next_segment(pattern))
        if (depth-- == 0)
            return segment_matches(pattern, name);
    return pattern != NULL;
}

int fl_pattern_depth(const char *pattern) {
    int depth = 0;
    for (; pattern && !is_any_depth(pattern); pattern = next_segment(pattern))
        depth++;
    return pattern ? INT_MAX : depth;
}
