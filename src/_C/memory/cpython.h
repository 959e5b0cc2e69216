/* This file, objects.h and the headers in api/ rely on how CPython lays out types and objects.
 * Porting to a new CPython starts here. Call all of it with the GIL held. */
#ifndef PYAUTOGRAD_CPYTHON_H
#define PYAUTOGRAD_CPYTHON_H
#include <Python.h>
#include <stddef.h>
#include <string.h>

#ifdef PYAUTOGRAD_SANITIZE
#define PAG_RECYCLE 0 /* recycled memory would hide a use after free */
#else
#define PAG_RECYCLE 1
#endif

#define PAG_TYPE(cls) ((PyTypeObject *)(cls))

/* ---- Slots ---- */

static PyObject *pag_refuse_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    return PyErr_Format(PyExc_TypeError, "%s objects are made by pyautograd only", type->tp_name);
}

static inline void pag_set_constructor(PyObject *cls, void *function) {
    PAG_TYPE(cls)->tp_new = (newfunc)function;
    PAG_TYPE(cls)->tp_vectorcall = NULL; /* Cython's would bypass tp_new */
}

#define pag_seal(cls) pag_set_constructor(cls, (void *)pag_refuse_new)

static inline PyObject *pag_instantiate(PyObject *cls) {
    static PyObject *no_arguments;
    if (!no_arguments && !(no_arguments = PyTuple_New(0))) return NULL;
    return PAG_TYPE(cls)->tp_new(PAG_TYPE(cls), no_arguments, NULL);
}

/* Only a heap type may stay mutable: assigning `__name__` writes past the end of a static one. */
static inline void pag_allow_attributes(PyObject *cls) {
    PAG_TYPE(cls)->tp_flags &= ~Py_TPFLAGS_IMMUTABLETYPE;
}

static inline void pag_freeze_if_static(PyObject *cls) {
    if (!PyType_HasFeature(PAG_TYPE(cls), Py_TPFLAGS_HEAPTYPE))
        PAG_TYPE(cls)->tp_flags |= Py_TPFLAGS_IMMUTABLETYPE;
}

/* Sets the `__module__` and `__name__` of a static type. `name` must outlive it. */
#define pag_set_public_name(cls, name) (PAG_TYPE(cls)->tp_name = (name))

static inline void pag_act_as_function(PyObject *cls, PyObject *instance, void *call_field) {
    PAG_TYPE(cls)->tp_vectorcall_offset = (char *)call_field - (char *)instance;
    PAG_TYPE(cls)->tp_call = PyVectorcall_Call;
    PAG_TYPE(cls)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR;
}

static inline void pag_set_life_cycle(PyTypeObject *type, destructor dealloc, traverseproc traverse,
                                      inquiry clear, size_t dict_offset, size_t weak_list_offset) {
    type->tp_dealloc = dealloc;
    type->tp_traverse = traverse;
    type->tp_clear = clear;
    type->tp_dictoffset = dict_offset;
    type->tp_weaklistoffset = weak_list_offset;
}

/* Returns the tp_clear that it replaces. */
static inline void *pag_replace_clear(PyObject *cls, void *clear) {
    void *replaced = (void *)PAG_TYPE(cls)->tp_clear;
    PAG_TYPE(cls)->tp_clear = (inquiry)clear;
    return replaced;
}

/* A method, property or slot of another class as a member of `cls`; None for anything else. */
static inline PyObject *pag_rebuilt_for(PyObject *member, PyObject *cls) {
    PyTypeObject *type = PAG_TYPE(cls);
    if (Py_IS_TYPE(member, &PyMethodDescr_Type))
        return PyDescr_NewMethod(type, ((PyMethodDescrObject *)member)->d_method);
    if (Py_IS_TYPE(member, &PyGetSetDescr_Type))
        return PyDescr_NewGetSet(type, ((PyGetSetDescrObject *)member)->d_getset);
    if (!Py_IS_TYPE(member, &PyWrapperDescr_Type)) Py_RETURN_NONE;
    if (!type->tp_as_number) { /* a static type has only the tables that it was compiled with */
        type->tp_as_number = (PyNumberMethods *)calloc(1, sizeof(PyNumberMethods));
        type->tp_as_mapping = (PyMappingMethods *)calloc(1, sizeof(PyMappingMethods));
        type->tp_as_sequence = (PySequenceMethods *)calloc(1, sizeof(PySequenceMethods));
    }
    PyWrapperDescrObject *slot = (PyWrapperDescrObject *)member;
    return PyDescr_NewWrapper(type, slot->d_base, slot->d_wrapped);
}

