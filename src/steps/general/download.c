/* Turns a column of paths or URLs into their bytes. The step only names each object: the engine
 * fetches it, as it fetches a source's ranges. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/path.h"
#include "steps/step.h"

extern const fl_step_class fl_download_class;

typedef struct download {
    fl_step base;
    fl_storage *storage;
    char *directory; /* Relative paths start here. */
} download;

static fl_status set_up(download *self, fl_storage *storage, fl_error *error) {
    self->directory = getcwd(NULL, 0);
    if (!self->directory)
        return fl_error_from_errno(error, errno, "cannot find the current directory");
    return fl_storage_choose(storage, &self->storage, error);
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    return set_up((download *)step, NULL, error);
}

fl_status fl_download_create(fl_storage *storage, fl_step **out, fl_error *error) {
    download *self = fl_step_allocate(&fl_download_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    return fl_step_publish(&self->base, set_up(self, storage, error), out);
}

static void destroy(fl_step *step) {
    fl_storage_release(((download *)step)->storage);
    free(((download *)step)->directory);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    if (type->dtype != FL_TEXT || type->ndim != 0)
        return FL_REFUSE(error, "it needs text, not %s", fl_type_label(type).text);
    *type = (fl_type){.dtype = FL_BYTES};
    return FL_OK;
}

static fl_status address(const fl_step *step, const fl_array *input, fl_storage **storage,
                         char **path, fl_error *error) {
    const download *self = (const download *)step;
    if (!input->data || input->size == 0 || memchr(input->data, '\0', input->size))
        return FL_FAIL(error, FL_ERROR_DATA, "the path to download is %s",
                       input->data && input->size > 0 ? "not a path" : "missing");
    char *typed = strndup(input->data, input->size);
    bool is_relative = typed && !strchr("/~", *typed) && !strstr(typed, "://");
    char *joined = is_relative ? fl_path_join(self->directory, typed) : NULL;
    const char *whole = is_relative ? joined : typed;
    fl_status status = whole ? fl_path_resolve(whole, path, error) : FL_OUT_OF_MEMORY(error);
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

static void save(const fl_step *step, bool portable, fl_vector *out) {
    if (portable)
        return;
    fl_storage_save(((const download *)step)->storage, out);
    fl_write_text(out, ((const download *)step)->directory);
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    download *self = fl_step_allocate(&fl_download_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_storage_load(in, &self->storage, error);
    if (status == FL_OK && !(self->directory = strdup(fl_read_text(in))))
        status = FL_OUT_OF_MEMORY(error);
    return fl_step_publish(&self->base, status, out);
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
