"""The distributions of vectors and matrices.

Each is a class that takes SciPy's parameters and has its methods, on tensors. `Multivariate` and
`Frozen` give it SciPy's two ways of being called.
"""

from __future__ import annotations

import functools
import inspect
import math
from pkgutil import resolve_name
from typing import Any

import pyautograd as pa
from pyautograd import Tensor, linalg
from pyautograd._densities import multivariate as density
from pyautograd._densities.elementary import LOG_2
from pyautograd._densities.masking import violated
from pyautograd.scipy._frame import NotCovered, as_double, as_tensors, holds_tensor, in_dialect
from pyautograd.scipy._mirror import StandIn, call_plain, original
from pyautograd.scipy.stats._univariate import borrowed, masked, or_nan

# SciPy counts a matrix as singular if its eigenvalues differ by more than this factor.
_SINGULAR = 1e6 * pa.finfo(pa.float64).eps


def _require(condition: Any, message: str) -> None:
    if violated(condition):
        raise ValueError(message)


def _square(value: Any, size: int | None, name: str) -> Tensor:
    """A matrix from a number, a diagonal or a matrix."""
    matrix = as_double(1.0 if value is None else getattr(value, "covariance", value))
    size = size or (matrix.shape[0] if matrix.ndim else 1)
    if matrix.ndim < 2 and matrix.shape in ((), (size,)):
        matrix = matrix * pa.eye(size, dtype=pa.float64)
    if matrix.shape != (size, size):
        raise ValueError(f"{name} must have shape {(size, size)}, but has {tuple(matrix.shape)}.")
    return matrix


class _Continuous:
    def logpdf(self, x: Any) -> Tensor:
        raise NotImplementedError

    def pdf(self, x: Any) -> Tensor:
        return self.logpdf(x).exp()


class _Elliptical(_Continuous):
    def __init__(self, centre: Any, spread: Any, allow_singular: bool) -> None:
        centre = None if centre is None else pa.atleast_1d(as_double(centre))
        if centre is not None and centre.ndim != 1:
            raise ValueError(f"The mean must be a vector, but has shape {tuple(centre.shape)}.")
        self._spread = _square(spread, None if centre is None else len(centre), "The covariance")
        self._centre = self._spread.new_zeros(len(self._spread)) if centre is None else centre
        if allow_singular:
            eigenvalues = linalg.eigvalsh(self._spread.detach())
            if violated(eigenvalues[0] > _SINGULAR * eigenvalues[-1]):
                raise NotCovered("a singular matrix")
        self._factor = linalg.cholesky(self._spread)

    def _residual(self, x: Any) -> Tensor:
        x = as_double(x)
        return (x.unsqueeze(-1) if len(self._centre) == 1 and x.ndim < 2 else x) - self._centre


