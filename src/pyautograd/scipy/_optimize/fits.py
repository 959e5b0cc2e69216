"""Nonlinear least squares, differentiated as a root of the gradient of the cost."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.ndarray import ndarray
from pyautograd._pytree import flatten
from pyautograd.numpy import asarray
from pyautograd.scipy._frame import NotCovered, Routine, as_double, as_tensor
from pyautograd.scipy._linalg.common import finite, hermitian
from pyautograd.scipy._mirror import plain
from pyautograd.scipy._optimize.evaluators import Evaluator, argument
from pyautograd.scipy._optimize.implicit import gradient, jacobian
from pyautograd.scipy._optimize.problem import Outcome, Problem, covered, outcome_of, scipys

_UNBOUNDED = (-np.inf, np.inf)
_LOSSES: dict[str, Callable[[Tensor], Tensor]] = {  # of the squared residuals
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * ((1 + z).sqrt() - 1),
    "huber": lambda z: pa.where(z <= 1, z, 2 * z.clamp(min=1).sqrt() - 1),
    "cauchy": pa.log1p,
    "arctan": pa.atan,
}
_DIFFERENCE_OPTIONS = ("diff_step", "jac_sparsity", "epsfcn", "workers")


def _cost(residuals: Routine, loss: str = "linear", scale: float = 1.0) -> Routine:
    return lambda x: (
        _LOSSES[loss]((as_double(residuals(x)) / scale).square()).sum() * (scale**2 / 2)
    )


def _limits(bounds: Any) -> tuple[Any, ...]:
    return (bounds.lb, bounds.ub) if isinstance(bounds, scipys("Bounds")) else tuple(bounds)


def _jacobian_for(
    evaluator: Evaluator, jac: Any, start: np.ndarray, options: dict[str, Any]
) -> Any:
    """The caller's Jacobian, or the exact one unless the caller has asked for differences."""

    def exact(x: np.ndarray) -> np.ndarray:
        found = evaluator.jacobian(x)
        if not np.isfinite(found).all():
            raise ValueError(
                f"The Jacobian of the residuals is not finite at {x}. Keep the parameters away "
                "from there with bounds, or pass jac='3-point' for differences."
            )
        return found

    if callable(jac):
        return evaluator.given(jac, ()) or exact
    wants_differences = any(options.get(name) is not None for name in _DIFFERENCE_OPTIONS)
    if jac in (None, "2-point") and not wants_differences and evaluator.can_differentiate(start):
        return exact
    return jac


@covered
def least_squares(
    fun: Routine,
    x0: Any,
    jac: Any = "2-point",
    bounds: Any = _UNBOUNDED,
    method: str = "trf",
    ftol: Any = 1e-8,
    xtol: Any = 1e-8,
    gtol: Any = 1e-8,
    x_scale: Any = None,
    loss: Any = "linear",
    f_scale: float = 1.0,
    diff_step: Any = None,
    tr_solver: str | None = None,
    tr_options: Any = None,
    jac_sparsity: Any = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    callback: Routine | None = None,
    workers: Any = None,
) -> Any:
    """A least-squares fit with the exact Jacobian, differentiated implicitly."""
    guess, keywords = as_tensor(x0), kwargs or {}
    if guess.ndim > 1:
        raise ValueError("`x0` must have at most 1 dimension.")
    if workers is not None:
        raise NotCovered("workers")
    optional = {
        "x_scale": x_scale,
        "diff_step": diff_step,
        "tr_solver": tr_solver,
        "tr_options": tr_options,
        "jac_sparsity": jac_sparsity,
        "max_nfev": max_nfev,
        "callback": callback,
    }
    options = {name: value for name, value in optional.items() if value is not None}
    options.update(method=method, ftol=ftol, xtol=xtol, gtol=gtol, loss=loss, verbose=verbose)
    bounds = plain(bounds, "scipy.optimize.least_squares with bounds")
    f_scale = plain(f_scale, "scipy.optimize.least_squares with f_scale")

    def residuals(x: Any) -> Any:
        return fun(x, *args, **keywords)

    def vector(x: Any) -> Tensor:
        return as_tensor(residuals(x)).reshape(-1)

    def run(evaluator: Evaluator, start: np.ndarray) -> Outcome:
        given = (lambda x: jac(x, *args, **keywords)) if callable(jac) else jac
        slopes = _jacobian_for(evaluator, given, start, options)
        return outcome_of(
            scipys("least_squares")(
                evaluator.value, start, slopes, bounds, f_scale=f_scale, **options
            )
        )

    cost, uncovered = (
        _cost(residuals, loss, f_scale),
        "a function as `loss`" if callable(loss) else None,
    )
    problem = Problem(
        "least_squares",
        residuals,
        (guess.numel(),),
        run,
        gradient(cost),
        _limits(bounds),
        uncovered=uncovered,
    )
    fields = {"jac": jacobian(vector)} if loss == "linear" else {}
    return problem.solve(x0, [args, keywords]).result(fun=vector, cost=cost, **fields)


