"""The Faddeeva function and the Voigt profile, whose derivatives are those of one another."""

from __future__ import annotations

import functools
import math

import numpy as np

from pyautograd import Tensor
from pyautograd._special.rules import (
    OPERATORS,
    elementwise,
    scipy_special,
)
from pyautograd._special.slopes import (
    wofz_derivative,
)


def _wofz_partial(order: int, position: int, w: Tensor, z: Tensor) -> Tensor:
    return _WOFZ(z, params=order + 1)


def _wofz(order: int, z: np.ndarray) -> np.ndarray:
    return wofz_derivative(order, z.astype(complex).ravel()).reshape(z.shape)


def _voigt(params: tuple[int, int], *inputs: np.ndarray) -> np.ndarray:
    """The profile, differentiated `order` times in all, of which `turns` are in `gamma`."""
    order, turns = params
    if order == 0:
        return scipy_special("voigt_profile").voigt_profile(*inputs)
    x, sigma, gamma = (each.astype(float) for each in inputs)
    centre = x + 1j * gamma
    width = np.where(sigma == 0, 1e-20 * abs(centre), sigma) * math.sqrt(2)
    return (
        (1j**turns * _wofz(order, centre / width)).real / width ** (order + 1) / math.sqrt(math.pi)
    )


def _voigt_partial(params: tuple[int, int], position: int, y: Tensor, *inputs: Tensor) -> Tensor:
    order, turns = params
    if position == 1:  # the profile solves the heat equation, with sigma**2 / 2 for time
        return inputs[1] * _VOIGT(*inputs, params=(order + 2, turns))
    return _VOIGT(*inputs, params=(order + 1, turns + (position == 2)))


_WOFZ = elementwise("wofz", 1, _wofz, _wofz_partial)
_VOIGT = elementwise("voigt_profile", 3, _voigt, _voigt_partial)
OPERATORS["wofz"] = functools.partial(_WOFZ, params=0)
OPERATORS["voigt_profile"] = functools.partial(_VOIGT, params=(0, 0))
