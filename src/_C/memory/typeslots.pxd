from cpython.object cimport PyObject


cdef extern from "pyautograd/_C/memory/typeslots.h":
    # Stop Python from making instances, which would lack their C fields' invariants.
    void seal "pag_seal"(object cls)
    # cls.__new__(cls), without the lookup.
    object instantiate "pag_instantiate"(object cls)
    void allow_attributes "pag_allow_attributes"(object cls)
    # Call instances through the vectorcall pointer in `call_field`, with no bound method between.
    void act_as_function "pag_act_as_function"(object cls, object instance, void* call_field)
    PyObject** dict_field "pag_dict_field"(PyObject* instance)
    PyObject* weak_list "pag_weak_list"(PyObject* instance)
    const bint RECYCLE "PAG_RECYCLE"
