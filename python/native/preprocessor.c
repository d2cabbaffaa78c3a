/* Preprocessors. A request's lists and arrays are read here in C, because Python would take longer
 * over one column than the preprocessor takes over all of them. */
#include "native.h"

static PyObject *preprocessor_or_error(fl_status status, fl_preprocessor *made,
                                       const fl_error *error) {
    return status == FL_OK ? wrap_preprocessor(made) : raise_error(error);
}

static PyObject *create_preprocessor(PyObject *module, PyObject *arguments) {
    const char *name, *options;
    if (!PyArg_ParseTuple(arguments, "ss", &name, &options))
        return NULL;
    fl_preprocessor *made = NULL;
    fl_error error;
    fl_status status = fl_preprocessor_create(name, options, &made, &error);
    return preprocessor_or_error(status, made, &error);
}

static PyObject *chain(PyObject *module, PyObject *handles) {
    const fl_preprocessor **parts = (const fl_preprocessor **)to_each(handles, to_preprocessor);
    if (!parts)
        return NULL;
    fl_preprocessor *made = NULL;
    fl_error error;
    fl_status status = fl_preprocessor_chain(parts, (size_t)PyTuple_Size(handles), &made, &error);
    PyMem_Free((void *)parts);
    return preprocessor_or_error(status, made, &error);
}

static PyObject *step_of(PyObject *module, PyObject *arguments) {
    fl_preprocessor *whole, *made = NULL;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(arguments, "O&n", to_preprocessor, &whole, &index))
        return NULL;
    fl_error error;
    fl_status status = fl_preprocessor_step(whole, (size_t)index, &made, &error);
    return preprocessor_or_error(status, made, &error);
}

static PyObject *fit(PyObject *module, PyObject *arguments) {
    fl_preprocessor *unfitted, *made = NULL;
    fl_dataset *dataset;
    fl_monitor monitor;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", to_preprocessor, &unfitted, to_dataset, &dataset,
                          to_monitor, &monitor))
        return NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_preprocessor_fit(unfitted, dataset, &monitor, &made, &error));
    return preprocessor_or_error(status, made, &error);
}

static PyObject *preprocess(PyObject *module, PyObject *arguments) {
    fl_preprocessor *preprocessor;
    fl_dataset *dataset, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_preprocessor, &preprocessor, to_dataset, &dataset))
        return NULL;
    fl_error error;
    fl_status status = fl_preprocessor_transform(preprocessor, dataset, &result, &error);
    return dataset_or_error(status, result, &error);
}

static PyObject *columns_read(PyObject *module, PyObject *handle) {
    fl_preprocessor *preprocessor;
    return to_preprocessor(handle, (void *)&preprocessor)
               ? from_names(fl_preprocessor_columns(preprocessor))
               : NULL;
}

static PyObject *save_preprocessor(PyObject *module, PyObject *handle) {
    fl_preprocessor *preprocessor;
    if (!to_preprocessor(handle, (void *)&preprocessor))
        return NULL;
    char *json;
    fl_error error;
    return fl_preprocessor_save(preprocessor, &json, &error) == FL_OK ? take_string(json)
                                                                      : raise_error(&error);
}

static PyObject *load_preprocessor(PyObject *module, PyObject *arguments) {
    const char *json;
    if (!PyArg_ParseTuple(arguments, "y", &json))
        return NULL;
    fl_preprocessor *made = NULL;
    fl_error error;
    fl_status status = fl_preprocessor_load(json, &made, &error);
    return preprocessor_or_error(status, made, &error);
}

/* ---- Requests. The put_* functions return FL_END for a column that only Python can convert. */

