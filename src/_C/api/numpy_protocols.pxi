# NumPy's protocols on a tensor: `__array_ufunc__` and `__array_function__`.


class NotCovered(Exception):
    """No operator can serve the call. The argument, if any, says which part of it is why."""


# NumPy's own default for many keywords, which its functions pass on to each other.
cdef object NO_VALUE = vars(np).get("_NoValue", object())

# By the ufunc and then by each operand's `kind_of`: what to call with the operands as they come.
cdef dict plans = {}
cdef dict implementations = {}
cdef bint untracked_gives_ndarrays = False


def give_ndarrays_for_untracked():
    """From here on, let NumPy itself run its functions on tensors that carry no derivative."""
    global untracked_gives_ndarrays
    untracked_gives_ndarrays = True


cdef inline object kind_of(object operand):
    if isinstance(operand, Tensor):
        return dtype_of((<Tensor>operand).array.layout.dtype_code)
    return operand.dtype if type(operand) is ndarray else type(operand)


cdef object plan_for(object ufunc, tuple inputs):
    found = plans.get(ufunc)
    for operand in inputs:
        if type(found) is not dict:
            break
        found = (<dict>found).get(kind_of(operand))
    else:
        if found is not None and type(found) is not dict:
            return found
    found = callbacks.numpy_protocols.plan_ufunc(ufunc, inputs)
    cdef dict table = plans
    key = ufunc
    for operand in inputs:
        table, key = table.setdefault(key, {}), kind_of(operand)
    table[key] = found
    return found


cdef inline object follow(object plan, tuple inputs):
    first = inputs[0]
    # An operator is at its quickest with a tensor in front, which `ndarray * tensor` lacks.
    if len(inputs) == 2 and type(plan) is Operator and not isinstance(first, Tensor):
        if type(first) is ndarray or (<Operator>plan).direct is not None:
            return plan(as_operand(first, "a ufunc"), inputs[1])
    return plan(*inputs)


def settled_dtype(tuple values not None):
    """The one dtype of the tensors among `values`, if no other value could widen it; or None."""
    cdef int code = -1
    cdef bint has_numbers = False
    for value in values:
        if type(value) is float or type(value) is int:
            has_numbers = True
        elif isinstance(value, Tensor) and code in (-1, (<Tensor>value).array.layout.dtype_code):
            code = (<Tensor>value).array.layout.dtype_code
        else:
            return None
    return None if code < 0 or has_numbers and not is_inexact(code) else dtype_of(code)


@cython.final
cdef class Implementation:
    """What serves one of NumPy's functions.

    `routine` takes at most `most` arguments by position, and `keywords` by name, or any if that is
    None. Each of `converters` is a parameter's position and name, and what to pass it through.
    """

    cdef object routine
    cdef Py_ssize_t most
    cdef frozenset keywords
    cdef tuple converters
    cdef Py_ssize_t out_position

    def __cinit__(self, routine, most, keywords, converters, out_position):
        self.routine, self.most, self.converters = routine, most, tuple(converters)
        self.keywords = None if keywords is None else frozenset(keywords)
        self.out_position = out_position

    cdef dict accepted(self, dict given):
        cdef dict named = {}
        for name, value in given.items():
            if value is not NO_VALUE:
                if self.keywords is not None and name not in self.keywords:
                    raise NotCovered(f"the argument {name!r}")
                named[name] = value
        return named

    cpdef object call(self, tuple given, dict named):
        cdef Py_ssize_t count = len(given), position
        if count > self.most:
            raise NotCovered(f"{count} positional arguments")
        cdef list args = list(given)
        out = args[self.out_position] if self.out_position < count else None
        if named:
            named = self.accepted(named)
            out = named.pop("out", out)
        for position, name, convert in self.converters:
            if position < count:
                args[position] = convert(args[position])
            elif named and name in named:
                named[name] = convert(named[name])
        if isinstance(out, Tensor):
            args, named = callbacks.numpy_protocols.apart_from(out, (args, named))
        result = self.routine(*args, **named) if named else self.routine(*args)
        return result if out is None else callbacks.numpy_protocols.store_exactly(out, result)


@cython.final
cdef class Protocols:
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if not kwargs and method == "__call__" and inputs:
            try:
                return follow(plan_for(ufunc, inputs), inputs)
            except NotCovered:
                pass
        return callbacks.numpy_protocols.array_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, func, types, args, kwargs):
        for cls in types:
            if cls is not ndarray and not issubclass(cls, Tensor) and has_own_protocols(cls):
                return NotImplemented
        if untracked_gives_ndarrays:
            call = callbacks.numpy_protocols.call_on_untracked(func, args, kwargs)
            if call is not None:
                return call()
        try:
            found = implementations.get(func)
            if found is None:
                found = implementations[func] = callbacks.numpy_protocols.implementation_of(func)
            return (<Implementation?>found).call(tuple(args), kwargs)
        except NotCovered as error:
            why = error
        return callbacks.numpy_protocols.uncovered_function(func, args, kwargs, why)


graft(Protocols, Tensor)
