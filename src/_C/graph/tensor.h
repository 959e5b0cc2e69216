/* The life cycle of a Tensor. It is written by hand because nearly every operator makes one and
 * drops one, and because Cython cannot allocate an instance's __dict__ on first use. */
#include "pyautograd/_C/memory/objects.h"

/* The first fields of Tensor in tensor.pxd. References are None when unset, never NULL. */
enum { ARRAY_FIELD, INNER_FIELD, LEVEL_FIELD, NODE_FIELD, BASE_FIELD, EXTRAS_FIELD, REFERENCES };
typedef struct {
    PyObject_HEAD
    PyObject *references[REFERENCES], *attributes, *weak_references;
    int output_nr;
    unsigned int epoch, flags;
    int in_slab;
} TensorFields;

static PyTypeObject *slab_tensor_type; /* Tensor itself, if it fits the slab */

static inline PyObject *allocate_tensor(PyTypeObject *type, PyObject *array) {
    int in_slab = type == slab_tensor_type;
    PyObject *self = in_slab ? pag_allocate_tracked(type, sizeof(TensorFields)) : type->tp_alloc(type, 0);
    if (!self) return NULL;
    TensorFields *tensor = (TensorFields *)self;
    tensor->references[ARRAY_FIELD] = Py_NewRef(array);
    UNROLL(8) for (int i = INNER_FIELD; i < REFERENCES; i++) tensor->references[i] = Py_None;
    pag_count_nones(REFERENCES - INNER_FIELD);
    tensor->attributes = tensor->weak_references = NULL;
    tensor->output_nr = tensor->epoch = tensor->flags = 0;
    if ((tensor->in_slab = in_slab)) {
        Py_INCREF(type); /* an instance of a heap type owns a reference to it */
        PyObject_GC_Track(self);
    }
    return self;
}

static void free_tensor(PyObject *self) {
    TensorFields *tensor = (TensorFields *)self;
    PyTypeObject *type = Py_TYPE(self);
    int nones = 0;
    PyObject_GC_UnTrack(self);
    if (tensor->weak_references) PyObject_ClearWeakRefs(self);
    UNROLL(8) for (int i = INNER_FIELD; i < REFERENCES; i++) pag_let_go(tensor->references[i], &nones);
    if (tensor->attributes) pag_let_go(tensor->attributes, &nones);
    Py_DECREF(tensor->references[ARRAY_FIELD]);
    pag_count_nones(nones);
    if (tensor->in_slab) pag_free_tracked(self);
    else type->tp_free(self);
    Py_DECREF(type);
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
    TensorFields *tensor = (TensorFields *)self;
    pag_drop_references(tensor->references + NODE_FIELD, REFERENCES - NODE_FIELD);
    pag_replace(&tensor->attributes, NULL);
    tensor->output_nr = 0;
    return 0;
}

static void install_life_cycle(PyObject *type) {
    pag_set_public_name(type, "pyautograd.Tensor"); /* as error messages show it */
    pag_set_life_cycle(PAG_TYPE(type), free_tensor, traverse_tensor, clear_tensor,
                       offsetof(TensorFields, attributes), offsetof(TensorFields, weak_references));
    if (pag_fits_slab(PAG_TYPE(type))) slab_tensor_type = PAG_TYPE(type);
}
