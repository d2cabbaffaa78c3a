#include "native.h"

static PyObject *save(PyObject *module, PyObject *handle) {
    fl_dataset *dataset;
    if (!to_dataset(handle, (void *)&dataset))
        return NULL;
    void *bytes;
    size_t size;
    fl_error error;
    if (fl_dataset_save(dataset, &bytes, &size, &error) != FL_OK)
        return raise_error(&error);
    PyObject *result = PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size);
    fl_free(bytes);
    return result;
}

/* `links` is a dict whose keys are saved tokens. Each value is a callback's new token, or the
 * argument of link_arrays or link_filesystem. */
static PyObject *find_link(void *links, uint64_t saved_token) {
    PyObject *key = PyLong_FromUnsignedLongLong(saved_token);
    PyObject *link = key ? PyDict_GetItem(links, key) : NULL;
    Py_XDECREF(key);
    return link;
}

static bool relink_callback(void *links, uint64_t saved_token, fl_callback *callback) {
    PyObject *token = find_link(links, saved_token);
    if (token)
        link_callback(callback, PyLong_AsUnsignedLongLong(token));
    return token != NULL;
}

static bool relink_arrays(void *links, uint64_t saved_token, fl_arrays *arrays) {
    PyObject *link = find_link(links, saved_token);
    return link && link_arrays(link, arrays);
}

static bool relink_filesystem(void *links, uint64_t saved_token, fl_filesystem *filesystem) {
    PyObject *link = find_link(links, saved_token);
    return link && link_filesystem(link, filesystem);
}

/* The link is (token, function), where the function returns a new capsule of the table's stream.
 * The capsule is kept in `links`, so the stream outlives the loading. */
static struct ArrowArrayStream *relink_arrow(void *links, uint64_t *tag) {
    PyObject *link = find_link(links, *tag), *export;
    unsigned long long token;
    if (!link || !PyArg_ParseTuple(link, "KO", &token, &export))
        return NULL;
    *tag = token;
    PyObject *capsule = PyObject_CallNoArgs(export);
    bool is_kept = capsule && PyDict_SetItem(links, capsule, Py_None) == 0;
    Py_XDECREF(capsule);
    return is_kept ? PyCapsule_GetPointer(capsule, "arrow_array_stream") : NULL;
}

static PyObject *load(PyObject *module, PyObject *arguments) {
    const char *bytes;
    Py_ssize_t size;
    PyObject *tokens;
    if (!PyArg_ParseTuple(arguments, "y#O!", &bytes, &size, &PyDict_Type, &tokens))
        return NULL;
    fl_dataset *result = NULL;
    fl_error error;
    fl_relinker relinker = {sizeof relinker,   tokens,      relink_callback, relink_arrays,
                            relink_filesystem, relink_arrow};
    fl_status status = fl_dataset_load(bytes, (size_t)size, &relinker, &result, &error);
    return dataset_or_error(status, result, &error);
}

PyMethodDef pickle_methods[] = {
    {"save", save, METH_O},
    {"load", load, METH_VARARGS},
    {0},
};
