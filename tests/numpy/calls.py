"""Calls of NumPy and SciPy, one a line, that must mean the same on ndarrays and on tensors.

The operands are named in `OPERANDS`. A new case is a new line.
"""

import numpy as np

_rng = np.random.default_rng(0)


def _spread(*shape, low=-2.0, high=2.0):
    count = int(np.prod(shape))
    cells = (_rng.permutation(count) + _rng.uniform(0.2, 0.8, count)) / count
    return np.asarray(low + (high - low) * cells).reshape(shape)


OPERANDS = {
    "s": np.array(0.7),
    "u": _spread(3),
    "v": _spread(3),
    "w": _spread(6),
    "x": _spread(2, 3),
    "y": _spread(2, 3),
    "t": _spread(2, 3, 2),
    "p": _spread(2, 3, low=0.1, high=0.9),
    "q": _spread(3, low=1.1, high=3),
    "r": np.sort(_spread(6)),
    "A": _spread(3, 3) + 7 * np.eye(3),
    "B": _spread(2, 2, 2) + 5 * np.eye(2),
    "z": _spread(2, 3) + 1j * _spread(2, 3),
    "holes": np.array([[1.0, np.nan, 0.3], [np.nan, -2.0, 0.7]]),
    "i": np.array([2, 0, 2]),
    "m": np.array([[True, False, True], [False, True, True]]),
}
# These stay ndarrays.
CONSTANTS = {"C": _spread(2, 3), "K": np.array([3, 1, 2]), "M": OPERANDS["m"].copy()}


def _each(template, names):
    return [template.replace("$", name) for name in names.split()]


def _lines(text):
    return [line.strip() for line in text.strip().splitlines()]


UFUNCS = [
    *_each(
        "np.$(x)",
        """absolute arcsinh arctan cbrt ceil conjugate cos cosh deg2rad degrees exp exp2 expm1 fabs
        floor frexp isfinite isinf isnan logical_not modf negative positive rad2deg radians
        reciprocal rint sign signbit sin sinh square tan tanh trunc""",
    ),
    *_each("np.$(p)", "arccos arcsin arctanh log log10 log1p log2 sqrt"),
    *_each("np.$(z)", "absolute conjugate exp log rint sqrt"),
    *_each("np.$(i)", "absolute exp floor invert negative sign sqrt square"),
    *_each(
        "np.$(x, u), np.$(C, x), np.$(0.5, x), np.$(x, 3), np.$(K, x)",
        """add arctan2 copysign divide divmod equal floor_divide fmax fmin fmod greater
        greater_equal heaviside hypot less less_equal logaddexp logaddexp2 logical_and logical_or
        logical_xor maximum minimum multiply not_equal remainder subtract""",
    ),
    *_each("np.$(p, u), np.$(2, x), np.$(x, 2), np.$(i, 2)", "power float_power"),
    *_each("np.$(i, K), np.$(m, M)", "add bitwise_and bitwise_or bitwise_xor multiply maximum"),
    *_lines("""
        np.arccosh(q), np.sign(holes), np.ldexp(x, K), np.nextafter(i, 5.0)
        np.left_shift(i, K), np.right_shift(8, i)
        np.divide(i, 2), np.multiply(i, 0.5), np.add(i, [1, 2, 3]), np.add(x, [u, v])
        C * x, C + s, C / x, K ** s, C - x, C < x, C == x, C @ u, np.float64(2) * x, np.int64(2) + i
        np.matmul(x, C.T), np.matmul(K, u), np.matmul(t, x)
        np.vecdot(z, u), np.vecdot(x, y, axis=0), np.matvec(x, u), np.vecmat(u, t)
        np.add(i, i, dtype=float), np.exp(i, dtype="float32")
        np.multiply(x, y, out=np.zeros_like(x)), np.exp(x, np.ones_like(x))
        np.divide(x, y * M, out=np.ones_like(x), where=M)
        np.add.outer(u, x), np.subtract.outer(K, u), np.multiply.outer(s, u)
        np.add.reduce(x), np.add.reduce(x, None), np.add.reduce(x, 1, keepdims=True, initial=2)
        np.multiply.reduce(x, 1), np.maximum.reduce(x), np.minimum.reduce(x, axis=(0, 1))
        np.logical_and.reduce(m), np.logical_or.reduce(m, 1), np.logaddexp.reduce(x, -1)
        np.add.accumulate(x), np.multiply.accumulate(x, 1), np.logaddexp.accumulate(u)
        np.maximum.accumulate(w), np.minimum.accumulate(x, axis=1)
        after(np.add.at, u, K % 2, v), after(np.subtract.at, x, (0, i), s)
    """),
]

