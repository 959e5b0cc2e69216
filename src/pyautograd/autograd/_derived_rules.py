"""Functions derived from a user's for one call: its batched form, and its setup_context form."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NoReturn, TypeAlias

from pyautograd import Tensor
from pyautograd._C.dispatch.levels import BatchLevel
from pyautograd._C.function.apply import apply_function
from pyautograd._pytree import flatten, is_container, map_leaves, unflatten
from pyautograd._transforms.arguments import is_differentiable
from pyautograd._transforms.batched_seeds import implicit_batch
from pyautograd.autograd.function import Function

Keywords: TypeAlias = "tuple[str, ...] | None"
Values: TypeAlias = tuple[Any, ...]


def call_with(function: Callable[..., Any], args: Values, keywords: Keywords) -> Any:
    """Call ``function``, passing the last of ``args`` by the names in ``keywords``."""
    if keywords is None:
        return function(*args)
    count = len(args) - len(keywords)
    return function(*args[:count], **dict(zip(keywords, args[count:], strict=True)))


def unbatched(level: BatchLevel, tree: Any) -> tuple[Any, Any]:
    """Return ``tree`` with the level's wrappers removed, and a like tree with 0 where they were."""
    leaves, structure = flatten(tree)
    dims = [0 if level.owns(leaf) else None for leaf in leaves]
    if 0 in dims:
        tree = map_leaves(lambda leaf: level.unwrap(leaf) if level.owns(leaf) else leaf, tree)
    return tree, unflatten(structure, dims)


def _batched(level: BatchLevel, values: Sequence[Any], dims: Sequence[Any]) -> Values:
    """Undo ``unbatched`` for some values, or for their derivatives, of which any may be None."""
    return tuple(map(partial(_wrap, level), values, dims))


def _wrap(level: BatchLevel, value: Any, dim: Any) -> Any:
    if not is_container(value):
        return level.wrap(value) if dim == 0 and value is not None else value
    remaining = iter(flatten(dim)[0])
    return map_leaves(lambda leaf: _wrap(level, leaf, next(remaining)), value)


def _several(result: Any) -> Values:
    return result if isinstance(result, tuple) else (result,)


def _like(result: Any, values: Sequence[Any]) -> Any:
    """Undo ``_several``."""
    if not isinstance(result, tuple):
        return values[0]
    return result._make(values) if hasattr(result, "_make") else tuple(values)


class Delegate(Function):
    """Does what its last argument, a ``_Rules``, says."""

    @staticmethod
    def forward(*args: Any) -> Any:
        return args[-1].forward(args[:-1])

    @staticmethod
    def setup_context(ctx: Any, inputs: Values, output: Any) -> None:
        ctx.needs_input_grad = ctx.needs_input_grad[:-1]
        ctx._pyautograd_rules = inputs[-1]
        inputs[-1].setup(ctx, inputs[:-1], output)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Values:
        return (*ctx._pyautograd_rules.backward(ctx, grads), None)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        return ctx._pyautograd_rules.jvp(ctx, tangents[:-1])


@cache
def _delegate(name: str, generate_vmap_rule: bool) -> type[Function]:
    """A ``Delegate`` that errors call by the name of the user's Function."""
    if generate_vmap_rule:
        return type(name, (Delegate,), {"generate_vmap_rule": True})

    def refuse(*args: Any) -> NoReturn:
        raise RuntimeError(f"{name} must define setup_context and a vmap rule to be batched here.")

    return type(name, (Delegate,), {"vmap": staticmethod(refuse)})


class _Rules(ABC):
    """The methods of a derived Function, which unlike a class's can know about one call."""

    can_be_batched: bool

    def __init__(self, cls: type[Function], keywords: Keywords, args: Values) -> None:
        self.cls, self.keywords, self.count = cls, keywords, len(args)

    def apply(self, args: Values) -> Any:
        return apply_function(_delegate(self.cls.__name__, self.can_be_batched), (*args, self))

    @abstractmethod
    def forward(self, inputs: Values) -> Any: ...

    @abstractmethod
    def setup(self, ctx: Any, inputs: Values, output: Any) -> None: ...

    def backward(self, ctx: Any, grads: Values) -> Values:
        name = "backward" if self.cls.vjp is Function.vjp else "vjp"
        arguments = (list(grads),) if self.cls.boxed_grads_call else grads
        gradients = _several(self._call(name, ctx, arguments))
        if len(gradients) < self.count or any(g is not None for g in gradients[self.count :]):
            raise RuntimeError(
                f"{self.cls.__name__}.backward returned an incorrect number of gradients (expected "
                f"{self.count}, got {len(gradients)}). Return one for each argument of forward."
            )
        return gradients[: self.count]

    def jvp(self, ctx: Any, tangents: Values) -> Any:
        return self._call("jvp", ctx, tangents)

    def _call(self, name: str, ctx: Any, values: Values) -> Any:
        rule = getattr(self.cls, name)
        # A missing rule says so, for which it needs a real ctx.
        return rule(self.cls._backward_cls() if rule is getattr(Function, name) else ctx, *values)


