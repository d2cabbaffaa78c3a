/* Loaders' states, which cross as JSON text. */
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
    {"restore", restore, METH_VARARGS},
    {"state_position", state_position, METH_VARARGS},
    {"state_unfinished_run", state_unfinished_run, METH_VARARGS},
    {"state_at_epoch", state_at_epoch, METH_VARARGS},
    {0},
};
