# Checking that Python state is as it was when a call was recorded. Included by access.pyx.

cdef extern from "Python.h":
    ctypedef struct PyTypeObject
    bint PyFunction_Check(object subject)
    PyObject* PyFunction_GET_CODE(object function)
    PyObject* PyFunction_GET_GLOBALS(object function)
    PyObject* PyFunction_GET_DEFAULTS(object function)
    PyObject* PyFunction_GET_KW_DEFAULTS(object function)
    PyObject* PyFunction_GET_CLOSURE(object function)
    PyObject* PyCell_GET(object cell)
    PyObject* _PyType_Lookup(PyTypeObject* cls, object name)
    object PyObject_GenericGetDict(object subject, void* context)


cpdef enum Load:  # where a step takes its value from
    ROOT      # roots[key]
    FIXED     # key itself
    PARENT    # the parent's value, for a further check
    ENTRY     # parent[key], of a dict
    ITEM      # parent[key], of a list or a tuple whose length has been checked
    CELL      # the contents of a function's cell number `key`
    DEFAULTS  # a function's defaults or, with a true key, those of its keywords
    VARS      # vars(parent)
    MEMBER    # the attribute `key` of a class, unbound
    RESULT    # key(parent)


cpdef enum Check:  # what the value must then be
    ANYTHING
    IDENTICAL  # `expected` itself
    EQUAL      # see `is_same_constant`
    INSTANCE   # of exactly the class `expected`, and not the value of another such step
    FUNCTION   # likewise a function, with the code and the globals in `expected`
    ALIAS      # the value of step number `expected`
    ITEMS      # a list or a tuple of the constants in `expected`, where `ANY` is any value
    ENTRIES    # likewise a dict, with its keys and values in turn
    SIGNATURE  # a tensor with this `signature_of`
    NDARRAY    # see `is_same_ndarray`
    ACCEPTED   # such that expected(value)


cdef enum:
    VALUES_ON_STACK = 128

cdef object missing = object(), wildcard = object()
globals().update({"MISSING": missing, "ANY": wildcard})


cpdef bint is_same_constant(first, second) except -1:
    """Whether they are one object, or numbers or strings of one type with the same bits."""
    if first is second:
        return True
    kind = type(first)
    if kind is not type(second):
        return False
    cdef double left, right
    if kind is float or isinstance(first, float) and isinstance(first, numpy_scalar):
        left, right = PyFloat_AS_DOUBLE(first), PyFloat_AS_DOUBLE(second)
        return memcmp(&left, &right, sizeof(double)) == 0
    if kind is int or kind is str or kind is bytes:
        return first == second
    if kind is tuple:
        return has_items(first, second)
    if isinstance(first, numpy_scalar):
        return first.dtype == second.dtype and first.tobytes() == second.tobytes()
    return (kind is complex or kind is range) and repr(first) == repr(second)


cdef inline bint matches(PyObject* value, PyObject* expected) except -1:
    return (
        value == expected or expected == <PyObject*>wildcard
        or is_same_constant(<object>value, <object>expected)
    )


cdef bint has_items(sequence, tuple expected) except -1:
    cdef Py_ssize_t index
    cdef PyObject** items = PySequence_Fast_ITEMS(expected)
    if not isinstance(sequence, (list, tuple)):
        return False
    for index in range(len(expected)):
        if PySequence_Fast_GET_SIZE(sequence) != len(expected):  # a comparison may run Python
            return False
        if not matches(PySequence_Fast_ITEMS(sequence)[index], items[index]):
            return False
    return PySequence_Fast_GET_SIZE(sequence) == len(expected)


cdef bint has_entries(mapping, tuple expected) except -1:
    cdef Py_ssize_t index, position = 0
    cdef PyObject* key
    cdef PyObject* value
    cdef PyObject** items = PySequence_Fast_ITEMS(expected)
    if not isinstance(mapping, dict):
        return False
    for index in range(0, len(expected), 2):
        if not PyDict_Next(mapping, &position, &key, &value):
            return False
        held = <object>value
        if not (matches(key, items[index]) and matches(<PyObject*>held, items[index + 1])):
            return False
    return not PyDict_Next(mapping, &position, &key, &value)


@cython.boundscheck(False)
@cython.wraparound(False)
cdef bint is_same_ndarray(cnp.ndarray array, tuple expected) except -1:
    """`expected` has the dtype, the shape, the strides, and the bytes or None for any."""
    cdef tuple shape = expected[1], strides = expected[2]
    cdef bytes contents = expected[3]
    cdef int dim
    if cnp.PyArray_NDIM(array) != len(shape):
        return False
    if <PyObject*>cnp.PyArray_DESCR(array) != <PyObject*>expected[0] and array.dtype != expected[0]:
        return False
    for dim in range(len(shape)):
        if cnp.PyArray_DIM(array, dim) != <Py_ssize_t>shape[dim]:
            return False
        if cnp.PyArray_STRIDE(array, dim) != <Py_ssize_t>strides[dim]:
            return False
    if contents is None:
        return True
    if not cnp.PyArray_IS_C_CONTIGUOUS(array):
        return ndarray_type.tobytes(array) == contents
    return memcmp(cnp.PyArray_DATA(array), PyBytes_AS_STRING(contents), len(contents)) == 0


cdef inline object or_missing(PyObject* value):
    return missing if value == NULL else <object>value


