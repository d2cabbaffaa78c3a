/* Blocks of memory that Python has set aside for batches, so that the engine's threads can take one
 * without the GIL. Each block is used once and then goes back to its owner in Python, which knows
 * when a copy from the block has ended. */
#include "native.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct block {
    struct block *next;
    PyObject *owner;
    uintptr_t address;
    size_t size;
    enum { FREE, TAKEN, SPENT } state;
} block;

typedef struct pinned_pool {
    atomic_int holders; /* Python holds the pool, and so does the loader. */
    size_t least_size;  /* Smaller requests are refused, so that they cannot use up the blocks. */
    /* Guards the blocks' states. It also guards the list, which only Python changes. */
    pthread_mutex_t lock;
    block *blocks;
} pinned_pool;

static void *take_block(void *context, size_t size) {
    pinned_pool *self = context;
    if (size < self->least_size)
        return NULL;
    block *best = NULL;
    pthread_mutex_lock(&self->lock);
    for (block *next = self->blocks; next; next = next->next)
        if (next->state == FREE && next->size >= size && (!best || next->size < best->size))
            best = next;
    if (best)
        best->state = TAKEN;
    pthread_mutex_unlock(&self->lock);
    return best ? (void *)best->address : NULL; // NOLINT(performance-no-int-to-ptr)
}

static void spend_block(void *context, void *data, size_t size) {
    pinned_pool *self = context;
    pthread_mutex_lock(&self->lock);
    for (block *next = self->blocks; next; next = next->next)
        if (next->address == (uintptr_t)data)
            next->state = SPENT;
    pthread_mutex_unlock(&self->lock);
}

/* Dropping an owner can run any code, so that is done outside the lock. */
static void sweep(pinned_pool *self, bool free_too) {
    block *swept = NULL;
    pthread_mutex_lock(&self->lock);
    for (block **link = &self->blocks, *next; (next = *link);) {
        if (next->state == TAKEN || (next->state == FREE && !free_too)) {
            link = &next->next;
            continue;
        }
        *link = next->next;
        next->next = swept;
        swept = next;
    }
    pthread_mutex_unlock(&self->lock);
    for (block *next; swept; swept = next) {
        next = swept->next;
        Py_DECREF(swept->owner);
        free(swept);
    }
}

static void destroy_pinned_pool(void *context) {
    pinned_pool *self = context;
    sweep(self, true);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static void drop_pinned_pool(void *context) {
    if (atomic_fetch_sub(&((pinned_pool *)context)->holders, 1) == 1)
        call_with_gil(destroy_pinned_pool, context);
}

static pinned_pool *pinned_pool_of(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, "feedline.pinned_pool");
}

static void drop_capsule(PyObject *capsule) { drop_pinned_pool(pinned_pool_of(capsule)); }

static PyObject *create_pinned_pool(PyObject *module, PyObject *arguments) {
    unsigned long long least_size;
    if (!PyArg_ParseTuple(arguments, "K", &least_size))
        return NULL;
    pinned_pool *self = calloc(1, sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    self->holders = 1;
    self->least_size = least_size;
    pthread_mutex_init(&self->lock, NULL);
    PyObject *capsule = PyCapsule_New(self, "feedline.pinned_pool", drop_capsule);
    if (!capsule)
        destroy_pinned_pool(self);
    return capsule;
}

bool link_pinned_pool(PyObject *capsule, fl_allocator *out) {
    pinned_pool *self = pinned_pool_of(capsule);
    if (!self)
        return false;
    atomic_fetch_add(&self->holders, 1);
    *out = (fl_allocator){.context = self,
                          .allocate = take_block,
                          .release = spend_block,
                          .destroy = drop_pinned_pool};
    return true;
}

static PyObject *add_block(PyObject *module, PyObject *arguments) {
    PyObject *capsule, *owner;
    unsigned long long address, size;
    pinned_pool *self = PyArg_ParseTuple(arguments, "OOKK", &capsule, &owner, &address, &size)
                            ? pinned_pool_of(capsule)
                            : NULL;
    block *added = self ? malloc(sizeof *added) : NULL;
    if (!added)
        return self ? PyErr_NoMemory() : NULL;
    pthread_mutex_lock(&self->lock);
    *added = (block){self->blocks, Py_NewRef(owner), address, size, FREE};
    self->blocks = added;
    pthread_mutex_unlock(&self->lock);
    Py_RETURN_NONE;
}

/* Gives the spent blocks back to their owners and, if asked, the free blocks too. Returns the
 * owners of the remaining blocks, by address. */
static PyObject *sweep_pinned_pool(PyObject *module, PyObject *arguments) {
    PyObject *capsule;
    int free_too;
    pinned_pool *self =
        PyArg_ParseTuple(arguments, "Op", &capsule, &free_too) ? pinned_pool_of(capsule) : NULL;
    if (!self)
        return NULL;
    sweep(self, free_too);
    PyObject *owners = PyDict_New();
    for (const block *next = self->blocks; owners && next; next = next->next) {
        PyObject *address = PyLong_FromUnsignedLongLong(next->address);
        if (!address || PyDict_SetItem(owners, address, next->owner) < 0)
            Py_CLEAR(owners);
        Py_XDECREF(address);
    }
    return owners;
}

PyMethodDef pinned_pool_methods[] = {
    {"create_pinned_pool", create_pinned_pool, METH_VARARGS},
    {"add_block", add_block, METH_VARARGS},
    {"sweep_pinned_pool", sweep_pinned_pool, METH_VARARGS},
    {0},
};
