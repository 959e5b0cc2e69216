"""Low-discrepancy sequences, drawn by `scipy.stats.qmc`."""

from __future__ import annotations

import operator

import numpy as np

import pyautograd as pa
from pyautograd._C.graph.observer import tell_access
from pyautograd._extras import require

__all__ = ["SobolEngine"]


class SobolEngine:
    """Sobol's sequence in the unit cube, with Joe and Kuo's direction numbers. Needs SciPy.

    Unscrambled, it is PyTorch's sequence. A scramble is fixed by `seed`, or else by the default
    generator, and is not PyTorch's.
    """

    MAXBIT = 30
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        if not 1 <= operator.index(dimension) <= self.MAXDIM:
            raise ValueError(f"SobolEngine has 1 to {self.MAXDIM} dimensions, not {dimension}.")
        qmc = require("scipy.stats.qmc", "quasirandom.SobolEngine")
        self.dimension, self.scramble, self.seed = int(dimension), scramble, seed
        if seed is None:
            seed = int(pa.randint(2**62, ())) if scramble else 0
        self._engine = qmc.Sobol(
            self.dimension, scramble=scramble, bits=self.MAXBIT, seed=operator.index(seed) % 2**64
        )

    @property
    def num_generated(self) -> int:
        """The number of points drawn or skipped so far."""
        return self._engine.num_generated

    def _reserve(self, n: int) -> int:
        n, left = operator.index(n), 2**self.MAXBIT - self.num_generated
        if not 0 <= n <= left:
            raise ValueError(f"SobolEngine can give from 0 to {left} more points, but not {n}.")
        tell_access(self, "a SobolEngine")
        return n

    def draw(
        self, n: int = 1, out: pa.Tensor | None = None, dtype: pa.dtype | None = None
    ) -> pa.Tensor:
        """Return the next `n` points as rows, in [0, 1)."""
        n, dtype = self._reserve(n), dtype or pa.get_default_dtype()
        if not dtype.is_floating_point:
            raise RuntimeError(f"SobolEngine draws floating values, not {dtype}.")
        # SciPy warns if its first draw is not a power of two, so that is one point.
        parts = [self._engine.random(count) for count in (min(n, 1), n - 1) if count > 0]
        points = np.concatenate([np.empty((0, self.dimension)), *parts])
        # Rounding must not reach 1, which an inverse distribution function maps to infinity.
        points = np.minimum(points, 1 - pa.finfo(dtype).eps / 2)
        return pa.cat([pa.tensor(points, dtype=dtype)], out=out)

    def draw_base2(
        self, m: int, out: pa.Tensor | None = None, dtype: pa.dtype | None = None
    ) -> pa.Tensor:
        """Return the next `2 ** m` points, which must bring the total to a power of two."""
        total = self.num_generated + 2**m
        if total & (total - 1):
            raise ValueError(
                f"The points are balanced only if their total is a power of two, and it would be "
                f"{total}. Use draw() if that does not matter."
            )
        return self.draw(2**m, out, dtype)

    def reset(self) -> SobolEngine:
        """Go back to the first point, and return this engine."""
        self._reserve(0)
        self._engine.reset()
        return self

    def fast_forward(self, n: int) -> SobolEngine:
        """Skip `n` points, and return this engine."""
        if n := self._reserve(n):
            self._engine.fast_forward(n)
        return self

    def __repr__(self) -> str:
        scramble = ", scramble=True" if self.scramble else ""
        seed = "" if self.seed is None else f", seed={self.seed}"
        return f"SobolEngine(dimension={self.dimension}{scramble}{seed})"