cdef inline object loaded(GuardStep* step, tuple roots, PyObject** values):
    key = <object>step.key
    if step.load == FIXED:
        return key
    if step.load == ROOT:
        return roots[step.number]
    parent = <object>values[step.parent]
    if step.load == ENTRY:
        return or_missing(PyDict_GetItemWithError(parent, key))
    if step.load == CELL:
        return or_missing(PyCell_GET((<tuple>PyFunction_GET_CLOSURE(parent))[step.number]))
    if step.load == MEMBER:
        return or_missing(_PyType_Lookup(<PyTypeObject*>parent, key))
    if step.load == VARS:
        return PyObject_GenericGetDict(parent, NULL)
    if step.load == DEFAULTS:
        return or_missing(
            PyFunction_GET_KW_DEFAULTS(parent) if key else PyFunction_GET_DEFAULTS(parent)
        )
    if step.load == ITEM:
        if step.number >= PySequence_Fast_GET_SIZE(parent):  # another thread has shortened it
            return missing
        return <object>PySequence_Fast_ITEMS(parent)[step.number]
    if step.load == PARENT:
        return parent
    try:
        return key(parent)
    except AttributeError:
        return missing


cdef inline bint passes(GuardStep* step, value, PyObject** values) except -1:
    expected = <object>step.expected
    if step.check == IDENTICAL:
        return value is expected
    if step.check == EQUAL:
        return is_same_constant(value, expected)
    if step.check == INSTANCE:
        return type(value) is expected
    if step.check == FUNCTION:
        return (
            PyFunction_Check(value) and <object>PyFunction_GET_CODE(value) is (<tuple>expected)[0]
            and <object>PyFunction_GET_GLOBALS(value) is (<tuple>expected)[1]
        )
    if step.check == ALIAS:
        return <PyObject*>value == values[<Py_ssize_t>expected]
    if step.check == ITEMS:
        return has_items(value, expected)
    if step.check == ENTRIES:
        return has_entries(value, expected)
    if step.check == SIGNATURE:
        return has_signature(current(), (value,), expected)
    if step.check == NDARRAY:
        return is_same_ndarray(value, expected)
    return step.check == ANYTHING or expected(value)


@cython.final
@cython.no_gc_clear  # `table` borrows from `steps`
cdef class StateGuards:
    """Follows paths from a call's object arguments and from globals, and checks what it finds.

    A step is `(load, parent, key, check, expected)`. It trusts its parent's check to have made
    the load safe. Objects are compared by what they hold, so the guards keep none of them alive.
    """

    def __cinit__(self, tuple steps not None, tuple lifted not None):
        cdef GuardStep* step
        cdef tuple fields
        self.steps, self.lifted, self.lifts = steps, lifted, len(lifted) > 0
        self.table = <GuardStep*>PyMem_Calloc(len(steps), sizeof(GuardStep))
        if self.table == NULL:
            raise MemoryError
        step = self.table
        for fields in steps:
            step.load, step.parent, key, step.check, expected = fields
            step.key, step.expected = <PyObject*>key, <PyObject*>expected
            if step.load in (ROOT, CELL, ITEM):
                step.number = key
            step += 1

    def __dealloc__(self):
        PyMem_Free(self.table)

    cdef Py_ssize_t run(self, tuple roots, list values) except -2:
        """Gives the first step that fails, or -1. `values`, if any, gets what the steps found."""
        cdef PyObject* on_stack[VALUES_ON_STACK]
        cdef PyObject** found = on_stack
        cdef Py_ssize_t index, failed, count = len(self.steps)
        if count > VALUES_ON_STACK:
            found = <PyObject**>PyMem_Malloc(count * sizeof(PyObject*))
        if found == NULL:
            raise MemoryError
        memset(found, 0, count * sizeof(PyObject*))
        try:
            failed = self.fill(roots, found)
            for index in range(0 if values is None else count):
                values.append(or_missing(found[index]))
            return failed
        finally:
            for index in range(count):
                Py_XDECREF(found[index])
            if found != on_stack:
                PyMem_Free(found)

    cdef Py_ssize_t fill(self, tuple roots, PyObject** values) except -2:
        """`values` gets references of its own, since a check may run Python."""
        cdef Py_ssize_t index, count = len(self.steps)
        cdef GuardStep* step
        cdef bint moved = False
        for index in range(count):
            step = self.table + index
            value = loaded(step, roots, values)
            Py_INCREF(value)
            values[index] = <PyObject*>value
            if not passes(step, value, values):
                return index
        for index in range(count):
            step = self.table + index
            if step.check == INSTANCE or step.check == FUNCTION:
                moved |= step.address != <void*>values[index]
        if not moved:
            return -1
        cdef set seen = set()  # `a is b` must stay false
        for index in range(count):
            if self.table[index].check == INSTANCE or self.table[index].check == FUNCTION:
                address = <size_t><void*>values[index]
                if address in seen:
                    return index
                seen.add(address)
        for index in range(count):
            self.table[index].address = <void*>values[index]
        return -1

    cpdef bint holds(self, tuple roots) except -1:
        """Whether the state is as it was recorded."""
        return self.run(roots, None) < 0

    def match(self, tuple roots not None):
        """The graph's further inputs if the state is as it was recorded, and None if not."""
        cdef list values = [] if self.lifts else None
        if self.run(roots, values) >= 0:
            return None
        if not self.lifts:
            return ()
        found = [values[index] for index in self.lifted]
        return tuple([each if isinstance(each, Tensor) else share(each, True) for each in found])

    def failure(self, tuple roots not None):
        """The number of the first step that fails, or None."""
        cdef Py_ssize_t index = self.run(roots, None)
        return None if index < 0 else index
