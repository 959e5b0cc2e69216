"""Moving compiled methods onto a class that an earlier layer defines.

Tensor and Node must be declared before the operators that their methods call. So the methods are
written in a "donor" class without fields, where `self` is cast, and rebuilt here as the class's
own. They stay C slots and descriptors, at no cost per call.
"""

from cpython.object cimport PyTypeObject

from pyautograd._C.memory.typeslots cimport allow_attributes, seal


cdef extern from *:
    """
    static PyObject *rebuilt_for(PyObject *member, PyObject *cls) {
        PyTypeObject *type = (PyTypeObject *)cls;
        if (Py_IS_TYPE(member, &PyMethodDescr_Type))
            return PyDescr_NewMethod(type, ((PyMethodDescrObject *)member)->d_method);
        if (Py_IS_TYPE(member, &PyGetSetDescr_Type))
            return PyDescr_NewGetSet(type, ((PyGetSetDescrObject *)member)->d_getset);
        if (!Py_IS_TYPE(member, &PyWrapperDescr_Type)) Py_RETURN_NONE;
        if (!type->tp_as_number) {
            type->tp_as_number = (PyNumberMethods *)calloc(1, sizeof(PyNumberMethods));
            type->tp_as_mapping = (PyMappingMethods *)calloc(1, sizeof(PyMappingMethods));
            type->tp_as_sequence = (PySequenceMethods *)calloc(1, sizeof(PySequenceMethods));
        }
        PyWrapperDescrObject *slot = (PyWrapperDescrObject *)member;
        return PyDescr_NewWrapper(type, slot->d_base, slot->d_wrapped);
    }

    /* Setting a binary operator's methods leaves a slot that looks them up on every call. */
    static void copy_number_slots(PyObject *donor, PyObject *cls) {
        void **from = (void **)((PyTypeObject *)donor)->tp_as_number;
        void **to = (void **)((PyTypeObject *)cls)->tp_as_number;
        for (size_t i = 0; from && i < sizeof(PyNumberMethods) / sizeof(void *); i++)
            if (from[i]) to[i] = from[i];
    }
    """
    void copy_number_slots(object donor, object cls)
    object rebuilt_for(object member, object cls)


cdef int graft(type donor, type cls) except -1:
    allow_attributes(cls)
    for name, member in list(vars(donor).items()):
        rebuilt = rebuilt_for(member, cls)
        if name == "__dict__":  # setattr would take this for the class's own
            (<dict>(<PyTypeObject*>cls).tp_dict)[name] = rebuilt
        elif rebuilt is not None:
            setattr(cls, name, rebuilt)
    copy_number_slots(donor, cls)
    seal(donor)  # its own methods would take an instance of it for one of `cls`
    return 0
