/* fsspec's filesystems. As with callbacks, the library holds only a token for each. Token 0 is the
 * fallback, which serves every scheme that the library has no store for. */
#include "native.h"

static const char reply_name[] = "feedline.reply";

enum { FALLBACK_TOKEN = 0, THREADS = 128 };

static fl_status dispatch(void *token, const char *method, const char *path, int64_t offset,
                          int64_t size, fl_reply *reply, fl_error *error) {
    if (is_exiting())
        return FL_ERROR_CANCELLED;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule("feedline._fsspec.calls");
    PyObject *outcome = module ? PyObject_CallMethod(module, "dispatch", "KsyLLN",
                                                     (unsigned long long)(uintptr_t)token, method,
                                                     path, (long long)offset, (long long)size,
                                                     PyCapsule_New(reply, reply_name, NULL))
                               : NULL;
    fl_status status = read_outcome(outcome, error);
    Py_XDECREF(outcome);
    Py_XDECREF(module);
    PyGILState_Release(gil);
    return status;
}

static fl_status stat_path(void *token, const char *path, fl_reply *reply, fl_error *error) {
    return dispatch(token, "stat", path, 0, 0, reply, error);
}

static fl_status list_folder(void *token, const char *path, fl_reply *reply, fl_error *error) {
    return dispatch(token, "list", path, 0, 0, reply, error);
}

static fl_status read_file(void *token, const char *path, int64_t offset, int64_t size,
                           fl_reply *reply, fl_error *error) {
    return dispatch(token, "read", path, offset, size, reply, error);
}

static fl_filesystem filesystem_of(uint64_t token, const char *name) {
    return (fl_filesystem){
        .struct_size = sizeof(fl_filesystem),
        .name = name,
        .context = (void *)(uintptr_t)token, // NOLINT(performance-no-int-to-ptr)
        .stat = stat_path,
        .list = list_folder,
        .read = read_file,
        .host_thread = host_thread,
        .concurrency = THREADS,
    };
}

bool link_filesystem(PyObject *arguments, fl_filesystem *out) {
    unsigned long long token;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "Ks", &token, &name))
        return false;
    *out = filesystem_of(token, name);
    return true;
}

void set_fallback_filesystem(void) {
    static fl_filesystem fallback;
    fallback = filesystem_of(FALLBACK_TOKEN, "fsspec");
    fl_set_fallback_filesystem(&fallback);
}

static int to_reply(PyObject *object, void *reply) {
    return (*(fl_reply **)reply = PyCapsule_GetPointer(object, reply_name)) != NULL;
}

static PyObject *reply_info(PyObject *module, PyObject *arguments) {
    fl_reply *reply;
    fl_file_info info;
    int is_folder;
    if (!PyArg_ParseTuple(arguments, "O&ypO&y", to_reply, &reply, &info.name, &is_folder, to_option,
                          &info.size, &info.version))
        return NULL;
    info.is_folder = is_folder;
    fl_reply_add_info(reply, &info);
    Py_RETURN_NONE;
}

static PyObject *reply_bytes(PyObject *module, PyObject *arguments) {
    fl_reply *reply;
    Py_buffer bytes;
    if (!PyArg_ParseTuple(arguments, "O&y*", to_reply, &reply, &bytes))
        return NULL;
    WITHOUT_GIL(fl_reply_add_bytes(reply, bytes.buf, (size_t)bytes.len));
    PyBuffer_Release(&bytes);
    Py_RETURN_NONE;
}

PyMethodDef filesystem_methods[] = {
    {"reply_info", reply_info, METH_VARARGS},
    {"reply_bytes", reply_bytes, METH_VARARGS},
    {0},
};
