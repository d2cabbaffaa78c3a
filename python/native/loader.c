#include "native.h"

/* How long Ctrl-C may go unnoticed. */
enum { WAIT_MS = 50 };

static int to_flag(PyObject *object, void *flag) {
    int truth = PyObject_IsTrue(object);
    *(bool *)flag = truth > 0;
    return truth >= 0;
}

/* Converts (token, name), or None, which leaves the callback as it is. */
static int to_collate_fn(PyObject *object, void *callback) {
    fl_callback *out = callback;
    unsigned long long token;
    if (object == Py_None)
        return 1;
    if (!PyArg_ParseTuple(object, "Ky", &token, &out->name))
        return 0;
    link_callback(out, token);
    out->per_batch = true;
    return 1;
}

/* `strings` has a column, a collator and its arguments for each collation. The caller frees the
 * result with PyMem_Free. */
static fl_collation *list_collations(fl_names strings, size_t *count) {
    *count = strings.count / 3;
    fl_collation *collations = PyMem_Calloc(*count + 1, sizeof *collations);
    for (size_t i = 0; collations && i < *count; i++)
        collations[i] = (fl_collation){strings.items[3 * i], strings.items[3 * i + 1],
                                       strings.items[3 * i + 2]};
    return collations;
}

static PyObject *open_loader(fl_dataset *dataset, fl_loader_options options,
                             const fl_front_options *front, fl_names collate,
                             PyObject *pinned_pool) {
    fl_collation *collations = list_collations(collate, &options.collate_count);
    if (!collations)
        return PyErr_NoMemory();
    options.collate = collations;
    PyObject *result = NULL;
    if (pinned_pool == Py_None || link_pinned_pool(pinned_pool, &options.allocator)) {
        fl_loader *loader;
        fl_error error;
        fl_status status;
        WITHOUT_GIL(status = fl_loader_create_for_front(dataset, &options, front, &loader, &error));
        result = status == FL_OK ? wrap_loader(loader) : raise_error(&error);
    }
    PyMem_Free(collations);
    return result;
}

static PyObject *create_loader(PyObject *module, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"dataset",       "batch_size",
                            "columns",       "shuffle",
                            "seed",          "drop_last",
                            "pad_last",      "shard",
                            "rank",          "world_size",
                            "threads",       "prefetch",
                            "memory_limit",  "replace_bad_rows",
                            "max_errors",    "max_error_share",
                            "monitor",       "pinned_pool",
                            "defer_scaling", "workers",
                            "collate",       "collate_fn",
                            "bucket_by",     "bucket_key",
                            "max_size",      NULL};
    fl_dataset *dataset;
    fl_loader_options options = FL_LOADER_OPTIONS;
    fl_front_options front = {.is_lock_taken = is_gil_taken};
    fl_names collate;
    fl_callback collate_fn = FL_CALLBACK_OPTIONS;
    PyObject *pinned_pool;
    int shuffle;
    unsigned long long seed;
    Py_ssize_t ignored_size;
    if (!PyArg_ParseTupleAndKeywords(
            arguments, keywords, "O&O&O&iKO&O&O&O&O&O&O&O&O&O&dO&OO&O&O&O&z#z#O&", names,
            to_dataset, &dataset, to_option, &options.batch_size, to_names, &options.columns,
            &shuffle, &seed, to_flag, &options.drop_last, to_flag, &options.pad_last, to_flag,
            &options.shard, to_option, &options.rank, to_option, &options.world_size, to_option,
            &options.threads, to_option, &options.prefetch, to_option, &options.memory_limit,
            to_flag, &options.replace_bad_rows, to_option, &options.max_errors,
            &options.max_error_share, to_monitor, &options.monitor, &pinned_pool, to_flag,
            &options.defer_scaling, to_workers, &front.workers, to_names, &collate, to_collate_fn,
            &collate_fn, &options.bucket_by, &ignored_size, &options.bucket_key, &ignored_size,
            to_option, &options.max_size))
        return NULL;
    options.shuffle = (fl_shuffle)shuffle;
    options.seed = seed;
    front.collate_fn = collate_fn.run ? &collate_fn : NULL;
    PyObject *loader = open_loader(dataset, options, &front, collate, pinned_pool);
    free_names(options.columns);
    free_names(collate);
    return loader;
}

static PyObject *check_collator(PyObject *module, PyObject *arguments) {
    const char *name, *json;
    if (!PyArg_ParseTuple(arguments, "ss", &name, &json))
        return NULL;
    fl_error error;
    return fl_collator_check(name, json, &error) == FL_OK ? Py_NewRef(Py_None)
                                                          : raise_error(&error);
}

static PyObject *parse_size(PyObject *module, PyObject *arguments) {
    const char *text;
    if (!PyArg_ParseTuple(arguments, "s", &text))
        return NULL;
    int64_t bytes;
    fl_error error;
    return fl_parse_size(text, &bytes, &error) == FL_OK ? PyLong_FromLongLong(bytes)
                                                        : raise_error(&error);
}

