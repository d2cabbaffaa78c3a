/* Loaders' positions and states. A state crosses as JSON text. */
#include "native.h"

static PyObject *state(PyObject *module, PyObject *arguments) {
    fl_loader *loader;
    int64_t consumed;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_loader, &loader, to_option, &consumed))
        return NULL;
    char *json;
    fl_error error;
    return fl_loader_state(loader, consumed, &json, &error) == FL_OK ? take_string(json)
                                                                     : raise_error(&error);
}

static PyObject *state_ahead(PyObject *module, PyObject *arguments) {
    fl_loader *loader;
    long long batches;
    if (!PyArg_ParseTuple(arguments, "O&L", to_loader, &loader, &batches))
        return NULL;
    char *json;
    fl_error error;
    return fl_loader_state_ahead(loader, batches, &json, &error) == FL_OK ? take_string(json)
                                                                          : raise_error(&error);
}

static PyObject *batches_left(PyObject *module, PyObject *handle) {
    fl_loader *loader;
    if (!to_loader(handle, (void *)&loader))
        return NULL;
    return PyLong_FromLongLong(fl_loader_batches_left(loader));
}

/* Returns bytes that hold an int64 for each row. */
static PyObject *latest_ids(PyObject *module, PyObject *handle) {
    fl_loader *loader;
    if (!to_loader(handle, (void *)&loader))
        return NULL;
    int64_t *ids, count;
    fl_error error;
    if (fl_loader_latest_ids(loader, &ids, &count, &error) != FL_OK)
        return raise_error(&error);
    PyObject *bytes = PyBytes_FromStringAndSize((const char *)ids, count * (Py_ssize_t)sizeof *ids);
    fl_free(ids);
    return bytes;
}

static PyObject *restore(PyObject *module, PyObject *arguments) {
    fl_loader *loader;
    const char *json;
    int takes_over;
    if (!PyArg_ParseTuple(arguments, "O&sp", to_loader, &loader, &json, &takes_over))
        return NULL;
    fl_error error;
    fl_status status = (takes_over ? fl_loader_take_over : fl_loader_restore)(loader, json, &error);
    return status == FL_OK ? Py_NewRef(Py_None) : raise_error(&error);
}

/* Returns (epoch, rows). */
static PyObject *state_position(PyObject *module, PyObject *arguments) {
    const char *json;
    if (!PyArg_ParseTuple(arguments, "s", &json))
        return NULL;
    int64_t epoch, rows;
    fl_error error;
    if (fl_state_position(json, &epoch, &rows, &error) != FL_OK)
        return raise_error(&error);
    return Py_BuildValue("LL", (long long)epoch, (long long)rows);
}

static PyObject *state_unfinished_run(PyObject *module, PyObject *arguments) {
    const char *json;
    long long rows;
    if (!PyArg_ParseTuple(arguments, "sL", &json, &rows))
        return NULL;
    int64_t epoch;
    fl_error error;
    if (fl_state_unfinished_run(json, rows, &epoch, &error) != FL_OK)
        return raise_error(&error);
    return epoch < 0 ? Py_NewRef(Py_None) : PyLong_FromLongLong(epoch);
}

static PyObject *state_at_epoch(PyObject *module, PyObject *arguments) {
    const char *json;
    long long epoch;
    if (!PyArg_ParseTuple(arguments, "sL", &json, &epoch))
        return NULL;
    char *moved;
    fl_error error;
    return fl_state_at_epoch(json, epoch, &moved, &error) == FL_OK ? take_string(moved)
                                                                   : raise_error(&error);
}

PyMethodDef state_methods[] = {
    {"state", state, METH_VARARGS},
    {"state_ahead", state_ahead, METH_VARARGS},
    {"batches_left", batches_left, METH_O},
    {"latest_ids", latest_ids, METH_O},
    {"restore", restore, METH_VARARGS},
    {"state_position", state_position, METH_VARARGS},
    {"state_unfinished_run", state_unfinished_run, METH_VARARGS},
    {"state_at_epoch", state_at_epoch, METH_VARARGS},
    {0},
};
