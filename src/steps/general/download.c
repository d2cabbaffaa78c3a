/* Turns a column of paths or URLs into their bytes. The step only names each object: the engine
 * fetches it, as it fetches a source's ranges. */
#include <stdlib.h>

#include "base/numbers.h"
#include "io/path.h"
#include "io/storage.h"
#include "steps/step.h"

extern const fl_step_class fl_download_class;

#define WHITE_SPACE " \t\r\n"

enum { RAISE, BAD_ROW };
static const char *const unreachable_names[] = {[RAISE] = "raise", [BAD_ROW] = "bad_row"};

typedef struct download {
    fl_step base;
    fl_storage *storage;
    int unreachable;
    char *root; /* A resolved path, at which relative paths start. */
} download;

/* `storage` may be NULL. */
static fl_status use_storage(download *self, fl_storage *storage, fl_error *error) {
    if (self->unreachable == RAISE)
        return fl_storage_choose(storage, &self->storage, error);
    fl_storage *original;
    FL_TRY(fl_storage_choose(storage, &original, error));
    fl_status status = fl_storage_for_links(original, &self->storage, error);
    fl_storage_release(original);
    return status;
}

static fl_status set_up(download *self, fl_storage *storage, fl_arguments *arguments,
                        fl_error *error) {
    const char *root = ".";
    FL_TRY(fl_argument_text(arguments, "root", &root, error));
    FL_TRY(fl_argument_choice(arguments, "unreachable",
                              (fl_names){unreachable_names, FL_COUNT(unreachable_names)},
                              &self->unreachable, error));
    if (!*root)
        return FL_REFUSE(error, "root cannot be empty");
    FL_TRY(use_storage(self, storage, error));
    return fl_storage_resolve(self->storage, root, &self->root, error);
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    return set_up((download *)step, NULL, arguments, error);
}

fl_status fl_download_create_with(fl_storage *storage, const char *arguments, fl_step **out,
                                  fl_error *error) {
    fl_arguments opened;
    FL_TRY(fl_arguments_open_raw(&opened, arguments ? arguments : "{}", "Download", error));
    download *self = fl_step_allocate(&fl_download_class);
    fl_status status = self ? set_up(self, storage, &opened, error) : FL_OUT_OF_MEMORY(error);
    return fl_step_publish((fl_step *)self, fl_arguments_close(&opened, status, error), out);
}

fl_status fl_download_create(fl_storage *storage, fl_step **out, fl_error *error) {
    return fl_download_create_with(storage, NULL, out, error);
}

static void destroy(fl_step *step) {
    fl_storage_release(((download *)step)->storage);
    free(((download *)step)->root);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    if (type->dtype != FL_TEXT || type->ndim != 0)
        return FL_REFUSE(error, "it needs text, not %s", fl_type_label(type).text);
    *type = (fl_type){.dtype = FL_BYTES};
    return FL_OK;
}

static bool is_relative(const char *path) {
    bool is_at_home = path[0] == '~' && (path[1] == '/' || path[1] == '\0');
    return path[0] != '/' && !is_at_home && !fl_path_is_url(path);
}

/* Scraped links often have white space around them, which browsers ignore. In a path on any other
 * store, white space at the end is part of the name. */
static void trim_link(char *url) {
    const char *start = url + strspn(url, WHITE_SPACE);
    size_t length = strlen(start);
    if (fl_path_has_trait(start, FL_STORE_PATH_HAS_QUERY))
        while (strchr(WHITE_SPACE, start[length - 1]))
            length--;
    memmove(url, start, length);
    url[length] = '\0';
}

static fl_status address(const fl_step *step, const fl_array *input, fl_storage **storage,
                         char **path, fl_error *error) {
    const download *self = (const download *)step;
    if (!input->data || input->size == 0 || memchr(input->data, '\0', input->size))
        return FL_FAIL(error, FL_ERROR_DATA, "the path to download is %s",
                       input->data && input->size > 0 ? "not a path" : "missing");
    char *typed = strndup(input->data, input->size);
    if (typed && fl_path_is_url(typed))
        trim_link(typed);
    bool needs_root = typed && is_relative(typed);
    char *joined = needs_root ? fl_path_under(self->root, typed) : NULL;
    const char *whole = needs_root ? joined : typed;
    fl_status status =
        whole ? fl_storage_resolve(self->storage, whole, path, error) : FL_OUT_OF_MEMORY(error);
    free(typed);
    free(joined);
    *storage = self->storage;
    return status;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    for (int64_t i = 0; i < work->count; i++)
        fl_column_share(work->outputs[0], work->slots[i], work->bytes[i], work->bytes[i]->data,
                        work->bytes[i]->size);
    return FL_OK;
}

/* Release 0.1.0 saved only the storage and the root, which is never a bare word. */
static void save(const fl_step *step, bool portable, fl_vector *out) {
    const download *self = (const download *)step;
    if (portable)
        return;
    fl_storage_save(self->storage, out);
    if (self->unreachable == BAD_ROW)
        fl_write_text(out, unreachable_names[BAD_ROW]);
    fl_write_text(out, self->root);
}

static fl_status load_settings(download *self, fl_reader *in, fl_error *error) {
    fl_storage *storage;
    FL_TRY(fl_storage_load(in, &storage, error));
    const char *text = fl_read_text(in);
    self->unreachable = strcmp(text, unreachable_names[BAD_ROW]) == 0 ? BAD_ROW : RAISE;
    self->root = strdup(self->unreachable == BAD_ROW ? fl_read_text(in) : text);
    fl_status status = self->root ? use_storage(self, storage, error) : FL_OUT_OF_MEMORY(error);
    fl_storage_release(storage);
    return status;
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    download *self = fl_step_allocate(&fl_download_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    return fl_step_publish(&self->base, load_settings(self, in, error), out);
}

const fl_step_class fl_download_class = {
    .name = "Download",
    .size = sizeof(download),
    .run = run,
    .configure = configure,
    .bind = fl_bind_one_column,
    .bind_type = bind_type,
    .address = address,
    .save = save,
    .load = load,
    .destroy = destroy,
};
