"""Calls that only arrays can make, with the operands of `calls.py`. A new case is a new line."""

_CALLS = """
    np.array([[s, 0], [0, u[1]]]), np.sum([s, u[0]]), np.mean([u, v], 0), np.max([s, 0.1])
    np.exp([s, 1]), np.add([s, 1], 2), np.dot([s, 1, 2], u), linalg.norm([s, u[0]])
    np.r_[s, 0, u, 1:3], np.c_[u, v], np.r_["0,2", u, v], np.r_[0:s:4j], np.r_[i, 1]
    np.mgrid[0:2, 0:1:3j] * s, np.ogrid[0:2, 0:3], x[np.ix_([1, 0], i)], x[np.s_[:, 1]]
    np.full(3, s), np.full((2, 3), u), np.full((), s), np.full_like(x, s), np.full(2, 7)
    np.zeros_like(s), np.ones_like(i), np.zeros((2, 3), order="F"), np.ones(2, np.uint16), np.eye(2)
    np.arange(s, 3, 0.5), np.arange(0, 3, s), np.arange(3), np.linspace(s, u[0], 4)
    np.vectorize(lambda a, b: a * b if a > 0 else np.exp(a))(x, u)
    np.vectorize(lambda a, k: (a * k, a + k), excluded=["k"])(u, k=s)
    np.vectorize(lambda a: a * s)(C), np.vectorize(np.sum, signature="(n)->()")(x)
    np.apply_along_axis(lambda a: a / a.std(), 0, x), np.apply_along_axis(lambda a: a @ u, 1, C)
    np.apply_over_axes(np.sum, t, [0, 2]), np.fromfunction(lambda a, b: a * s + b, (2, 3))
    np.piecewise(u, [u < 0], [lambda a: a * s, np.exp]), np.piecewise(C, [C < 0], [s, 2])
    np.fromiter((a * a for a in u), float), np.float64(s), np.float64(u), np.complex128(u[0])
    np.asfortranarray(x), np.ascontiguousarray(x.T), np.array(x, order="F").ravel("K")
    x.T.ravel("A"), x.T.reshape(6, order="A"), x.flatten("F"), w[::2].ravel(), x.copy("F")
    x.flat[1], x.flat[::2], x.flat[[0, 4]], list(x.flat), np.exp(x.flat)
    after(lambda a: a.flat.__setitem__(slice(None, None, 4), s), A), after(lambda a: a.fill(s), x)
    after(lambda a: a.sort(), x), after(lambda a: a.sort(0), x), after(lambda a: a.put([0], s), x)
    after(lambda a: setattr(a, "flat", u), x), after(lambda a: setattr(a, "shape", (3, 2)), x)
    x.all(), x.any(0), x.argmax(), x.argmin(1), x.argsort(), x.cumprod(), x.cumsum(0), x.max(1)
    x.mean(), x.min(), x.prod(0), x.repeat(2), x.round(1), x.std(), x.var(ddof=1), x.sum(0)
    x.clip(0), x.clip(max=s), x.compress([0, 1], 0), x.dot(u), x.take([1]), A.trace(), z.conj()
    x.transpose(), t.transpose(1, 0, 2), x.swapaxes(0, 1), x[None].squeeze(), x.mT, A.diagonal()
    x.view(), z.view(float), w.view(complex), x.astype(complex), x.reshape(-1), x.reshape((3, 2))
    np.subtract.reduce(x, 1), np.hypot.reduce(u), np.fmax.accumulate(x, 1), np.add.reduce(x, None)
    np.add.reduceat(w, [0, 4, 1, 5]), np.maximum.reduceat(x, [0, 2], 1), np.subtract.outer(u, x)
    after(np.multiply.at, u, i, v), after(np.maximum.at, u, i, v), after(np.add.at, x, (0, i), u)
    after(lambda a: np.exp(u, a), v), after(lambda a: np.sqrt(u, out=a, where=u > 0), v)
    after(lambda a: np.sum(x, 0, None, a), u), after(lambda a: np.cumsum(a, out=a), u)
    np.poly(u), np.sort(np.roots([1, -7, s * 20, -8]).real), np.polyint(u), np.polymul(u, v)
    np.polydiv(w, u), np.poly1d(u)(v), np.poly1d(u).deriv()(s), (np.poly1d(u) * np.poly1d(v)).c
    np.poly1d(u).integ()(s), np.polyval(np.poly1d(u), s), np.poly1d([1, 2.0])(x)
    np.union1d(u, v), np.setdiff1d(u, v), np.trim_zeros(np.r_[0, u, 0]), np.sort_complex(u)
    np.histogram(w, 3, (-2, 2), weights=r)[0], np.real_if_close(u + 0j), np.unique_counts(u)
    np.fft.fftfreq(5, s), np.fft.rfftfreq(6), np.require(x.T, None, "CW")
    np.random.default_rng(0).choice(w, 3), np.random.RandomState(0).permutation(x)
    after(np.random.default_rng(0).shuffle, w), np.unwrap(C[0] * 9, period=s * 3)
    linalg.norm(u, np.sqrt(9.0)), np.std(u, ddof=i[1]), np.sum(x, axis=i[1]), np.roll(u, i[0])
    np.emath.sqrt(u), np.pad(u, 1, "mean"), np.pad(x, 1, "maximum"), np.array_equiv(u, v)
    np.lib.stride_tricks.as_strided(w, (4, 3), (8, 8)), np.flip(x), np.rot90(x), np.rot90(x, 3)
    np.random.default_rng(0).normal(u, q), np.random.RandomState(0).uniform(s, 2, 3)
    np.where(m, i.astype(np.float32), np.float64(2)), np.clip(i.astype(np.int8), np.int64(0), 1)
    np.sum(i.astype(np.uint8)), np.cumsum(i.astype(np.uint32)), np.dot(i.astype(np.uint16), u)
"""
_SERIES = """
    $val(x, u), $val(C, u), $val(s, [1, 2]), $der(w), $int(w, 2), $val2d(u, v, x)
    $fit(r, w, 2), $vander(u, 3), $mul(u, v), $div(w, u), $fromroots(u), $roots($fromroots(u))
    @(u)(x), @(u).deriv()(s), @(u).integ()(s), (@(u) * @(v) + s).coef, @.fit(r, w, 2)(u)
"""
_FAMILIES = {
    "polynomial.poly": "Polynomial",
    "chebyshev.cheb": "Chebyshev",
    "legendre.leg": "Legendre",
    "hermite.herm": "Hermite",
    "hermite_e.herme": "HermiteE",
    "laguerre.lag": "Laguerre",
}
_ALL = _CALLS + "".join(
    _SERIES.replace("$", f"np.polynomial.{prefix}").replace("@", f"np.polynomial.{cls}")
    for prefix, cls in _FAMILIES.items()
)
NAMESPACE_CALLS = [line.strip() for line in _ALL.splitlines() if line.strip()]
