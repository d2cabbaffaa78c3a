/* Conversions between Python's objects and the C API's values, errors and handles. */
#include "native.h"

PyObject *raise_error(const fl_error *error) {
    /* An exception that is already set wins. It may be the KeyboardInterrupt that cancelled the
     * call. */
    if (PyErr_Occurred())
        return NULL;
    char *message = fl_printable(error->message);
    PyObject *errors = message ? PyImport_ImportModule("feedline._errors") : PyErr_NoMemory();
    size_t size = 0;
    char *attachment = fl_attachment_take(error->tag, &size);
    PyObject *exception =
        errors ? PyObject_CallMethod(errors, "from_native", "isLKy#", error->status, message,
                                     (long long)error->row, (unsigned long long)error->tag,
                                     attachment, (Py_ssize_t)size)
               : NULL;
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(errors);
    fl_free(attachment);
    fl_free(message);
    return NULL;
}

bool is_interrupted(void *unused) {
    PyGILState_STATE gil = PyGILState_Ensure();
    bool interrupted = PyErr_CheckSignals() != 0;
    PyGILState_Release(gil);
    return interrupted;
}

PyObject *from_text(const char *text, size_t size) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)size, "surrogateescape");
}

PyObject *take_string(char *text) {
    PyObject *result = from_text(text, strlen(text));
    fl_free(text);
    return result;
}

PyObject *from_names(fl_names names) {
    PyObject *list = PyList_New((Py_ssize_t)names.count);
    for (size_t i = 0; list && i < names.count; i++) {
        PyObject *name = from_text(names.items[i], strlen(names.items[i]));
        if (!name || PyList_SetItem(list, (Py_ssize_t)i, name) < 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *from_field(fl_field field) {
    return Py_BuildValue("NsN", from_text(field.name, strlen(field.name)),
                         fl_dtype_name(field.dtype), from_shape(field.ndim, field.shape));
}

PyObject *from_shape(int ndim, const int64_t *shape) {
    PyObject *tuple = PyTuple_New(ndim);
    for (int i = 0; tuple && i < ndim; i++) {
        PyObject *length =
            shape[i] == FL_UNEVEN ? Py_NewRef(Py_None) : PyLong_FromLongLong(shape[i]);
        if (!length || PyTuple_SetItem(tuple, i, length) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

void free_names(fl_names names) { PyMem_Free((void *)names.items); }

int to_option(PyObject *object, void *option) {
    int64_t value = object == Py_None ? FL_AUTO : PyLong_AsLongLong(object);
    if (PyErr_Occurred())
        return 0;
    *(int64_t *)option = value;
    return 1;
}

int to_names(PyObject *object, void *names) {
    fl_names *out = names;
    /* PyArg_ParseTuple calls again, with NULL, if a later argument is wrong. */
    if (!object)
        free_names(*out);
    *out = (fl_names){0};
    if (!object || object == Py_None)
        return 1;
    Py_ssize_t count = PyTuple_Size(object);
    if (count < 0)
        return 0;
    char **items = (char **)PyMem_Calloc((size_t)count + 1, sizeof *items);
    if (!items) {
        PyErr_NoMemory();
        return 0;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(object, i), &items[i], NULL) < 0) {
            PyMem_Free((void *)items);
            return 0;
        }
    }
    *out = (fl_names){(const char *const *)items, (size_t)count};
    return Py_CLEANUP_SUPPORTED;
}

// NOLINTBEGIN(bugprone-macro-parentheses): `kind` is part of a name
#define DEFINE_HANDLE(kind, optional, release_statement)                                           \
    static void destroy_##kind(PyObject *capsule) {                                                \
        fl_##kind *object = PyCapsule_GetPointer(capsule, "feedline." #kind);                      \
        release_statement;                                                                         \
    }                                                                                              \
    PyObject *wrap_##kind(fl_##kind *kind) {                                                       \
        PyObject *capsule = PyCapsule_New(kind, "feedline." #kind, destroy_##kind);                \
        if (!capsule)                                                                              \
            fl_##kind##_release(kind);                                                             \
        return capsule;                                                                            \
    }                                                                                              \
    int to_##kind(PyObject *object, void *kind) {                                                  \
        bool is_none = optional && object == Py_None;                                              \
        *(fl_##kind **)kind = is_none ? NULL : PyCapsule_GetPointer(object, "feedline." #kind);    \
        return is_none || *(fl_##kind **)kind != NULL;                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_HANDLE(dataset, false, fl_dataset_release(object))
DEFINE_HANDLE(step, false, fl_step_release(object))
DEFINE_HANDLE(preprocessor, false, fl_preprocessor_release(object))
DEFINE_HANDLE(feeder, false, WITHOUT_GIL(fl_feeder_release(object)))
DEFINE_HANDLE(step_runner, false, fl_step_runner_release(object))
DEFINE_HANDLE(flat_map, false, fl_flat_map_release(object))
DEFINE_HANDLE(parcel, false, fl_parcel_release(object))
DEFINE_HANDLE(batch, false, fl_batch_release(object))
DEFINE_HANDLE(loader, false, WITHOUT_GIL(fl_loader_release(object)))
DEFINE_HANDLE(storage, true, fl_storage_release(object))
DEFINE_HANDLE(workers, true, WITHOUT_GIL(fl_workers_release(object)))
DEFINE_HANDLE(batch_server, false, WITHOUT_GIL(fl_batch_server_release(object)))
DEFINE_HANDLE(iterator, false, WITHOUT_GIL(fl_iterator_release(object)))

PyObject *lend_batch(fl_batch *batch) { return PyCapsule_New(batch, "feedline.batch", NULL); }

PyObject *dataset_or_error(fl_status status, fl_dataset *dataset, const fl_error *error) {
    return status == FL_OK ? wrap_dataset(dataset) : raise_error(error);
}

void *to_each(PyObject *handles, int (*convert)(PyObject *, void *)) {
    Py_ssize_t count = PyTuple_Size(handles);
    void **items = (void **)PyMem_Calloc((size_t)count + 1, sizeof(void *));
    if (!items)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!convert(PyTuple_GetItem(handles, i), (void *)&items[i])) {
            PyMem_Free((void *)items);
            return NULL;
        }
    }
    return (void *)items;
}
