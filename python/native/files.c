/* Storage, and the calls that open sources. */
#include "native.h"

static PyObject *create_storage(PyObject *module, PyObject *arguments) {
    fl_storage_options options = FL_STORAGE_OPTIONS;
    int anonymous;
    PyObject *link = NULL;
    if (!PyArg_ParseTuple(arguments, "zzzpO&dO&|sO", &options.endpoint, &options.region,
                          &options.profile, &anonymous, to_option, &options.retries,
                          &options.timeout, to_option, &options.disk_cache, &options.arguments,
                          &link))
        return NULL;
    fl_filesystem filesystem;
    if (link && !link_filesystem(link, &filesystem))
        return NULL;
    options.filesystem = link ? &filesystem : NULL;
    options.anonymous = anonymous;
    fl_storage *storage;
    fl_error error;
    return fl_storage_create(&options, &storage, &error) == FL_OK ? wrap_storage(storage)
                                                                  : raise_error(&error);
}

static PyObject *set_helper(fl_status (*set)(const char *, fl_error *), PyObject *arguments) {
    const char *command;
    if (!PyArg_ParseTuple(arguments, "y", &command))
        return NULL;
    fl_error error;
    return set(command, &error) == FL_OK ? Py_NewRef(Py_None) : raise_error(&error);
}

static PyObject *set_credential_helper(PyObject *module, PyObject *arguments) {
    return set_helper(fl_set_credential_helper, arguments);
}

static PyObject *set_google_token_helper(PyObject *module, PyObject *arguments) {
    return set_helper(fl_set_google_token_helper, arguments);
}

static PyObject *storage_arguments(PyObject *module, PyObject *handle) {
    fl_storage *storage;
    if (!to_storage(handle, (void *)&storage))
        return NULL;
    return storage ? PyUnicode_FromString(fl_storage_arguments(storage)) : Py_NewRef(Py_None);
}

static PyObject *create_download(PyObject *module, PyObject *arguments) {
    fl_storage *storage;
    const char *json;
    if (!PyArg_ParseTuple(arguments, "O&y", to_storage, &storage, &json))
        return NULL;
    fl_step *step;
    fl_error error;
    return fl_download_create_with(storage, json, &step, &error) == FL_OK ? wrap_step(step)
                                                                          : raise_error(&error);
}

static PyObject *read_format(PyObject *module, PyObject *arguments) {
    const char *format, *json;
    fl_names paths;
    fl_read_options options = FL_READ_OPTIONS;
    if (!PyArg_ParseTuple(arguments, "sO&yO&O&", &format, to_names, &paths, &json, to_storage,
                          &options.storage, to_monitor, &options.monitor))
        return NULL;
    fl_dataset *result = NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_read(format, paths, json, &options, &result, &error));
    free_names(paths);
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

static PyObject *from_linked_arrow(PyObject *module, PyObject *arguments) {
    PyObject *capsule;
    unsigned long long token;
    fl_monitor monitor;
    fl_names classes;
    if (!PyArg_ParseTuple(arguments, "OKO&O&", &capsule, &token, to_monitor, &monitor, to_names,
                          &classes))
        return NULL;
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, "arrow_array_stream");
    fl_dataset *result = NULL;
    fl_error error;
    fl_status status = FL_ERROR_ARGUMENT;
    if (stream)
        WITHOUT_GIL(status =
                        fl_from_linked_arrow(stream, token, classes, &monitor, &result, &error));
    free_names(classes);
    return stream ? dataset_or_error(status, result, &error) : NULL;
}

PyMethodDef file_methods[] = {
    {"create_storage", create_storage, METH_VARARGS},
    {"set_credential_helper", set_credential_helper, METH_VARARGS},
    {"set_google_token_helper", set_google_token_helper, METH_VARARGS},
    {"storage_arguments", storage_arguments, METH_O},
    {"create_download", create_download, METH_VARARGS},
    {"read", read_format, METH_VARARGS},
    {"from_arrow", from_arrow, METH_VARARGS},
    {"from_linked_arrow", from_linked_arrow, METH_VARARGS},
    {0},
};
