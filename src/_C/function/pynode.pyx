"""The ctx of a custom Function, which is also its node."""

from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM

from functools import partial
from warnings import warn

from pyautograd._C.dispatch.apply cimport created
from pyautograd._C.dispatch.levels cimport is_differentiated
from pyautograd._C.dispatch.meta cimport check_device
from pyautograd._C.dispatch.sum_cast cimport zeros_for
from pyautograd._C.graph.node cimport Node, add_edge, edge_at, number_at, output_layout
from pyautograd._C.graph.saved cimport SavedVariable
from pyautograd._C.graph.state cimport DUAL, LEVELS, ThreadState, current
from pyautograd._C.graph.tensor cimport Tensor, is_handle, tensors_in
from pyautograd._C.memory.cpython cimport bind_static, class_member, instantiate
from pyautograd._C.memory.dtypes cimport dtype_of, is_complex
from pyautograd._C.memory.layout cimport Layout, broadcasts_to, same_type

from pyautograd._C import callbacks

include "guards.pxi"


cdef extern from "Python.h":
    object PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* keywords)

# A key in a node's metadata: its backward is not to be called when no gradient arrives.
SKIPS_IF_UNREACHED = "skips if unreached"


cdef class PyNode(Node):
    """A node whose forward and backward are the user's."""

    cdef str function_name(self):
        return type(self).__name__.removesuffix("Backward")

    cdef object call_forward(self, tuple args):
        raise NotImplementedError(f"{self.function_name()} has no forward")

    cdef int call_setup(self, tuple args, object output) except -1:
        return 0

    cdef object call_backward(self, tuple grads):
        raise NotImplementedError(f"{self.function_name()} has no backward")

    cdef object call_jvp(self, tuple tangents):
        raise NotImplementedError(
            f"You must implement the jvp function for {self.function_name()} to use it with "
            "forward mode AD"
        )

    cdef tuple backward(self, ThreadState state, tuple grads, bytes needed):
        if self.extras is not None and SKIPS_IF_UNREACHED in (self.extras.metadata or ()):
            if all([grad is None for grad in grads]):
                return (None,) * self.edge_count
        for grad in grads:
            if grad is None and not self.skips_zeros:
                grads = materialized(self, grads)
                break
        cdef tuple results
        if (state.grad_enabled or state.modes & (DUAL | LEVELS)) and needs_audit(self, grads):
            results = callbacks.run_audited(self, self.function_name(), grads)
        else:
            results = checked_gradients(self, self.call_backward(grads))
        if self.read_intermediate and (state.grad_enabled or self.dependencies is not None):
            on_error = partial(warn_of_intermediate, self.function_name())
            return forbid_derivatives(state, self, results, (), on_error)
        return results

    cdef int release(self) except -1:
        if self.saved is not None:
            for saved in self.saved:
                (<SavedVariable>saved).release()
        self.dependencies = None
        return 0

    cdef tuple unpack(self):
        cdef ThreadState state = current()
        cdef list saved = self.saved
        if self.in_jvp:
            return tuple(self.saved_for_forward or ())
        if saved is None:
            return ()
        self.read_intermediate = self.saves_intermediate
        if len(saved) == 1:
            return ((<SavedVariable>saved[0]).load(state, self),)
        if len(saved) == 2:
            return (
                (<SavedVariable>saved[0]).load(state, self),
                (<SavedVariable>saved[1]).load(state, self),
            )
        return tuple([(<SavedVariable>each).load(state, self) for each in saved])

    def save_for_backward(self, *tensors):
        """Keep tensors, or None, for `backward` to read from `saved_tensors`."""
        self.to_save = tensors

    def save_for_forward(self, *tensors):
        """Keep tensors, or None, for `jvp` to read from `saved_tensors`."""
        for position, tensor in enumerate(tensors):
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(
                    f"{self.function_name()}: save_for_forward can only save tensors and None, but "
                    f"argument {position} is of type {type(tensor).__name__}"
                )
        self.saved_for_forward = tensors

    def mark_dirty(self, *args):
        """Declare the inputs that `forward` changed in place. It must return them."""
        self.dirty_tensors = args

    def mark_non_differentiable(self, *args):
        """Declare the outputs that have no gradient."""
        self.non_differentiable = args

    def set_materialize_grads(self, value):
        """Choose whether a missing gradient or tangent arrives as zeros, the default, or None."""
        self.materialize_grads = value

    def maybe_clear_saved_tensors(self):
        """Free the saved tensors now, unless this backward pass retains the graph."""
        task = current().task
        if task is not None and not task.keep_graph:
            self.release()

    @property
    def materialize_grads(self):
        return not self.skips_zeros

    @materialize_grads.setter
    def materialize_grads(self, value):
        self.skips_zeros = not as_bool(self, "materialize_grads", value)

    @property
    def _materialize_non_diff_grads(self):
        return not self.skips_non_differentiable_zeros

    @_materialize_non_diff_grads.setter
    def _materialize_non_diff_grads(self, value):
        self.skips_non_differentiable_zeros = not as_bool(
            self, "_materialize_non_diff_grads", value
        )

    @property
    def needs_input_grad(self):
        """For each argument, whether it is a tensor that requires grad."""
        cdef unsigned char kind
        if self.needs is None and self.kinds is not None:
            self.needs = tuple([kind == NEEDS_GRAD for kind in self.kinds])
        return self.needs

    @needs_input_grad.setter
    def needs_input_grad(self, value):
        self.needs = value

    @property
    def saved_tensors(self):
        """What `save_for_backward` was given; in `jvp`, what `save_for_forward` was."""
        return self.unpack()

    @property
    def saved_variables(self):
        warn("'saved_variables' is deprecated; use 'saved_tensors'", DeprecationWarning)
        return self.unpack()

    @property
    def _raw_saved_tensors(self):
        for saved in self.saved or ():
            if (<SavedVariable>saved).released:
                self.unpack()
        return tuple(self.saved or ())

    def _pyautograd_take_saved(self):
        """`saved_tensors`, which the ctx then no longer holds."""
        if self.in_jvp or self.saved is None:
            return self.unpack()
        if any([(<SavedVariable>saved).released for saved in self.saved]):
            raise RuntimeError(
                f"{self.function_name()} sets clear_saved_tensors_on_access, so saved_tensors can "
                "only be accessed once; keep the first result in a variable"
            )
        tensors = self.unpack()
        for saved in self.saved:
            (<SavedVariable>saved).release()
        return tensors

    def _pyautograd_guard(self, tuple results not None, tuple grads not None, on_error):
        """Make differentiating the `results` of a backward call `on_error()`."""
        return forbid_derivatives(current(), self, results, grads, on_error)


