/* Arrays that a dataset reads in place. The dataset holds their buffers itself, because the
 * engine's threads may outlive every Python object that refers to them. */
#include "native.h"

#include <stdlib.h>

typedef struct held {
    Py_ssize_t count;
    PyObject *columns; /* keeps alive the strings that `items` and `times` borrow */
    fl_strided_array *items;
    const char **times;
    Py_buffer views[];
} held;

static void let_go(void *context) {
    held *self = context;
    for (Py_ssize_t i = 0; i < self->count; i++)
        PyBuffer_Release(&self->views[i]);
    Py_DECREF(self->columns);
    free(self->items);
    free((void *)self->times);
    free(self);
}

static void release_arrays(void *context) { call_with_gil(let_go, context); }

static bool hold_column(held *self, PyObject *column) {
    fl_strided_array *item = &self->items[self->count];
    Py_buffer *view = &self->views[self->count];
    const char *dtype;
    PyObject *array;
    if (!PyArg_ParseTuple(column, "ysO", &item->name, &dtype, &array) ||
        PyObject_GetBuffer(array, view, PyBUF_STRIDES) < 0)
        return false;
    bool is_time = !fl_dtype_name(dtype_called(dtype));
    self->times[self->count++] = is_time ? dtype : NULL;
    item->dtype = is_time ? FL_INT64 : dtype_called(dtype);
    item->ndim = view->ndim;
    item->data = view->buf;
    for (int i = 0; i < view->ndim && i < FL_MAX_DIMS; i++) {
        item->shape[i] = view->shape[i];
        item->strides[i] = view->strides[i];
    }
    return true;
}

bool link_arrays(PyObject *arguments, fl_arrays *out) {
    unsigned long long token;
    PyObject *columns;
    if (!PyArg_ParseTuple(arguments, "KO!", &token, &PyTuple_Type, &columns))
        return false;
    size_t count = (size_t)PyTuple_Size(columns);
    held *self = calloc(1, sizeof *self + count * sizeof(Py_buffer));
    fl_strided_array *items = calloc(count + 1, sizeof *items);
    const char **times = (const char **)calloc(count + 1, sizeof *times);
    if (!self || !items || !times) {
        free((void *)times);
        free(self);
        free(items);
        PyErr_NoMemory();
        return false;
    }
    *self = (held){0, Py_NewRef(columns), items, times};
    while ((size_t)self->count < count) {
        if (!hold_column(self, PyTuple_GetItem(columns, self->count))) {
            let_go(self);
            return false;
        }
    }
    *out = (fl_arrays){.struct_size = sizeof *out,
                       .items = items,
                       .count = count,
                       .tag = token,
                       .context = self,
                       .release = release_arrays,
                       .times = times};
    return true;
}

static PyObject *from_arrays(PyObject *module, PyObject *arguments) {
    fl_arrays arrays;
    if (!link_arrays(arguments, &arrays))
        return NULL;
    fl_dataset *result = NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_from_arrays(&arrays, &result, &error));
    return dataset_or_error(status, result, &error);
}

PyMethodDef array_methods[] = {
    {"from_arrays", from_arrays, METH_VARARGS},
    {0},
};
