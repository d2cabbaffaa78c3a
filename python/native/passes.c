/* filter and flat_map, which run a function over a dataset once. */
#include "native.h"

/* Converts (key, contents, monitor). The options borrow from the tuple. */
static int to_keep_options(PyObject *tuple, void *out) {
    fl_keep_options *options = out;
    Py_ssize_t key_size, contents_size;
    *options = (fl_keep_options){0};
    if (!PyArg_ParseTuple(tuple, "z#y#O&", &options->key, &key_size, &options->contents,
                          &contents_size, to_monitor, &options->monitor))
        return false;
    options->contents_size = (size_t)contents_size;
    return true;
}

static PyObject *call_on_rows(PyObject *module, PyObject *arguments) {
    fl_callback callback = FL_CALLBACK_OPTIONS;
    fl_dataset *dataset, *result = NULL;
    unsigned long long token;
    int per_batch;
    const char *dtype;
    if (!PyArg_ParseTuple(arguments, "O&KypsO&", to_dataset, &dataset, &token, &callback.name,
                          &per_batch, &dtype, to_names, &callback.columns))
        return NULL;
    link_callback(&callback, token);
    callback.per_batch = per_batch;
    fl_error error;
    fl_status status = fl_dataset_call(dataset, &callback, dtype_called(dtype), &result, &error);
    free_names(callback.columns);
    return dataset_or_error(status, result, &error);
}

static PyObject *filter(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *verdicts, *result = NULL;
    fl_keep_options options;
    fl_workers *workers;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", to_dataset, &dataset, to_dataset, &verdicts,
                          to_keep_options, &options, to_workers, &workers))
        return NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_dataset_filter(dataset, verdicts, &options, workers, &result, &error));
    return dataset_or_error(status, result, &error);
}

/* Returns (flat_map, folder, input). */
static PyObject *create_flat_map(PyObject *module, PyObject *arguments) {
    fl_dataset *parcels;
    fl_keep_options options;
    fl_array empty = {FL_OBJECT};
    Py_ssize_t empty_size;
    if (!PyArg_ParseTuple(arguments, "O&O&y#", to_dataset, &parcels, to_keep_options, &options,
                          &empty.data, &empty_size))
        return NULL;
    empty.size = (size_t)empty_size;
    fl_flat_map *flat_map;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_flat_map_create(parcels, &options, &empty, &flat_map, &error));
    if (status != FL_OK)
        return raise_error(&error);
    PyObject *folder = PyUnicode_FromString(fl_flat_map_folder(flat_map));
    PyObject *input = wrap_dataset(fl_flat_map_input(flat_map));
    return Py_BuildValue("NNN", wrap_flat_map(flat_map), folder, input);
}

static PyObject *check_flat_map(PyObject *module, PyObject *arguments) {
    fl_flat_map *flat_map;
    fl_monitor monitor;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_flat_map, &flat_map, to_monitor, &monitor))
        return NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_flat_map_check(flat_map, &monitor, &error));
    return status == FL_OK ? Py_NewRef(Py_None) : raise_error(&error);
}

static PyObject *run_flat_map(PyObject *module, PyObject *arguments) {
    fl_flat_map *flat_map;
    fl_workers *workers;
    fl_monitor monitor;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", to_flat_map, &flat_map, to_workers, &workers,
                          to_monitor, &monitor))
        return NULL;
    fl_dataset *result = NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_flat_map_run(flat_map, workers, &monitor, &result, &error));
    return dataset_or_error(status, result, &error);
}

/* Returns (parcel, row). The row is a batch that lasts only as long as the parcel. */
static PyObject *create_parcel(PyObject *module, PyObject *arguments) {
    const char *folder;
    int is_sample;
    if (!PyArg_ParseTuple(arguments, "zp", &folder, &is_sample))
        return NULL;
    fl_parcel *parcel;
    fl_error error;
    if (fl_parcel_create(folder, is_sample, &parcel, &error) != FL_OK)
        return raise_error(&error);
    PyObject *row = lend_batch(fl_parcel_row(parcel));
    return Py_BuildValue("NN", wrap_parcel(parcel), row);
}

/* Returns whether the parcel takes more rows. */
static PyObject *end_row(PyObject *module, PyObject *handle) {
    fl_parcel *parcel;
    if (!to_parcel(handle, (void *)&parcel))
        return NULL;
    fl_error error;
    fl_status status = fl_parcel_end_row(parcel, &error);
    return status == FL_OK || status == FL_END ? PyBool_FromLong(status == FL_OK)
                                               : raise_error(&error);
}

static PyObject *finish_parcel(PyObject *module, PyObject *handle) {
    fl_parcel *parcel;
    if (!to_parcel(handle, (void *)&parcel))
        return NULL;
    fl_array bytes;
    fl_error error;
    return fl_parcel_finish(parcel, &bytes, &error) == FL_OK ? from_array(&bytes)
                                                             : raise_error(&error);
}

PyMethodDef pass_methods[] = {
    {"call_on_rows", call_on_rows, METH_VARARGS},
    {"filter", filter, METH_VARARGS},
    {"create_flat_map", create_flat_map, METH_VARARGS},
    {"check_flat_map", check_flat_map, METH_VARARGS},
    {"run_flat_map", run_flat_map, METH_VARARGS},
    {"create_parcel", create_parcel, METH_VARARGS},
    {"end_row", end_row, METH_O},
    {"finish_parcel", finish_parcel, METH_O},
    {0},
};
