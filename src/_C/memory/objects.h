/* Making and freeing, in the slab, the objects that every operator needs. CPython's and Cython's
 * general ways of doing so would cost more than the operator. Call with the GIL held.
 *
 * Note [Sparse counting]
 * CPython collects when allocations of tracked objects outnumber their deallocations by a few
 * hundred, and as survivors pile up it traverses the whole heap again and again. Nearly all nodes
 * survive until their graph is freed in one go, so those collections find nothing. Objects in the
 * slab are therefore tracked like anything else, but COUNTED_EVERY of them count as one, both when
 * they come and when they go: a token, which is an ordinary object, is made or freed for them.
 * Were more to count on leaving, they would cancel the count of everybody else's garbage, and no
 * collection would ever start.
 *
 * A program that has run backward through a graph will probably build another like it. So that
 * many objects, the allowance, do not count at all. Graphs that are garbage pile up beyond it. */
#ifndef PYAUTOGRAD_OBJECTS_H
#define PYAUTOGRAD_OBJECTS_H
#include "pyautograd/_C/memory/portability.h"
#include "pyautograd/_C/memory/slab.h"

#define PAG_COUNTED_EVERY 64
#define PAG_COLLECTOR_HEADER (2 * sizeof(void *))

/* PyObject_Init, for a block of the slab. The caller increfs a heap type. */
static inline PyObject *pag_init_object(void *memory, PyTypeObject *type) {
    PyObject *object = (PyObject *)memory;
    if (!PAG_USES_SLAB) return PyObject_Init(object, type);
    memset(object, 0, sizeof *object); /* or the count might pass for an immortal's */
    Py_SET_REFCNT(object, 1);
    Py_SET_TYPE(object, type);
    return object;
}

/* Take or give up several references to None at once. From 3.12 it is immortal. */
#if PY_VERSION_HEX >= 0x030C0000
#define pag_count_nones(count) ((void)(count))
#elif defined(Py_REF_DEBUG)
#define pag_count_nones(count) (_Py_RefTotal += (count), Py_None->ob_refcnt += (count))
#else
#define pag_count_nones(count) (Py_None->ob_refcnt += (count))
#endif

/* ---- Tracked objects ---- */

/* Whether this tracked type's instances can be in the slab. What precedes them is private to
 * CPython, but sys.getsizeof adds its size to that of an object. */
static inline int pag_fits_slab(PyTypeObject *type) {
#if PAG_USES_SLAB && PY_VERSION_HEX < 0x03100000
    PyObject *size = PyObject_CallFunction(PySys_GetObject("getsizeof"), "N", PyList_New(0));
    int known = size && PyLong_AsSize_t(size) == PAG_COLLECTOR_HEADER + sizeof(PyListObject);
    Py_XDECREF(size);
    PyErr_Clear();
    return known && type->tp_weaklistoffset >= 0 && type->tp_dictoffset >= 0;
#else
    return 0;
#endif
}

/* The tokens are cells, each holding the one before. Making one may run the collector. */
static int pag_add_token(void) {
    slab->uncounted -= PAG_COUNTED_EVERY;
    PyObject *token = PyCell_New(NULL);
    if (!token) return -1;
    PyObject_GC_UnTrack(token);
    ((PyCellObject *)token)->ob_ref = slab->tokens;
    slab->tokens = token;
    return 0;
}

static void pag_remove_token(void) {
    PyObject *token = slab->tokens;
    slab->uncounted += PAG_COUNTED_EVERY;
    slab->tokens = ((PyCellObject *)token)->ob_ref;
    ((PyCellObject *)token)->ob_ref = NULL;
    PyObject_GC_Track(token); /* as its deallocator expects */
    Py_DECREF(token);
}

/* Each node may come with its result and its gradient. Smaller graphs wear the allowance down. */
static inline void pag_expect_graph(Py_ssize_t nodes) {
    Py_ssize_t allowance = Py_MAX(3 * nodes, slab->allowance - slab->allowance / 8);
    slab->uncounted -= allowance - slab->allowance;
    slab->allowance = allowance;
}