SPECIAL = [
    *_each(
        "special.$(x)",
        """cbrt cosm1 dawsn erf erfc erfcx exp10 exp2 expi expit expm1 exprel gamma gammaln i0 i0e
        i1 i1e j0 j1 log_expit log_ndtr ndtr psi""",
    ),
    *_each(
        "special.$(p)", "entr erfcinv erfinv exp1 k0 k0e k1 k1e log1p loggamma logit ndtri y0 y1"
    ),
    *_each(
        "special.$(p, q), special.$(2, q)",
        "beta betaln boxcox boxcox1p huber kl_div rel_entr xlog1py xlogy",
    ),
    *_each("special.$(1.5, p)", "gammainc gammaincc iv ive jv kv kve yv"),
    "special.betainc(2, K, p), special.gammaln(i + 1), special.digamma(q)",
    "special.log_ndtr(20 * x), special.boxcox(q, 0 * s), special.xlogy(K - 1, q)",
]

REDUCTIONS = [
    *_each(
        "np.$(x), np.$(x, 0), np.$(t, axis=(0, -1), keepdims=True), np.$(x, axis=()), np.$(i)",
        "all amax amin any average count_nonzero max mean median min prod ptp sum",
    ),
    *_each(
        "np.$(x), np.$(x, 1, ddof=1), np.$(t, (0, 2), keepdims=True), np.$(i), np.$(z)", "std var"
    ),
    *_each("np.$(x, 1, where=M)", "all any mean prod std sum var"),
    *_each("np.$(x, 0, initial=0.25), np.$(x, initial=0.25, where=M)", "max min prod sum"),
    *_each("np.$(x), np.$(x, 1), np.$(x, keepdims=True)", "argmax argmin"),
    *_each("np.$(x), np.$(x, 1), np.$(i, dtype=float)", "cumprod cumsum"),
    *_each("np.$(x, axis=1, include_initial=True)", "cumulative_prod cumulative_sum"),
    *_each(
        "np.$(holes), np.$(holes, axis=1)",
        """nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanprod nanstd
        nansum nanvar""",
    ),
    *_lines("""
        np.sum(s), np.sum(m), np.sum(i, dtype=np.int32), np.mean(m), np.max(s), np.sum(a=x, axis=1)
        np.median(holes, 0), np.median(np.where(M, np.inf, x), 0) > 9
        np.sum(x, 0, None, np.zeros_like(u)), np.mean(x, 0, out=np.zeros_like(u))
        np.average(x, 1, q), np.average(x, weights=p, returned=True), np.average(C, 1, weights=q)
        np.quantile(w, 0.3), np.quantile(x, [0.2, 0.9], 1, keepdims=True)
        np.nanquantile(holes, 0.4)
        np.percentile(t, 30, (0, 1), method="lower"), np.nanpercentile(holes, [10, 60], axis=1)
        np.sort(x), np.sort(x, None), np.sort(x, 0, kind="stable"), np.argsort(x), np.argsort(i)
        np.partition(w, 2)[2], np.argpartition(w, 2)[2], np.lexsort((u, i))
        np.searchsorted(r, x), np.searchsorted([0, 1], u, "right"), np.digitize(x, [0, 1])
        np.nonzero(m), np.argwhere(m), np.flatnonzero(m), np.isin(i, [2]), np.where(m)
        np.unique(x), np.unique(i, True, True, True), np.unique(x, axis=1)
        np.bincount(i), np.bincount(K, u, minlength=5)
        np.unravel_index(i, (2, 2)), np.ravel_multi_index((i, i), (3, 3))
    """),
]

