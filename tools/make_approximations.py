"""Fit the polynomials of src/_C/kernels/approximations.h, and write that file.

Each is a least-squares fit of the relative error at Chebyshev nodes, in 60 digits. A quotient is
made linear by multiplying through by its denominator, and weighted by the previous denominator.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp

HEADER = Path(__file__).parents[1] / "src/_C/kernels/approximations.h"
Real = Any  # mpmath has no type for its numbers
mp.mp.dps = 60
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


def fit(
    function: Callable[[Real], Real], low: float, high: float, above: int, below: int
) -> tuple[list[float], list[float], float]:
    """The numerator and the denominator, lowest power first, and the greatest relative error."""
    count = 3 * (above + below + 1)
    nodes = [
        low + (high - low) * mp.cospi(mp.mpf(2 * k + 1) / (4 * count)) ** 2 for k in range(count)
    ]
    points = [(x, function(x)) for x in nodes]
    bottom = [mp.mpf(1)]
    for _ in range(4 if below else 1):
        rows, sides = [], []
        for x, y in points:
            weight = 1 / (y * mp.polyval(bottom[::-1], x))
            powers = [weight * x**k for k in range(max(above, below) + 1)]
            rows.append(powers[: above + 1] + [-y * power for power in powers[1 : below + 1]])
            sides.append(weight * y)
        solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix(sides)))
        top, bottom = solution[: above + 1], [mp.mpf(1), *solution[above + 1 :]]
    error = max(
        abs(mp.polyval(top[::-1], x) / mp.polyval(bottom[::-1], x) / y - 1) for x, y in points
    )
    return list(map(float, top)), list(map(float, bottom)), float(error)


def erfinv_rise(t: Real) -> Real:
    y = mp.sqrt(-mp.expm1(-(t + 3)))
    return (mp.erfinv(y) / y - mp.sqrt(mp.pi) / 2) / (t + 3)


def lgamma_bend(t: Real) -> Real:
    """What is left of lgamma without its two zeros and the bulk of its value."""
    x = t + mp.mpf(0.5)
    return (mp.loggamma(x) / ((x - 1) * (x - 2)) + 4 * mp.loggamma(1.5)) / (x - 1.5)


def digamma_ratio(t: Real) -> Real:
    return mp.digamma(1 + t) / (1 + t - DIGAMMA_ROOT)


def trigamma_rest(t: Real) -> Real:
    x = 1 + t
    return (mp.psi(1, x) - 1 / x - 0.5 / x**2) * x**3


def log_ratio(t: Real) -> Real:
    return mp.log1p(t) / t


def normal_middle(t: Real) -> Real:
    return (mp.ncdf(mp.sqrt(t)) - 0.5) / mp.sqrt(t)


def scaled_normal_tail(x: Real) -> Real:
    return mp.ncdf(-x) * mp.exp(x * x / 2)


# The name, what is fitted, its interval, and the degrees of the numerator and the denominator.
FITS = [
    (
        "ERFINV_SINGLE",
        "(erfinv(y) / y - sqrt(pi) / 2) / w, where w = t + 3 = -log(1 - y * y)",
        erfinv_rise,
        -3,
        3,
        11,
        0,
    ),
    ("ERFINV_DOUBLE", "the same", erfinv_rise, -3, 3, 23, 0),
    (
        "LGAMMA_SINGLE",
        "(lgamma(x) / (x - 1) / (x - 2) - LGAMMA_MIDDLE) / (x - 1.5), x = t + 0.5",
        lgamma_bend,
        0,
        2.5,
        4,
        5,
    ),
    ("LGAMMA_DOUBLE", "the same", lgamma_bend, 0, 2.5, 8, 9),
    ("DIGAMMA_SINGLE", "digamma(1 + t) / (1 + t - root)", digamma_ratio, 0, 7, 5, 5),
    ("DIGAMMA_DOUBLE", "the same", digamma_ratio, 0, 7, 8, 8),
    (
        "TRIGAMMA_SINGLE",
        "(trigamma(x) - 1 / x - 1 / 2x^2) * x^3, x = 1 + t",
        trigamma_rest,
        0,
        7,
        4,
        4,
    ),
    ("TRIGAMMA_DOUBLE", "the same", trigamma_rest, 0, 7, 8, 8),
    ("NORMAL_TAIL", "ndtr(-t) * exp(t * t / 2)", scaled_normal_tail, 1, 15, 4, 5),
    ("NORMAL_MIDDLE", "(ndtr(x) - 1 / 2) / x, t = x * x", normal_middle, 0, 1, 5, 0),
    ("LOG_RATIO", "log(1 + t) / t", log_ratio, -0.3, 0.42, 10, 0),
]


def _array(name: str, values: list[float]) -> str:
    items = textwrap.fill(", ".join(map(repr, values)), 96)
    return f"static const double {name}[] = {{\n{textwrap.indent(items, '    ')}}};"


def main() -> None:
    lines = ["/* Written by tools/make_approximations.py. The lowest power of t comes first. */"]
    for name, subject, function, low, high, above, below in FITS:
        top, bottom, error = fit(function, low, high, above, below)
        lines += ["", f"/* {subject}, on [{low}, {high}], with a relative error of {error:.0e} */"]
        lines += [_array(name, top)] + ([_array(f"{name}_DIVISOR", bottom)] if below else [])
    for name, subject, value in [
        ("DIGAMMA_ROOT", "The positive zero of digamma", DIGAMMA_ROOT),
        ("LGAMMA_MIDDLE", "lgamma(x) / (x - 1) / (x - 2) at 1.5", -4 * mp.loggamma(1.5)),
    ]:
        parts = [float(value), float(value - float(value))]
        lines += ["", f"/* {subject}, as a sum */", _array(name, parts)]
    HEADER.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
