/* Passes a long call's progress and warnings to a Python object, and lets Ctrl-C end the call. */
#include "native.h"

/* An exception cancels the call. It stays set, and is raised in place of the call's own error. */
static bool on_progress(void *monitor, const char *doing, int64_t done, int64_t total) {
    PyGILState_STATE gil = PyGILState_Ensure();
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0 && doing)
        Py_XDECREF(PyObject_CallMethod(monitor, "progress", "sLL", doing, (long long)done,
                                       (long long)total));
    bool wanted = !PyErr_Occurred();
    PyGILState_Release(gil);
    return wanted;
}

static void on_warning(void *monitor, const char *message) {
    PyGILState_STATE gil = PyGILState_Ensure();
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallMethod(monitor, "warn", "N", from_text(message, strlen(message))));
    PyGILState_Release(gil);
}

int to_monitor(PyObject *object, void *monitor) {
    *(fl_monitor *)monitor =
        (fl_monitor){.context = object, .progress = on_progress, .warn = on_warning};
    return 1;
}
