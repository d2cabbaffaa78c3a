/* Actors: carrying a loader's requests to them, and answering those requests. As with callbacks,
 * the library holds only a token for the Python object that finds the actors. */
#include "native.h"

static const char module_name[] = "feedline._executors.actors";
static const char exchange_name[] = "feedline.exchange";

/* Python gives either a reply, or an outcome like that of a failed callback. */
static fl_status finish(fl_exchange *exchange, PyObject *reply, fl_error *error) {
    Py_buffer bytes;
    if (!reply || PyTuple_Check(reply) || PyObject_GetBuffer(reply, &bytes, PyBUF_SIMPLE) != 0)
        return read_outcome(reply, error);
    fl_status status;
    WITHOUT_GIL(status = fl_exchange_finish(exchange, bytes.buf, (size_t)bytes.len, error));
    PyBuffer_Release(&bytes);
    return status;
}

static fl_status exchange(void *token, fl_exchange *exchange, int64_t number, const void *request,
                          size_t size, fl_error *error) {
    if (is_exiting())
        return FL_ERROR_CANCELLED;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *reply = module ? PyObject_CallMethod(module, "exchange", "KNLy#",
                                                   (unsigned long long)(uintptr_t)token,
                                                   PyCapsule_New(exchange, exchange_name, NULL),
                                                   (long long)number, request, (Py_ssize_t)size)
                             : NULL;
    fl_status status = finish(exchange, reply, error);
    Py_XDECREF(reply);
    Py_XDECREF(module);
    PyGILState_Release(gil);
    return status;
}

static void stop_with_gil(void *token) {
    /* The loader may be released while an exception is on its way up. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *module = PyImport_ImportModule(module_name);
    if (module)
        Py_XDECREF(PyObject_CallMethod(module, "stop", "K", (unsigned long long)(uintptr_t)token));
    Py_XDECREF(module);
    PyErr_Restore(type, value, traceback);
}

static void stop(void *token) { call_with_gil(stop_with_gil, token); }

static PyObject *create_actors(PyObject *module, PyObject *arguments) {
    long long count;
    unsigned long long token;
    if (!PyArg_ParseTuple(arguments, "LK", &count, &token))
        return NULL;
    fl_transport transport = {
        .context = (void *)(uintptr_t)token, // NOLINT(performance-no-int-to-ptr)
        .exchange = exchange,
        .host_thread = host_thread,
        .stop = stop,
    };
    fl_workers *workers;
    fl_error error;
    return fl_actors_create(count, &transport, &workers, &error) == FL_OK ? wrap_workers(workers)
                                                                          : raise_error(&error);
}

/* Reports how many actors are up, and returns whether the reply is still wanted. */
static PyObject *check_exchange(PyObject *module, PyObject *arguments) {
    PyObject *handle;
    long long up;
    if (!PyArg_ParseTuple(arguments, "OL", &handle, &up))
        return NULL;
    fl_exchange *pending = PyCapsule_GetPointer(handle, exchange_name);
    if (!pending)
        return NULL;
    fl_exchange_report_actors(pending, up);
    return PyBool_FromLong(fl_exchange_is_wanted(pending));
}

static PyObject *create_batch_server(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset;
    long long threads;
    fl_workers *processes;
    if (!PyArg_ParseTuple(arguments, "O&LO&", to_dataset, &dataset, &threads, to_workers,
                          &processes))
        return NULL;
    fl_batch_server *server;
    fl_error error;
    return fl_batch_server_create(dataset, threads, processes, &server, &error) == FL_OK
               ? wrap_batch_server(server)
               : raise_error(&error);
}

/* Returns (memory, shape). */
static PyObject *answer(PyObject *module, PyObject *arguments) {
    fl_batch_server *server;
    const char *request;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&y#", to_batch_server, &server, &request, &size))
        return NULL;
    fl_array reply;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_batch_server_answer(server, request, (size_t)size, &reply, &error));
    if (status != FL_OK)
        return raise_error(&error);
    PyObject *result = from_array(&reply);
    fl_buffer_release(reply.owner);
    return result;
}

PyMethodDef actor_methods[] = {
    {"create_actors", create_actors, METH_VARARGS},
    {"check_exchange", check_exchange, METH_VARARGS},
    {"create_batch_server", create_batch_server, METH_VARARGS},
    {"answer", answer, METH_VARARGS},
    {0},
};
