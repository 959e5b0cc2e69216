/* The life cycle of an ndarray, which nearly every operator makes one of, and its buffer slot. */
#include <Python.h>
#include "pyautograd/_C/memory/cpython.h"

/* The fields of Handle in tensor.pxd, then that of ndarray. */
typedef struct {
    PyObject_HEAD
    PyObject *tensor;
    int is_scalar;
    PyObject *weak_references;
} HandleFields;

#define SPARE_HANDLES 128
static PyTypeObject *handle_type;
static HandleFields *spare_handles[SPARE_HANDLES];
static int spare_handle_count;

static inline PyObject *allocate_handle(PyObject *tensor, int is_scalar) {
    HandleFields *handle;
    if (spare_handle_count) {
        handle = spare_handles[--spare_handle_count];
        PyObject_Init((PyObject *)handle, handle_type);
    } else if (!(handle = PyObject_GC_New(HandleFields, handle_type))) {
        return NULL;
    }
    handle->tensor = Py_NewRef(tensor);
    handle->is_scalar = is_scalar;
    handle->weak_references = NULL;
    PyObject_GC_Track(handle);
    return (PyObject *)handle;
}

static void free_handle(PyObject *self) {
    HandleFields *handle = (HandleFields *)self;
    PyObject_GC_UnTrack(self);
    if (handle->weak_references) PyObject_ClearWeakRefs(self);
    Py_DECREF(handle->tensor);
    if (PAG_RECYCLE && spare_handle_count < SPARE_HANDLES) spare_handles[spare_handle_count++] = handle;
    else PyObject_GC_Del(self);
    Py_DECREF(handle_type); /* an instance of a heap type owns a reference to it */
}

static int traverse_handle(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((HandleFields *)self)->tensor);
    Py_VISIT(handle_type);
    return 0;
}

/* The buffer is that of a real ndarray over the same memory, which also releases it. */
static PyObject *(*export_handle)(PyObject *);

static int get_handle_buffer(PyObject *self, Py_buffer *view, int flags) {
    PyObject *exported = export_handle(self);
    view->obj = NULL;
    int status = exported ? PyObject_GetBuffer(exported, view, flags) : -1;
    Py_XDECREF(exported);
    return status;
}

static void install_handle_slots(PyObject *type, void *exporter, void *constructor) {
    static PyBufferProcs buffer = {get_handle_buffer, NULL};
    export_handle = (PyObject *(*)(PyObject *))exporter;
    handle_type = (PyTypeObject *)type;
    handle_type->tp_name = "pyautograd.numpy.ndarray";
    /* It needs no tp_clear, since clearing the tensor breaks any cycle. */
    pag_set_life_cycle(handle_type, free_handle, traverse_handle, NULL, 0,
                       offsetof(HandleFields, weak_references));
    handle_type->tp_as_buffer = &buffer;
    handle_type->tp_new = (newfunc)constructor;
}

/* Like one of NumPy's ufuncs, an instance that is a class attribute is not a method. */
static void never_bind(PyObject *type) {
    ((PyTypeObject *)type)->tp_flags &= ~Py_TPFLAGS_METHOD_DESCRIPTOR;
}