class _ExampleCtx:
    """The ctx of a batched Function, as the methods that were written for one example see it."""

    __slots__ = ("__ctx", "__dict__", "__level", "__saved_dims")

    def __init__(self, ctx: Any, level: BatchLevel, saved_dims: str) -> None:
        self.__ctx, self.__level, self.__saved_dims = ctx, level, saved_dims

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__ctx, name)

    @property
    def saved_tensors(self) -> Values:
        dims = self.__ctx._pyautograd_saved_dims.get(self.__saved_dims, ())
        return _batched(self.__level, self.__ctx.saved_tensors, dims)

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        tensors, self.__ctx._pyautograd_saved_dims["backward"] = unbatched(self.__level, tensors)
        self.__ctx.save_for_backward(*tensors)

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        tensors, self.__ctx._pyautograd_saved_dims["jvp"] = unbatched(self.__level, tensors)
        self.__ctx.save_for_forward(*tensors)

    def mark_dirty(self, *tensors: Tensor) -> None:
        self.__ctx.mark_dirty(*unbatched(self.__level, tensors)[0])

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self.__ctx.mark_non_differentiable(*unbatched(self.__level, tensors)[0])


class Generated(_Rules):
    """A Function on whole batches, each of whose methods is the user's under ``vmap``."""

    can_be_batched = True

    def __init__(
        self, cls: type[Function], keywords: Keywords, level: BatchLevel, args: Values, dims: Values
    ) -> None:
        super().__init__(cls, keywords, args)
        self.size, self.randomness, self.in_dims = level.size, level.randomness, dims
        self.shapes = [arg.shape if isinstance(arg, Tensor) else None for arg in args]

    def forward(self, inputs: Values) -> Any:
        with implicit_batch(self.size, self.randomness) as level:
            args = _batched(level, inputs, self.in_dims)
            result = call_with(self.cls.forward, args, self.keywords)
            outputs = _several(result)
            self.varies = any(map(level.owns, flatten((args, outputs))[0]))
            if self.varies:
                outputs = tuple(self._for_each_example(level, output) for output in outputs)
            outputs, self.out_dims = unbatched(level, outputs)
        self.result_dims = _like(result, self.out_dims)
        return _like(result, outputs)

    @staticmethod
    def _for_each_example(level: BatchLevel, output: Any) -> Any:
        # Otherwise every example's backward would be given the gradient of them all.
        if not isinstance(output, Tensor) or level.owns(output) or not is_differentiable(output):
            return output
        return level.wrap(level.stacked(output)).clone()

    @contextmanager
    def _example(self, ctx: Any, method: str) -> Iterator[tuple[BatchLevel, _ExampleCtx]]:
        """Open a level for one of the user's methods, whose ctx attributes outlast it."""
        with implicit_batch(self.size, self.randomness) as level:
            example = _ExampleCtx(ctx, level, method)
            vars(example).update(_batched(level, *ctx._pyautograd_attributes)[0])
            yield level, example
            ctx._pyautograd_attributes = unbatched(level, (vars(example),))

    def setup(self, ctx: Any, inputs: Values, output: Any) -> None:
        ctx._pyautograd_saved_dims, ctx._pyautograd_attributes = {}, (({},), ({},))
        with self._example(ctx, "backward") as (level, example):
            args = _batched(level, inputs, self.in_dims)
            outputs = _batched(level, _several(output), self.out_dims)
            self.cls.setup_context(example, args, _like(output, outputs))

    def backward(self, ctx: Any, grads: Values) -> Values:
        with self._example(ctx, "backward") as (level, example):
            gradients = list(super().backward(example, _batched(level, grads, self.out_dims)))
            for position, (gradient, shape) in enumerate(zip(gradients, self.shapes, strict=True)):
                if not isinstance(gradient, Tensor) or shape is None:
                    continue
                if gradient.shape != shape:
                    gradient = gradient.sum_to_size(shape)
                # For an input without the batch dimension, the engine sums over it.
                gradients[position] = level.stacked(gradient) if self.varies else gradient
        return tuple(gradients)

    def jvp(self, ctx: Any, tangents: Values) -> Any:
        with self._example(ctx, "jvp") as (level, example):
            pushed = _several(super().jvp(example, _batched(level, tangents, self.in_dims)))
            return tuple(
                level.stacked(tangent) if self.varies and isinstance(tangent, Tensor) else tangent
                for tangent in pushed
            )


class Replayed(_Rules):
    """A Function whose forward takes ctx: what it tells that ctx is told again at each level."""

    can_be_batched = False
    _TENSOR_FIELDS = ("to_save", "saved_for_forward", "dirty_tensors", "non_differentiable")

    def __init__(self, cls: type[Function], keywords: Keywords, args: Values) -> None:
        super().__init__(cls, keywords, args)
        self.told = cls._backward_cls()
        self.told.needs_input_grad = tuple(isinstance(x, Tensor) and x.requires_grad for x in args)

    def forward(self, inputs: Values) -> Any:
        result = call_with(self.cls.forward, (self.told, *inputs), self.keywords)
        outputs = _several(result)
        # By position, since each level has its own tensors there. Intermediates are shared.
        positions = {id(x): i for i, x in reversed(list(enumerate(inputs + outputs)))}
        self.fields = {}
        for field in self._TENSOR_FIELDS:
            self.fields[field] = [
                (positions[id(x)], None) if id(x) in positions else (None, x)
                for x in getattr(self.told, field) or ()
            ]
            setattr(self.told, field, None)
        return result

    def setup(self, ctx: Any, inputs: Values, output: Any) -> None:
        known = inputs + _several(output)
        for field, entries in self.fields.items():
            setattr(ctx, field, tuple(x if i is None else known[i] for i, x in entries))
        ctx.set_materialize_grads(self.told.materialize_grads)
        vars(ctx).update(vars(self.told))