static fl_status put_array(fl_batch *batch, const char *name, PyObject *values, fl_error *error) {
    Py_buffer view;
    if (PyObject_GetBuffer(values, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) {
        PyErr_Clear();
        return FL_END;
    }
    fl_array array = {FL_OBJECT, view.ndim, .data = view.buf, .size = (size_t)view.len};
    if (strcmp(view.format, "d") == 0 || strcmp(view.format, "f") == 0)
        array.dtype = *view.format == 'd' ? FL_FLOAT64 : FL_FLOAT32;
    if (strcmp(view.format, "l") == 0 && view.itemsize == sizeof(int64_t))
        array.dtype = FL_INT64;
    bool is_usual = array.dtype != FL_OBJECT && view.ndim > 0 && view.ndim <= 2 &&
                    !PyObject_HasAttrString(values, "mask");
    for (int i = 0; is_usual && i < view.ndim; i++)
        array.shape[i] = view.shape[i];
    fl_status status = is_usual ? fl_batch_set_array(batch, name, &array, error) : FL_END;
    PyBuffer_Release(&view);
    return status;
}

static bool is_plain(PyObject *item) {
    int overflows = 0;
    if (PyLong_CheckExact(item))
        PyLong_AsLongLongAndOverflow(item, &overflows);
    if (PyUnicode_CheckExact(item) && !PyUnicode_AsUTF8AndSize(item, NULL)) {
        PyErr_Clear();
        return false;
    }
    return item == Py_None || PyFloat_CheckExact(item) || PyUnicode_CheckExact(item) ||
           (PyLong_CheckExact(item) && !overflows);
}

static fl_status put_item(fl_batch *batch, const char *name, int64_t row, PyObject *item,
                          fl_error *error) {
    double real = PyFloat_CheckExact(item) ? PyFloat_AsDouble(item) : 0;
    int64_t whole = PyLong_CheckExact(item) ? PyLong_AsLongLong(item) : 0;
    fl_array value = {FL_FLOAT64, .size = sizeof real};
    Py_ssize_t size;
    if (PyUnicode_CheckExact(item)) {
        value = (fl_array){FL_TEXT, .data = (void *)PyUnicode_AsUTF8AndSize(item, &size)};
        value.size = (size_t)size;
    } else if (PyLong_CheckExact(item)) {
        value = (fl_array){FL_INT64, .data = &whole, .size = sizeof whole};
    } else if (item != Py_None && real == real) { /* pandas has NaN for missing text too */
        value.data = &real;
    }
    if (fl_batch_rows(batch) > 1 || !value.data || value.dtype == FL_TEXT)
        return fl_batch_set_value(batch, name, row, &value, error);
    value.shape[value.ndim++] = 1;
    return fl_batch_set_array(batch, name, &value, error);
}

static fl_status put_list(fl_batch *batch, const char *name, PyObject *values, fl_error *error) {
    Py_ssize_t count = PyList_Size(values);
    for (Py_ssize_t row = 0; row < count; row++)
        if (!is_plain(PyList_GetItem(values, row)))
            return FL_END;
    fl_status status = count == fl_batch_rows(batch) && count > 0 ? FL_OK : FL_END;
    for (Py_ssize_t row = 0; row < count && status == FL_OK; row++)
        status = put_item(batch, name, row, PyList_GetItem(values, row), error);
    return status;
}

/* Copies a request's columns into a batch. Returns the names of those that Python must convert. */
static PyObject *fill_request(PyObject *module, PyObject *arguments) {
    fl_batch *batch;
    PyObject *names, *request;
    if (!PyArg_ParseTuple(arguments, "O&O!O!", to_batch, &batch, &PyList_Type, &names, &PyDict_Type,
                          &request))
        return NULL;
    PyObject *left = PyList_New(0);
    for (Py_ssize_t i = 0; left && i < PyList_Size(names); i++) {
        PyObject *key = PyList_GetItem(names, i), *values = PyDict_GetItem(request, key);
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        fl_error error;
        fl_status status = name ? FL_OK : FL_ERROR_ARGUMENT;
        if (name && values)
            status =
                (PyList_CheckExact(values) ? put_list : put_array)(batch, name, values, &error);
        if (status != FL_OK && (status != FL_END || PyList_Append(left, key) < 0)) {
            Py_DECREF(left);
            return raise_error(&error);
        }
    }
    return left;
}

static PyObject *apply(PyObject *module, PyObject *arguments) {
    fl_preprocessor *preprocessor;
    fl_batch *batch, *result;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_preprocessor, &preprocessor, to_batch, &batch))
        return NULL;
    fl_error error;
    fl_status status;
    /* A small request keeps the GIL, as getting it back can take far longer than the work. */
    if (fl_batch_rows(batch) > 64)
        WITHOUT_GIL(status = fl_preprocessor_transform_batch(preprocessor, batch, &result, &error));
    else
        status = fl_preprocessor_transform_batch(preprocessor, batch, &result, &error);
    if (status != FL_OK)
        return raise_error(&error);
    PyObject *columns = from_batch(result);
    fl_batch_release(result);
    return columns;
}

PyMethodDef preprocessor_methods[] = {
    {"create_preprocessor", create_preprocessor, METH_VARARGS},
    {"chain", chain, METH_VARARGS},
    {"step_of", step_of, METH_VARARGS},
    {"fit", fit, METH_VARARGS},
    {"preprocess", preprocess, METH_VARARGS},
    {"columns_read", columns_read, METH_O},
    {"save_preprocessor", save_preprocessor, METH_O},
    {"load_preprocessor", load_preprocessor, METH_VARARGS},
    {"fill_request", fill_request, METH_VARARGS},
    {"apply", apply, METH_VARARGS},
    {0},
};