SHAPES = _lines("""
    np.shape(x), np.ndim(x), np.size(x), np.size(x, 1)
    np.reshape(x, -1), np.reshape(x, (3, 2), order="F"), np.ravel(x), np.ravel(t, "F")
    np.resize(x, (2, 4)), np.transpose(t), np.transpose(t, (1, 0, 2)), np.matrix_transpose(t)
    np.swapaxes(t, 0, 1), np.moveaxis(t, (0, 1), (-1, 0)), np.rollaxis(t, 2), np.rollaxis(t, 0, 2)
    np.squeeze(x[:1, None]), np.squeeze(x[:1, None], 0), np.expand_dims(x, (0, -1))
    np.atleast_1d(s), np.atleast_2d(s, u, K), np.atleast_3d(x)
    np.broadcast_to(u, (2, 3)), np.broadcast_arrays(x, u, 1.0)
    np.meshgrid(u, w, K), np.meshgrid(u, w, indexing="ij", sparse=True), np.meshgrid(u)
    np.lib.stride_tricks.sliding_window_view(w, 3)
    np.lib.stride_tricks.sliding_window_view(x, (2, 2))
    np.flip(x), np.flip(t, 1), np.flipud(x), np.fliplr(x), np.rot90(x), np.rot90(t, 3, (1, 2))
    np.roll(x, 1), np.roll(x, -1, 1), np.roll(x, 1, (0, 1)), np.roll(x, (1, 1), (1, 1))
    np.tile(u, 2), np.tile(u, (2, 2)), np.tile(x, 2), np.repeat(x, 2), np.repeat(x, K, axis=1)
    np.pad(x, 1), np.pad(x, ((1, 0), (2, 1)), constant_values=(s, 2)), np.pad(u, (4, 1), "wrap")
    np.pad(x, 2, "edge"), np.pad(x, 2, mode="reflect"), np.pad(u, 4, "symmetric")
    np.diagonal(t), np.diagonal(t, 1, 2, 1), np.diag(u, 1), np.diag(x), np.diagflat(x, -1)
    np.tril(x), np.triu(t, 1), np.tril(u, -1)
    np.apply_along_axis(np.sum, 0, x), np.apply_along_axis(np.outer, 1, t, K)
    np.concatenate([x, C, [[1, 2, 3]]]), np.concatenate((x, y), axis=-1)
    np.concatenate([x, i], None)
    np.concatenate(x), np.stack([u, K, i], 1), np.stack([s, 1.0]), np.stack([i, i], dtype=float)
    np.hstack([u, s, 1]), np.vstack([x, u]), np.dstack([x, C]), np.column_stack([u, x.T])
    np.block([[A, x.T], [C, np.eye(2)]]), np.block([s, 1, u]), np.block([[s, 0], [1, s]])
    np.append(u, s), np.append(x, [u], axis=0), np.append(0, u)
    np.insert(u, 1, s), np.insert(x, [0, 2], 1.5, axis=1), np.insert(x, 1, u, axis=0)
    np.delete(u, 1), np.delete(x, [0, 2], axis=1), np.delete(w, slice(1, 3))
    np.split(w, 3), np.split(w, [1, 4]), np.array_split(w, 4), np.unstack(x, axis=1)
    np.hsplit(x, 3), np.hsplit(w, 2), np.vsplit(x, 2), np.dsplit(t, [1])
    np.take(x, [0, -1]), np.take(x, i, 1), np.take(u, 1), np.take(u, [[5, -7]], mode="wrap")
    np.take(u, [9], mode="clip"), np.take_along_axis(x, np.argsort(y), 1), np.choose(i, [u, v, K])
    np.compress([False, True], x, 0), np.extract(m, x)
    after(np.copyto, x, u), after(np.copyto, x, 2, where=M), after(np.put, x, [0, 4], u)
    after(np.place, x, M, u), after(np.putmask, x, M, u), after(np.fill_diagonal, A, u)
    after(np.put_along_axis, x, np.array([[1], [0]]), s, 1), after(np.fill_diagonal, x, 0)
""")

