/* Less work for the cycle collector while a graph grows.
 *
 * CPython collects after every few hundred allocations of tracked objects, and as the survivors
 * pile up it traverses the whole heap again and again. Nearly all nodes survive until their graph
 * is freed in one go, so those collections find nothing. The types below are tracked like any
 * other, but only one allocation in COUNTED_EVERY brings the next collection nearer. */
#include <Python.h>
#include <string.h>

#define COUNTED_EVERY 64

#if PY_VERSION_HEX < 0x030F0000 && !defined(Py_GIL_DISABLED) && !defined(PYPY_VERSION)
#define COLLECTOR_HEADER (2 * sizeof(void *))

static PyObject *allocate_uncounted(PyTypeObject *type, Py_ssize_t items) {
    static unsigned int allocations;
    if (++allocations % COUNTED_EVERY == 0 || type->tp_flags & Py_TPFLAGS_HEAPTYPE)
        return PyType_GenericAlloc(type, items);
    char *memory = (char *)PyObject_Malloc(COLLECTOR_HEADER + type->tp_basicsize);
    if (!memory) return PyErr_NoMemory();
    memset(memory, 0, COLLECTOR_HEADER + type->tp_basicsize);
    PyObject *object = PyObject_Init((PyObject *)(memory + COLLECTOR_HEADER), type);
    PyObject_GC_Track(object);
    return object;
}
#else
#define allocate_uncounted PyType_GenericAlloc
#endif

static inline void spare_the_collector(PyObject *cls, void *traverse) {
    ((PyTypeObject *)cls)->tp_alloc = allocate_uncounted;
    if (traverse) ((PyTypeObject *)cls)->tp_traverse = (traverseproc)traverse;
}

static inline int visit_tracked(PyObject **fields, int count, visitproc visit, void *arg) {
    for (int i = 0; i < count; i++)
        if (fields[i] && PyType_IS_GC(Py_TYPE(fields[i]))) Py_VISIT(fields[i]);
    return 0;
}