def gradients_of(PyNode node not None, tuple grads not None):
    """Call the node's backward, and give one gradient for each edge."""
    return checked_gradients(node, node.call_backward(grads))


def tangents_of(PyNode node not None, tuple tangents not None):
    """Call the node's jvp, and give one tangent for each output."""
    returned = node.call_jvp(tangents)
    return tuple(returned) if isinstance(returned, tuple) else (returned,)


def stand_in_for(PyNode node not None, dict unpacked not None):
    """A ctx on which the node's backward can run again. `unpacked` maps SavedVariables' ids."""
    cdef PyNode twin = <PyNode?>instantiate(type(node))
    twin.kinds, twin.needs, twin.in_jvp = node.kinds, node.needs, True
    twin.saved_for_forward = tuple([unpacked.get(id(saved)) for saved in node.saved or ()])
    for _ in range(node.edge_count):
        add_edge(twin, None, 0)
    return twin


def read_intermediate(PyNode node not None):
    """Whether the node's backward has read a saved tensor that has no history."""
    return node.read_intermediate


def is_users(PyNode node not None):
    """Whether the node's rules are a user's, in Python."""
    cdef PyObject* cls = class_member(type(node), "_forward_cls")
    if cls == NULL or not isinstance(node, _FunctionBase):
        return False
    origin = str(getattr(<object>cls, "__module__", ""))
    return not origin.startswith("pyautograd.") or issubclass(<object>cls, callbacks.Delegate)


cdef bint needs_audit(PyNode node, tuple grads) except -1:
    """Whether this is a user's backward in Python, whose results may be differentiated."""
    if not is_users(node):
        return False
    if node.level is None or node.dependencies is None:
        return True
    # A transform records its backward pass even when nothing outside it is differentiating.
    for tensor in node.dependencies + grads:
        if isinstance(tensor, Tensor) and is_differentiated(tensor):
            return True
    return False


