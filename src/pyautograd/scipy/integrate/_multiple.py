"""Double and triple integrals, as `quad` within `quad`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyautograd.scipy.integrate._calls import public
from pyautograd.scipy.integrate._quadrature import quad


def _nested(
    function: Callable[..., Any],
    limits: Sequence[tuple[Any, Any]],
    outer: tuple[Any, ...],
    **options: Any,
) -> Any:
    """`limits` and `outer` start with the outermost variable, and `function` with the innermost."""

    def integrand(x: Any) -> Any:
        if len(limits) == 1:
            return function(x, *outer[::-1])
        return _nested(function, limits[1:], (*outer, x), **options)[0]

    low, high = (limit(*outer) if callable(limit) else limit for limit in limits[0])
    return quad(integrand, low, high, **options)


@public
def dblquad(
    func: Callable[..., Any],
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: float = 1.49e-08,
    epsrel: float = 1.49e-08,
) -> Any:
    """The integral of `func(y, x, *args)`, and the estimated error of the outer integral."""
    limits = (a, b), (gfun, hfun)
    return _nested(lambda *x: func(*x, *args), limits, (), epsabs=epsabs, epsrel=epsrel)


@public
def tplquad(
    func: Callable[..., Any],
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    qfun: Any,
    rfun: Any,
    args: Any = (),
    epsabs: float = 1.49e-08,
    epsrel: float = 1.49e-08,
) -> Any:
    """The integral of `func(z, y, x, *args)`, and the estimated error of the outermost integral."""
    limits = (a, b), (gfun, hfun), (qfun, rfun)
    return _nested(lambda *x: func(*x, *args), limits, (), epsabs=epsabs, epsrel=epsrel)
