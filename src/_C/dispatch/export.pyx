"""The function, method and in-place forms of an operator, from one definition."""

cimport cython
from cpython.object cimport PyObject

from operator import attrgetter
from types import MethodType

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.inplace cimport update, update_with, write_out
from pyautograd._C.dispatch.meta cimport enter_device, has_meta
from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.dispatch.operands cimport as_tensor_operand, operand_or_none
from pyautograd._C.graph.state cimport ON_META, ThreadState, current, set_on_meta
from pyautograd._C.graph.tensor cimport Tensor, holds_handle, tensors_in
from pyautograd._C.memory.cpython cimport act_as_function, seal
from pyautograd._C.memory.layout cimport meta_was_used

from pyautograd._C.dispatch.overrides import call_override, overriders_among
from pyautograd._C.memory.placement import CPU, device, is_meta


cdef extern from "Python.h":
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    object PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* keywords)

FUNCTIONS = {}  # what the package publishes at its top level
PENDING_METHODS = {}  # the placeholders in Tensor for methods that load on first use
cdef dict ALIASES = {"axis": "dim", "keepdims": "keepdim"}
cdef frozenset COMMON_KEYWORDS = frozenset(["out", "device", *ALIASES])
cdef frozenset CONVERTERS = frozenset(["tensor", "as_tensor", "asarray"])
cdef object OPTIONAL_TENSOR = <object>Tensor | None
cdef dict compiled_annotations = {}


@cython.final
cdef class Operator:
    def __get__(self, instance, owner):
        return self if instance is None else MethodType(self, instance)

    @property
    def __signature__(self):
        import inspect  # only tools need it

        signature = inspect.signature(self.function)
        given = list(signature.parameters.values())
        names = [alias for alias, name in ALIASES.items() if name in signature.parameters]
        names += ["out"] if self.takes_out and not self.in_place else []
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
            for name in names if name not in signature.parameters
        ]
        return signature.replace(parameters=sorted(given + added, key=attrgetter("kind")))

    def __repr__(self):
        return f"<function pyautograd.{self.label}>"

    def __reduce__(self):
        return self.__qualname__


cdef bint has_tensors(
    Operator self, PyObject** args, Py_ssize_t count, PyObject* keywords
) except -1:
    cdef Py_ssize_t position, i
    if not 0 <= self.leading_tensors <= count:
        return False
    for position in range(self.leading_tensors):
        if not isinstance(<object>args[position], Tensor):
            return False
    for i in range(self.leading_tensors, len(self.tensors)):  # those that may be None
        position = self.tensors[i][0]
        if position >= count:
            if keywords == NULL or self.tensors[i][1] not in <tuple>keywords:
                continue
            position = count + (<tuple>keywords).index(self.tensors[i][1])
        if <object>args[position] is not None and not isinstance(<object>args[position], Tensor):
            return False
    return True


cdef bint has_common_keyword(PyObject* keywords, PyObject** values) except -1:
    cdef Py_ssize_t i
    if keywords != NULL:
        for i, name in enumerate(<tuple>keywords):
            if name in COMMON_KEYWORDS and not (name == "device" and is_cpu(<object>values[i])):
                return True
    return False


cdef inline bint is_cpu(object place) except -1:
    return place is None or place is CPU or type(place) is str and place == "cpu" or (
        type(place) is device and place.type == "cpu"
    )


cdef bint meets_meta(PyObject** args, Py_ssize_t count, PyObject* keywords) except -1:
    cdef Py_ssize_t i
    for i in range(count if keywords == NULL else count + len(<tuple>keywords)):
        if holds_meta(<object>args[i]):
            return True
    return current().modes & ON_META != 0


cdef inline bint holds_meta(object value) except -1:
    if isinstance(value, Tensor):
        return (<Tensor>value).array.layout.is_meta
    return (type(value) is list or type(value) is tuple) and has_meta(value)