cdef bint as_bool(PyNode node, str name, object value) except -1:
    if type(value) is not bool:
        raise TypeError(
            f"{node.function_name()}: {name} must be a bool, but got {type(value).__name__}"
        )
    return value


cdef tuple materialized(PyNode node, tuple grads):
    cdef list filled = list(grads)
    cdef Layout layout
    cdef int number
    for number in range(len(grads)):
        layout = output_layout(node, number)
        if filled[number] is None and layout is not None and not (
            node.skips_non_differentiable_zeros and node.non_differentiable_outputs is not None
            and node.non_differentiable_outputs[number]
        ):
            filled[number] = created(zeros_for(layout).array, None)
    return tuple(filled)


cdef int check_gradient(PyNode node, int position, Layout given, Layout wanted) except -1:
    if not broadcasts_to(wanted, given):
        raise RuntimeError(
            f"{node.function_name()}.backward returned an invalid gradient at index {position}: "
            f"got shape {given.describe()}, but expected shape {wanted.describe()} or one that "
            "it broadcasts to. Return that, or None if the input needs no gradient."
        )
    if is_complex(given.dtype_code) and not is_complex(wanted.dtype_code):
        raise RuntimeError(
            f"{node.function_name()}.backward returned a complex gradient at index {position}, "
            f"for a real input of dtype {dtype_of(wanted.dtype_code)}. Return its real part."
        )
    if given.is_meta != wanted.is_meta:
        what = f"{node.function_name()}.backward returned an invalid gradient at index {position}:"
        check_device(given, wanted, f"{what} it is")
    return 0


cdef inline bint are_exact(PyNode node, tuple values) noexcept:
    """Whether every argument is a tensor, and has None or a gradient laid out as its edge's."""
    cdef PyObject* value
    cdef PyObject* target
    cdef int edge
    if node.kinds is None or not len(values) == len(node.kinds) == node.edge_count:
        return False
    for edge in range(node.edge_count):
        value, target = PyTuple_GET_ITEM(values, edge), edge_at(node, edge)
        if <object>value is not None and not (
            type(<object>value) is Tensor
            and (<object>target is None or (<Node>target).layouts is (<Tensor>value).array.layout)
        ):
            return False
    return True


cdef tuple checked_gradients(PyNode node, object returned):
    """What a backward returned, one value per argument, as one gradient per edge."""
    if type(returned) is tuple and are_exact(node, <tuple>returned):
        return <tuple>returned
    cdef tuple values = tuple(returned) if isinstance(returned, tuple) else (returned,)
    cdef bytes kinds = node.kinds
    cdef int count = len(kinds), position, edge = 0
    cdef Node target
    cdef Layout wanted
    if len(values) != count:
        if len(values) < count or any([value is not None for value in values[count:]]):
            raise RuntimeError(
                f"{node.function_name()}.backward returned an incorrect number of gradients "
                f"(expected {count}, got {len(values)}). Return one for each argument of forward, "
                "with None for those that need none."
            )
        values = values[:count]
    for position in range(count):
        value = values[position]
        if kinds[position] == NOT_A_TENSOR:
            if value is not None:
                raise RuntimeError(
                    f"{node.function_name()}.backward returned a gradient different than None at "
                    f"position {position}, but that argument of forward was not a tensor. Return "
                    "None there."
                )
            continue
        target = <Node>edge_at(node, edge)
        if value is not None and not isinstance(value, Tensor):
            if is_handle(value):
                return checked_gradients(node, tensors_in(values, 1))
            raise RuntimeError(
                f"{node.function_name()}.backward returned {type(value).__name__} at position "
                f"{position}, but expected a tensor or None. Wrap an ndarray with from_numpy()."
            )
        if value is not None and target is not None:
            wanted = output_layout(target, number_at(node, edge))
            if wanted is not None and not same_type((<Tensor>value).array.layout, wanted):
                check_gradient(node, position, (<Tensor>value).array.layout, wanted)
        edge += 1
    if edge == count:
        return values
    if edge == 1 and kinds[0]:
        return values[:1]
    return tuple([values[position] for position in range(count) if kinds[position]])


def warn_of_intermediate(name):
    warn(
        f"{name}.backward is being differentiated, but it read a saved tensor that is neither an "
        "input nor an output of forward. That intermediate has no history, so the result may be "
        "wrong. Return it as an output, or keep a true constant as a ctx attribute.", UserWarning,
    )


