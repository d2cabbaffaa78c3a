/* The module feedline._native wraps the C API call for call, using Python's stable ABI. Feedline's
 * objects reach Python as capsules. The GIL is released around any call that can wait, because the
 * engine's callback threads need it. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdio.h>
#include <string.h>

#include "feedline_front.h"

#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved_ = PyEval_SaveThread();                                               \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_);                                                              \
    } while (0)

extern PyMethodDef actor_methods[], process_methods[], array_methods[], pinned_pool_methods[],
    batch_methods[], callback_methods[], dataset_methods[], file_methods[], filesystem_methods[],
    kept_methods[], nested_methods[], list_methods[], loader_methods[], pass_methods[],
    pickle_methods[], preprocessor_methods[], staging_methods[], state_methods[], result_methods[],
    feeder_methods[], step_runner_methods[];

/* ---- convert.c. The to_* functions are converters for PyArg_ParseTuple's "O&". */

/* Raises the Python exception for an error, unless one is already set. Always returns NULL. */
PyObject *raise_error(const fl_error *error);
/* Runs Python's signal handlers, and returns true if one raised. Call it without the GIL. */
bool is_interrupted(void *unused);
/* Makes a str. Bytes that are not UTF-8 become surrogates, as they do in Python's file names. */
PyObject *from_text(const char *text, size_t size);
/* Makes a str, and releases `text` with fl_free. */
PyObject *take_string(char *text);
PyObject *from_names(fl_names names);
PyObject *from_shape(int ndim, const int64_t *shape);
/* Returns (name, dtype, shape). */
PyObject *from_field(fl_field field);

/* Converts to an int64_t. None becomes FL_AUTO. */
int to_option(PyObject *object, void *option);
/* Converts a tuple of bytes to fl_names, which borrow its strings. None gives NULL items. Call
 * free_names afterwards. */
int to_names(PyObject *object, void *names);
void free_names(fl_names names);

/* Each wrap_* function makes a capsule that owns the object, or releases the object on failure. */
PyObject *wrap_dataset(fl_dataset *dataset);
PyObject *wrap_step(fl_step *step);
PyObject *wrap_storage(fl_storage *storage);
PyObject *wrap_loader(fl_loader *loader);
PyObject *wrap_iterator(fl_iterator *iterator);
PyObject *wrap_preprocessor(fl_preprocessor *preprocessor);
PyObject *wrap_batch(fl_batch *batch);
PyObject *wrap_workers(fl_workers *workers);
PyObject *wrap_batch_server(fl_batch_server *batch_server);
PyObject *wrap_flat_map(fl_flat_map *flat_map);
PyObject *wrap_parcel(fl_parcel *parcel);
PyObject *wrap_feeder(fl_feeder *feeder);
PyObject *wrap_step_runner(fl_step_runner *step_runner);
int to_dataset(PyObject *object, void *dataset);
int to_step(PyObject *object, void *step);
/* For these two, None becomes NULL. */
int to_storage(PyObject *object, void *storage);
int to_workers(PyObject *object, void *workers);
int to_batch_server(PyObject *object, void *batch_server);
int to_loader(PyObject *object, void *loader);
int to_iterator(PyObject *object, void *iterator);
int to_preprocessor(PyObject *object, void *preprocessor);
int to_flat_map(PyObject *object, void *flat_map);
int to_parcel(PyObject *object, void *parcel);
int to_feeder(PyObject *object, void *feeder);
int to_step_runner(PyObject *object, void *step_runner);
int to_batch(PyObject *object, void *batch);
/* Converts each capsule in a tuple with one of the functions above. Returns an array of borrowed
 * pointers, which the caller frees with PyMem_Free, or NULL with an exception set. */
void *to_each(PyObject *handles, int (*convert)(PyObject *, void *));
/* Makes a capsule that does not own the batch. */
PyObject *lend_batch(fl_batch *batch);

PyObject *dataset_or_error(fl_status status, fl_dataset *dataset, const fl_error *error);

/* ---- monitor.c */

/* The fl_monitor borrows the object. */
int to_monitor(PyObject *object, void *monitor);

/* ---- batch.c */

int create_memory_type(void);
fl_dtype dtype_called(const char *name);
/* Describes a buffer that was obtained with PyBUF_STRIDES. The result borrows `strides`. */
fl_array view_buffer(const char *dtype, const Py_buffer *bytes, int64_t strides[FL_MAX_DIMS]);
/* Converts one value, or a whole column, to:
 *  - None, if it is missing;
 *  - a str, bytes, or a list of those;
 *  - (value,) for a nested value;
 *  - (memory, shape) for numbers, with bytes that mark the nulls as a third item if there are
 *    any. */
PyObject *from_array(const fl_array *array);
/* Returns a list with (name, dtype, values) for each column. If the column is one array, `values`
 * is (memory, shape). Otherwise it is a list of what from_array gives for each row. */
PyObject *from_batch(const fl_batch *batch);

/* ---- nested.c */

/* Makes lists, dicts and, for the entries of a map, tuples. */
PyObject *from_nested(const fl_array *value);

/* ---- callback.c */

/* Points a callback at the Python function that is registered under `token`. */
void link_callback(fl_callback *callback, uint64_t token);
/* Passes a call to a Python function like `threads.dispatch`, which may be NULL. It needs the GIL.
 */
fl_status dispatch_call(PyObject *dispatcher, uint64_t token, const fl_call *call, fl_error *error);
/* Turns what such a function returned into a status. `outcome` is NULL if it raised. */
fl_status read_outcome(PyObject *outcome, fl_error *error);
/* Gives a thread one Python thread state for its whole life. That is cheaper than a new state for
 * each call, and it makes threading.local work. */
void host_thread(void (*body)(void *), void *argument);
/* Once the interpreter is shutting down, no thread of ours may ask for the GIL. */
bool is_exiting(void);
/* Implements `is_lock_taken` in fl_front_options. */
bool is_gil_taken(void);
/* Calls a function with the GIL, from any thread. It does nothing once Python is shutting down, so
 * use it only for cleaning up. */
void call_with_gil(void (*function)(void *), void *argument);

/* ---- arrays.c */

/* Fills `out` from (token, ((name, dtype, array), ...)). Returns false with an exception set. */
bool link_arrays(PyObject *arguments, fl_arrays *out);

/* ---- filesystem.c */

/* Fills `out` from (token, name), and borrows the name. Returns false with an exception set. */
bool link_filesystem(PyObject *arguments, fl_filesystem *out);
/* Sends the schemes that the library has no store for to fsspec. */
void set_fallback_filesystem(void);

/* ---- results.c */

/* Returns a tuple of just the object that the batch carries, or else what from_batch gives. */
PyObject *take_result(fl_batch *batch);

/* ---- pinned_pool.c */

bool link_pinned_pool(PyObject *capsule, fl_allocator *out);