static PyObject *close_loader(PyObject *module, PyObject *handle) {
    fl_loader *loader;
    if (!to_loader(handle, (void *)&loader))
        return NULL;
    WITHOUT_GIL(fl_loader_close(loader));
    Py_RETURN_NONE;
}

/* Returns (rank, world_size, on_machine, origin). The caller passes the same four values if a
 * framework has reported them. */
static PyObject *detect_ranks(PyObject *module, PyObject *arguments) {
    fl_loader *loader;
    fl_ranks framework, ranks;
    const char *origin = NULL;
    if (!PyArg_ParseTuple(arguments, "O&|O&O&O&s", to_loader, &loader, to_option, &framework.rank,
                          to_option, &framework.world_size, to_option, &framework.on_machine,
                          &origin))
        return NULL;
    if (origin)
        snprintf(framework.origin, sizeof framework.origin, "%s", origin);
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status =
                    fl_loader_detect_ranks(loader, origin ? &framework : NULL, &ranks, &error));
    if (status != FL_OK)
        return raise_error(&error);
    return Py_BuildValue("LLLs", (long long)ranks.rank, (long long)ranks.world_size,
                         (long long)ranks.on_machine, ranks.origin);
}

static PyObject *split_rank(PyObject *module, PyObject *arguments) {
    fl_loader *loader;
    long long part, parts;
    if (!PyArg_ParseTuple(arguments, "O&LL", to_loader, &loader, &part, &parts))
        return NULL;
    fl_error error;
    return fl_loader_split_rank(loader, part, parts, &error) == FL_OK ? Py_NewRef(Py_None)
                                                                      : raise_error(&error);
}

/* Returns (steps, epoch, fingerprint). */
static PyObject *describe_loader(PyObject *module, PyObject *handle) {
    fl_loader *loader;
    if (!to_loader(handle, (void *)&loader))
        return NULL;
    return Py_BuildValue("LLK", (long long)fl_loader_batches(loader),
                         (long long)fl_loader_epoch(loader),
                         (unsigned long long)fl_loader_fingerprint(loader));
}