CREATION = _lines("""
    np.zeros_like(x), np.ones_like(x, dtype=int), np.empty_like(x).shape, np.zeros_like(i, shape=2)
    np.full_like(x, s), np.full_like(i, 2.5), np.copy(x), np.astype(i, float)
    np.array([[s, 1], [2, s * s]], like=s), np.asarray([u, v], like=u), np.asanyarray(K, like=u)
    x.copy(), i.astype(float), x.astype(np.float64, copy=False), (x > 0).astype("int8")
    np.zeros((2, 1), like=x), np.ones(2, int, like=x), np.empty(2, like=x).shape, np.eye(2, like=x)
    np.full(2, s, like=s), np.arange(1, 3, 0.5, like=x), np.identity(2, like=x), np.tri(2, like=x)
    np.linspace(0, s, 4), np.linspace(u, 3, 2, False, True, axis=1), np.linspace(s, 1, 1)
    np.logspace(s, 2, 3), np.logspace(0, 1, 3, base=q), np.geomspace(s, 5, 3), np.vander(u, 4)
    np.result_type(x, 1j) == complex, np.can_cast(i, float), np.common_type(x) is np.float64
    np.iscomplexobj(z), np.isrealobj(z), np.diag_indices_from(A), np.tril_indices_from(A)
    np.triu_indices_from(A), np.shares_memory(x, x[0]), np.may_share_memory(x, y)
    len(np.array2string(x) + np.array_repr(x) + np.array_str(x)), len(np.einsum_path("ij", x))
""")

NUMERICS = _lines("""
    np.where(m, x, u), np.where(x > 0, x, 0), np.where(M, 1, s), np.where(m, 1.0, 0)
    np.where(i, u, K)
    np.select([x > 1, x > 0], [x, y], -1), np.piecewise(w, [w < -1, w > 1], [np.exp, 2, np.sin])
    np.clip(x, -1, 1), np.clip(x, None, u), np.clip(C, s, None), np.clip(i, 0.5, 1)
    np.round(x), np.around(x, 1), np.round(z, 1), np.round(7 * i, -1), np.fix(x)
    np.nan_to_num(holes, nan=2.0), np.real(z), np.imag(z), np.real(x), np.imag(x)
    np.angle(z), np.angle(z, deg=True), np.sinc(x), np.i0(x)
    np.isreal(z), np.iscomplex(z), np.isposinf(x), np.isneginf(x), np.isclose(x, C)
    np.isclose(i, 2)
    np.allclose(x, x + 1e-9), np.array_equal(x, y), np.array_equal(holes, holes, equal_nan=True)
    np.diff(x), np.diff(w, 2), np.diff(x, axis=0, prepend=0), np.diff(u, append=v), np.diff(m)
    np.ediff1d(x, to_begin=s), np.gradient(x), np.gradient(w, s), np.gradient(w, r, edge_order=2)
    np.gradient(t, 0.5, axis=1), np.gradient(x, 2, np.sort(K))
    np.trapezoid(x), np.trapezoid(x, u), np.trapezoid(x, y, axis=0), np.trapezoid(K, dx=s)
    np.unwrap(3 * w), np.unwrap(x, axis=0, period=1.0)
    np.interp(x, r, w), np.interp(3 * u, r, w, left=s, right=0), np.interp(s, [0, 1], [2, 5])
    np.interp(3 * u, v, K, period=2.5), np.interp(u, [0], [s])
    np.convolve(w, u), np.convolve(u[:2], w, "same"), np.convolve(w, K, "valid")
    np.correlate(w, z[0]), np.correlate(z[0, :2], w, "same"), np.correlate(u, w, "full")
    np.polyval(u, x), np.polyval([1, s, 2], x), np.polyadd(u, w), np.polysub(u, w), np.polyder(w, 2)
    np.polyfit(r, w, 2), np.polyfit(u, x.T, 1, w=q)
    np.cov(x), np.cov(u, v, bias=True), np.cov(x, rowvar=False), np.cov(u), np.corrcoef(u, v)
    np.convolve(z[0], w), np.convolve(w[:4], r, "same"), np.convolve(u, v, "valid")
    np.pad(u, (5, 2), "reflect", reflect_type="odd"), np.pad(x, 2, "linear_ramp", end_values=s)
    np.quantile(w, 0.3, method="hazen"), np.var(x, 1, mean=y[:, :1]), np.nanmax(holes, initial=s)
    np.sort(z), np.max(z, 1), np.maximum(z, x), np.choose(i, [s, x, u]), np.geomspace(s, q, 4)
    np.cov(x, ddof=0, fweights=K, aweights=q)
""")

