"""`autograd.test_util`: derivatives against central differences, in random directions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from pyautograd.compat._hips.operators import unary_jvp, unary_to_nary, unary_vjp
from pyautograd.compat._hips.spaces import vspace

__all__ = [
    *("EPS", "RTOL", "TOL", "check_equivalent", "check_grads", "check_jvp", "check_vjp"),
    *("combo_check", "make_numerical_jvp", "scalar_close"),
]

_Function = Callable[..., Any]
EPS = TOL = RTOL = 1e-6


def scalar_close(a: Any, b: Any) -> bool:
    """Whether two numbers agree to within `TOL`, or relatively to within `RTOL`."""
    return bool(abs(a - b) < max(TOL, RTOL * abs(a + b)))


def _require_close(what: str, found: Any, expected: Any) -> None:
    if not scalar_close(found, expected):
        raise AssertionError(f"{what} gives {found} in a random direction, but {expected} is due.")


def make_numerical_jvp(f: _Function, x: Any) -> _Function:
    """The function that gives the derivative in a direction, by a central difference."""
    inputs, outputs = vspace(x), vspace(f(x))

    def jvp(v: Any) -> Any:
        up, down = (f(inputs.add(x, inputs.scalar_mul(v, h))) for h in (EPS / 2, -EPS / 2))
        return outputs.scalar_mul(outputs.add(up, outputs.scalar_mul(down, -1.0)), 1 / EPS)

    return jvp


def check_equivalent(x: Any, y: Any) -> None:
    """Raise `AssertionError` unless these are close, in one vector space."""
    space = vspace(x)
    if space != vspace(y):
        raise AssertionError(f"The values lie in different spaces: {space} and {vspace(y)}.")
    v = space.randn()
    _require_close("The first value", space.inner_prod(x, v), space.inner_prod(y, v))


def check_vjp(f: _Function, x: Any) -> None:
    """Raise `AssertionError` if reverse mode disagrees with a difference."""
    vjp, y = unary_vjp(f, x)
    inputs, outputs = vspace(x), vspace(y)
    v, w = inputs.randn(), outputs.randn()
    found = inputs.inner_prod(v, inputs.covector(vjp(outputs.covector(w))))
    _require_close("The VJP", found, outputs.inner_prod(w, make_numerical_jvp(f, x)(v)))


def check_jvp(f: _Function, x: Any) -> None:
    """Raise `AssertionError` if forward mode disagrees with a difference."""
    v = vspace(x).randn()
    check_equivalent(unary_jvp(f, x)(v)[1], make_numerical_jvp(f, x)(v))


def _check_to_order(f: _Function, x: Any, modes: Sequence[str], order: int) -> None:
    if "fwd" in modes:
        check_jvp(f, x)
        if order > 1:
            point = x, vspace(x).randn()
            _check_to_order(lambda p: unary_jvp(f, p[0])(p[1])[1], point, modes, order - 1)
    if "rev" in modes:
        check_vjp(f, x)
        if order > 1:
            point = x, vspace(f(x)).randn()
            _check_to_order(lambda p: unary_vjp(f, p[0])[0](p[1]), point, modes, order - 1)


@unary_to_nary
def check_grads(
    f: _Function, x: Any, modes: Sequence[str] = ("fwd", "rev"), order: int = 2
) -> None:
    """Check the derivatives up to `order`, in every combination of `modes`."""
    if not modes or not set(modes) <= {"fwd", "rev"}:
        raise ValueError(f"modes must hold 'fwd', 'rev' or both, but is {modes!r}.")
    _check_to_order(f, x, modes, order)


def combo_check(fun: _Function, *args: Any, **kwargs: Any) -> _Function:
    """`check_grads`, whose result takes a list for each argument and tries every combination."""
    check = check_grads(fun, *args, **kwargs)

    def check_all(*choices: Sequence[Any], **named: Sequence[Any]) -> None:
        for arguments, values in product(product(*choices), product(*named.values())):
            check(*arguments, **dict(zip(named, values, strict=True)))

    return check_all
