"""Invertible maps, with the logarithms of their Jacobian determinants."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Size, Tensor, linalg
from pyautograd._densities import continuous
from pyautograd._densities.elementary import LOG_2, softplus
from pyautograd._ops._arguments import as_inexact
from pyautograd._public import publish
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._transform import (
    CatTransform,
    ComposeTransform,
    IndependentTransform,
    StackTransform,
    Transform,
    identity_transform,
    widen,
)
from pyautograd.distributions._transform import _InverseTransform as _InverseTransform
from pyautograd.distributions.utils import (
    _sum_rightmost,
    broadcast_all,
    tril_matrix_to_vec,
    vec_to_tril_matrix,
)
from pyautograd.nn.functional._fused import LOG_SIGMOID

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "CatTransform",
    "ComposeTransform",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]


class _Fixed(Transform):
    """Has no parameters, so all of a class are equal."""

    def __eq__(self, other: object) -> bool:
        return self is other or (
            type(other) is type(self) and type(self).__init__ is Transform.__init__
        )


def _clipped_sigmoid(x: Tensor) -> Tensor:
    info = pa.finfo(x.dtype)
    return x.sigmoid().clamp(info.tiny, 1 - info.eps)


def _same(a: Any, b: Any) -> bool:
    return bool(pa.as_tensor(a == b).all())


def _broadcast_shape(shape: Any, *parameters: Any) -> Any:
    return pa.broadcast_shapes(shape, *(getattr(each, "shape", ()) for each in parameters))


def _replace_event(shape: Any, old: Any, new: Any) -> Size:
    cut = len(shape) - len(old)
    if cut < 0 or tuple(shape[cut:]) != tuple(old):
        raise ValueError(f"Expected a shape that ends in {tuple(old)}, but got {tuple(shape)}.")
    return Size((*shape[:cut], *new))


class ExpTransform(_Fixed):
    """`y = exp(x)`."""

    domain, codomain, bijective, sign = constraints.real, constraints.positive, True, 1

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Fixed):
    """`y = 1 / (1 + exp(-x))`, kept inside the open interval."""

    domain, codomain, bijective, sign = constraints.real, constraints.unit_interval, True, 1

    def _call(self, x: Tensor) -> Tensor:
        return _clipped_sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        info = pa.finfo(y.dtype)
        return y.clamp(info.tiny, 1 - info.eps).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return LOG_SIGMOID(x) + LOG_SIGMOID(-x)


class SoftplusTransform(_Fixed):
    """`y = log(1 + exp(x))`."""

    domain, codomain, bijective, sign = constraints.real, constraints.positive, True, 1

    def _call(self, x: Tensor) -> Tensor:
        return softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return LOG_SIGMOID(x)


class TanhTransform(_Fixed):
    """`y = tanh(x)`."""

    domain, codomain, bijective, sign = constraints.real, constraints.interval(-1.0, 1.0), True, 1

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return continuous.logistic(2 * x) + 2 * LOG_2


class AbsTransform(_Fixed):
    """`y = abs(x)`."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class PowerTransform(Transform):
    """`y = x ** exponent`."""

    domain, codomain, bijective = constraints.positive, constraints.positive, True
    sign = derived(lambda self: self.exponent.sign())

    def __init__(self, exponent: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    def with_cache(self, cache_size: int = 1) -> Any:
        return PowerTransform(self.exponent, cache_size)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PowerTransform) and _same(self.exponent, other.exponent)

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()

    def forward_shape(self, shape: Any) -> Any:
        return _broadcast_shape(shape, self.exponent)

    inverse_shape = forward_shape


class AffineTransform(Transform):
    """`y = loc + scale * x`."""

    bijective = True
    event_dim = derived(lambda self: self._event_dim)
    domain = codomain = derived(lambda self: widen(constraints.real, self._event_dim))

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    @property
    def sign(self) -> Any:
        scale = self.scale
        return scale.sign() if isinstance(scale, Tensor) else int(scale > 0) - int(scale < 0)

    def with_cache(self, cache_size: int = 1) -> Any:
        if cache_size == self._cache_size:
            return self
        return AffineTransform(self.loc, self.scale, self.event_dim, cache_size)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AffineTransform):
            return False
        return _same(self.loc, other.loc) and _same(self.scale, other.scale)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + (x if type(self.scale) is int and self.scale == 1 else self.scale * x)

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        if isinstance(scale := self.scale, Tensor):
            terms = scale.abs().log().expand(_broadcast_shape(x.shape, scale))
        else:
            terms = pa.full_like(as_inexact(x), math.log(abs(scale)) if scale else -math.inf)
        return _sum_rightmost(terms, self._event_dim)

    def forward_shape(self, shape: Any) -> Any:
        return _broadcast_shape(shape, self.loc, self.scale)

    inverse_shape = forward_shape


