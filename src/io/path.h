/* Paths of files, and URLs of objects. */
#pragma once

#include "base/text.h"

/* The path in a form that outlasts a change of directory. The caller frees `absolute`. */
FL_CHECKED fl_status fl_path_resolve(const char *path, char **absolute, fl_error *error);

/* These three take resolved paths. */
static inline bool fl_path_is_remote(const char *path) { return path[0] != '/'; }
static inline bool fl_path_is_web(const char *path) { return path[0] == 'h'; }
/* Without a URL's query, which may be a signature that changes. */
size_t fl_path_length(const char *path);

/* "folder/name", or `name` if the folder is empty. NULL if memory ran out. */
char *fl_path_join(const char *folder, const char *name);
/* What follows the last slash. */
const char *fl_path_name(const char *path);
/* In any letter case. The extensions have no dot. */
bool fl_has_extension(const char *name, fl_names extensions);

/* Adds each path that ranges such as {000..127} and lists such as {a,b} stand for. */
FL_CHECKED fl_status fl_expand_braces(const char *pattern, fl_strings *paths, fl_error *error);

/* Writes every byte but letters, digits and those in `kept` as %XX. */
void fl_url_encode(fl_vector *out, const char *text, const char *kept);
/* In place. */
void fl_url_decode(char *text, bool plus_is_space);
