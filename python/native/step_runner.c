/* Step runners, with which feedline.torch applies steps to one image at a time. */
#include "native.h"

static PyObject *create_step_runner(PyObject *module, PyObject *handles) {
    fl_step **steps = to_each(handles, to_step);
    if (!steps)
        return NULL;
    fl_step_runner *runner;
    fl_error error;
    fl_status status = fl_step_runner_create(steps, (int)PyTuple_Size(handles), &runner, &error);
    PyMem_Free((void *)steps);
    return status == FL_OK ? wrap_step_runner(runner) : raise_error(&error);
}

/* Returns (dtype, (memory, shape)). */
static PyObject *run_steps(PyObject *module, PyObject *arguments) {
    fl_step_runner *runner;
    PyObject *value;
    const char *dtype;
    unsigned long long key;
    Py_buffer bytes;
    if (!PyArg_ParseTuple(arguments, "O&sOK", to_step_runner, &runner, &dtype, &value, &key) ||
        PyObject_GetBuffer(value, &bytes, PyBUF_STRIDES) != 0)
        return NULL;
    int64_t strides[FL_MAX_DIMS];
    fl_array image = view_buffer(dtype, &bytes, strides), result;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_step_runner_apply(runner, &image, key, &result, &error));
    PyBuffer_Release(&bytes);
    if (status != FL_OK)
        return raise_error(&error);
    PyObject *column = Py_BuildValue("sN", fl_dtype_name(result.dtype), from_array(&result));
    fl_buffer_release(result.owner);
    return column;
}

PyMethodDef step_runner_methods[] = {
    {"create_step_runner", create_step_runner, METH_VARARGS},
    {"run_steps", run_steps, METH_VARARGS},
    {0},
};
