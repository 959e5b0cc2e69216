/* What Cython has no syntax for: adjustments to the slots of an extension type. */
#ifndef PYAUTOGRAD_TYPESLOTS_H
#define PYAUTOGRAD_TYPESLOTS_H
#include <Python.h>

static PyObject *pag_refuse_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    return PyErr_Format(PyExc_TypeError, "%s objects are made by pyautograd only", type->tp_name);
}

static inline void pag_seal(PyObject *type) {
    ((PyTypeObject *)type)->tp_new = pag_refuse_new;
    ((PyTypeObject *)type)->tp_vectorcall = NULL; /* Cython's would bypass tp_new */
}

static inline PyObject *pag_instantiate(PyObject *type) {
    static PyObject *no_arguments;
    if (!no_arguments && !(no_arguments = PyTuple_New(0))) return NULL;
    return ((PyTypeObject *)type)->tp_new((PyTypeObject *)type, no_arguments, NULL);
}

static inline void pag_allow_attributes(PyObject *type) {
    ((PyTypeObject *)type)->tp_flags &= ~Py_TPFLAGS_IMMUTABLETYPE;
}

static inline void pag_act_as_function(PyObject *type, PyObject *instance, void *call_field) {
    PyTypeObject *slots = (PyTypeObject *)type;
    slots->tp_vectorcall_offset = (char *)call_field - (char *)instance;
    slots->tp_call = PyVectorcall_Call;
    slots->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR;
}

#define pag_dict_field(o) ((PyObject **)((char *)(o) + Py_TYPE(o)->tp_dictoffset))
#define pag_weak_list(o) (*(PyObject **)((char *)(o) + Py_TYPE(o)->tp_weaklistoffset))

#ifdef PYAUTOGRAD_SANITIZE
#define PAG_RECYCLE 0 /* recycled memory would hide a use after free */
#else
#define PAG_RECYCLE 1
#endif
#endif
