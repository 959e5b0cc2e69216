"""The named tuples that operators with several results return."""

from typing import Any, NamedTuple

__all__ = [
    "aminmax",
    "cummax",
    "cummin",
    "kthvalue",
    "max",
    "median",
    "min",
    "nanmedian",
    "sort",
    "topk",
]


class _Selection(NamedTuple):
    values: Any
    indices: Any


class max(_Selection):
    """The largest values along a dimension, and where they are."""


class min(_Selection):
    """The smallest values along a dimension, and where they are."""


class cummax(_Selection):
    """The running maxima, and where they are."""


class cummin(_Selection):
    """The running minima, and where they are."""


class median(_Selection):
    """The medians along a dimension, and where they are."""


class nanmedian(_Selection):
    """The medians of the values other than NaN, and where they are."""


class kthvalue(_Selection):
    """The k-th smallest values along a dimension, and where they are."""


class sort(_Selection):
    """The sorted values, and where they came from."""


class topk(_Selection):
    """The k most extreme values along a dimension, and where they are."""


class aminmax(NamedTuple):
    """The smallest and the largest values."""

    min: Any
    max: Any
