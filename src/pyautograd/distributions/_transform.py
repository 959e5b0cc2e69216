"""The base of transforms, and the transforms that are made of others."""

from __future__ import annotations

import math
import weakref
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived, lacks
from pyautograd.distributions.utils import _sum_rightmost


class Transform:
    """A map with a computable Jacobian. With `cache_size=1` it remembers its last pair of values.

    A subclass gives `domain`, `codomain`, `_call`, `_inverse` and `log_abs_det_jacobian`.
    """

    bijective: Any = False
    domain: Any
    codomain: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError("cache_size must be 0 or 1")
        self._cache_size = cache_size
        self._inv: Any = None
        if cache_size:
            self._cached_x_y: Any = None, None
        super().__init__()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_inv": None}

    @property
    def event_dim(self) -> int:
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("Use either .domain.event_dim or .codomain.event_dim: they differ.")
        return self.domain.event_dim

    @property
    def inv(self) -> Any:
        """The inverse transform, which shares the cache."""
        inverse = self._inv and self._inv()
        if inverse is None:
            inverse = _InverseTransform(self)
            self._inv = weakref.ref(inverse)
        return inverse

    def with_cache(self, cache_size: int = 1) -> Any:
        """This transform with a cache of that size."""
        if cache_size == self._cache_size:
            return self
        if type(self).__init__ is Transform.__init__:
            return type(self)(cache_size=cache_size)
        raise NotImplementedError(f"{type(self).__name__} does not define with_cache.")

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __call__(self, x: Any) -> Any:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]

    def _inv_call(self, y: Any) -> Any:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]

    @property
    def sign(self) -> Any:
        """1 or -1, for a monotone map of numbers."""
        raise lacks(self, "sign")

    def _call(self, x: Tensor) -> Tensor:
        raise lacks(self, "_call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise lacks(self, "_inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """`log(abs(det(dy/dx)))` for each event, where `y` is the image of `x`."""
        raise lacks(self, "log_abs_det_jacobian")

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def forward_shape(self, shape: Any) -> Any:
        """The shape of the result, for an argument of this shape."""
        return shape

    def inverse_shape(self, shape: Any) -> Any:
        """The shape of the argument, for a result of this shape."""
        return shape


class _InverseTransform(Transform):
    domain = constraints.dependent_property(lambda self: self._inv.codomain, is_discrete=False)
    codomain = constraints.dependent_property(lambda self: self._inv.domain, is_discrete=False)
    bijective = derived(lambda self: self._inv.bijective)
    sign = derived(lambda self: self._inv.sign)
    inv = derived(lambda self: self._inv)

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def with_cache(self, cache_size: int = 1) -> Any:
        return self._inv.with_cache(cache_size).inv

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _InverseTransform) and self._inv == other._inv

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._inv!r})"

    def __call__(self, x: Any) -> Any:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Any) -> Any:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Any) -> Any:
        return self._inv.forward_shape(shape)


def widen(constraint: Any, event_dim: int) -> Any:
    """The constraint on events of at least `event_dim` dimensions."""
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


class ComposeTransform(Transform):
    """Applies `parts` in order."""

    bijective = derived(lambda self: all(part.bijective for part in self.parts))
    sign = derived(lambda self: math.prod(part.sign for part in self.parts))

    def __init__(self, parts: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else parts

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComposeTransform) and self.parts == other.parts

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Any:
        rank = 0
        for part in reversed(self.parts):
            rank = max(rank - part.codomain.event_dim, 0) + part.domain.event_dim
        return widen(self.parts[0].domain, rank) if self.parts else constraints.real

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Any:
        rank = 0
        for part in self.parts:
            rank = max(rank - part.domain.event_dim, 0) + part.codomain.event_dim
        return widen(self.parts[-1].codomain, rank) if self.parts else constraints.real

    @property
    def inv(self) -> Any:
        inverse = self._inv and self._inv()
        if inverse is None:
            inverse = ComposeTransform([part.inv for part in reversed(self.parts)])
            self._inv, inverse._inv = weakref.ref(inverse), weakref.ref(self)
        return inverse

    def with_cache(self, cache_size: int = 1) -> Any:
        return self if cache_size == self._cache_size else ComposeTransform(self.parts, cache_size)

    def __call__(self, x: Any) -> Any:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        if not self.parts:
            return pa.zeros_like(x)
        # `rank` is that of the events of the whole so far. It grows when a part needs more.
        total, rank = None, 0
        for count, part in enumerate(self.parts, 1):
            image = y if count == len(self.parts) else part(x)
            term, extra = part.log_abs_det_jacobian(x, image), rank - part.domain.event_dim
            if extra > 0:
                term = _sum_rightmost(term, extra)
            elif extra < 0 and total is not None:
                total = _sum_rightmost(total, -extra)
            total = term if total is None else total + term
            x, rank = image, max(extra, 0) + part.codomain.event_dim
        return total

    def forward_shape(self, shape: Any) -> Any:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Any) -> Any:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.parts))})"


