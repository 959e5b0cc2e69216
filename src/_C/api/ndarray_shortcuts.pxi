# The commonest calls of NumPy's functions, which go straight to an operator.


cdef Tensor float_tensor(object value, int* code):
    """The tensor of an array of the real float dtype `code`, which the first one sets; or None."""
    if type(value) is not ndarray:
        return None
    cdef int own = (<ndarray>value).tensor.array.layout.dtype_code
    if code[0] < 0 and is_inexact(own) and not is_complex(own):
        code[0] = own
    return (<ndarray>value).tensor if own == code[0] else None


cdef list float_tensors(object items, bint takes_numbers):
    """The tensors of a list of such arrays, among which float64 ones may have numbers; or None."""
    if type(items) is not list and type(items) is not tuple:
        return None
    cdef int code = -1
    cdef Py_ssize_t position
    cdef list tensors = [float_tensor(item, &code) for item in items]
    for position in range(len(tensors)):
        if tensors[position] is None:
            item = items[position]
            if not takes_numbers or code != FLOAT64 or type(item) not in (float, int):
                return None
            tensors[position] = number_tensor(float(item))
    return tensors or None


cdef object stacked_rows(object stack, object rows):
    """The array of a list of equally long lists that `float_tensors` takes, or None."""
    if type(rows) not in (list, tuple) or not rows:
        return None
    cdef list items = []
    for row in rows:
        if type(row) not in (list, tuple) or len(row) != len(rows[0]):
            return None
        items.extend(row)
    items = float_tensors(items, True)
    if items is None or any([(<Tensor>item).array.layout.ndim for item in items]):
        return None
    return wrap(unshared(stack(items).reshape(len(rows), len(rows[0]))), False)


@cython.final
cdef class Shortcut:
    """`general`, a function of arrays, but calls that fit `form` go straight to `operator`.

    `form` has a letter for each argument, of which the first `required` must be given: "a" a float
    array with dimensions, "m" one with at most two, "n" a float array or number, "b" a boolean
    array, "l" a list of float arrays, "e" one that may also hold numbers or rows, "x" an axis,
    which may be a keyword, and "s" a size or a tuple of them. If the operator fails, `general` says
    why.
    """

    cdef void* call  # the vectorcall entry
    cdef object general, operator
    cdef bytes form
    cdef Py_ssize_t required
    cdef bint gives_scalars, takes_axis, takes_rows, takes_only_sizes
    cdef dict __dict__

    def __cinit__(self, general, operator, str form not None, required, gives_scalars):
        self.call, self.general, self.operator = <void*>call_shortcut, general, operator
        self.form, self.required, self.gives_scalars = form.encode(), required, gives_scalars
        self.takes_axis, self.takes_rows = form[1:] == "x", form == "e"
        self.takes_only_sizes = form == "s"

    def __get__(self, instance, owner):
        return self if instance is None else MethodType(self, instance)

    def __repr__(self):
        return repr(self.general)

    def __reduce__(self):
        return self.__name__

    cdef list operands(self, PyObject** args, Py_ssize_t count):
        cdef int code = -1
        cdef char letter
        cdef list operands = PyList_New(count)
        cdef Py_ssize_t position
        for position in range(count):
            value, letter = <object>args[position], (<char*>self.form)[position]
            if letter == c"x" or letter == c"s":
                if type(value) is not int and not (letter == c"s" and type(value) is tuple):
                    return None
            elif letter == c"l" or letter == c"e":
                value = float_tensors(value, letter == c"e")
                code = FLOAT64
            elif letter == c"b":
                value = (<ndarray>value).tensor if type(value) is ndarray else None
                if value is not None and (<Tensor>value).array.layout.dtype_code != BOOL:
                    return None
            elif letter != c"n" or type(value) not in (float, int):
                value = float_tensor(value, &code)
                if value is not None and letter != c"n" and not (
                    0 < (<Tensor>value).array.layout.ndim <= (2 if letter == c"m" else MAX_NESTING)
                ):
                    return None
            if value is None:
                return None
            Py_INCREF(value)
            PyList_SET_ITEM(operands, position, value)
        return operands if code >= 0 or self.takes_only_sizes else None


cdef object call_shortcut(Shortcut self, PyObject** args, size_t flagged_count, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    cdef list operands = None
    if keywords == NULL:
        if self.required <= count <= len(self.form):
            operands = self.operands(args, count)
            if operands is None and self.takes_rows:
                result = stacked_rows(self.operator, <object>args[0])
                if result is not None:
                    return result
    elif count == 1 and self.takes_axis and len(<tuple>keywords) == 1 and (
        <str>(<tuple>keywords)[0] == "axis"
    ):
        operands = self.operands(args, 2)
    if operands is not None:
        try:
            result = PyObject_Vectorcall(
                self.operator, PySequence_Fast_ITEMS(operands), len(operands), NULL
            )
        except (RuntimeError, ValueError, TypeError, IndexError):
            pass
        else:
            if isinstance(result, tuple):
                return tuple.__new__(type(result), [computed(each) for each in result])
            return wrap(result, self.gives_scalars and (<Tensor>result).array.layout.ndim == 0)
    return PyObject_Vectorcall(self.general, args, flagged_count, keywords)
