/* Worker processes: creating them in the trainer, and being one. */
#include "native.h"

/* Returns (workers, the descriptor of the fork server's file). */
static PyObject *create_processes(PyObject *module, PyObject *arguments) {
    long long count;
    fl_names command, environment;
    if (!PyArg_ParseTuple(arguments, "LO&O&", &count, to_names, &command, to_names, &environment))
        return NULL;
    int file;
    fl_workers *workers;
    fl_error error;
    fl_status status = fl_processes_create(count, command, environment, &file, &workers, &error);
    free_names(command);
    free_names(environment);
    return status == FL_OK ? Py_BuildValue("Ni", wrap_workers(workers), file) : raise_error(&error);
}

static PyObject *stop_workers(PyObject *module, PyObject *handle) {
    fl_workers *workers;
    if (!to_workers(handle, (void *)&workers))
        return NULL;
    WITHOUT_GIL(fl_workers_stop(workers));
    Py_RETURN_NONE;
}

static PyObject *follow_loader(PyObject *module, PyObject *unused) {
    fl_server_follow_loader();
    Py_RETURN_NONE;
}

/* What a worker process passes its calls to. */
static PyObject *worker_dispatcher;

static fl_status run_in_worker(void *context, const fl_call *call, fl_error *error) {
    PyGILState_STATE gil = PyGILState_Ensure();
    fl_status status = dispatch_call(worker_dispatcher, (uintptr_t)context, call, error);
    PyErr_Clear();
    PyGILState_Release(gil);
    return status;
}

static PyObject *serve_calls(PyObject *module, PyObject *arguments) {
    int descriptors[FL_WORKER_DESCRIPTORS];
    long long server;
    if (!PyArg_ParseTuple(arguments, "(iii)LO", &descriptors[0], &descriptors[1], &descriptors[2],
                          &server, &worker_dispatcher))
        return NULL;
    WITHOUT_GIL(fl_worker_serve(descriptors, server, run_in_worker));
    Py_RETURN_NONE;
}

/* Returns the tag by which an error carries these bytes to the trainer. */
static PyObject *attach(PyObject *module, PyObject *arguments) {
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "y#", &bytes, &size))
        return NULL;
    return PyLong_FromUnsignedLongLong(fl_attachment_keep(bytes, (size_t)size));
}

PyMethodDef process_methods[] = {
    {"create_processes", create_processes, METH_VARARGS},
    {"stop_workers", stop_workers, METH_O},
    {"follow_loader", follow_loader, METH_NOARGS},
    {"serve_calls", serve_calls, METH_VARARGS},
    {"attach", attach, METH_VARARGS},
    {0},
};
