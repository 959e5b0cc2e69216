"""Operators on samples: slopes, histograms, windows, spectra and distances."""

import numpy as np

from tests.ops.rows import Attr, Case, Const, Error, T, Values

REALS, COMPLEXES = ("float32", "float64"), ("complex64", "complex128")
WINDOW = T(4, low=0.5)

ON_REALS = [
    Case("gradient", T(3, 2)).but(reference=np.gradient),
    Case("gradient", T(2, 4), spacing=0.5, dim=1, edge_order=2),
    Case("gradient", T(4), spacing=[T(4, prepare=np.sort)], edge_order=2).but(slack=10),
    Case("histc", T(9, grad=False), 4, -1, 1.5),
    Case("histc", Values([1, 2, 2, 4], grad=False), 3).but(batches=None),
    Case("histogram", T(7, grad=False), 3).but(batches=None),
    # PyTorch has no derivatives of a histogram.
    Case("histogram", T(7), 3, density=True).but(batches=None, differs=("gradients",)),
    Case("histogram", T(7), 2, range=(-1, 1), weight=T(7)).but(differs=("gradients",)),
    Case("histogram", Values([0, 1, 3, 4], grad=False), Values([0, 1, 3], grad=False)).but(
        batches=None
    ),
    Case("mode", Values([[2, 1, 2, 1, 3], [5, 4, 4, 6, 4]])).but(smooth=False),
    Case("mode", T(3, 2), 0, True),
    Case("frexp", Values([0.3, -5.0, 1e-30])).but(smooth=False, differs=("gradients",)),
    Case("frexp", Values([0.3, -5.0])),
    Case("i0", T(3)),
    *(Case(name, T(3, low=0.5, grad=False), T(3, low=0.5)) for name in ("igamma", "igammac")),
    Case("pdist", T(3, 2), 3),
    Case("pairwise_distance", T(3, 2), T(2), keepdim=True),
    Case("cosine_similarity", T(2, 3), T(1, 3)),
    Case("nn.functional.pdist", T(3, 2)),
    Case("nn.functional.pairwise_distance", T(2), T(2)),
    Case("nn.functional.cosine_similarity", T(3), T(3), 0),
    Case("renorm", Values([[0.1, 0.2], [3.0, -1.0], [0.0, 0.0]]), 2, 0, 1.0),
    Case("put", T(2, 2), Const([3, -4]), T(2)).but(never_alone=(1, 2)),
    Case("put", T(2, 2), Const([1, 1]), T(2), True).but(never_alone=(1, 2)),
    Case("stft", T(2, 7), 6, 2, 4, WINDOW, return_complex=True),
    Case("stft", T(7), 4, center=False, normalized=True, onesided=False, return_complex=False),
    Case("fft.ihfftn", T(2, 3), norm="ortho"),
    Case("fft.ihfft2", T(2, 3)),
]
ON_COMPLEXES = [
    Case("stft", T(6), 4, 2, window=WINDOW, pad_mode="constant"),
    Case("istft", T(3, 3), 4, 2, window=T(4, low=0.5, dtype="real")).but(batches=None),
    Case("istft", T(2, 4, 3), 4, center=False, normalized=True, length=5, return_complex=True).but(
        batches=None
    ),
    Case("fft.hfftn", T(2, 3), (2, 5)),
    Case("fft.hfft2", T(2, 3), norm="forward"),
]

CASES = [
    *(case.but(dtypes=REALS, out=False) for case in ON_REALS),
    *(case.but(dtypes=COMPLEXES, out=False) for case in ON_COMPLEXES),
    *(
        Case(f"{name}_window", *arguments, dtype=Attr("float64"))
        for name in ("hann", "hamming", "blackman", "bartlett", "kaiser")
        for arguments in [(5,), (6, False), (1,), (0,)]
    ),
    *(Case(name, Const([12, -4, 0, 0]), Const([18, 6, 5, 0])) for name in ("gcd", "lcm")),
    Case("unravel_index", Const([0, 5, 7]), (2, 3)).but(out=False),
]

ERRORS = [
    Error(RuntimeError, "gradient", T(2), edge_order=2),
    Error(RuntimeError, "gradient", T(2, 2), spacing=[1.0]),
    Error(RuntimeError, "histc", Values([0, np.inf])),
    Error(RuntimeError, "histogram", T(3), 0),
    Error(IndexError, "mode", T(0)),
    Error(RuntimeError, "gcd", T(2), T(2)),
    Error(IndexError, "put", T(2), Const([2]), T(1)),
    Error(RuntimeError, "renorm", T(2), 2, 0, 1.0),
    Error(RuntimeError, "hann_window", -1),
    Error(RuntimeError, "stft", T(8), 4),
    Error(RuntimeError, "stft", T(8), 4, window=T(3), return_complex=True),
    Error(RuntimeError, "istft", T(3, 3), 4),
    Error(RuntimeError, "istft", T(3, 3, dtype="complex"), 4, 2, window=Values([0, 0, 1, 0])),
]
