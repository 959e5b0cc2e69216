"""`primitive` and its rules. A call on boxes is one Function, whose methods call those rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce, update_wrapper, wraps
from itertools import count
from types import MethodType
from typing import Any

import numpy as np

from pyautograd import Tensor, zeros_like
from pyautograd._C.api.ndarray import array_of, has_derivative, is_scalar, tensor_of
from pyautograd._pytree import flatten, unflatten
from pyautograd.autograd.function import Function
from pyautograd.compat._hips.boxes import as_box_or_real, conjugate, getval, holds_array, isbox
from pyautograd.compat._hips.spaces import vspace
from pyautograd.derivatives._trees import Tree
from pyautograd.derivatives._values import inexact_tensor, is_number

_Function = Callable[..., Any]


class Primitive:
    """A function of plain values, which is differentiated by the rules that it is given."""

    def __init__(self, f_raw: _Function) -> None:
        update_wrapper(self, f_raw, updated=())
        self.fun = f_raw
        self.name = getattr(f_raw, "__name__", repr(f_raw))
        self.make_vjp: _Function | None = None
        self.jvp: _Function | None = None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return getattr(self, "__qualname__", self.name)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not (holds_array(args) or (kwargs and holds_array(kwargs.values()))):
            return self.fun(*args, **kwargs)
        return self.on_arrays(args, kwargs)

    def on_arrays(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if isbox(kwargs):
            raise TypeError(
                f"The primitive {self.name} got a value that is being differentiated by keyword, "
                "for which it can have no rule. Pass it by position."
            )
        kwargs, plain = getval(kwargs), [getval(arg) for arg in args]
        result = self.fun(*plain, **kwargs)
        if not isbox(args):
            return result
        if isbox(result):
            raise TypeError(
                f"The primitive {self.name} uses a value that is being differentiated and is not "
                "among its arguments, so its rules would miss a term. Pass it as an argument."
            )
        return _Application(self, args, plain, kwargs, result).record()


def _is_inexact(leaf: Any) -> bool:
    kinds = (float, complex, np.ndarray, np.generic)
    return isinstance(leaf, kinds) and np.asarray(leaf).dtype.kind in "fc"


class _Slots:
    """A nest of plain values, with the places in it that tensors stand for."""

    def __init__(self, value: Any, places: list[int], scalars: list[bool]) -> None:
        self.value, self.places, self.scalars = value, places, scalars

    def filled(self, tensors: Iterable[Tensor | None], background: Any) -> Any:
        leaves, structure = flatten(background)
        for place, scalar, tensor in zip(self.places, self.scalars, tensors, strict=True):
            if tensor is not None:
                leaves[place] = as_box_or_real(tensor, scalar)
        return unflatten(structure, leaves)

    def direction(self, tensors: Sequence[Tensor | None]) -> Any:
        """A tangent or a cotangent of the whole nest, which is zero where there is no tensor."""
        leaves, structure = flatten(self.value)
        if structure is None and tensors[0] is not None:
            return as_box_or_real(tensors[0], self.scalars[0])
        zeros = [np.zeros_like(leaf) if _is_inexact(leaf) else 0 for leaf in leaves]
        return self.filled(tensors, unflatten(structure, zeros))

    def picked(self, derivative: Any, partners: Sequence[Tensor], role: str) -> list[Tensor]:
        """Undo `direction`, for what a rule returned."""
        leaves = Tree(self.value).align(derivative, role)
        tensors = []
        for place, partner in zip(self.places, partners, strict=True):
            tensor = inexact_tensor(leaves[place], role)
            if tensor.numel() != partner.numel() and tensor.numel() != 1:
                raise ValueError(
                    f"The {role} must have shape {tuple(partner.shape)}, not {tuple(tensor.shape)}."
                )
            if tensor.is_complex() and not partner.is_complex():
                tensor = tensor.real
            tensor = tensor.to(partner.dtype, copy=True)
            is_whole = tensor.numel() == partner.numel()
            if is_whole and tensor.squeeze().shape == partner.squeeze().shape:
                tensors.append(tensor.reshape(partner.shape))
            else:
                tensors.append(tensor + zeros_like(partner))
        return tensors


class _Application:
    """One call of a primitive, whose result is known."""

    def __init__(
        self,
        primitive: Primitive,
        args: tuple[Any, ...],
        plain: list[Any],
        kwargs: dict[str, Any],
        result: Any,
    ) -> None:
        self.primitive, self.plain, self.kwargs = primitive, plain, kwargs
        self.inputs: list[Tensor] = []
        self.arguments: dict[int, tuple[_Slots, slice]] = {}  # the slice is of `inputs`
        for argnum, arg in enumerate(args):
            boxes = {i: leaf for i, leaf in enumerate(flatten(arg)[0]) if has_derivative(leaf)}
            if boxes:
                slots = _Slots(plain[argnum], list(boxes), list(map(is_scalar, boxes.values())))
                start = len(self.inputs)
                self.inputs += map(tensor_of, boxes.values())
                self.arguments[argnum] = slots, slice(start, len(self.inputs))
        self.input_count = len(self.inputs)
        outputs = {
            i: leaf for i, leaf in enumerate(flatten(getval(result))[0]) if _is_inexact(leaf)
        }
        self.outputs = list(outputs.values())
        self.result = _Slots(getval(result), list(outputs), list(map(is_number, self.outputs)))

    def record(self) -> Any:
        leaves, structure = flatten(self.result.value)
        if not self.outputs and not all(map(_is_exact, leaves)):
            raise TypeError(
                f"The primitive {self.primitive.name} returned a {type(leaves[0]).__name__}, which "
                "cannot carry a derivative. Return numbers and arrays, or use notrace_primitive."
            )
        inputs, self.inputs = self.inputs, []  # the node keeps them, and can release them
        tensors = PrimitiveCall.apply(self, *inputs) if self.outputs else ()
        slots = self.result
        for place, scalar, tensor in zip(slots.places, slots.scalars, tensors, strict=True):
            leaves[place] = array_of(tensor, scalar)
        return unflatten(structure, leaves)

    def _operands(self, saved: Sequence[Tensor]) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        """What every rule takes: the result, the arguments and the keywords."""
        args = list(self.plain)
        for argnum, (slots, part) in self.arguments.items():
            args[argnum] = slots.filled(saved[part], slots.value)
        result = self.result.filled(saved[self.input_count :], self.result.value)
        return result, tuple(args), self.kwargs

    def backward(self, saved: Sequence[Tensor], needed: Sequence[bool], grads: Any) -> list[Any]:
        name, make_vjp = self.primitive.name, self.primitive.make_vjp
        argnums = tuple(n for n, (_, part) in self.arguments.items() if any(needed[part]))
        if make_vjp is None:
            raise NotImplementedError(f"VJP of {name} wrt argnums {argnums} not defined")
        g = self.result.direction([None if each is None else conjugate(each) for each in grads])
        gradients: list[Any] = [None] * self.input_count
        found = make_vjp(argnums, *self._operands(saved))(g)
        for argnum, gradient in zip(argnums, found, strict=True):
            slots, part = self.arguments[argnum]
            role = f"VJP of {name} for argument {argnum}"
            gradients[part] = map(conjugate, slots.picked(gradient, saved[part], role))
        return gradients

    def jvp(self, saved: Sequence[Tensor], tangents: Sequence[Tensor | None]) -> list[Tensor]:
        name, jvp = self.primitive.name, self.primitive.jvp
        given = {
            argnum: slots.direction(tangents[part])
            for argnum, (slots, part) in self.arguments.items()
            if any(each is not None for each in tangents[part])
        }
        if jvp is None:
            raise NotImplementedError(f"JVP of {name} wrt argnums {tuple(given)} not defined")
        tangent = jvp(tuple(given), tuple(given.values()), *self._operands(saved))
        return self.result.picked(tangent, saved[self.input_count :], f"JVP of {name}")


def _is_exact(leaf: Any) -> bool:
    """Whether `leaf` has no derivative to lose."""
    return leaf is None or np.asarray(leaf).dtype.kind in "biuSU"


class PrimitiveCall(Function):
    @staticmethod
    def forward(application: _Application, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(inexact_tensor(np.array(each), "result") for each in application.outputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx._pyautograd_application = inputs[0]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[1:], *output)
        ctx.save_for_forward(*inputs[1:], *output)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        needed = ctx.needs_input_grad[1:]
        return None, *ctx._pyautograd_application.backward(ctx.saved_tensors, needed, grads)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        return tuple(ctx._pyautograd_application.jvp(ctx.saved_tensors, tangents[1:]))


def notrace_primitive(f_raw: _Function) -> _Function:
    """`f_raw` as a function of plain values, whose result is constant to every derivative."""

    @wraps(f_raw)
    def on_values(*args: Any, **kwargs: Any) -> Any:
        return f_raw(*map(getval, args), **getval(kwargs))

    return on_values


def _checked(fun: Any) -> Primitive:
    if not isinstance(fun, Primitive):
        raise TypeError(f"Only a primitive takes rules, and {fun!r} is none. Use primitive(fun).")
    return fun


def defvjp_argnums(fun: Primitive, vjpmaker: _Function) -> None:
    """`vjpmaker(argnums, ans, args, kwargs)(g)` gives a gradient for each of `argnums`."""
    _checked(fun).make_vjp = vjpmaker


def defvjp_argnum(fun: Primitive, vjpmaker: _Function) -> None:
    """`vjpmaker(argnum, ans, args, kwargs)(g)` gives the gradient of one argument."""

    def make_all(argnums: Sequence[int], *operands: Any) -> _Function:
        return lambda g: [vjpmaker(argnum, *operands)(g) for argnum in argnums]

    defvjp_argnums(fun, make_all)


def _rule_finder(fun: Primitive, kind: str, rules: Any, argnums: Any) -> Callable[[int], Any]:
    by_argnum = dict(zip(count() if argnums is None else argnums, rules, strict=False))

    def find(argnum: int) -> Any:
        if argnum not in by_argnum:
            raise NotImplementedError(f"{kind} of {fun.name} wrt argnum {argnum} not defined")
        return by_argnum[argnum]

    return find


def defvjp(fun: Primitive, *vjpmakers: Any, argnums: Iterable[int] | None = None) -> None:
    """Each `vjpmaker(ans, *args, **kwargs)(g)` gives one argument's gradient. None means zero."""
    find = _rule_finder(fun, "VJP", vjpmakers, argnums)

    def make(argnum: int, ans: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Function:
        if find(argnum) is None:
            return lambda g: vspace(args[argnum]).zeros()
        return find(argnum)(ans, *args, **kwargs)

    defvjp_argnum(fun, make)


def defjvp_argnums(fun: Primitive, jvpmaker: _Function) -> None:
    """`jvpmaker(argnums, gs, ans, args, kwargs)` gives the tangent of the result."""
    _checked(fun).jvp = jvpmaker


def defjvp_argnum(fun: Primitive, jvpmaker: _Function) -> None:
    """`jvpmaker(argnum, g, ans, args, kwargs)` gives one argument's term of the tangent."""

    def total(argnums: Sequence[int], gs: Sequence[Any], ans: Any, *operands: Any) -> Any:
        terms = [jvpmaker(n, g, ans, *operands) for n, g in zip(argnums, gs, strict=True)]
        return reduce(vspace(ans).add, terms)

    defjvp_argnums(fun, total)


def _linear_term(fun: Primitive, argnum: int, g: Any, ans: Any, args: Any, kwargs: Any) -> Any:
    return fun(*args[:argnum], g, *args[argnum + 1 :], **kwargs)


def defjvp(fun: Primitive, *jvpfuns: Any, argnums: Iterable[int] | None = None) -> None:
    """Each `jvpfun(g, ans, *args, **kwargs)` gives one term. "same" means linear, and None zero."""
    find = _rule_finder(fun, "JVP", jvpfuns, argnums)

    def term(argnum: int, g: Any, ans: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        rule = find(argnum)
        if rule is None:
            return vspace(ans).zeros()
        if rule == "same":
            return _linear_term(fun, argnum, g, ans, args, kwargs)
        return rule(g, ans, *args, **kwargs)

    defjvp_argnum(fun, term)


def def_linear(fun: Primitive) -> None:
    """Give `fun`, which is linear in each argument, its forward rule."""
    defjvp_argnum(fun, partial(_linear_term, fun))
