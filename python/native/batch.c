/* Hands batches to Python through the buffer protocol, and copies Python's values into batches. */
#include "native.h"

/* Keeps one column's memory for as long as any array refers to it. */
typedef struct memory {
    PyObject base;
    fl_buffer *owner;
    void *data;
    Py_ssize_t size;
} memory;

static PyTypeObject *memory_type;

static int export_memory(PyObject *object, Py_buffer *view, int flags) {
    const memory *self = (memory *)object;
    return PyBuffer_FillInfo(view, object, self->data, self->size, 0, flags);
}

static void destroy_memory(PyObject *object) {
    fl_buffer_release(((memory *)object)->owner);
    PyObject_Free(object);
    Py_DECREF((PyObject *)memory_type);
}

int create_memory_type(void) {
    static PyType_Slot slots[] = {
        {Py_bf_getbuffer, (void *)export_memory}, {Py_tp_dealloc, (void *)destroy_memory}, {0}};
    static PyType_Spec spec = {"feedline._native.Memory", sizeof(memory), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    memory_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return memory_type ? 0 : -1;
}

static PyObject *from_strings(const fl_array *array) {
    const int64_t *offsets = array->data;
    PyObject *list = PyList_New(array->shape[0]);
    for (int64_t i = 0; list && i < array->shape[0]; i++) {
        fl_array item = {array->dtype, .size = (size_t)(offsets[i + 1] - offsets[i])};
        item.data = array->missing && array->missing[i] ? NULL : (char *)array->data + offsets[i];
        PyObject *value = from_array(&item);
        if (!value || PyList_SetItem(list, i, value) < 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *from_array(const fl_array *array) {
    if (!array->data)
        Py_RETURN_NONE;
    if (array->dtype == FL_NESTED)
        return Py_BuildValue("(N)", from_nested(array));
    if (array->ndim > 0 && (array->dtype == FL_TEXT || array->dtype == FL_BYTES))
        return from_strings(array);
    if (array->dtype == FL_TEXT)
        return from_text(array->data, array->size);
    if (array->dtype == FL_BYTES || array->dtype == FL_OBJECT)
        return PyBytes_FromStringAndSize(array->data, (Py_ssize_t)array->size);
    memory *holder = PyObject_New(memory, memory_type);
    if (!holder)
        return NULL;
    holder->owner = fl_buffer_retain(array->owner);
    holder->data = array->data;
    holder->size = (Py_ssize_t)array->size;
    if (array->missing)
        return Py_BuildValue("NNy#", holder, from_shape(array->ndim, array->shape), array->missing,
                             (Py_ssize_t)array->shape[0]);
    return Py_BuildValue("NN", holder, from_shape(array->ndim, array->shape));
}

static PyObject *from_column(const fl_batch *batch, int column) {
    fl_array array = {0};
    fl_dtype dtype = FL_NESTED; /* It stays so unless some row has another dtype. */
    PyObject *values;
    if (fl_batch_array(batch, column, &array)) {
        dtype = array.dtype;
        values = from_array(&array);
    } else {
        values = PyList_New(fl_batch_rows(batch));
        for (int64_t row = 0; values && fl_batch_value(batch, column, row, &array); row++) {
            dtype = array.dtype == FL_NESTED ? dtype : array.dtype;
            PyObject *value = from_array(&array);
            if (!value || PyList_SetItem(values, row, value) < 0)
                Py_CLEAR(values);
        }
    }
    if (!values)
        return NULL;
    const char *name = fl_batch_name(batch, column);
    return Py_BuildValue("NsN", from_text(name, strlen(name)), fl_dtype_name(dtype), values);
}

PyObject *from_batch(const fl_batch *batch) {
    PyObject *columns = PyList_New(fl_batch_column_count(batch));
    for (int i = 0; columns && i < fl_batch_column_count(batch); i++) {
        PyObject *column = from_column(batch, i);
        if (!column || PyList_SetItem(columns, i, column) < 0)
            Py_CLEAR(columns);
    }
    return columns;
}

static PyObject *create_batch(PyObject *module, PyObject *arguments) {
    long long rows;
    if (!PyArg_ParseTuple(arguments, "L", &rows))
        return NULL;
    fl_batch *batch;
    fl_error error;
    return fl_batch_create(rows, &batch, &error) == FL_OK ? wrap_batch(batch) : raise_error(&error);
}

fl_dtype dtype_called(const char *name) {
    fl_dtype dtype = FL_BOOL;
    while (fl_dtype_name(dtype) && strcmp(fl_dtype_name(dtype), name) != 0)
        dtype++;
    return dtype;
}

fl_array view_buffer(const char *dtype, const Py_buffer *bytes, int64_t strides[FL_MAX_DIMS]) {
    fl_array array = {dtype_called(dtype), .data = bytes->buf, .size = (size_t)bytes->len};
    array.ndim = array.dtype < FL_TEXT ? bytes->ndim : 0;
    for (int i = 0; i < array.ndim && i < FL_MAX_DIMS; i++) {
        array.shape[i] = bytes->shape[i];
        strides[i] = bytes->strides[i];
    }
    if (array.ndim > 0 && !PyBuffer_IsContiguous(bytes, 'C'))
        array.strides = strides;
    return array;
}

/* Sets one row or, if `row` is negative, the whole column. */
static PyObject *fill(PyObject *module, PyObject *arguments) {
    fl_batch *batch;
    const char *name, *dtype;
    long long row;
    PyObject *value;
    if (!PyArg_ParseTuple(arguments, "O&yLsO", to_batch, &batch, &name, &row, &dtype, &value))
        return NULL;
    Py_buffer bytes = {0};
    if (value != Py_None && PyObject_GetBuffer(value, &bytes, PyBUF_STRIDES) != 0)
        return NULL;
    int64_t strides[FL_MAX_DIMS];
    fl_array array = view_buffer(dtype, &bytes, strides);
    fl_error error;
    fl_status status = row < 0 ? fl_batch_set_array(batch, name, &array, &error)
                               : fl_batch_set_value(batch, name, row, &array, &error);
    PyBuffer_Release(&bytes);
    return status == FL_OK ? Py_NewRef(Py_None) : raise_error(&error);
}

/* Sets a column from the fields of an fl_joined_strings, each as bytes. Python vouches for them. */
static PyObject *fill_strings(PyObject *module, PyObject *arguments) {
    fl_batch *batch;
    const char *name, *dtype, *data, *sizes, *lengths;
    Py_ssize_t unused;
    if (!PyArg_ParseTuple(arguments, "O&ysy#y#z#", to_batch, &batch, &name, &dtype, &data, &unused,
                          &sizes, &unused, &lengths, &unused))
        return NULL;
    fl_joined_strings strings = {dtype_called(dtype), (const uint8_t *)data, (const void *)sizes,
                                 (const void *)lengths};
    fl_error error;
    return fl_batch_set_strings(batch, name, &strings, &error) == FL_OK ? Py_NewRef(Py_None)
                                                                        : raise_error(&error);
}

PyMethodDef batch_methods[] = {
    {"create_batch", create_batch, METH_VARARGS},
    {"fill", fill, METH_VARARGS},
    {"fill_strings", fill_strings, METH_VARARGS},
    {0},
};
