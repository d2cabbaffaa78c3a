/* Rows that are kept in the cache folder. */
#include "native.h"

static PyObject *keep(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *result = NULL;
    fl_keep_options options = {0};
    Py_ssize_t key_size, contents_size;
    int materializes;
    if (!PyArg_ParseTuple(arguments, "O&z#y#pO&", to_dataset, &dataset, &options.key, &key_size,
                          &options.contents, &contents_size, &materializes, to_monitor,
                          &options.monitor))
        return NULL;
    options.contents_size = (size_t)contents_size;
    options.materializes = materializes;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_dataset_keep(dataset, &options, &result, &error));
    return dataset_or_error(status, result, &error);
}

static PyObject *kept_input(PyObject *module, PyObject *handle) {
    fl_dataset *kept;
    return to_dataset(handle, (void *)&kept) ? wrap_dataset(fl_kept_dataset_input(kept)) : NULL;
}

static PyObject *fill_kept(PyObject *module, PyObject *arguments) {
    fl_dataset *kept;
    fl_workers *workers;
    fl_monitor monitor;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", to_dataset, &kept, to_workers, &workers, to_monitor,
                          &monitor))
        return NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_kept_dataset_fill(kept, workers, &monitor, &error));
    return status == FL_OK ? Py_NewRef(Py_None) : raise_error(&error);
}

PyMethodDef kept_methods[] = {
    {"keep", keep, METH_VARARGS},
    {"kept_input", kept_input, METH_O},
    {"fill_kept", fill_kept, METH_VARARGS},
    {0},
};