class MultivariateNormal(_Elliptical):
    def __init__(self, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> None:
        super().__init__(mean, cov, allow_singular)

    mean = property(lambda self: self._centre)
    cov = property(lambda self: self._spread)
    dim = property(lambda self: len(self._centre))

    def logpdf(self, x: Any) -> Tensor:
        return density.normal(self._residual(x), self._factor).squeeze()

    def entropy(self) -> Tensor:
        return density.normal_entropy(self._factor)


class MultivariateT(_Elliptical):
    def __init__(
        self, loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: bool = False
    ) -> None:
        super().__init__(loc, shape, allow_singular)
        self._df = as_double(1 if df is None else df).clamp(max=1e30)
        _require(self._df > 0, "'df' must be greater than zero.")

    def logpdf(self, x: Any) -> Tensor:
        return density.student_t(self._residual(x), self._factor, self._df).squeeze()

    def entropy(self) -> Tensor:
        half, total = self._df / 2, (self._df + len(self._centre)) / 2
        if violated(half < 1e6):
            raise NotCovered("df above 2e6")
        peak = density.student_t(pa.zeros_like(self._centre), self._factor, self._df)
        return total * (total.digamma() - half.digamma()) - peak


class MatrixNormal(_Continuous):
    def __init__(self, mean: Any = None, rowcov: Any = 1, colcov: Any = 1) -> None:
        self._mean = as_double(0.0 if mean is None else mean)
        _require(mean is None or self._mean.ndim == 2, "Array `mean` must be two dimensional.")
        rows, columns = self._mean.shape or (None, None)
        self._rows = linalg.cholesky(_square(rowcov, rows, "rowcov"))
        self._columns = linalg.cholesky(_square(colcov, columns, "colcov"))

    def logpdf(self, X: Any) -> Tensor:
        X, shape = as_double(X), (len(self._rows), len(self._columns))
        _require(X.shape[-2:] == shape, f"X must end in the shape {shape}, but has {X.shape}.")
        return density.matrix_normal(X - self._mean, self._rows, self._columns).squeeze()

    def pdf(self, X: Any) -> Tensor:
        return self.logpdf(X).exp()

    def entropy(self) -> Tensor:
        shape = len(self._rows), len(self._columns)
        peak = density.matrix_normal(self._rows.new_zeros(shape), self._rows, self._columns)
        return math.prod(shape) / 2 - peak


class Dirichlet(_Continuous):
    def __init__(self, alpha: Any) -> None:
        self._alpha = as_double(alpha)
        _require(self._alpha.ndim == 1, "Parameter vector 'alpha' must be one dimensional.")
        _require(self._alpha > 0, "All parameters must be greater than 0")

    def logpdf(self, x: Any) -> Tensor:
        """The components of `x` run along its first axis, and the last may be left out."""
        x, size = as_double(x), len(self._alpha)
        _require(len(x) in (size - 1, size), f"x must have {size} components, or one fewer.")
        if len(x) < size:
            x = pa.cat([x, 1 - x.sum(0, True)])
        x = x.movedim(0, -1)
        _require((x >= 0) & (x <= 1), "Each entry in 'x' must be between zero and one.")
        _require((x > 0) | (self._alpha >= 1), "An entry in 'x' is zero where alpha is below one.")
        _require((x.sum(-1) - 1).abs() <= 1e-9, "The vector 'x' must lie within the simplex.")
        return density.dirichlet(x, self._alpha).squeeze()

    def mean(self) -> Tensor:
        return self._alpha / self._alpha.sum()

    def var(self) -> Tensor:
        return self.cov().diagonal().clone()

    def cov(self) -> Tensor:
        return _categorical_covariance(self.mean()) / (self._alpha.sum() + 1)

    def entropy(self) -> Tensor:
        return density.dirichlet_entropy(self._alpha)


def _categorical_covariance(p: Tensor) -> Tensor:
    return p.diag_embed() - p.unsqueeze(-1) * p.unsqueeze(-2)


class _Counts:
    _n: Tensor

    def logpmf(self, x: Any) -> Tensor:
        raise NotImplementedError

    def pmf(self, x: Any) -> Tensor:
        return self.logpmf(x).exp()

    def _on_support(self, formula: Any, x: Tensor, parameter: Tensor) -> Tensor:
        """`formula(x, parameter)` for the vectors of counts that add up to `n`."""
        _require(x.shape[-1:] == parameter.shape[-1:], "x must have a count for each category.")
        inside = ((x >= 0) & (x == x.floor())).all(-1) & (x.sum(-1) == self._n)
        return masked(
            lambda x, parameter: formula(x, parameter).unsqueeze(-1),
            (x, parameter),
            [inside.unsqueeze(-1)],
            lambda: -math.inf,
        )[..., 0].clone()


class Multinomial(_Counts):
    def __init__(self, n: Any, p: Any) -> None:
        self._n, p = as_double(n).trunc(), as_double(p)
        # As in SciPy, the last probability makes up what the others leave.
        last = 1 - p[..., :-1].sum(-1, True)
        last = last + pa.where((last - p[..., -1:]).abs() < 1e-15, p[..., -1:] - last, 0.0).detach()
        self._p = pa.cat([p[..., :-1], last], -1)
        self._valid = (self._p >= 0).all(-1) & (self._n >= 0)

    def logpmf(self, x: Any) -> Tensor:
        return or_nan(self._on_support(density.multinomial, as_double(x), self._p), self._valid)

    def mean(self) -> Tensor:
        return or_nan(self._n, self._valid).unsqueeze(-1) * self._p

    def cov(self) -> Tensor:
        return or_nan(self._n, self._valid)[..., None, None] * _categorical_covariance(self._p)


class DirichletMultinomial(_Counts):
    def __init__(self, alpha: Any, n: Any) -> None:
        self._alpha, self._n = as_double(alpha), as_double(n)
        _require(self._alpha > 0, "`alpha` must contain only positive values.")
        _require((self._n >= 0) & (self._n % 1 == 0), "`n` must be a non-negative integer.")

    def logpmf(self, x: Any) -> Tensor:
        x = as_double(x)
        _require((x >= 0) & (x % 1 == 0), "`x` must contain only non-negative integers.")
        return self._on_support(density.dirichlet_multinomial, x, self._alpha)

    def mean(self) -> Tensor:
        return self._n.unsqueeze(-1) * self._alpha / self._alpha.sum(-1, True)

    def var(self) -> Tensor:
        return self.cov().diagonal(0, -2, -1).clone()

    def cov(self) -> Tensor:
        total = self._alpha.sum(-1)
        spread = self._n * (self._n + total) / (1 + total)
        return spread[..., None, None] * _categorical_covariance(self._alpha / total.unsqueeze(-1))


class _ScaledMatrices(_Continuous):
    def __init__(self, df: Any = None, scale: Any = None) -> None:
        self._scale = _square(scale, None, "scale")
        self._size, self._factor = len(self._scale), linalg.cholesky(self._scale)
        self._df = as_double(self._size if df is None else df)
        _require(self._df.ndim == 0, "Degrees of freedom must be a scalar.")
        _require(self._df > self._size - 1, "df must be greater than the dimension minus 1.")

    def _factors(self, x: Any) -> Tensor:
        """SciPy stacks matrices along the last axis."""
        x = as_double(x)
        if x.ndim == 1 and self._size == 1:
            x = x[None, None]
        x = x.movedim(-1, 0) if x.ndim == 3 else _square(x, self._size, "x")
        return linalg.cholesky(x)


class Wishart(_ScaledMatrices):
    def logpdf(self, x: Any) -> Tensor:
        return density.wishart(self._factors(x), self._df, self._factor).squeeze()

    def mean(self) -> Tensor:
        return (self._df * self._scale).squeeze()

    def var(self) -> Tensor:
        diagonal = self._scale.diagonal()
        return (self._df * (self._scale.square() + diagonal.outer(diagonal))).squeeze()

    def entropy(self) -> Tensor:
        df, size = self._df, self._size
        digammas = ((df - pa.arange(size, dtype=pa.float64)) / 2).digamma().sum()
        scale = (size + 1) * (density.half_log_det(self._factor) + size * LOG_2 / 2)
        return scale + (df / 2).mvlgamma(size) - (df - size - 1) / 2 * digammas + df * size / 2


class InverseWishart(_ScaledMatrices):
    def logpdf(self, x: Any) -> Tensor:
        return density.inverse_wishart(self._factors(x), self._df, self._factor).squeeze()

    def mean(self) -> Tensor:
        if violated(self._df > self._size + 1):
            raise NotCovered("a mean that does not exist")
        return or_nan(
            self._scale / (self._df - self._size - 1), self._df > self._size + 1
        ).squeeze()


def _evaluate(dist: Multivariate, name: str, own: tuple, args: tuple, kwargs: dict) -> Any:
    """A property or, given the arguments `own`, a method of the member with these parameters."""

    def on_tensors(own: tuple, args: tuple, kwargs: dict) -> Any:
        try:
            value = getattr(dist._kind(*args, **kwargs), name)
            return value(*own) if inspect.ismethod(value) else value
        except NotCovered as error:
            return by_scipy(error, own, args, kwargs)

    def by_scipy(why: NotCovered, own: tuple, args: tuple, kwargs: dict) -> Any:
        user = f"scipy.stats.{dist._name}.{name} with {why.args[0]}"
        value = getattr(call_plain(dist._original(), user, args, kwargs), name)
        return as_tensors(call_plain(value, user, own, {}) if callable(value) else value)

    given = (own, args, kwargs)
    return in_dialect(holds_tensor(given), on_tensors, given, {})


def _split(method: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, tuple]:
    """The method's own argument, taken from `args` or out of `kwargs`, and the rest of `args`."""
    names = method.__code__.co_varnames[1 : method.__code__.co_argcount]
    if names and names[0] in kwargs:
        return (kwargs.pop(names[0]),), args
    return args[: len(names)], args[len(names) :]


class Multivariate(StandIn):
    """One of SciPy's multivariate distributions. Its other methods take plain values."""

    def __init__(self, name: str, kind: type) -> None:
        self._name, self._kind = name, kind

    def _original(self) -> Any:
        return original(f"scipy.stats.{self._name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Frozen:
        return Frozen(self, args, kwargs)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return _evaluate(self, name, *_split(getattr(self._kind, name), args, kwargs), kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not inspect.isfunction(getattr(self._kind, name, None)):
            return borrowed(self, name, f"scipy.stats.{self._name}")
        return functools.partial(self._call, name)

    def __reduce__(self) -> Any:
        return resolve_name, (f"pyautograd.scipy.stats:{self._name}",)


class Frozen(StandIn):
    """A multivariate distribution with its parameters, which keep their derivatives."""

    def __init__(self, dist: Multivariate, args: tuple, kwargs: dict[str, Any]) -> None:
        self._dist, self._args, self._kwargs = dist, args, kwargs
        given = inspect.signature(dist._original()).bind(*args, **kwargs).arguments
        ours = inspect.signature(dist._kind).parameters
        self._parameters = {name: value for name, value in given.items() if name in ours}
        if given.get("seed") is not None:  # one stream for all the calls of rvs
            stream = dist._original().__class__(given["seed"]).random_state
            self._args, self._kwargs = (), {**given, "seed": stream}

    def _original(self) -> Any:
        user = f"This use of a frozen scipy.stats.{self._dist._name}"
        return call_plain(self._dist._original(), user, self._args, self._kwargs)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return self._dist._call(name, *args, **kwargs, **self._parameters)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._dist._kind, name, None)
        if member is None:
            return borrowed(self, name, f"scipy.stats.{self._dist._name}")
        if isinstance(member, property):
            return _evaluate(self._dist, name, (), (), self._parameters)
        return functools.partial(self._call, name)


KINDS = {
    "multivariate_normal": MultivariateNormal,
    "multivariate_t": MultivariateT,
    "matrix_normal": MatrixNormal,
    "dirichlet": Dirichlet,
    "multinomial": Multinomial,
    "dirichlet_multinomial": DirichletMultinomial,
    "wishart": Wishart,
    "invwishart": InverseWishart,
}
