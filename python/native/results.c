/* What a collate_fn returns in this process, which a batch carries to the trainer.
 *
 * The engine may drop a batch on any thread and under its own lock, where it cannot wait for the
 * GIL. So a dropped result joins a list, and a thread that has the GIL releases it later. */
#include "native.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct result {
    PyObject *value; /* NULL once the trainer has it. */
    struct result *next;
} result;

static _Atomic(result *) dropped;

static int release_dropped(void *unused) {
    for (result *each = atomic_exchange(&dropped, NULL), *next; each; each = next) {
        next = each->next;
        Py_DECREF(each->value);
        free(each);
    }
    return 0;
}

static void drop_result(void *object) {
    result *self = object;
    if (!self->value) {
        free(self);
        return;
    }
    result *first = atomic_load(&dropped);
    do
        self->next = first;
    while (!atomic_compare_exchange_weak(&dropped, &first, self));
    /* Only the main thread runs pending calls, so take_result releases the list too. */
    if (!first && !is_exiting())
        Py_AddPendingCall(release_dropped, NULL);
}

PyObject *take_result(fl_batch *batch) {
    release_dropped(NULL);
    result *self = fl_batch_object(batch);
    if (!self)
        return from_batch(batch);
    PyObject *alone = PyTuple_Pack(1, self->value);
    Py_CLEAR(self->value);
    return alone;
}

/* Returns False if the batch's values go to another process, which a Python object cannot. */
static PyObject *keep_result(PyObject *module, PyObject *arguments) {
    fl_batch *batch;
    PyObject *value;
    if (!PyArg_ParseTuple(arguments, "O&O", to_batch, &batch, &value))
        return NULL;
    result *self = malloc(sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    if (!fl_batch_keep_object(batch, self, drop_result)) {
        free(self);
        Py_RETURN_FALSE;
    }
    *self = (result){.value = Py_NewRef(value)};
    Py_RETURN_TRUE;
}

PyMethodDef result_methods[] = {
    {"keep_result", keep_result, METH_VARARGS},
    {0},
};