identity_transform = ComposeTransform([])
_INVERSE_OF_IDENTITY = identity_transform.inv  # held, so that it is not made at each use


class IndependentTransform(Transform):
    """Joins the last batch dimensions of a transform into its events."""

    bijective = derived(lambda self: self.base_transform.bijective)
    sign = derived(lambda self: self.base_transform.sign)
    domain = derived(
        lambda self: constraints.independent(
            self.base_transform.domain, self.reinterpreted_batch_ndims
        )
    )
    codomain = derived(
        lambda self: constraints.independent(
            self.base_transform.codomain, self.reinterpreted_batch_ndims
        )
    )

    def __init__(self, base_transform: Any, reinterpreted_batch_ndims: int, cache_size: int = 0):
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    def with_cache(self, cache_size: int = 1) -> Any:
        return IndependentTransform(self.base_transform, self.reinterpreted_batch_ndims, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        if x.ndim < self.domain.event_dim:
            raise ValueError("Too few dimensions on input")
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        if y.ndim < self.codomain.event_dim:
            raise ValueError("Too few dimensions on input")
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = self.base_transform.log_abs_det_jacobian(x, y)
        return _sum_rightmost(terms, self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Any) -> Any:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Any) -> Any:
        return self.base_transform.inverse_shape(shape)


class _Sliced(Transform):
    """One transform for each piece of a tensor."""

    bijective = derived(lambda self: all(each.bijective for each in self.transforms))
    _split: Any
    _join: Any

    def __init__(self, tseq: Any, dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms = [each.with_cache(cache_size) if cache_size else each for each in tseq]
        self.dim = dim

    def _pieces(self, *values: Tensor) -> Any:
        return zip(self.transforms, *map(self._split, values), strict=True)

    def _call(self, x: Tensor) -> Tensor:
        return self._join([each(piece) for each, piece in self._pieces(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([each.inv(piece) for each, piece in self._pieces(y)], self.dim)


class CatTransform(_Sliced):
    """One transform for each run of `lengths` elements along `dim`."""

    _join = staticmethod(pa.cat)
    event_dim = derived(lambda self: max(each.event_dim for each in self.transforms))
    length = derived(lambda self: sum(self.lengths))
    domain = derived(
        lambda self: constraints.cat([t.domain for t in self.transforms], self.dim, self.lengths)
    )
    codomain = derived(
        lambda self: constraints.cat([t.codomain for t in self.transforms], self.dim, self.lengths)
    )

    def __init__(self, tseq: Any, dim: int = 0, lengths: Any = None, cache_size: int = 0) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)

    def with_cache(self, cache_size: int = 1) -> Any:
        return CatTransform(self.transforms, self.dim, self.lengths, cache_size)

    def _split(self, value: Tensor) -> Any:
        return value.split(self.lengths, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        rank = self.event_dim
        terms = [
            _sum_rightmost(each.log_abs_det_jacobian(*pair), rank - each.event_dim)
            for each, *pair in self._pieces(x, y)
        ]
        dim = self.dim % x.ndim - x.ndim + rank
        return pa.cat(terms, dim) if dim < 0 else sum(terms[1:], terms[0])


class StackTransform(_Sliced):
    """One transform for each slice along `dim`."""

    _join = staticmethod(pa.stack)
    domain = derived(lambda self: constraints.stack([t.domain for t in self.transforms], self.dim))
    codomain = derived(
        lambda self: constraints.stack([t.codomain for t in self.transforms], self.dim)
    )

    def with_cache(self, cache_size: int = 1) -> Any:
        return StackTransform(self.transforms, self.dim, cache_size)

    def _split(self, value: Tensor) -> Any:
        return value.unbind(self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [each.log_abs_det_jacobian(*pair) for each, *pair in self._pieces(x, y)]
        return pa.stack(terms, self.dim)
