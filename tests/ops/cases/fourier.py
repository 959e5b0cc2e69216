"""Fourier transforms."""

import numpy as np

from tests.ops.rows import Case, Error, T


def like_numpy(name, *args):
    """A row whose arguments, given by position, mean the same to `numpy.fft`."""
    return Case(f"fft.{name}", *args).but(reference=getattr(np.fft, name))


CASES = [
    *(
        like_numpy(name, *args)
        for name in ("fft", "ifft", "rfft", "irfft")
        for args in [(T(4),), (T(2, 3), 5, -1, "ortho"), (T(5, 2), 2, 0, "forward"), (T(2), 1)]
    ),
    like_numpy("hfft", T(3)),
    like_numpy("hfft", T(3), 5, 0, "forward"),
    like_numpy("ihfft", T(5)),
    *(
        like_numpy(name + "2", *args)
        for name in ("fft", "ifft", "rfft", "irfft")
        for args in [(T(2, 3),), (T(2, 2, 3), (3, 2), (2, 0), "ortho")]
    ),
    *(like_numpy(name + "n", T(2, 2, 3)) for name in ("fft", "ifft", "rfft", "irfft")),
    Case("fft.fftn", T(2, 3), s=(4,)),
    Case("fft.irfftn", T(2, 3), s=(-1, 3), norm="forward"),
    *(
        Case(f"fft.{name}", *args).but(reference=getattr(np.fft, name), out=False)
        for name in ("fftshift", "ifftshift")
        for args in [(T(3, 4),), (T(3, 2), 0)]
    ),
    Case("fft.fftfreq", 5, 0.5).but(out=False),
    Case("fft.rfftfreq", 4).but(out=False),
]

ERRORS = [
    Error(IndexError, "fft.fft", T(3), dim=1),
    Error(RuntimeError, "fft.fft", T(0)),
    Error(RuntimeError, "fft.fft", T(3), norm="unit"),
    Error(RuntimeError, "fft.rfft", T(3, dtype="complex")),
    Error(RuntimeError, "fft.irfft", T(1)),
    Error(RuntimeError, "fft.fftn", T(2, 3), s=(2,), dim=(0, 1)),
    Error(RuntimeError, "fft.fftn", T(2, 3), dim=(0, 0)),
]
