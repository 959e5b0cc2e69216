"""Distances and similarities as modules."""

from __future__ import annotations

from pyautograd import Tensor
from pyautograd.nn import functional
from pyautograd.nn.modules._settings import WithSettings

__all__ = ["CosineSimilarity", "PairwiseDistance"]


class CosineSimilarity(WithSettings):
    """Applies `functional.cosine_similarity`."""

    __constants__ = ("dim", "eps")

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return functional.cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(WithSettings):
    """Applies `functional.pairwise_distance`."""

    __constants__ = ("norm", "eps", "keepdim")

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__()
        self.norm, self.eps, self.keepdim = p, eps, keepdim

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return functional.pairwise_distance(x1, x2, self.norm, self.eps, self.keepdim)
