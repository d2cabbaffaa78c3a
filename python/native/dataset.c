#include "native.h"

static PyObject *rows(PyObject *module, PyObject *handle) {
    fl_dataset *dataset;
    return to_dataset(handle, (void *)&dataset) ? PyLong_FromLongLong(fl_dataset_rows(dataset))
                                                : NULL;
}

static PyObject *random_step(PyObject *module, PyObject *handle) {
    fl_dataset *dataset;
    return to_dataset(handle, (void *)&dataset)
               ? Py_BuildValue("z", fl_dataset_random_step(dataset))
               : NULL;
}

static PyObject *classes(PyObject *module, PyObject *handle) {
    fl_dataset *dataset;
    return to_dataset(handle, (void *)&dataset) ? from_names(fl_dataset_classes(dataset)) : NULL;
}

static PyObject *fields(PyObject *module, PyObject *handle) {
    fl_dataset *dataset;
    if (!to_dataset(handle, (void *)&dataset))
        return NULL;
    PyObject *list = PyList_New(fl_dataset_column_count(dataset));
    for (int i = 0; list && i < fl_dataset_column_count(dataset); i++) {
        PyObject *item = from_field(fl_dataset_field(dataset, i));
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *create_step(PyObject *module, PyObject *arguments) {
    const char *name, *json;
    if (!PyArg_ParseTuple(arguments, "ss", &name, &json))
        return NULL;
    fl_step *step;
    fl_error error;
    return fl_step_create(name, json, &step, &error) == FL_OK ? wrap_step(step)
                                                              : raise_error(&error);
}

static PyObject *settle_step(PyObject *module, PyObject *arguments) {
    fl_step *step, *settled;
    fl_dataset *dataset;
    const char *column;
    fl_monitor monitor;
    if (!PyArg_ParseTuple(arguments, "O&O&yO&", to_step, &step, to_dataset, &dataset, &column,
                          to_monitor, &monitor))
        return NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_step_settle(step, dataset, column, &monitor, &settled, &error));
    return status == FL_OK ? wrap_step(settled) : raise_error(&error);
}

static PyObject *transform(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *result = NULL;
    const char *column, *into;
    fl_step *step;
    if (!PyArg_ParseTuple(arguments, "O&yO&y", to_dataset, &dataset, &column, to_step, &step,
                          &into))
        return NULL;
    fl_error error;
    fl_status status = fl_dataset_transform(dataset, column, step, into, &result, &error);
    return dataset_or_error(status, result, &error);
}

static PyObject *transform_annotated(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *result = NULL;
    const char *column, *json;
    PyObject *handles;
    if (!PyArg_ParseTuple(arguments, "O&yO!y", to_dataset, &dataset, &column, &PyTuple_Type,
                          &handles, &json))
        return NULL;
    fl_step **steps = (fl_step **)to_each(handles, to_step);
    if (!steps)
        return NULL;
    fl_error error;
    fl_status status = fl_dataset_transform_annotated(
        dataset, column, steps, (size_t)PyTuple_Size(handles), json, &result, &error);
    PyMem_Free((void *)steps);
    return dataset_or_error(status, result, &error);
}

static PyObject *with_columns(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *result = NULL;
    fl_batch *values;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_dataset, &dataset, to_batch, &values))
        return NULL;
    fl_error error;
    fl_status status = fl_dataset_with_columns(dataset, values, &result, &error);
    return dataset_or_error(status, result, &error);
}

static PyObject *choose_columns(PyObject *arguments, fl_status (*verb)(fl_dataset *, fl_names,
                                                                       fl_dataset **, fl_error *)) {
    fl_dataset *dataset, *result = NULL;
    fl_names names;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_dataset, &dataset, to_names, &names))
        return NULL;
    fl_error error;
    fl_status status = verb(dataset, names, &result, &error);
    free_names(names);
    return dataset_or_error(status, result, &error);
}

static PyObject *select_columns(PyObject *module, PyObject *arguments) {
    return choose_columns(arguments, fl_dataset_select);
}

static PyObject *drop_columns(PyObject *module, PyObject *arguments) {
    return choose_columns(arguments, fl_dataset_drop);
}

static PyObject *rename_columns(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *result = NULL;
    fl_names from, to;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", to_dataset, &dataset, to_names, &from, to_names,
                          &to))
        return NULL;
    fl_error error;
    fl_status status = fl_dataset_rename(dataset, from, to, &result, &error);
    free_names(from);
    free_names(to);
    return dataset_or_error(status, result, &error);
}

static PyObject *take(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *result = NULL;
    Py_buffer taken;
    if (!PyArg_ParseTuple(arguments, "O&y*", to_dataset, &dataset, &taken))
        return NULL;
    fl_error error;
    fl_status status = fl_dataset_take(dataset, taken.buf, taken.len / (Py_ssize_t)sizeof(int64_t),
                                       &result, &error);
    PyBuffer_Release(&taken);
    return dataset_or_error(status, result, &error);
}

static PyObject *limit(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *result = NULL;
    long long count;
    if (!PyArg_ParseTuple(arguments, "O&L", to_dataset, &dataset, &count))
        return NULL;
    fl_error error;
    fl_status status = fl_dataset_limit(dataset, count, &result, &error);
    return dataset_or_error(status, result, &error);
}

static PyObject *split(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *parts[2];
    double fraction;
    unsigned long long seed;
    if (!PyArg_ParseTuple(arguments, "O&dK", to_dataset, &dataset, &fraction, &seed))
        return NULL;
    fl_error error;
    if (fl_dataset_split(dataset, fraction, seed, parts, &error) != FL_OK)
        return raise_error(&error);
    return Py_BuildValue("NN", wrap_dataset(parts[0]), wrap_dataset(parts[1]));
}

