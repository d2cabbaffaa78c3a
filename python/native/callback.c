/* Python functions in a pipeline. The engine holds a token for each function, and not a reference.
 * It therefore never needs the GIL to let go of a function, and the garbage collector can see every
 * cycle. */
#include "native.h"

#include <stdatomic.h>
#include <time.h>

static atomic_bool exiting;

static _Thread_local bool is_engine_thread;

bool is_exiting(void) { return atomic_load(&exiting); }

void host_thread(void (*body)(void *), void *argument) {
    is_engine_thread = true;
    if (atomic_load(&exiting)) {
        body(argument);
        return;
    }
    PyGILState_STATE gil = PyGILState_Ensure();
    PyThreadState *state = PyEval_SaveThread();
    body(argument);
    if (atomic_load(&exiting))
        return;
    PyEval_RestoreThread(state);
    PyGILState_Release(gil);
}

void call_with_gil(void (*function)(void *), void *argument) {
    if (atomic_load(&exiting))
        return;
    PyGILState_STATE gil = PyGILState_Ensure();
    function(argument);
    PyGILState_Release(gil);
}

bool is_gil_taken(void) {
    /* Taking a free GIL needs well under a microsecond, and being woken needs several. */
    enum { SHORTEST_WAIT_NS = 5000 };
    if (atomic_load(&exiting))
        return false;
    struct timespec before, after;
    clock_gettime(CLOCK_MONOTONIC, &before);
    PyGILState_STATE gil = PyGILState_Ensure();
    clock_gettime(CLOCK_MONOTONIC, &after);
    PyGILState_Release(gil);
    return (after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >
           SHORTEST_WAIT_NS;
}

fl_status read_outcome(PyObject *outcome, fl_error *error) {
    if (outcome == Py_None)
        return FL_OK;
    int status;
    long long row;
    const char *message;
    unsigned long long tag;
    if (!outcome || !PyArg_ParseTuple(outcome, "iLyK", &status, &row, &message, &tag)) {
        /* The dispatcher catches every exception but an interrupt or a lack of memory. On the
         * caller's own thread the exception stays set, so that it is raised there. */
        if (is_engine_thread)
            PyErr_Clear();
        snprintf(error->message, sizeof error->message, "the call was interrupted");
        return FL_ERROR_CANCELLED;
    }
    error->row = row;
    error->tag = tag;
    snprintf(error->message, sizeof error->message, "%s", message);
    return (fl_status)status;
}

fl_status dispatch_call(PyObject *dispatcher, uint64_t token, const fl_call *call,
                        fl_error *error) {
    PyObject *columns = dispatcher ? from_batch(call->input) : NULL;
    Py_ssize_t size = fl_batch_rows(call->input) * (Py_ssize_t)sizeof(int64_t);
    PyObject *outcome =
        columns ? PyObject_CallFunction(dispatcher, "KONy#y#K", (unsigned long long)token, columns,
                                        lend_batch(call->output), call->rows, size, call->keys,
                                        size, (unsigned long long)call->key)
                : NULL;
    Py_XDECREF(columns);
    fl_status status = read_outcome(outcome, error);
    Py_XDECREF(outcome);
    return status;
}

static fl_status run_callback(void *context, const fl_call *call, fl_error *error) {
    if (atomic_load(&exiting)) {
        snprintf(error->message, sizeof error->message, "Python is shutting down");
        return FL_ERROR_CANCELLED;
    }
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule("feedline._executors.threads");
    PyObject *dispatcher = module ? PyObject_GetAttrString(module, "dispatch") : NULL;
    fl_status status = dispatch_call(dispatcher, (uintptr_t)context, call, error);
    Py_XDECREF(dispatcher);
    Py_XDECREF(module);
    PyGILState_Release(gil);
    return status;
}

void link_callback(fl_callback *callback, uint64_t token) {
    callback->context = (void *)(uintptr_t)token; // NOLINT(performance-no-int-to-ptr)
    callback->run = run_callback;
    callback->host_thread = host_thread;
}

/* `base` is a dataset, or the number of rows of a new one. */
static PyObject *add_callback(PyObject *module, PyObject *arguments) {
    fl_callback callback = FL_CALLBACK_OPTIONS;
    PyObject *base;
    unsigned long long token;
    int per_batch;
    if (!PyArg_ParseTuple(arguments, "OKyO&O&ip", &base, &token, &callback.name, to_names,
                          &callback.columns, to_names, &callback.uneven, &callback.concurrency,
                          &per_batch))
        return NULL;
    link_callback(&callback, token);
    callback.per_batch = per_batch;
    callback.interrupted = is_interrupted;
    fl_dataset *dataset, *result = NULL;
    fl_error error;
    fl_status status = FL_ERROR_ARGUMENT;
    if (PyLong_Check(base)) {
        int64_t rows = PyLong_AsLongLong(base);
        WITHOUT_GIL(status = fl_from_callback(rows, &callback, &result, &error));
    } else if (to_dataset(base, (void *)&dataset)) {
        WITHOUT_GIL(status = fl_dataset_map(dataset, &callback, &result, &error));
    }
    free_names(callback.columns);
    free_names(callback.uneven);
    return dataset_or_error(status, result, &error);
}

static PyObject *stop_callbacks(PyObject *module, PyObject *unused) {
    atomic_store(&exiting, true);
    Py_RETURN_NONE;
}

/* Raises SystemExit in a thread, when it next runs Python code. */
static PyObject *interrupt_thread(PyObject *module, PyObject *arguments) {
    unsigned long thread;
    if (!PyArg_ParseTuple(arguments, "k", &thread))
        return NULL;
    PyThreadState_SetAsyncExc(thread, PyExc_SystemExit);
    Py_RETURN_NONE;
}

PyMethodDef callback_methods[] = {
    {"add_callback", add_callback, METH_VARARGS},
    {"stop_callbacks", stop_callbacks, METH_NOARGS},
    {"interrupt_thread", interrupt_thread, METH_VARARGS},
    {0},
};