class CumulativeDistributionTransform(Transform):
    """`y = distribution.cdf(x)`."""

    codomain, bijective, sign = constraints.unit_interval, True, 1
    domain = derived(lambda self: self.distribution.support)

    def __init__(self, distribution: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def with_cache(self, cache_size: int = 1) -> Any:
        return CumulativeDistributionTransform(self.distribution, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


class ReshapeTransform(Transform):
    """Gives events another shape."""

    bijective = True

    def __init__(self, in_shape: Any, out_shape: Any, cache_size: int = 0) -> None:
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError("in_shape, out_shape have different numbers of elements")
        super().__init__(cache_size)
        self.domain = constraints.independent(constraints.real, len(in_shape))
        self.codomain = constraints.independent(constraints.real, len(out_shape))

    def with_cache(self, cache_size: int = 1) -> Any:
        return ReshapeTransform(self.in_shape, self.out_shape, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(_replace_event(x.shape, self.in_shape, ()))

    def forward_shape(self, shape: Any) -> Any:
        return _replace_event(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Any) -> Any:
        return _replace_event(shape, self.out_shape, self.in_shape)


class SoftmaxTransform(_Fixed):
    """Onto the simplex, but not one to one."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


def _log_odds_of_breaks(x: Tensor) -> Tensor:
    """Shifted so that zero gives equal pieces."""
    return x - pa.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()


class StickBreakingTransform(_Fixed):
    """One to one onto the simplex of one more coordinate."""

    domain, codomain, bijective = constraints.real_vector, constraints.simplex, True

    def _call(self, x: Tensor) -> Tensor:
        odds, one = _log_odds_of_breaks(x), x.new_ones((*x.shape[:-1], 1))
        left = pa.cat([one, _clipped_sigmoid(-odds).cumprod(-1)], -1)
        return pa.cat([_clipped_sigmoid(odds), one], -1) * left

    def _inverse(self, y: Tensor) -> Tensor:
        left = y[..., 1:].flip(-1).cumsum(-1).flip(-1).clamp(min=pa.finfo(y.dtype).tiny)
        return y[..., :-1].log() - _log_odds_of_breaks(left.log())

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y[..., :-1].log() - softplus(_log_odds_of_breaks(x))).sum(-1)

    def forward_shape(self, shape: Any) -> Any:
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Any) -> Any:
        return Size((*shape[:-1], shape[-1] - 1))


class LowerCholeskyTransform(_Fixed):
    """The lower triangle, with the exponential of the diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(_Fixed):
    """The matrix whose factor `LowerCholeskyTransform` gives."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(linalg.cholesky(y))


def _log_lengths_left(x: Tensor) -> tuple[Tensor, Tensor]:
    """`log(sech(x))` as a triangle, and the log length that each row has left at each entry."""
    steps = vec_to_tril_matrix(LOG_2 - pa.logaddexp(x, -x), -1)
    return steps, steps.cumsum(-1) - steps


class CorrCholeskyTransform(_Fixed):
    """To the factor of a correlation matrix, whose partial correlations are `tanh(x)`."""

    domain, codomain, bijective = constraints.real_vector, constraints.corr_cholesky, True

    def _call(self, x: Tensor) -> Tensor:
        partial = vec_to_tril_matrix(x.tanh(), -1)
        return (
            partial + pa.eye(partial.shape[-1], dtype=x.dtype, device=x.device)
        ) * _log_lengths_left(x)[1].exp()

    def _inverse(self, y: Tensor) -> Tensor:
        left = y.square().flip(-1).cumsum(-1).flip(-1)
        return (tril_matrix_to_vec(y, -1) * tril_matrix_to_vec(left, -1).rsqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        steps, left = _log_lengths_left(x)
        return (2 * steps + left.tril(-1)).sum((-2, -1))

    def forward_shape(self, shape: Any) -> Any:
        size = (math.isqrt(8 * shape[-1] + 1) + 1) // 2
        return _replace_event(shape, (size * (size - 1) // 2,), (size, size))

    def inverse_shape(self, shape: Any) -> Any:
        size = shape[-1]
        return _replace_event(shape, (size, size), (size * (size - 1) // 2,))


publish(__name__)
_InverseTransform.__module__ = __name__
