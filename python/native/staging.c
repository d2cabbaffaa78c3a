/* Copies many arrays into one block, so that they can reach a GPU in one transfer. The arrays are
 * given as a list of (memory, shape), as from_array makes them. */
#include "native.h"

enum {
    /* Each array starts at a multiple of this. The kernels that torch compiles rely on it. */
    ARRAY_ALIGNMENT = 16,
    /* Other Python threads may run during a copy of at least this many bytes. A shorter copy ends
     * sooner than the GIL would come back. */
    LONG_COPY = 16 << 20,
};

typedef struct span {
    const void *data;
    size_t size;
} span;

static size_t padded(size_t size) {
    return (size + ARRAY_ALIGNMENT - 1) / ARRAY_ALIGNMENT * ARRAY_ALIGNMENT;
}

/* Sets `*total` to the padded size of all the arrays. If `spans` is not NULL, it receives each
 * array's bytes, which last as long as the list holds the array. */
static bool measure(PyObject *arrays, span *spans, size_t *total) {
    Py_ssize_t count = PyList_Size(arrays);
    *total = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *memory = PyTuple_GetItem(PyList_GetItem(arrays, i), 0);
        Py_buffer view;
        if (!memory || PyObject_GetBuffer(memory, &view, PyBUF_SIMPLE) != 0)
            return false;
        if (spans)
            spans[i] = (span){view.buf, (size_t)view.len};
        *total += padded((size_t)view.len);
        PyBuffer_Release(&view);
    }
    return count >= 0;
}

/* Returns how many bytes stage_arrays needs for the arrays. */
static PyObject *staged_size(PyObject *module, PyObject *arrays) {
    size_t total;
    return measure(arrays, NULL, &total) ? PyLong_FromSize_t(total) : NULL;
}

static void copy_spans(char *block, const span *spans, Py_ssize_t count) {
    for (const span *next = spans; next < spans + count; next++) {
        if (next->size == 0)
            continue;
        memcpy(block, next->data, next->size);
        memset(block + next->size, 0, padded(next->size) - next->size);
        block += padded(next->size);
    }
}

static PyObject *list_lengths(const span *spans, Py_ssize_t count, size_t item_size) {
    PyObject *lengths = PyList_New(count);
    for (Py_ssize_t i = 0; lengths && i < count; i++) {
        PyObject *length = PyLong_FromSize_t(padded(spans[i].size) / item_size);
        if (!length || PyList_SetItem(lengths, i, length) < 0)
            Py_CLEAR(lengths);
    }
    return lengths;
}

/* Copies the arrays one after another to a block of `staged_size` bytes. Returns how many items
 * each array takes there, with its padding. */
static PyObject *stage_arrays(PyObject *module, PyObject *arguments) {
    PyObject *arrays;
    unsigned long long address, item_size;
    if (!PyArg_ParseTuple(arguments, "O!KK", &PyList_Type, &arrays, &address, &item_size))
        return NULL;
    char *block = (char *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
    Py_ssize_t count = PyList_Size(arrays);
    span *spans = PyMem_Calloc((size_t)count, sizeof *spans);
    if (!spans)
        return PyErr_NoMemory();
    size_t total;
    PyObject *lengths =
        measure(arrays, spans, &total) ? list_lengths(spans, count, item_size) : NULL;
    if (lengths && total >= LONG_COPY)
        WITHOUT_GIL(copy_spans(block, spans, count));
    else if (lengths)
        copy_spans(block, spans, count);
    PyMem_Free(spans);
    return lengths;
}

PyMethodDef staging_methods[] = {
    {"staged_size", staged_size, METH_O},
    {"stage_arrays", stage_arrays, METH_VARARGS},
    {0},
};