def _first_guess(f: Routine, lower: Any, upper: Any) -> np.ndarray:
    """SciPy's: 1, or 1 inside a single bound, or midway between two."""
    parameters = inspect.signature(f).parameters.values()
    count = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) - 1
    if count < 1:
        raise ValueError("Unable to determine number of fit parameters.")
    pairs = zip(np.broadcast_to(lower, count), np.broadcast_to(upper, count), strict=True)
    return np.array(
        [
            (1.0 if b == np.inf else b - 1)
            if a == -np.inf
            else (a + 1 if b == np.inf else (a + b) / 2)
            for a, b in pairs
        ]
    )


def _whitener(sigma: Any, size: int) -> Callable[[Tensor], Tensor]:
    """What makes the errors of `size` rows independent, with unit variance."""
    if sigma is None:
        return lambda rows: rows
    sigma = as_double(sigma)
    if sigma.numel() == 1 or sigma.shape == (size,):
        return lambda rows: rows / sigma.reshape(-1, 1)
    if sigma.shape != (size, size):
        raise ValueError("`sigma` has incorrect shape.")
    try:
        factor = pa.linalg.cholesky(hermitian(sigma, lower=True))
    except np.linalg.LinAlgError as error:
        raise ValueError("`sigma` must be positive definite.") from error
    return lambda rows: pa.linalg.solve_triangular(factor, rows, upper=False)


def _covariance(J: Tensor, residuals: Tensor, absolute_sigma: bool) -> Tensor:
    root = pa.linalg.inv(pa.linalg.qr(J).R)
    freedom = J.shape[0] - J.shape[1]
    if absolute_sigma:
        return root @ root.mT
    if freedom <= 0:
        return pa.full_like(root, np.inf)
    return root @ root.mT * (residuals.square().sum() / freedom)


@covered
def curve_fit(
    f: Routine,
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = _UNBOUNDED,
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """The parameters of `f` that fit the data, and their covariance, differentiated implicitly."""
    if nan_policy is not None:
        raise NotCovered(f"nan_policy={nan_policy!r}")
    for name in ("col_deriv", "workers"):
        if kwargs.get(name):
            raise NotCovered(name)
    given = [xdata, ydata, sigma]
    bounds, kwargs = plain(bounds, "scipy.optimize.curve_fit with bounds"), {**kwargs}
    check: Any = finite if check_finite or check_finite is None else lambda data: data
    y = check(as_double(ydata))
    if not y.numel():
        raise ValueError("`ydata` must not be empty!")
    if isinstance(xdata, (list, tuple, np.ndarray, ndarray, Tensor)):
        if any(isinstance(leaf, (ndarray, Tensor)) for leaf in flatten(xdata)[0]):
            xdata = asarray(check(as_double(xdata)))
        else:  # A real ndarray, which even a function that cannot be differentiated takes.
            xdata = (
                np.asarray(xdata, float)
                if check is not finite
                else np.asarray_chkfinite(xdata, float)
            )
    p0 = _first_guess(f, *_limits(bounds)) if p0 is None else p0
    whiten, shape = _whitener(sigma, y.numel()), (as_tensor(p0).numel(),)

    def residuals(x: Any) -> Any:
        model = f(xdata, *x)
        rows = whiten((as_double(model) - y).reshape(-1, 1)).reshape(-1)
        return rows if isinstance(model, Tensor) else asarray(rows)

    def run(evaluator: Evaluator, start: np.ndarray) -> Outcome:
        whitened = (lambda x: asarray(whiten(as_double(jac(xdata, *x))))) if callable(jac) else jac
        slopes, zeros = _jacobian_for(evaluator, whitened, start, kwargs), np.zeros(y.numel())
        report = scipys("curve_fit")(
            lambda _, *x: evaluator.value(np.array(x)),
            zeros,
            zeros,
            start,
            None,
            absolute_sigma,
            bounds=bounds,
            method=method,
            full_output=True,
            jac=(lambda _, *x: slopes(np.array(x))) if callable(slopes) else slopes,
            **kwargs,
        )
        return Outcome(report[0], None, report[1:])  # SciPy raises if it fails.

    loss = kwargs.get("loss", "linear")
    problem = Problem(
        "curve_fit",
        residuals,
        shape,
        run,
        gradient(_cost(residuals)),
        _limits(bounds),
        uncovered=None if loss == "linear" else f"loss={loss!r}",
    )
    solution = problem.solve(p0, given)
    info: dict[str, Any]
    covariance, info, message, status = solution.report or (None, {}, "The fit converged.", 1)
    if solution.is_live:
        r = as_tensor(residuals(argument(solution.x, shape)))
        J = jacobian(residuals)(solution.x)
        covariance = _covariance(J, r, absolute_sigma)
        info = {
            **{name: count for name, count in info.items() if name in ("nfev", "njev")},
            "fvec": solution.give(r),
        }
    fit = solution.give(solution.x), solution.give(covariance)
    return (*fit, info, message, status) if full_output else fit
