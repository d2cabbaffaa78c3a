/* Converts nested values to Python's lists, dicts and tuples, as pyarrow's to_pylist would, and
 * ragged lists of numbers back again. */
#include "native.h"

static PyObject *from_number(fl_item item, int64_t index) {
    if (item.dtype >= FL_FLOAT16) {
        double real = 0;
        fl_item_number(&item, index, FL_FLOAT64, &real);
        return PyFloat_FromDouble(real);
    }
    int64_t integer = 0;
    if (fl_item_number(&item, index, FL_INT64, &integer))
        return item.dtype == FL_BOOL ? PyBool_FromLong(integer) : PyLong_FromLongLong(integer);
    uint64_t large = 0;
    fl_item_number(&item, index, FL_UINT64, &large);
    return PyLong_FromUnsignedLongLong(large);
}

static PyObject *from_next(const fl_array *value, size_t *offset);

static PyObject *from_pair(const fl_array *value, size_t *offset) {
    PyObject *key = from_next(value, offset), *item = key ? from_next(value, offset) : NULL;
    PyObject *pair = item ? PyTuple_Pack(2, key, item) : NULL;
    Py_XDECREF(key);
    Py_XDECREF(item);
    return pair;
}

static PyObject *from_list(const fl_array *value, size_t *offset, fl_item item) {
    PyObject *list = PyList_New(item.count);
    for (int64_t i = 0; list && i < item.count; i++) {
        PyObject *member = item.kind == FL_ITEM_NUMBERS ? from_number(item, i)
                           : item.kind == FL_ITEM_MAP   ? from_pair(value, offset)
                                                        : from_next(value, offset);
        if (!member || PyList_SetItem(list, i, member) < 0)
            Py_CLEAR(list);
    }
    return list;
}

/* Every struct of a column has the same few names, so recent names are kept. The GIL guards them.
 */
static PyObject *from_name(const fl_array *value, size_t *offset) {
    enum { KEPT = 128, LONGEST = 48 };
    static struct {
        PyObject *name;
        size_t size;
        char bytes[LONGEST];
    } recent[KEPT];
    size_t end = *offset, hash = 0;
    fl_item item;
    if (!fl_nested_next(value, &end, &item) || item.dtype != FL_TEXT || item.size > LONGEST)
        return from_next(value, offset);
    *offset = end;
    for (size_t i = 0; i < item.size; i++)
        hash = hash * 31 + ((const uint8_t *)item.data)[i];
    size_t at = hash % KEPT;
    if (!recent[at].name || recent[at].size != item.size ||
        memcmp(recent[at].bytes, item.data, item.size) != 0) {
        Py_XDECREF(recent[at].name);
        recent[at].name = from_text(item.data, item.size);
        recent[at].size = item.size;
        memcpy(recent[at].bytes, item.data, item.size);
    }
    return Py_XNewRef(recent[at].name);
}

static PyObject *from_struct(const fl_array *value, size_t *offset, int64_t fields) {
    PyObject *dict = PyDict_New();
    for (int64_t i = 0; dict && i < fields; i++) {
        PyObject *name = from_name(value, offset), *field = name ? from_next(value, offset) : NULL;
        if (!field || PyDict_SetItem(dict, name, field) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(name);
        Py_XDECREF(field);
    }
    return dict;
}

static PyObject *from_next(const fl_array *value, size_t *offset) {
    fl_item item;
    if (!fl_nested_next(value, offset, &item))
        return raise_error(&(fl_error){FL_ERROR_DATA, -1, .message = "a nested value is damaged"});
    if (item.kind == FL_ITEM_NULL)
        Py_RETURN_NONE;
    if (item.kind == FL_ITEM_NUMBER)
        return from_number(item, 0);
    if (item.kind == FL_ITEM_STRING)
        return from_array(&(fl_array){item.dtype, .data = (void *)item.data, .size = item.size});
    if (Py_EnterRecursiveCall(" in a nested value"))
        return NULL;
    PyObject *container = item.kind == FL_ITEM_STRUCT ? from_struct(value, offset, item.count)
                                                      : from_list(value, offset, item);
    Py_LeaveRecursiveCall();
    return container;
}

PyObject *from_nested(const fl_array *value) { return from_next(value, &(size_t){0}); }

/* Takes a dtype, and (kind, count, bytes) for each item of lists of such numbers. Returns bytes. */
static PyObject *encode_nested(PyObject *module, PyObject *arguments) {
    const char *dtype;
    PyObject *given;
    if (!PyArg_ParseTuple(arguments, "sO!", &dtype, &PyTuple_Type, &given))
        return NULL;
    Py_ssize_t count = PyTuple_Size(given), size;
    fl_item *items = PyMem_Calloc((size_t)count + 1, sizeof *items);
    if (!items)
        return PyErr_NoMemory();
    bool is_ready = true;
    for (Py_ssize_t i = 0; is_ready && i < count; i++) {
        int kind;
        long long length;
        const char *data;
        is_ready =
            PyArg_ParseTuple(PyTuple_GetItem(given, i), "iLy#", &kind, &length, &data, &size);
        if (is_ready)
            items[i] =
                (fl_item){(fl_item_kind)kind, dtype_called(dtype), length, data, (size_t)size};
    }
    fl_array value = {0};
    fl_error error;
    if (is_ready && fl_nested_encode(items, (size_t)count, &value, &error) != FL_OK)
        raise_error(&error);
    PyMem_Free(items);
    PyObject *bytes =
        value.data ? PyBytes_FromStringAndSize(value.data, (Py_ssize_t)value.size) : NULL;
    fl_free(value.data);
    return bytes;
}

static PyObject *nested_columns(PyObject *module, PyObject *handle) {
    fl_dataset *dataset;
    PyObject *list = to_dataset(handle, (void *)&dataset) ? PyList_New(0) : NULL;
    for (int i = 0; list && i < fl_dataset_column_count(dataset); i++) {
        if (!fl_dataset_holds_nested(dataset, i))
            continue;
        PyObject *column = PyLong_FromLong(i);
        if (!column || PyList_Append(list, column) < 0)
            Py_CLEAR(list);
        Py_XDECREF(column);
    }
    return list;
}

PyMethodDef nested_methods[] = {
    {"encode_nested", encode_nested, METH_VARARGS},
    {"nested_columns", nested_columns, METH_O},
    {0},
};
