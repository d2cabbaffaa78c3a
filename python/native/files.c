/* Storage, and the calls that open sources. */
#include "native.h"

static PyObject *create_storage(PyObject *module, PyObject *arguments) {
    fl_storage_options options = FL_STORAGE_OPTIONS;
    int anonymous;
    if (!PyArg_ParseTuple(arguments, "zzzpO&dO&", &options.endpoint, &options.region,
                          &options.profile, &anonymous, to_option, &options.retries,
                          &options.timeout, to_option, &options.disk_cache))
        return NULL;
    options.anonymous = anonymous;
    fl_storage *storage;
    fl_error error;
    return fl_storage_create(&options, &storage, &error) == FL_OK ? wrap_storage(storage)
                                                                  : raise_error(&error);
}

static PyObject *set_credential_helper(PyObject *module, PyObject *arguments) {
    const char *command;
    if (!PyArg_ParseTuple(arguments, "y", &command))
        return NULL;
    fl_error error;
    return fl_set_credential_helper(command, &error) == FL_OK ? Py_NewRef(Py_None)
                                                              : raise_error(&error);
}

static PyObject *create_download(PyObject *module, PyObject *handle) {
    fl_storage *storage;
    if (!to_storage(handle, (void *)&storage))
        return NULL;
    fl_step *step;
    fl_error error;
    return fl_download_create(storage, &step, &error) == FL_OK ? wrap_step(step)
                                                               : raise_error(&error);
}

/* `names` are the classes or the columns. */
typedef struct opening {
    fl_names paths, names;
    fl_storage *storage;
    fl_monitor monitor;
} opening;

typedef fl_status opener(const opening *given, fl_dataset **out, fl_error *error);

static PyObject *open_with(opener *open, PyObject *arguments) {
    opening given;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", to_names, &given.paths, to_names, &given.names,
                          to_storage, &given.storage, to_monitor, &given.monitor))
        return NULL;
    fl_dataset *result = NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = open(&given, &result, &error));
    free_names(given.paths);
    free_names(given.names);
    return dataset_or_error(status, result, &error);
}

static fl_status open_images(const opening *given, fl_dataset **out, fl_error *error) {
    fl_image_options options = {sizeof options, given->names, given->monitor, given->storage};
    return fl_read_images(given->paths, &options, out, error);
}

static fl_status open_parquet(const opening *given, fl_dataset **out, fl_error *error) {
    fl_parquet_options options = {sizeof options, given->names, given->monitor, given->storage};
    return fl_read_parquet(given->paths, &options, out, error);
}

static fl_status open_tar(const opening *given, fl_dataset **out, fl_error *error) {
    fl_tar_options options = {sizeof options, given->monitor, given->storage};
    return fl_read_tar(given->paths, &options, out, error);
}

static PyObject *read_images(PyObject *module, PyObject *arguments) {
    return open_with(open_images, arguments);
}

static PyObject *read_parquet(PyObject *module, PyObject *arguments) {
    return open_with(open_parquet, arguments);
}

static PyObject *read_tar(PyObject *module, PyObject *arguments) {
    return open_with(open_tar, arguments);
}

static PyObject *read_videos(PyObject *module, PyObject *arguments) {
    fl_video_options options = FL_VIDEO_OPTIONS;
    fl_names paths;
    int clips;
    if (!PyArg_ParseTuple(arguments, "O&O&diO&O&O&O&", to_option, &options.frames, to_option,
                          &options.frame_step, &options.fps, &clips, to_names, &paths, to_names,
                          &options.classes, to_storage, &options.storage, to_monitor,
                          &options.monitor))
        return NULL;
    options.clips = (fl_clips)clips;
    fl_dataset *result = NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_read_videos(paths, &options, &result, &error));
    free_names(paths);
    free_names(options.classes);
    return dataset_or_error(status, result, &error);
}

static PyObject *read_csv(PyObject *module, PyObject *arguments) {
    fl_csv_options options = FL_CSV_OPTIONS;
    fl_names paths;
    int quoting;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&O&O&zzzzO&O&pO&O&O&", to_names, &paths, to_names,
                          &options.columns, to_names, &options.names, to_names,
                          &options.null_values, to_names, &options.typed_columns, to_names,
                          &options.dtypes, &options.delimiter, &options.decimal, &options.encoding,
                          &options.escape, to_option, &options.header, to_option,
                          &options.skip_rows, &quoting, to_option, &options.memory, to_storage,
                          &options.storage, to_monitor, &options.monitor))
        return NULL;
    options.quoting = quoting;
    fl_dataset *result = NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_read_csv(paths, &options, &result, &error));
    fl_names all[] = {
        paths,         options.columns, options.names, options.null_values, options.typed_columns,
        options.dtypes};
    for (size_t i = 0; i < sizeof all / sizeof all[0]; i++)
        free_names(all[i]);
    return dataset_or_error(status, result, &error);
}

static PyObject *from_arrow(PyObject *module, PyObject *arguments) {
    PyObject *capsule;
    fl_monitor monitor;
    if (!PyArg_ParseTuple(arguments, "OO&", &capsule, to_monitor, &monitor))
        return NULL;
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, "arrow_array_stream");
    if (!stream)
        return NULL;
    fl_dataset *result = NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_from_arrow(stream, &monitor, &result, &error));
    return dataset_or_error(status, result, &error);
}

PyMethodDef file_methods[] = {
    {"create_storage", create_storage, METH_VARARGS},
    {"set_credential_helper", set_credential_helper, METH_VARARGS},
    {"create_download", create_download, METH_O},
    {"read_images", read_images, METH_VARARGS},
    {"read_videos", read_videos, METH_VARARGS},
    {"read_parquet", read_parquet, METH_VARARGS},
    {"read_tar", read_tar, METH_VARARGS},
    {"read_csv", read_csv, METH_VARARGS},
    {"from_arrow", from_arrow, METH_VARARGS},
    {0},
};
