#include "io/hub/path.h"

#include <stdio.h>
#include <string.h>

#include "io/url.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum { COMMIT_LENGTH = 40 };

bool fl_hub_is_commit(const char *revision) {
    return strspn(revision, "0123456789abcdef") == COMMIT_LENGTH && !revision[COMMIT_LENGTH];
}

/* Returns what follows `start` in `text`, or NULL if the text begins differently. */
static const char *after(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

/* Returns the length of the "OWNER/NAME" at the start of the text, or 0 if there is none. */
static size_t repository_length(const char *text) {
    size_t owner = strspn(text, NAME_LETTERS);
    size_t name = owner > 0 && text[owner] == '/' ? strspn(text + owner + 1, NAME_LETTERS) : 0;
    return name > 0 && strchr("@/", text[owner + 1 + name]) ? owner + 1 + name : 0;
}

/* A revision ends at a slash, except for the two kinds of reference that the Hub creates itself. */
static size_t revision_length(const char *text) {
    const char *last = after(text, "refs/convert/");
    if (!last)
        last = after(text, "refs/pr/");
    if (!last)
        last = text;
    return (size_t)(last - text) + strcspn(last, "/");
}

/* A server would take such a segment as a move to another folder, or to another repository. */
static bool has_dot_segment(const char *text) {
    for (const char *segment = text; *segment; segment += *segment == '/') {
        size_t length = strcspn(segment, "/");
        if ((length == 1 || length == 2) && strspn(segment, ".") == length)
            return true;
        segment += length;
    }
    return false;
}

/* Reads the revision at `*text`, and moves `*text` past it. */
static fl_status take_revision(const char **text, fl_hub_path *out, fl_error *error) {
    size_t length = revision_length(*text);
    snprintf(out->revision, sizeof out->revision, "%.*s", (int)length, *text);
    *text += length;
    fl_url_decode(out->revision, false);
    if (!*out->revision || length >= sizeof out->revision)
        return FL_REFUSE(error, "\"@\" must be followed by a branch, a tag or a commit");
    /* This short form comes from DuckDB and Polars. */
    if (strcmp(out->revision, "~parquet") == 0)
        snprintf(out->revision, sizeof out->revision, "refs/convert/parquet");
    return FL_OK;
}

fl_status fl_hub_parse(const char *path, fl_hub_path *out, fl_error *error) {
    *out = (fl_hub_path){.revision = "main", .file = ""};
    const char *rest = after(path, "hf://datasets/");
    size_t length = rest ? repository_length(rest) : 0;
    if (length == 0 || length >= sizeof out->repository)
        return FL_REFUSE(error, "a path on the Hub must begin hf://datasets/OWNER/NAME");
    memcpy(out->repository, rest, length);
    rest += length;
    if (*rest == '@') {
        rest++;
        FL_TRY(take_revision(&rest, out, error));
    }
    out->file = rest + strspn(rest, "/");
    if (has_dot_segment(out->repository) || has_dot_segment(out->revision) ||
        has_dot_segment(out->file))
        return FL_REFUSE(error, "a path on the Hub cannot have \".\" or \"..\" as a segment");
    return FL_OK;
}