cdef inline bint has_handles(PyObject** args, Py_ssize_t count, PyObject* keywords) except -1:
    cdef Py_ssize_t i
    for i in range(count if keywords == NULL else count + len(<tuple>keywords)):
        if type(<object>args[i]) is not Tensor and holds_handle(<object>args[i], 1):
            return True
    return False


cdef object call_operator(Operator self, PyObject** args, size_t flagged_count, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    cdef Tensor second = None
    if count == self.arity and keywords == NULL and isinstance(<object>args[0], Tensor):
        if count == 2:
            second = operand_or_none(<object>args[1])
        if count == 1 or second is not None:
            if self.in_place:
                return update(self.direct, <Tensor>args[0], second)
            return apply2(self.direct, <Tensor>args[0], second, None)
    try:
        if (
            has_tensors(self, args, count, keywords)
            and not has_common_keyword(keywords, args + count)
            and not has_handles(args, count, keywords)
            and not (meta_was_used and meets_meta(args, count, keywords))
        ):
            if not self.in_place:
                return PyObject_Vectorcall(self.function, args, flagged_count, keywords)
            if count and isinstance(<object>args[0], Tensor):
                named = by_name(args, count, keywords)
                return update_with(self.function, tuple(positional(args, count)), named)
        return call_in_general(self, positional(args, count), by_name(args, count, keywords))
    except TypeError:
        # Only a call that has failed looks for `__torch_function__`, so the others pay nothing.
        given = positional(args, count), by_name(args, count, keywords)
        overriders = overriders_among(*given)
        if not overriders:
            raise
    return call_override(self, overriders, *given)


cdef inline list positional(PyObject** args, Py_ssize_t count):
    return [<object>args[i] for i in range(count)]


cdef dict by_name(PyObject** args, Py_ssize_t count, PyObject* keywords):
    cdef Py_ssize_t i
    if keywords == NULL:
        return {}
    return {name: <object>args[count + i] for i, name in enumerate(<tuple>keywords)}


cdef int rename(Operator self, dict named, str alias, str name) except -1:
    if alias in named:
        if name in named:
            raise TypeError(f"{self.label}() got both {name} and its alias {alias}")
        named[name] = named.pop(alias)
    return 0


cdef bint runs_on_meta(Operator self, ThreadState state, list args, dict named) except -1:
    """The device that is asked for, or else that of the operands, or else the default one."""
    if named.get("device") is not None:
        return is_meta(named["device"])
    cdef bint has_operands = len(self.tensors)
    for value in (*args, *named.values()):
        if holds_meta(value):
            return True
        has_operands |= isinstance(value, Tensor) and (<Tensor>value).array.layout.ndim > 0
    return state.modes & ON_META and (not has_operands or self.label in CONVERTERS)


cdef object call_in_general(Operator self, list args, dict named):
    """The function runs with its device as the default, so no factory in it has to name one."""
    args, named = tensors_in(args, 2), tensors_in(named, 2)
    if not (meta_was_used or named and "device" in named):
        return call_function(self, args, named)
    cdef ThreadState state = current()
    cdef bint outside = enter_device(state, runs_on_meta(self, state, args, named))
    try:
        return call_function(self, args, named)
    finally:
        set_on_meta(state, outside)


cdef object call_function(Operator self, list args, dict named):
    cdef Py_ssize_t position
    if named:
        for alias, name in ALIASES.items():
            rename(self, named, alias, name)
    if self.in_place and not (args and isinstance(args[0], Tensor)):
        raise TypeError(f"{self.label}() changes its first argument, which must be a tensor")
    for position, name, optional in self.tensors:
        if position < len(args):
            if not (optional and args[position] is None):
                args[position] = as_tensor_operand(args[position], self.label)
        elif name in named and not (optional and named[name] is None):
            named[name] = as_tensor_operand(named[name], self.label)
    if self.in_place:
        return update_with(self.function, tuple(args), named)
    out = named.pop("out", None) if self.takes_out else None
    result = self.function(*args, **named)
    if out is None:
        return result
    if isinstance(result, Tensor) and isinstance(out, Tensor):
        return write_out(out, result)
    if not (
        isinstance(result, tuple) and isinstance(out, (tuple, list)) and len(out) == len(result)
        and all([isinstance(each, Tensor) for each in (*out, *result)])
    ):
        raise TypeError(f"{self.label}() needs one out= tensor for each of its results")
    written = [write_out(target, source) for target, source in zip(out, result)]
    return result._make(written) if hasattr(result, "_make") else type(result)(written)


cdef object evaluated(object annotation, dict namespace):
    """The object that an annotation names. Few spellings occur, so each is compiled once."""
    while type(annotation) is str:
        if annotation not in compiled_annotations:
            compiled_annotations[annotation] = compile(annotation, "<annotation>", "eval")
        annotation = eval(compiled_annotations[annotation], namespace, namespace)
    return annotation


cdef tuple annotated_tensors(object function):
    """The position and name of each tensor parameter, and whether it may be None."""
    code, annotations = function.__code__, function.__annotations__
    cdef list found = []
    for position, name in enumerate(code.co_varnames[:code.co_argcount + code.co_kwonlyargcount]):
        kind = evaluated(annotations.get(name), function.__globals__)
        if kind is Tensor or kind == OPTIONAL_TENSOR:
            found.append(
                (position if position < code.co_argcount else 1 << 30, name, kind is not Tensor)
            )
    return tuple(found)


cdef Operator new_operator(function, str name, tuple tensors, bint in_place, Op direct, int arity):
    cdef Operator form = Operator.__new__(Operator)
    form.call = <void*>call_operator
    form.function, form.label, form.in_place = function, name, in_place
    form.direct, form.arity = direct, -1 if direct is None else arity
    form.tensors = tensors
    required = [position for position, _, optional in tensors if not optional]
    form.leading_tensors = len(required) if required == list(range(len(required))) else -1
    code = getattr(function, "__code__", None)
    form.takes_out = not (
        code and "out" in code.co_varnames[:code.co_argcount + code.co_kwonlyargcount]
    )
    doc = f"The in-place form of `{name[:-1]}`." if in_place else function.__doc__
    form.__name__ = form.__qualname__ = name
    form.__module__, form.__doc__, form.__wrapped__ = "pyautograd", doc, function
    return form


cdef int add_method(str name, Operator form) except -1:
    pending = PENDING_METHODS.pop(name, None)
    if pending is not None:
        pending.operator = form
        if vars(Tensor).get(name) is not pending:  # the program has put its own method there
            return 0
    setattr(Tensor, name, form)
    return 0


def export(
    name=None, *, bint function=True, bint method=False, bint inplace=False, aliases=(),
    tensors=None, Op direct=None, int arity=0,
):
    """Publish a function: at the top level, as a method, and as the in-place method `name_`.

    The result accepts `out=`, `axis=` and `keepdims=`. Parameters annotated `Tensor` (for compiled
    functions: the first `tensors`, by default one for a method) accept ndarrays and nothing else.
    """
    if direct is not None and arity not in (1, 2):
        raise ValueError("a direct operator takes one or two operands")

    def publish(definition):
        cdef Operator form
        cdef tuple checked
        if tensors is None and hasattr(definition, "__code__"):
            checked = annotated_tensors(definition)
        else:
            checked = tuple([(i, "", False) for i in range(method if tensors is None else tensors)])
        for label in (*aliases, name or definition.__name__):
            form = new_operator(definition, label, checked, False, direct, arity)
            if function:
                FUNCTIONS[label] = form
            elif method:
                form.__qualname__ = f"Tensor.{label}"
                form.takes_out = False
            else:
                form.__module__ = definition.__module__
            if method:
                add_method(label, form)
            if inplace:
                changer = new_operator(definition, f"{label}_", checked, True, direct, arity)
                changer.__qualname__ = f"Tensor.{label}_"
                add_method(f"{label}_", changer)
        return form

    return publish


cdef Operator example = Operator.__new__(Operator)
act_as_function(Operator, example, &example.call)
example = None
seal(Operator)
