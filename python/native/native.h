/* feedline._native: the C API, call for call, on the stable ABI. Objects cross as capsules. The GIL
 * is released around whatever can wait, because the engine's callback threads need it. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdio.h>
#include <string.h>

#include "feedline.h"

#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved_ = PyEval_SaveThread();                                               \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_);                                                              \
    } while (0)

extern PyMethodDef array_methods[], pinned_pool_methods[], batch_methods[], callback_methods[],
    dataset_methods[], file_methods[], loader_methods[], pickle_methods[], preprocessor_methods[],
    state_methods[];

/* ---- convert.c. The to_* functions are converters for PyArg_ParseTuple's "O&". */

/* Always returns NULL. */
PyObject *raise_error(const fl_error *error);
/* For code that has released the GIL: true if a signal handler has raised. */
bool is_interrupted(void *unused);
/* Any bytes survive the trip, as in file names. */
PyObject *from_text(const char *text, size_t size);
/* Frees the text. */
PyObject *take_string(char *text);
PyObject *from_names(fl_names names);
PyObject *from_shape(int ndim, const int64_t *shape);
/* Returns (name, dtype, shape). */
PyObject *from_field(fl_field field);

/* An int64_t; None is FL_AUTO. */
int to_option(PyObject *object, void *option);
/* The strings are borrowed from a tuple of bytes; None gives NULL items. */
int to_names(PyObject *object, void *names);
void free_names(fl_names names);

/* Each takes the object, on failure too. */
PyObject *wrap_dataset(fl_dataset *dataset);
PyObject *wrap_step(fl_step *step);
PyObject *wrap_storage(fl_storage *storage);
PyObject *wrap_loader(fl_loader *loader);
PyObject *wrap_iterator(fl_iterator *iterator);
PyObject *wrap_preprocessor(fl_preprocessor *preprocessor);
PyObject *wrap_batch(fl_batch *batch);
int to_dataset(PyObject *object, void *dataset);
int to_step(PyObject *object, void *step);
/* None is NULL. */
int to_storage(PyObject *object, void *storage);
int to_loader(PyObject *object, void *loader);
int to_iterator(PyObject *object, void *iterator);
int to_preprocessor(PyObject *object, void *preprocessor);
int to_batch(PyObject *object, void *batch);
/* An array for PyMem_Free, of what one of those borrows from each item of a tuple; or NULL. */
void *to_each(PyObject *handles, int (*convert)(PyObject *, void *));
/* The capsule does not own the batch. */
PyObject *lend_batch(fl_batch *batch);

PyObject *dataset_or_error(fl_status status, fl_dataset *dataset, const fl_error *error);

/* ---- monitor.c */

/* The fl_monitor borrows the object. */
int to_monitor(PyObject *object, void *monitor);

/* ---- batch.c */

int create_memory_type(void);
fl_dtype dtype_called(const char *name);
/* For numbers: (memory, shape). */
PyObject *from_array(const fl_array *array);
/* A list of (name, dtype, values), where values are (memory, shape), or a list with a value for
 * each row: None, str, bytes, a list of those, or (memory, shape) with bytes that mark nulls if
 * any. */
PyObject *from_batch(const fl_batch *batch);

/* ---- callback.c */

/* Points a callback at the Python function that is registered under `token`. */
void link_callback(fl_callback *callback, uint64_t token);
/* From any thread. Once Python is shutting down it does nothing, so it suits only clean-ups. */
void call_with_gil(void (*function)(void *), void *argument);

/* ---- arrays.c */

/* From (token, ((name, dtype, array), ...)). False with an exception. */
bool link_arrays(PyObject *arguments, fl_arrays *out);

/* ---- pinned_pool.c */

bool link_pinned_pool(PyObject *capsule, fl_allocator *out);
