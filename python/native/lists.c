/* Copies a whole column of lists of numbers, such as token ids, with no Python call for a row. */
#include "native.h"

/* Returns the total length of the rows, or -1 if some row is not a list. */
static Py_ssize_t find_offsets(PyObject *rows, int64_t *offsets) {
    offsets[0] = 0;
    for (Py_ssize_t i = 0; i < PyList_Size(rows); i++) {
        PyObject *row = PyList_GetItem(rows, i);
        if (!PyList_CheckExact(row))
            return -1;
        offsets[i + 1] = offsets[i] + PyList_Size(row);
    }
    return offsets[PyList_Size(rows)];
}

/* Returns false at the first item that is not an int of 64 bits. */
static bool copy_integers(PyObject *rows, int64_t *out) {
    for (Py_ssize_t i = 0; i < PyList_Size(rows); i++) {
        PyObject *row = PyList_GetItem(rows, i);
        for (Py_ssize_t j = 0, length = PyList_Size(row); j < length; j++) {
            PyObject *item = PyList_GetItem(row, j);
            int is_unfit = !PyLong_CheckExact(item);
            if (!is_unfit)
                *out++ = PyLong_AsLongLongAndOverflow(item, &is_unfit);
            if (is_unfit)
                return false;
        }
    }
    return true;
}

static PyObject *create_integers(Py_ssize_t count) {
    return PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(int64_t));
}

/* Gives the items and the offsets of a list of lists of ints, both as int64, or else None. No
 * Python code runs here, so the lists cannot change between the two passes. */
static PyObject *flatten_lists(PyObject *module, PyObject *arguments) {
    PyObject *rows;
    if (!PyArg_ParseTuple(arguments, "O!", &PyList_Type, &rows))
        return NULL;
    PyObject *offsets = create_integers(PyList_Size(rows) + 1);
    if (!offsets)
        return NULL;
    Py_ssize_t total = find_offsets(rows, (int64_t *)PyBytes_AsString(offsets));
    PyObject *items = total < 0 ? NULL : create_integers(total);
    if (items && copy_integers(rows, (int64_t *)PyBytes_AsString(items)))
        return Py_BuildValue("NN", items, offsets);
    Py_XDECREF(items);
    Py_DECREF(offsets);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *set_rows(fl_batch *batch, const char *name, fl_dtype dtype, Py_ssize_t item_size,
                          const Py_buffer *items, const Py_buffer *offsets) {
    const int64_t *starts = offsets->buf;
    for (int64_t row = 0; row + 1 < offsets->len / (Py_ssize_t)sizeof *starts; row++) {
        int64_t start = starts[row], end = starts[row + 1];
        if (start < 0 || end < start || end > items->len / item_size)
            return PyErr_Format(PyExc_ValueError, "row %lld has bad offsets", (long long)row);
        /* A value without data would be a null. */
        char *data = end > start ? (char *)items->buf + start * item_size : (char *)starts;
        fl_array value = {dtype, .ndim = 1, .shape = {end - start}, .data = data,
                          .size = (size_t)((end - start) * item_size)};
        fl_error error;
        if (fl_batch_set_value(batch, name, row, &value, &error) != FL_OK)
            return raise_error(&error);
    }
    Py_RETURN_NONE;
}

/* Sets row n of a column to the items from offsets[n] up to offsets[n + 1]. */
static PyObject *fill_lists(PyObject *module, PyObject *arguments) {
    fl_batch *batch;
    const char *name, *dtype;
    Py_buffer items, offsets;
    if (!PyArg_ParseTuple(arguments, "O&ysy*y*", to_batch, &batch, &name, &dtype, &items, &offsets))
        return NULL;
    PyObject *result = set_rows(batch, name, dtype_called(dtype), items.itemsize, &items, &offsets);
    PyBuffer_Release(&items);
    PyBuffer_Release(&offsets);
    return result;
}

PyMethodDef list_methods[] = {
    {"flatten_lists", flatten_lists, METH_VARARGS},
    {"fill_lists", fill_lists, METH_VARARGS},
    {0},
};
