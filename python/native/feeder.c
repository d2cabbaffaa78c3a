/* Feeders, which make batches of the rows that a torch sampler chose. */
#include "native.h"

/* How long Ctrl-C may go unnoticed. */
enum { WAIT_MS = 50 };

static PyObject *create_feeder(PyObject *module, PyObject *handle) {
    fl_loader *loader;
    if (!to_loader(handle, (void *)&loader))
        return NULL;
    fl_feeder *feeder;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_feeder_create(loader, &feeder, &error));
    return status == FL_OK ? wrap_feeder(feeder) : raise_error(&error);
}

static PyObject *feed(PyObject *module, PyObject *arguments) {
    fl_feeder *feeder;
    Py_buffer rows;
    unsigned long long key;
    if (!PyArg_ParseTuple(arguments, "O&y*K", to_feeder, &feeder, &rows, &key))
        return NULL;
    fl_error error;
    fl_status status =
        fl_feeder_add(feeder, rows.buf, rows.len / (Py_ssize_t)sizeof(int64_t), key, &error);
    PyBuffer_Release(&rows);
    return status == FL_OK ? Py_NewRef(Py_None) : raise_error(&error);
}

/* Waits briefly for the next batch. If it is ready, appends to a list its columns, or else a str
 * that says why there are none. A returned value would be lost if a signal handler raised. */
static PyObject *poll_feeder(PyObject *module, PyObject *arguments) {
    fl_feeder *feeder;
    PyObject *list;
    if (!PyArg_ParseTuple(arguments, "O&O!", to_feeder, &feeder, &PyList_Type, &list))
        return NULL;
    fl_batch *batch = NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_feeder_take(feeder, WAIT_MS, &batch, &error));
    if (status == FL_PENDING)
        Py_RETURN_NONE;
    if (status == FL_END)
        return PyErr_Format(PyExc_RuntimeError, "no batch has been fed");
    if (status != FL_OK)
        return raise_error(&error);
    PyObject *outcome = batch ? from_batch(batch) : from_text(error.message, strlen(error.message));
    fl_batch_release(batch);
    bool is_kept = outcome && PyList_Append(list, outcome) == 0;
    Py_XDECREF(outcome);
    return is_kept ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef feeder_methods[] = {
    {"create_feeder", create_feeder, METH_O},
    {"feed", feed, METH_VARARGS},
    {"poll_feeder", poll_feeder, METH_VARARGS},
    {0},
};
