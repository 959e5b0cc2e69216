/* The life cycle of a Tensor. It is written by hand because nearly every operator makes one and
 * drops one, and because Cython cannot allocate an instance's __dict__ on first use. */
#include <Python.h>
#include "pyautograd/_C/memory/cpython.h"

/* The first fields of Tensor in tensor.pxd. References are None when unset, never NULL. */
enum { ARRAY_FIELD, INNER_FIELD, LEVEL_FIELD, NODE_FIELD, BASE_FIELD, EXTRAS_FIELD, REFERENCES };
typedef struct {
    PyObject_HEAD
    PyObject *references[REFERENCES], *attributes, *weak_references;
    int output_nr;
    unsigned int epoch, flags;
} TensorFields;

#define SPARE_TENSORS 128
static PyTypeObject *tensor_type;
static TensorFields *spare_tensors[SPARE_TENSORS];
static int spare_count;

static inline PyObject *allocate_tensor(PyTypeObject *type, PyObject *array) {
    TensorFields *tensor;
    int recycled = spare_count && type == tensor_type;
    if (recycled) {
        tensor = spare_tensors[--spare_count];
        PyObject_Init((PyObject *)tensor, type);
        tensor->output_nr = tensor->epoch = tensor->flags = 0;
    } else {
        if (!(tensor = (TensorFields *)type->tp_alloc(type, 0))) return NULL;
        for (int i = INNER_FIELD; i < REFERENCES; i++) tensor->references[i] = Py_NewRef(Py_None);
    }
    tensor->references[ARRAY_FIELD] = Py_NewRef(array);
    if (recycled) PyObject_GC_Track(tensor);
    return (PyObject *)tensor;
}

static inline void reset_references(TensorFields *tensor, int first) {
    pag_drop_references(tensor->references + first, REFERENCES - first);
    pag_replace(&tensor->attributes, NULL);
}

static void free_tensor(PyObject *self) {
    TensorFields *tensor = (TensorFields *)self;
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    if (tensor->weak_references) PyObject_ClearWeakRefs(self);
    reset_references(tensor, INNER_FIELD);
    Py_CLEAR(tensor->references[ARRAY_FIELD]);
    if (PAG_RECYCLE && type == tensor_type && spare_count < SPARE_TENSORS) {
        spare_tensors[spare_count++] = tensor; /* it keeps its references to None */
    } else {
        for (int i = INNER_FIELD; i < REFERENCES; i++) Py_DECREF(Py_None);
        type->tp_free(self);
    }
    Py_DECREF(type); /* an instance of a heap type owns a reference to it */
}

static int traverse_tensor(PyObject *self, visitproc visit, void *arg) {
    TensorFields *tensor = (TensorFields *)self;
    for (int i = INNER_FIELD; i < REFERENCES; i++)
        if (tensor->references[i] != Py_None) Py_VISIT(tensor->references[i]);
    Py_VISIT(tensor->attributes);
    Py_VISIT(Py_TYPE(self));
    return 0;
}

/* The array, the inner tensor and the level close no cycle, so a cleared tensor keeps its values. */
static int clear_tensor(PyObject *self) {
    reset_references((TensorFields *)self, NODE_FIELD);
    ((TensorFields *)self)->output_nr = 0;
    return 0;
}

static void install_life_cycle(PyObject *type) {
    tensor_type = (PyTypeObject *)type;
    pag_set_public_name(type, "pyautograd.Tensor"); /* as error messages show it */
    pag_set_life_cycle(tensor_type, free_tensor, traverse_tensor, clear_tensor,
                       offsetof(TensorFields, attributes), offsetof(TensorFields, weak_references));
}
