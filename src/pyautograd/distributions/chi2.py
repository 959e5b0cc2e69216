"""The chi-squared distribution."""

from __future__ import annotations

from typing import Any

from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import expanding
from pyautograd.distributions.gamma import Gamma

__all__ = ["Chi2"]


class Chi2(Gamma):
    """With `df` degrees of freedom."""

    arg_constraints = {"df": constraints.positive}
    expand = expanding("concentration", "rate")
    df = derived(lambda d: 2 * d.concentration)

    def __init__(self, df: Any, validate_args: bool | None = None) -> None:
        super().__init__(0.5 * df, 0.5, validate_args=validate_args)
