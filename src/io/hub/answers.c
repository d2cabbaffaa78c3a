#include "io/hub/answers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/numbers.h"
#include "io/hub/path.h"

/* The Hub's windows last five minutes. A wait of more than two windows is not believed. */
enum { LONGEST_WAIT_SECONDS = 600 };

/* ---- Bodies */

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* Returns the last segment of `path` if the path lies directly in `folder`, and otherwise NULL. */
static const char *name_within(const char *folder, const char *path) {
    size_t length = strlen(folder);
    if (strncmp(path, folder, length) != 0 || (length > 0 && path[length] != '/'))
        return NULL;
    const char *name = path + length + (length > 0);
    return *name && !strchr(name, '/') ? name : NULL;
}

static fl_status hand_over(const json_t *item, const char *folder, uint32_t version,
                           const fl_lister *lister, fl_error *error) {
    const char *type = text_at(item, "type"), *path = text_at(item, "path");
    if (!type || !path)
        return FL_FAIL(error, FL_ERROR_IO, "the server listed something without a type or a path");
    fl_entry entry = {.name = name_within(folder, path),
                      .is_folder = strcmp(type, "file") != 0,
                      .identity = fl_hash_text(0, path)};
    if (!entry.name)
        return FL_FAIL(error, FL_ERROR_IO, "the server listed \"%s\", which is elsewhere", path);
    if (entry.is_folder)
        return lister->add(lister->context, &entry, error);
    const json_t *size = json_object_get(item, "size");
    entry.size = json_is_integer(size) ? json_integer_value(size) : -1;
    entry.version = version;
    if (entry.size < 0 || entry.size > FL_HUGE_SIZE)
        return FL_FAIL(error, FL_ERROR_IO, "the server listed \"%s\" without its size", path);
    return lister->wants_file(lister->context, entry.name)
               ? lister->add(lister->context, &entry, error)
               : FL_OK;
}

fl_status fl_hub_page_read(fl_bytes body, const char *folder, uint32_t version,
                           const fl_lister *lister, fl_error *error) {
    json_t *items;
    FL_TRY(fl_json_parse(body, 0, &items, NULL, error));
    fl_status status = FL_OK;
    if (!json_is_array(items))
        status = FL_FAIL(error, FL_ERROR_IO, "the server's answer is not a listing of a folder");
    for (size_t i = 0; i < json_array_size(items) && status == FL_OK; i++)
        status = hand_over(json_array_get(items, i), folder, version, lister, error);
    json_decref(items);
    return status;
}

fl_status fl_hub_commit_read(fl_bytes body, fl_label *commit, fl_error *error) {
    json_t *description;
    FL_TRY(fl_json_parse(body, 0, &description, NULL, error));
    const char *hash = text_at(description, "sha");
    snprintf(commit->text, sizeof commit->text, "%s", hash ? hash : "");
    json_decref(description);
    return fl_hub_is_commit(commit->text)
               ? FL_OK
               : FL_FAIL(error, FL_ERROR_IO, "the server's answer names no commit");
}

/* ---- Headers */

/* Whether a link's parameters, such as `; rel="next"`, say that it leads to the next page. The
 * parameters end where another link begins. */
static bool is_next(const char *parameters) {
    static const char separators[] = " \t;,=\"";
    bool is_relation = false;
    for (const char *word = parameters; *word && *word != '<';) {
        size_t gap = strspn(word, separators);
        is_relation &= !memchr(word, ';', gap);
        word += gap;
        size_t length = strcspn(word, " \t;,=\"<");
        if (is_relation && length == 4 && strncasecmp(word, "next", length) == 0)
            return true;
        is_relation |= length == 3 && strncasecmp(word, "rel", length) == 0;
        word += length;
    }
    return false;
}

/* Returns the URL of the next page, which ends at a ">", or NULL if there is no next page. */
static const char *find_next(const char *link) {
    for (const char *start = strchr(link, '<'); start;) {
        const char *end = strchr(start, '>');
        if (!end || is_next(end + 1))
            return start + 1;
        start = strchr(end, '<');
    }
    return NULL;
}

fl_status fl_hub_link_read(const char *link, fl_vector *query, fl_error *error) {
    const char *url = link ? find_next(link) : NULL;
    if (!url) {
        query->size = 0;
        return FL_OK;
    }
    const char *next = url + strcspn(url, "?>");
    size_t length = *next == '?' ? strcspn(++next, "#>") : 0;
    if (length == 0 || next[length] == '\0' ||
        (length == query->size && memcmp(next, query->data, length) == 0))
        return FL_FAIL(error, FL_ERROR_IO, "the server gave part of the listing and no way on");
    query->size = 0;
    fl_vector_add(query, next, length);
    return fl_vector_check(query, error);
}

/* Returns the number that follows ";name=" in the header, or -1. */
static int64_t parameter_of(const char *header, char name) {
    for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
        at += strspn(at, "; \t");
        if (at[0] == name && at[1] == '=' && at[2] >= '0' && at[2] <= '9')
            return strtoll(at + 2, NULL, 10);
    }
    return -1;
}

int64_t fl_hub_rate_limit_read(const char *header, bool was_refused) {
    if (!header || (!was_refused && parameter_of(header, 'r') != 0))
        return 0;
    /* The header counts whole seconds, and may have rounded down. */
    return (fl_min(parameter_of(header, 't'), LONGEST_WAIT_SECONDS) + 1) * FL_SECOND;
}