cdef inline object call_with(object function, object first, tuple rest):
    """`function(first, *rest)`."""
    cdef PyObject* stack[8]
    cdef Py_ssize_t count = len(rest), i
    if count >= 8:
        return function(first, *rest)
    stack[0] = <PyObject*>first
    for i in range(count):
        stack[i + 1] = <PyObject*>rest[i]
    return PyObject_Vectorcall(function, stack, count + 1, NULL)


cdef inline object function_of(_FunctionBase node):
    cdef PyObject* cls = class_member(type(node), "_forward_cls")
    if cls == NULL or not isinstance(<object>cls, type):
        raise TypeError(f"this {type(node).__name__} is not the ctx of a Function")
    return <object>cls


cdef inline object static_method(object cls, str name):
    """`getattr(cls, name)`, at half the cost."""
    cdef PyObject* member = class_member(cls, name)
    if member != NULL and type(<object>member) is staticmethod:
        return bind_static(member, cls)
    return getattr(cls, name)


cdef inline bint overrides(object cls, str name, object default) noexcept:
    return class_member(cls, name) != <PyObject*>default


class FunctionDefaults:
    """The methods that a Function has until it defines its own."""

    @staticmethod
    def forward(*args, **kwargs):
        """Compute the outputs: `forward(ctx, *args)`, or `forward(*args)` with `setup_context`."""
        raise NotImplementedError("You must implement the forward function for a custom Function")

    @staticmethod
    def setup_context(ctx, inputs, output):
        """Tell `ctx` what to keep from the inputs and the output of a forward that takes no ctx."""
        raise NotImplementedError("setup_context is not implemented")

    @staticmethod
    def backward(ctx, *grad_outputs):
        """Given a gradient for each output, return one, or None, for each argument."""
        raise NotImplementedError(
            f"You must implement either the backward or vjp method for "
            f"{(<PyNode?>ctx).function_name()} to use it with backward mode AD"
        )

    vjp = backward

    @staticmethod
    def jvp(ctx, *grad_inputs):
        """Given a tangent for each argument, return one for each output."""
        return PyNode.call_jvp(<PyNode?>ctx, grad_inputs)


cdef object NO_FORWARD = FunctionDefaults.forward
cdef object NO_SETUP = vars(FunctionDefaults)["setup_context"]
cdef object NO_BACKWARD = vars(FunctionDefaults)["backward"]


cdef class _FunctionBase(PyNode):
    """The ctx of a Function written in Python, which its class names as `_forward_cls`."""

    cdef object call_forward(self, tuple args):
        cls = function_of(self)
        forward = static_method(cls, "forward")
        self.separate_setup = overrides(cls, "setup_context", NO_SETUP)
        if forward is NO_FORWARD:
            raise NotImplementedError(f"You must implement the forward function for {cls.__name__}")
        if self.keywords is None:
            return forward(*args) if self.separate_setup else call_with(forward, self, args)
        cdef Py_ssize_t count = len(args) - len(self.keywords)
        front = args[:count] if self.separate_setup else (self, *args[:count])
        return forward(*front, **dict(zip(self.keywords, args[count:])))

    cdef int call_setup(self, tuple args, object output) except -1:
        static_method(function_of(self), "setup_context")(self, args, output)
        return 0

    cdef object call_backward(self, tuple grads):
        if overrides(type(self), "apply", OWN_APPLY):
            return self.apply(*grads)
        return user_backward(self, grads)

    cdef object call_jvp(self, tuple tangents):
        return self.apply_jvp(*tangents)

    def apply(self, *grads):
        """Call the Function's `backward`."""
        return user_backward(self, grads)

    def apply_jvp(self, *tangents):
        """Call the Function's `jvp`."""
        return function_of(self).jvp(self, *tangents)


cdef object OWN_APPLY = vars(_FunctionBase)["apply"]


cdef object user_backward(_FunctionBase node, tuple grads):
    cls = function_of(node)
    if not overrides(cls, "vjp", NO_BACKWARD):
        return call_with(static_method(cls, "backward"), node, grads)
    if overrides(cls, "backward", NO_BACKWARD) and cls.backward is not cls.vjp:
        raise RuntimeError(
            f"Implementing both 'backward' and 'vjp' for {node.function_name()} is not allowed: "
            "they are two names for one method, so define only one"
        )
    return call_with(cls.vjp, node, grads)