/* The caller fills in the fields, and then starts the tracking. */
static inline PyObject *pag_allocate_tracked(PyTypeObject *type, size_t size) {
    if (++slab->uncounted >= PAG_COUNTED_EVERY && pag_add_token() < 0) return NULL;
    char *memory = (char *)slab_allocate(PAG_COLLECTOR_HEADER + size);
    if (!memory) return PyErr_NoMemory();
    memset(memory, 0, PAG_COLLECTOR_HEADER);
    return pag_init_object(memory + PAG_COLLECTOR_HEADER, type);
}

/* For an object that is no longer tracked. */
static inline void pag_free_tracked(void *object) {
    slab_free((char *)object - PAG_COLLECTOR_HEADER);
    if (--slab->uncounted <= -PAG_COUNTED_EVERY && slab->tokens) pag_remove_token();
}

static PyObject *pag_slab_alloc_slot(PyTypeObject *type, Py_ssize_t items) {
    PyObject *object = pag_allocate_tracked(type, type->tp_basicsize);
    if (!object) return NULL;
    memset(object + 1, 0, type->tp_basicsize - sizeof *object);
    PyObject_GC_Track(object);
    return object;
}

static void pag_slab_free_slot(void *object) {
    PyObject_GC_UnTrack(object);
    pag_free_tracked(object);
}

/* Call it before the static type `cls` has any instance. */
static inline void pag_keep_in_slab(PyObject *cls) {
    if (!pag_fits_slab(PAG_TYPE(cls))) return;
    PAG_TYPE(cls)->tp_alloc = pag_slab_alloc_slot;
    PAG_TYPE(cls)->tp_free = pag_slab_free_slot;
}

#define pag_is_in_slab(object) (Py_TYPE(object)->tp_free == pag_slab_free_slot)

/* A copy of `blank`, an instance of a static type whose only references are `nones` to None. */
static inline PyObject *pag_copy_blank(PyObject *blank, size_t size, int nones) {
    PyTypeObject *type = Py_TYPE(blank);
    int in_slab = pag_is_in_slab(blank);
    PyObject *object = in_slab ? pag_allocate_tracked(type, size) : type->tp_alloc(type, 0);
    if (!object) return NULL;
    memcpy(object + 1, blank + 1, size - sizeof *object);
    pag_count_nones(nones);
    if (in_slab) PyObject_GC_Track(object);
    return object;
}

static inline int pag_nones_in(PyObject *blank) {
    int count = 0;
    for (size_t i = 0; i < (Py_TYPE(blank)->tp_basicsize - sizeof *blank) / sizeof(void *); i++)
        count += ((PyObject **)(blank + 1))[i] == Py_None;
    return count;
}

/* The last step of a deallocator that has stopped the tracking. */
static inline void pag_free_object(PyObject *object) {
    if (pag_is_in_slab(object)) pag_free_tracked(object);
    else Py_TYPE(object)->tp_free(object);
}

/* Give up the reference in a field of a dead object. One to None is only tallied, for
 * pag_count_nones. See Note [Deferred frees]. */
static inline void pag_let_go(PyObject *object, int *nones) {
    if (object == Py_None) --*nones;
    else if (Py_REFCNT(object) == 1 && PyType_IS_GC(Py_TYPE(object))) pag_drop_last(object);
    else Py_DECREF(object);
}

/* A graph's nodes lie in the order of their making, and are visited the other way. */
#define pag_prefetch_earlier(object) PREFETCH((const char *)((uintptr_t)(object) - 1536))

#define pag_set_deallocator(cls, function) (PAG_TYPE(cls)->tp_dealloc = (destructor)(function))
#define pag_set_traverser(cls, function) (PAG_TYPE(cls)->tp_traverse = (traverseproc)(function))

static inline int pag_visit_tracked(PyObject **fields, int count, visitproc visit, void *arg) {
    for (int i = 0; i < count; i++)
        if (fields[i] && PyType_IS_GC(Py_TYPE(fields[i]))) Py_VISIT(fields[i]);
    return 0;
}
#endif
