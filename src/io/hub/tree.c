/* Asks the Hub's API what a folder holds, and which commit a branch or a tag is at. */
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "io/hub/answers.h"
#include "io/hub/internal.h"
#include "io/url.h"

static fl_bytes body_of(const fl_response *response) {
    return (fl_bytes){response->body->data, response->body->size};
}

uint32_t fl_hub_version(const fl_hub_path *path) {
    return fl_hub_is_commit(path->revision) ? (uint32_t)fl_hash_text(0, path->revision) | 1 : 0;
}

/* ---- Listing */

typedef struct listing {
    fl_store *store;
    const char *path;
    fl_hub_path parsed;
    char *folder; /* The path within the repository, without a final slash. */
    const fl_lister *lister;
    fl_vector query; /* Asks for the next page. It is empty after the last page. */
} listing;

static fl_status list_page(listing *self, fl_error *error) {
    fl_vector call = {0};
    fl_vector_print(&call, "tree/");
    fl_url_encode(&call, self->parsed.revision, "-._~");
    fl_vector_print(&call, "%s", *self->folder ? "/" : "");
    fl_url_encode(&call, self->folder, "-._~");
    fl_vector_print(&call, "?%s", (const char *)self->query.data);
    fl_wanted_header link = {"Link"};
    fl_request request = {.wanted_headers = &link, .wanted_header_count = 1};
    fl_response response = {0};
    fl_status status = fl_vector_check(&call, error);
    if (status == FL_OK)
        status = fl_http_store_get(self->store, self->path, call.data, request, &response, error);
    if (status == FL_OK && self->lister)
        status = fl_hub_page_read(body_of(&response), self->folder, fl_hub_version(&self->parsed),
                                  self->lister, error);
    if (status == FL_OK)
        status = fl_hub_link_read(self->lister ? link.value.data : NULL, &self->query, error);
    fl_buffer_release(response.body);
    fl_vector_free(&link.value);
    fl_vector_free(&call);
    return status;
}

fl_status fl_hub_list(fl_store *store, const char *folder, const fl_lister *lister,
                      fl_error *error) {
    listing self = {.store = store, .path = folder, .lister = lister};
    FL_TRY(fl_hub_parse(folder, &self.parsed, error));
    size_t length = strlen(self.parsed.file);
    while (length > 0 && self.parsed.file[length - 1] == '/')
        length--;
    self.folder = strndup(self.parsed.file, length);
    fl_vector_print(&self.query, "recursive=false&expand=false");
    fl_status status = self.folder ? fl_vector_check(&self.query, error) : FL_OUT_OF_MEMORY(error);
    while (status == FL_OK && self.query.size > 0)
        status = list_page(&self, error);
    fl_vector_free(&self.query);
    free(self.folder);
    return status;
}

/* ---- Pinning */

static fl_status ask_for_commit(fl_store *store, const char *path, const char *revision,
                                fl_label *commit, fl_error *error) {
    fl_vector call = {0};
    fl_vector_print(&call, "revision/");
    fl_url_encode(&call, revision, "-._~");
    /* Without this query, the answer would name every file of the repository. */
    fl_vector_print(&call, "?expand=sha");
    fl_response response = {0};
    fl_status status = fl_vector_check(&call, error);
    if (status == FL_OK)
        status = fl_http_store_get(store, path, call.data, (fl_request){0}, &response, error);
    if (status == FL_OK)
        status = fl_hub_commit_read(body_of(&response), commit, error);
    fl_buffer_release(response.body);
    fl_vector_free(&call);
    return status;
}

/* In `pins`, each "hf://OWNER/NAME@REVISION" is followed by its commit. */
static fl_status find_commit(fl_store *store, const char *path, const fl_hub_path *parsed,
                             fl_strings *pins, fl_label *commit, fl_error *error) {
    char key[sizeof "hf://@" + sizeof parsed->repository + sizeof parsed->revision];
    snprintf(key, sizeof key, "hf://%s@%s", parsed->repository, parsed->revision);
    int64_t place = fl_strings_find(pins, key);
    if (place >= 0) {
        snprintf(commit->text, sizeof commit->text, "%s", fl_strings_view(pins).items[place + 1]);
        return FL_OK;
    }
    FL_TRY(ask_for_commit(store, path, parsed->revision, commit, error));
    FL_TRY(fl_strings_add(pins, key, error));
    return fl_strings_add(pins, commit->text, error);
}

fl_status fl_hub_pin(fl_store *store, char **path, fl_strings *pins, fl_error *error) {
    fl_hub_path parsed;
    FL_TRY(fl_hub_parse(*path, &parsed, error));
    if (fl_hub_is_commit(parsed.revision))
        return FL_OK;
    fl_label commit;
    FL_TRY(find_commit(store, *path, &parsed, pins, &commit, error));
    char *pinned;
    if (asprintf(&pinned, "hf://datasets/%s@%s%s%s", parsed.repository, commit.text,
                 *parsed.file ? "/" : "", parsed.file) < 0)
        return FL_OUT_OF_MEMORY(error);
    free(*path);
    *path = pinned;
    return FL_OK;
}
