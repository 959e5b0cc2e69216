from cpython.object cimport PyObject


cdef extern from "pyautograd/_C/memory/cpython.h":
    void set_constructor "pag_set_constructor"(object cls, void* function)
    # Stop Python from making instances, which would lack their C fields' invariants.
    void seal "pag_seal"(object cls)
    # cls.__new__(cls), without the lookup.
    object instantiate "pag_instantiate"(object cls)
    void allow_attributes "pag_allow_attributes"(object cls)
    void set_public_name "pag_set_public_name"(object cls, const char* name)
    void freeze_if_static "pag_freeze_if_static"(object cls)
    # Call instances through the vectorcall pointer in `call_field`, with no bound method between.
    void act_as_function "pag_act_as_function"(object cls, object instance, void* call_field)
    void* replace_clear "pag_replace_clear"(object cls, void* clear)
    object rebuilt_for "pag_rebuilt_for"(object member, object cls)
    void copy_number_slots "pag_copy_number_slots"(object donor, object cls)
    dict class_dict "pag_class_dict"(object cls)
    # Borrowed, or NULL; descriptors come as they are.
    PyObject* class_member "pag_class_member"(object cls, object name)
    Py_ssize_t instance_size "pag_instance_size"(object cls)
    object bind_static "pag_bind_static"(PyObject* member, object cls)
    PyObject* weak_list "pag_weak_list"(PyObject* instance)
    void adopt_subclass "pag_adopt_subclass"(object instance, object cls)

    Py_ssize_t reference_count "Py_REFCNT"(PyObject* instance)
    # Set `count` reference fields to None. See Note [Deferred frees].
    void drop_references "pag_drop_references"(PyObject** fields, int count)