/* Returns a list with (field, bytes, has_rows) for each column of the batches. */
static PyObject *batch_layout(PyObject *module, PyObject *handle) {
    fl_loader *loader;
    if (!to_loader(handle, (void *)&loader))
        return NULL;
    PyObject *list = PyList_New(fl_loader_column_count(loader));
    for (int i = 0; list && i < fl_loader_column_count(loader); i++) {
        PyObject *item = Py_BuildValue("NLN", from_field(fl_loader_field(loader, i)),
                                       (long long)fl_loader_column_bytes(loader, i),
                                       PyBool_FromLong(fl_loader_column_has_rows(loader, i)));
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *set_epoch(PyObject *module, PyObject *arguments) {
    fl_loader *loader;
    long long epoch;
    if (!PyArg_ParseTuple(arguments, "O&L", to_loader, &loader, &epoch))
        return NULL;
    fl_error error;
    return fl_loader_set_epoch(loader, epoch, &error) == FL_OK ? Py_NewRef(Py_None)
                                                               : raise_error(&error);
}

static PyObject *stats(PyObject *module, PyObject *handle) {
    fl_loader *loader;
    if (!to_loader(handle, (void *)&loader))
        return NULL;
    char *json, *report;
    fl_error error;
    if (fl_loader_stats(loader, &json, &report, &error) != FL_OK)
        return raise_error(&error);
    return Py_BuildValue("NN", take_string(json), take_string(report));
}

static PyObject *next_warning(PyObject *module, PyObject *handle) {
    fl_loader *loader;
    if (!to_loader(handle, (void *)&loader))
        return NULL;
    fl_error warning;
    if (!fl_loader_next_warning(loader, &warning))
        Py_RETURN_NONE;
    return from_text(warning.message, strlen(warning.message));
}

static PyObject *next_row_warning(PyObject *module, PyObject *handle) {
    fl_iterator *iterator;
    if (!to_iterator(handle, (void *)&iterator))
        return NULL;
    fl_error warning;
    if (!fl_iterator_next_warning(iterator, &warning))
        Py_RETURN_NONE;
    return from_text(warning.message, strlen(warning.message));
}

static PyObject *iterate(PyObject *module, PyObject *handle) {
    fl_loader *loader;
    if (!to_loader(handle, (void *)&loader))
        return NULL;
    fl_iterator *iterator;
    fl_error error;
    return fl_loader_iterate(loader, &iterator, &error) == FL_OK ? wrap_iterator(iterator)
                                                                 : raise_error(&error);
}

static PyObject *scan(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset;
    long long first, count, batch_size;
    fl_monitor monitor;
    if (!PyArg_ParseTuple(arguments, "O&LLLO&", to_dataset, &dataset, &first, &count, &batch_size,
                          to_monitor, &monitor))
        return NULL;
    fl_iterator *iterator;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(
        status = fl_dataset_scan(dataset, first, count, batch_size, &monitor, &iterator, &error));
    return status == FL_OK ? wrap_iterator(iterator) : raise_error(&error);
}

static PyObject *scan_rows(PyObject *module, PyObject *arguments) {
    fl_dataset *dataset;
    Py_buffer rows;
    unsigned long long seed;
    fl_monitor monitor;
    if (!PyArg_ParseTuple(arguments, "O&y*KO&", to_dataset, &dataset, &rows, &seed, to_monitor,
                          &monitor))
        return NULL;
    int64_t count = rows.len / (Py_ssize_t)sizeof(int64_t);
    fl_iterator *iterator;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(
        status = fl_dataset_scan_rows(dataset, rows.buf, count, seed, &monitor, &iterator, &error));
    PyBuffer_Release(&rows);
    return status == FL_OK ? wrap_iterator(iterator) : raise_error(&error);
}

/* Waits briefly for the next batch, and appends its columns to a list if it is ready. Raises
 * StopIteration after the last batch. The columns are not simply returned, because a returned value
 * is lost if a signal handler raises just as the call ends. */
static PyObject *poll_batch(PyObject *module, PyObject *arguments) {
    fl_iterator *iterator;
    PyObject *list;
    if (!PyArg_ParseTuple(arguments, "O&O!", to_iterator, &iterator, &PyList_Type, &list))
        return NULL;
    fl_batch *batch = NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_iterator_next(iterator, WAIT_MS, &batch, &error));
    if (status == FL_PENDING)
        Py_RETURN_NONE;
    if (status == FL_END) {
        PyErr_SetNone(PyExc_StopIteration);
        return NULL;
    }
    if (status != FL_OK)
        return raise_error(&error);
    PyObject *columns = take_result(batch);
    fl_batch_release(batch);
    bool is_kept = columns && PyList_Append(list, columns) == 0;
    Py_XDECREF(columns);
    return is_kept ? Py_NewRef(Py_None) : NULL;
}

static PyObject *count_hand_over(PyObject *module, PyObject *handle) {
    fl_iterator *iterator;
    if (!to_iterator(handle, (void *)&iterator))
        return NULL;
    fl_iterator_count_hand_over(iterator);
    Py_RETURN_NONE;
}

/* Returns the arrays of a future batch, or no arrays if that batch is not ready. */
static PyObject *peek(PyObject *module, PyObject *arguments) {
    fl_iterator *iterator;
    int ahead;
    if (!PyArg_ParseTuple(arguments, "O&i", to_iterator, &iterator, &ahead))
        return NULL;
    fl_batch *batch = NULL;
    fl_error error;
    fl_status status;
    WITHOUT_GIL(status = fl_iterator_peek(iterator, ahead, &batch, &error));
    if (status != FL_OK)
        return status == FL_PENDING ? PyList_New(0) : raise_error(&error);
    PyObject *columns = from_batch(batch);
    fl_batch_release(batch);
    return columns;
}

/* Returns (axis, dtype, table), or None. */
static PyObject *scaling(PyObject *module, PyObject *arguments) {
    fl_loader *loader;
    const char *column;
    if (!PyArg_ParseTuple(arguments, "O&y", to_loader, &loader, &column))
        return NULL;
    int axis;
    fl_array table;
    if (!fl_loader_scaling(loader, column, &axis, &table))
        Py_RETURN_NONE;
    return Py_BuildValue("isN", axis, fl_dtype_name(table.dtype), from_array(&table));
}

PyMethodDef loader_methods[] = {
    {"create_loader", (PyCFunction)(void (*)(void))create_loader, METH_VARARGS | METH_KEYWORDS},
    {"check_collator", check_collator, METH_VARARGS},
    {"parse_size", parse_size, METH_VARARGS},
    {"close_loader", close_loader, METH_O},
    {"detect_ranks", detect_ranks, METH_VARARGS},
    {"split_rank", split_rank, METH_VARARGS},
    {"describe_loader", describe_loader, METH_O},
    {"set_epoch", set_epoch, METH_VARARGS},
    {"batch_layout", batch_layout, METH_O},
    {"stats", stats, METH_O},
    {"next_warning", next_warning, METH_O},
    {"next_row_warning", next_row_warning, METH_O},
    {"iterate", iterate, METH_O},
    {"scan", scan, METH_VARARGS},
    {"scan_rows", scan_rows, METH_VARARGS},
    {"count_hand_over", count_hand_over, METH_O},
    {"peek", peek, METH_VARARGS},
    {"scaling", scaling, METH_VARARGS},
    {"poll", poll_batch, METH_VARARGS},
    {0},
};