LINEAR_ALGEBRA = [
    *_lines("""
        np.dot(u, v), np.dot(x, u), np.dot(C, u), np.dot(u, t), np.dot(x, t), np.dot(t, x)
        np.dot(t, B), np.dot(s, x), np.dot(2, x), np.dot(K, u), np.dot(i, i)
        np.dot(m, M.T), np.matmul(m, M.T)
        np.vdot(z, x), np.inner(x, y), np.inner(s, u), np.outer(x, K), np.kron(x, u)
        np.tensordot(x, y), np.tensordot(t, x, 1), np.tensordot(t, x, (1, 1))
        np.tensordot(t, x, axes=([0, 1], [0, 1])), np.trace(A), np.trace(t, 1, 2, 1)
        np.einsum("ij,j", x, K), np.einsum("ij,kj->ik", C, x, optimize=True)
        np.einsum(x, [0, 1], [1])
        np.cross(x, u), np.cross(x.T, y.T, axis=0), np.cross(K, u)
        linalg.solve(A, u), linalg.solve(A, x.T), linalg.solve(B, x[:, :2]), linalg.solve(A, K)
        linalg.inv(B), linalg.det(B), linalg.slogdet(A), linalg.slogdet(A).logabsdet
        linalg.cholesky(A), linalg.eigvalsh(A), linalg.eigvalsh(B, "U"), abs(linalg.eigh(A)[1])
        linalg.eigvals(A + A.T), abs(linalg.eig(A)[1]), linalg.eigvals(A - A.T + np.eye(3))
        abs(linalg.svd(x, False).U), linalg.svd(x, compute_uv=False), linalg.svdvals(t)
        linalg.qr(x.T), linalg.qr(x, "r"), linalg.pinv(x), linalg.pinv(A, hermitian=True)
        linalg.matrix_rank(x), linalg.matrix_rank(u), linalg.cond(A), linalg.cond(A, 1)
        linalg.lstsq(x.T, u, rcond=None), linalg.lstsq(C, x, rcond=None)
        linalg.matrix_power(A, -2), linalg.multi_dot([x, A, K])
        linalg.norm(t), linalg.norm(x, axis=1), linalg.norm(x, 2), linalg.norm(u, np.inf)
        linalg.norm(i)
        linalg.norm(t, "nuc", (0, 1), True), linalg.vector_norm(x, ord=1)
        linalg.matrix_norm(t, ord=1)
        linalg.tensorinv(A[:, None]), linalg.tensorsolve(A[:, None], u)
        linalg.diagonal(t), linalg.trace(t, offset=-1), linalg.outer(u, v), linalg.cross(u, v)
        linalg.matmul(x, K), linalg.vecdot(z, y), linalg.tensordot(x, y), linalg.matrix_transpose(x)
    """),
    *_each(
        "np.fft.$(x), np.fft.$(x, 5, 0, 'ortho'), np.fft.$(i)", "fft hfft ifft ihfft irfft rfft"
    ),
    *_each(
        "np.fft.$2(t), np.fft.$n(t), np.fft.$n(t, s=(3, 4), axes=(0, 1))", "fft ifft irfft rfft"
    ),
    "np.fft.fftshift(x), np.fft.ifftshift(x, axes=1)",
]

CALLS = [*UFUNCS, *SPECIAL, *REDUCTIONS, *SHAPES, *CREATION, *NUMERICS, *LINEAR_ALGEBRA]
if hasattr(np, "minmax"):  # from NumPy 2.6
    CALLS.append("np.minmax(x, axis=1), np.minmax(w, initial=(-9.0, 0.0))")