/* Setting a binary operator's methods leaves a slot that looks them up on every call. */
_Static_assert(sizeof(PyNumberMethods) % sizeof(void *) == 0, "number slots are all pointers");
static inline void pag_copy_number_slots(PyObject *donor, PyObject *cls) {
    void **from = (void **)PAG_TYPE(donor)->tp_as_number, **to = (void **)PAG_TYPE(cls)->tp_as_number;
    for (size_t i = 0; from && i < sizeof(PyNumberMethods) / sizeof(void *); i++)
        if (from[i]) to[i] = from[i];
}

#define pag_class_dict(cls) Py_NewRef(PAG_TYPE(cls)->tp_dict)
#define pag_class_member(cls, name) _PyType_Lookup(PAG_TYPE(cls), name)
#define pag_instance_size(cls) (PAG_TYPE(cls)->tp_basicsize)
#define pag_bind_static(member, cls) Py_TYPE(member)->tp_descr_get(member, Py_None, cls)
#define pag_weak_list(o) (*(PyObject **)((char *)(o) + Py_TYPE(o)->tp_weaklistoffset))

/* Turn an instance of a static type into one of a heap subclass that adds no fields. */
static inline void pag_adopt_subclass(PyObject *instance, PyObject *cls) {
    PAG_TYPE(cls)->tp_free = Py_TYPE(instance)->tp_free; /* it must undo the same tp_alloc */
    Py_SET_TYPE(instance, PAG_TYPE(Py_NewRef(cls)));
}

/* ---- Reference counts ----
 *
 * Note [Deferred frees]
 * Freeing the head of a chain frees the next link from inside its deallocator, and so on down.
 * CPython's trashcan bounds that recursion, but in 3.13 only at 10,000 levels, which overflows a
 * small stack. So tensors, nodes and saved variables let go of each other through pag_replace,
 * which past DEEPEST_FREE levels leaves the reference for the outermost call to drop. */

#define PAG_DEEPEST_FREE 40

typedef struct {
    int depth;
    size_t count, capacity;
    PyObject **deferred;
} PagFrees;

static void pag_drop_last(PyObject *object) {
    static _Thread_local PagFrees of_thread; /* a finaliser can let another thread run */
    PagFrees *frees = &of_thread;
    if (frees->depth >= PAG_DEEPEST_FREE) {
        if (frees->count == frees->capacity) {
            size_t capacity = 2 * frees->capacity + 16;
            void *grown = PyMem_Realloc(frees->deferred, capacity * sizeof(PyObject *));
            if (grown) frees->deferred = (PyObject **)grown, frees->capacity = capacity;
        }
        if (frees->count < frees->capacity) {
            frees->deferred[frees->count++] = object;
            return;
        }
    }
    frees->depth++;
    Py_DECREF(object);
    if (frees->depth == 1 && frees->deferred) {
        while (frees->count) {
            object = frees->deferred[--frees->count];
            Py_DECREF(object);
        }
        PyMem_Free(frees->deferred);
        frees->deferred = NULL, frees->capacity = 0;
    }
    frees->depth--;
}

/* Replace the reference in `field` by `replacement`, which may be NULL. */
static inline void pag_replace(PyObject **field, PyObject *replacement) {
    PyObject *object = *field;
    if (object == replacement) return;
    *field = Py_XNewRef(replacement);
    if (object && Py_REFCNT(object) == 1) pag_drop_last(object);
    else Py_XDECREF(object);
}

static inline void pag_drop_references(PyObject **fields, int count) {
    for (int i = 0; i < count; i++) pag_replace(fields + i, Py_None);
}
#endif