static PyObject *concat(PyObject *module, PyObject *handles) {
    fl_dataset **datasets = (fl_dataset **)to_each(handles, to_dataset), *result = NULL;
    if (!datasets)
        return NULL;
    fl_error error;
    fl_status status = fl_concat(datasets, (size_t)PyTuple_Size(handles), &result, &error);
    PyMem_Free((void *)datasets);
    return dataset_or_error(status, result, &error);
}

/* There is a weight for each dataset. */
static PyObject *mix(PyObject *module, PyObject *arguments) {
    PyObject *handles;
    Py_buffer weights;
    int stop;
    if (!PyArg_ParseTuple(arguments, "O!y*i", &PyTuple_Type, &handles, &weights, &stop))
        return NULL;
    fl_dataset **datasets = (fl_dataset **)to_each(handles, to_dataset), *result = NULL;
    fl_error error;
    fl_status status = datasets ? fl_mix(datasets, weights.buf, (size_t)PyTuple_Size(handles),
                                         (fl_stop)stop, &result, &error)
                                : FL_ERROR_ARGUMENT;
    PyMem_Free((void *)datasets);
    PyBuffer_Release(&weights);
    return dataset_or_error(status, result, &error);
}

/* `weights` has a row for each of the `starts`, with a weight for each dataset. */
static PyObject *mix_in_phases(PyObject *module, PyObject *arguments) {
    PyObject *handles;
    Py_buffer starts, weights;
    long long rows;
    if (!PyArg_ParseTuple(arguments, "O!y*y*L", &PyTuple_Type, &handles, &starts, &weights, &rows))
        return NULL;
    size_t count = (size_t)PyTuple_Size(handles),
           phase_count = (size_t)starts.len / sizeof(int64_t);
    fl_phase *phases = PyMem_Calloc(phase_count + 1, sizeof *phases);
    for (size_t i = 0; phases && i < phase_count; i++)
        phases[i] = (fl_phase){((int64_t *)starts.buf)[i], (double *)weights.buf + i * count};
    fl_dataset **datasets =
        phases ? (fl_dataset **)to_each(handles, to_dataset) : (fl_dataset **)PyErr_NoMemory();
    fl_dataset *result = NULL;
    fl_error error;
    fl_status status =
        datasets ? fl_mix_in_phases(datasets, count, phases, phase_count, rows, &result, &error)
                 : FL_ERROR_ARGUMENT;
    PyMem_Free((void *)datasets);
    PyMem_Free(phases);
    PyBuffer_Release(&starts);
    PyBuffer_Release(&weights);
    return dataset_or_error(status, result, &error);
}

static PyObject *pack(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *result = NULL;
    fl_pack_options options = FL_PACK_OPTIONS;
    const char *column;
    long long length, pad;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&yLyO&Lz#O&", to_dataset, &dataset, &column, &length,
                          &options.strategy, to_option, &options.eos, &pad, &options.labels_from,
                          &size, to_monitor, &options.monitor))
        return NULL;
    options.pad = pad;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_dataset_pack(dataset, column, length, &options, &result, &error));
    return dataset_or_error(status, result, &error);
}

static PyObject *resample(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *result = NULL;
    Py_buffer weights;
    int64_t count;
    if (!PyArg_ParseTuple(arguments, "O&y*O&", to_dataset, &dataset, &weights, to_option, &count))
        return NULL;
    fl_error error;
    fl_status status = fl_dataset_resample(
        dataset, weights.buf, weights.len / (Py_ssize_t)sizeof(double), count, &result, &error);
    PyBuffer_Release(&weights);
    return dataset_or_error(status, result, &error);
}

static PyObject *balance(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *result = NULL;
    const char *column;
    int64_t count;
    fl_monitor monitor;
    if (!PyArg_ParseTuple(arguments, "O&yO&O&", to_dataset, &dataset, &column, to_option, &count,
                          to_monitor, &monitor))
        return NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_dataset_balance(dataset, column, count, &monitor, &result, &error));
    return dataset_or_error(status, result, &error);
}

static PyObject *cache(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset, *result = NULL;
    int64_t memory;
    fl_monitor monitor;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", to_dataset, &dataset, to_option, &memory, to_monitor,
                          &monitor))
        return NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_dataset_cache(dataset, memory, &monitor, &result, &error));
    return dataset_or_error(status, result, &error);
}

PyMethodDef dataset_methods[] = {
    {"rows", rows, METH_O},
    {"random_step", random_step, METH_O},
    {"classes", classes, METH_O},
    {"fields", fields, METH_O},
    {"create_step", create_step, METH_VARARGS},
    {"settle_step", settle_step, METH_VARARGS},
    {"transform", transform, METH_VARARGS},
    {"transform_annotated", transform_annotated, METH_VARARGS},
    {"with_columns", with_columns, METH_VARARGS},
    {"select", select_columns, METH_VARARGS},
    {"drop", drop_columns, METH_VARARGS},
    {"rename", rename_columns, METH_VARARGS},
    {"take", take, METH_VARARGS},
    {"limit", limit, METH_VARARGS},
    {"split", split, METH_VARARGS},
    {"concat", concat, METH_VARARGS},
    {"mix", mix, METH_VARARGS},
    {"mix_in_phases", mix_in_phases, METH_VARARGS},
    {"pack", pack, METH_VARARGS},
    {"resample", resample, METH_VARARGS},
    {"balance", balance, METH_VARARGS},
    {"cache", cache, METH_VARARGS},
    {0},
};
