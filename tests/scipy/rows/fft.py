import numpy as np

from tests.scipy.harness import Row

X = np.cos(np.arange(24.0) ** 2).reshape(2, 3, 4)
Z = X + 1j * X[::-1] ** 2


def row(name, x, **options):
    label = "-".join(map(str, options.values()))
    return Row(f"fft.{name}", lambda f, x: f(x, **options), x, label=label)


ROWS = [
    *[
        row(name + suffix, X if name in ("rfft", "ihfft") else Z, **options)
        for name in "fft ifft rfft irfft hfft ihfft".split()
        for suffix, options in [
            ("", {"n": 5, "axis": 1, "norm": "forward"}),
            ("2", {}),
            ("n", {"s": (3, -1), "axes": (2, 1), "norm": "ortho"}),
        ]
    ],
    *[
        row(name, X[0], type=kind, norm=norm)
        for name in "dct idct dst idst".split()
        for kind in (1, 2, 3, 4)
        for norm in (None, "ortho", "forward")
    ],
    *[
        row(name, X[0], type=kind, n=n, axis=0, norm=norm, orthogonalize=norm is None)
        for name in ("dct", "idst")
        for kind, n, norm in [(1, 5, None), (2, 2, "ortho"), (3, 4, None)]
    ],
    *[row(name, Z, type=3, s=(5, -1)) for name in "dctn idctn dstn idstn".split()],
    *[row(name, X, axes=1) for name in ("fftshift", "ifftshift")],
]
