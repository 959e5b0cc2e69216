"""Calls that must agree with NumPy on every dtype, shape and special value that it accepts.

`a` and `b` are operands of one shape and dtype, `m` is a mask of that shape, `f` is a float64
vector, and `k` holds small integers. A new case is a new line.
"""

import numpy as np

from pyautograd.numpy._routines.ufunc_table import OPERATORS


def _each(templates, names):
    return [each.replace("$", name) for name in names.split() for each in templates.split("; ")]


def _split(text):
    return [call for line in text.strip().splitlines() for call in line.strip().split("; ")]


def _ufuncs(nin, others=()):
    ufuncs = {name: getattr(np, name, None) for name in OPERATORS if name not in others}
    return " ".join(name for name, ufunc in ufuncs.items() if ufunc and ufunc.nin == nin)


_ON_INTEGERS = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]
_PRODUCTS = ["matvec", "vecdot", "vecmat"]

UFUNCS = [
    *_each("np.$(a)", _ufuncs(1) + " cbrt"),
    *_each("np.$(a, 2); np.$(True, a)", " ".join(_ON_INTEGERS)),
    *_each("np.$(a, b); np.$(a.reshape(-1, 1), b.reshape(1, -1))", _ufuncs(2, _PRODUCTS)),
    *_each("np.$(a, b)", " ".join(_PRODUCTS)),
    *_each("np.$(a, 2); np.$(0.5, a)", _ufuncs(2, [*_ON_INTEGERS, *_PRODUCTS, "matmul"])),
    *_each(
        "np.$.reduce(a); np.$.reduce(a, None); np.$.reduce(a, -1, None, None, True, 1, m)",
        "add logaddexp logical_and logical_or maximum minimum multiply",
    ),
    *_each("np.$.accumulate(a); np.$.accumulate(a, -1)", "add logaddexp maximum minimum multiply"),
    *_each("after(np.$.at, a, k % 1, 1); after(np.$.at, a, m, b[m])", "add subtract"),
    *_split("""
        after(np.add.at, a, np.uint8([1, 1]), 1)
        after(np.add.at, a, (0, slice(None), [0, 2]), f[:3])
        np.add.outer(a, b); np.add(a, b, out=np.ones_like(a), where=m); np.add(a, b, dtype=complex)
        np.exp(a, order="C", subok=False); np.add(f, k[0], dtype=np.int32, casting="unsafe")
        np.add(a, 1, out=np.zeros_like(a, shape=(2, *a.shape))); np.vecdot(a, b, keepdims=True)
        np.power(a, -1.0); np.power(a, 0); np.power(a, 0.5); np.ldexp(a, 1030); np.ldexp(a, -3)
    """),
]

REDUCTIONS = [
    *_each(
        "np.$(a); np.$(a, 0); np.$(a, axis=-1, keepdims=True)",
        """all any argmax argmin average count_nonzero max mean median min nanargmax nanargmin
        nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar prod ptp std sum var""",
    ),
    *_each("np.$(a, (0, -1)); np.$(a, ())", "all max mean median nanmax nanmean prod std sum"),
    *_each("np.$(a, -1, where=m)", "all any mean nanmean nanprod nanstd nansum prod std sum var"),
    *_each(
        "np.$(a, initial=1); np.$(a, 0, initial=0, where=m)",
        "max min nanmax nanmin nanprod nansum prod sum",
    ),
    *_each(
        "np.$(a, dtype=np.float32); np.$(a, dtype=complex); np.$(k, dtype=np.int16)",
        "cumprod cumsum mean nancumsum nanmean nansum nanvar prod std sum var",
    ),
    *_each(
        "np.$(a, ddof=1); np.$(a, correction=7); np.$(a, mean=np.mean(b, keepdims=True))",
        "nanstd nanvar std var",
    ),
    *_each("np.$(a, 0, out=np.zeros_like(np.$(a, 0)))", "argmax cumsum max nanmax nanmean std sum"),
    *_each("np.$(a); np.$(a, -1)", "cumprod cumsum nancumprod nancumsum"),
    *_each("np.$(a); np.$(a, axis=0, include_initial=True)", "cumulative_prod cumulative_sum"),
    *_each("np.$(a, 0.3); np.$(a, [0, 0.5, 1], -1, keepdims=True)", "quantile nanquantile"),
    *_each("np.$(a, 50); np.$(a, [[10, 100]], 0)", "percentile nanpercentile"),
    *_each(
        "np.quantile(a, [0, 0.1, 0.625, 1], -1, method='$'); np.nanquantile(a, 0.4, method='$')",
        """averaged_inverted_cdf closest_observation hazen higher interpolated_inverted_cdf
        inverted_cdf lower median_unbiased midpoint nearest normal_unbiased weibull""",
    ),
    *_split("""
        np.quantile(a, 1); np.quantile(a, 0.4, method="inverted_cdf", weights=1.0 + np.asarray(m))
        np.nanmax(a, initial=0, out=np.zeros_like(a, shape=())); np.average(a, weights=m + 1)
        np.average(a, 0, returned=True); np.average(a, -1, np.abs(b) + 1, True, keepdims=True)
        np.sort(a); np.sort(a, None, order=None); np.argsort(a, 0, "stable", None)
        np.sort(np.partition(a, 0, order=None)); np.searchsorted(np.sort(a), b)
        np.searchsorted(np.sort(a), b, "right"); np.searchsorted(a, 1, sorter=np.argsort(a))
        np.nonzero(a); np.argwhere(a); np.flatnonzero(a); np.where(a); np.isin(a, b, invert=True)
        np.unique(a); np.unique(a, True, True, True); np.unique(a, equal_nan=False)
        np.unique(a, axis=0); np.digitize(a, [0, 1], True); np.lexsort((a, b))
        np.bincount(a); np.bincount(np.arange(np.size(a)) % 2, a, 3)
    """),
]

SHAPES = [
    *_each(
        "np.$(a)",
        """atleast_1d atleast_2d atleast_3d copy diag diagflat diagonal flip fliplr flipud
        matrix_transpose ndim ones_like ravel rot90 shape size squeeze transpose tril triu unstack
        vander zeros_like""",
    ),
    *_each(
        "np.$([a, b]); np.$([a, f])", "block column_stack concatenate dstack hstack stack vstack"
    ),
    *_each("np.$([a, b], dtype=np.float32, casting='unsafe')", "concatenate hstack stack vstack"),
    *_each(
        "np.$(a, 1); np.$(a, [1, 9]); np.$(a, [2, 1])", "array_split dsplit hsplit split vsplit"
    ),
    *_each(
        "np.pad(a, (2, 4), '$')",
        "constant edge linear_ramp reflect symmetric wrap",
    ),
    *_split("""
        np.pad(a, 1, constant_values=(1, 0)); np.pad(a, 0); np.pad(a, {0: (1, 2)})
        np.pad(a, 2, "reflect", reflect_type="even"); np.pad(a, 7, "reflect", reflect_type="odd")
        np.pad(a, (7, 1), "symmetric", reflect_type="odd")
        np.pad(a, (0, 3), "linear_ramp", end_values=(1, 5)); np.pad(a, 1, "empty").shape
        np.reshape(a, -1, order="F"); np.reshape(a, (1, -1), copy=True); np.ravel(a, None)
        np.resize(a, (2, 4)); np.resize(a, 0)
        np.squeeze(a, 0); np.expand_dims(a, (0, -1)); np.swapaxes(a, 0, -1); np.moveaxis(a, 0, -1)
        np.rollaxis(a, -1); np.broadcast_to(a, (2, *a.shape), subok=True); np.size(a, 0)
        np.broadcast_arrays(a, 1, subok=True); np.meshgrid(a, f); np.meshgrid(a, b, sparse=True)
        np.lib.stride_tricks.sliding_window_view(a, 2, -1, subok=True, writeable=False)
        np.lib.stride_tricks.sliding_window_view(a, 0, 0)
        np.roll(a, 2); np.roll(a, -1, 0); np.tile(a, 2); np.tile(a, (0, 2)); np.tile(a, ())
        np.repeat(a, 2); np.repeat(a, 0, 0); np.repeat(a, [2], -1); np.repeat(a, np.int64(2))
        np.diag(a, 7); np.diag(a, -1); np.diagonal(a, 5); np.tril(a, -1); np.rot90(a, -1)
        np.vander(a, 0); np.vander(a, 3, True); np.apply_along_axis(np.cumsum, 0, a)
        np.concatenate([a, b], None); np.concatenate([a, []]); np.stack([a, b], -1); np.block(a)
        np.append(a, 1); np.append(a, b, 0); np.append(a, []); np.insert(a, 0, 1)
        np.insert(a, [0, 0], 1, 0); np.delete(a, 0); np.delete(a, [], 0); np.delete(a, m)
        np.take(a, 0); np.take(a, [], 0); np.take(a, k, -1, mode="wrap"); np.take(a, [True])
        np.take(a, k, mode="clip"); np.take(a, np.uint8([0, 1])); np.take(a, 0, 0)
        np.take_along_axis(a, np.argsort(b, 0, "stable"), 0); np.choose(m, [a, b])
        np.choose(m + 2, [a, 1], mode="wrap"); np.compress([1], a); np.compress([], a, 0)
        np.extract(a, b); after(np.copyto, a, b, where=m); after(np.copyto, a, 1)
        after(np.copyto, a, 1.5, "unsafe"); after(np.put, a, k, f, "wrap"); after(np.put, a, [], [])
        after(np.put, a, [0], []); after(np.place, a, m, b); after(np.putmask, a, m, b)
        after(np.fill_diagonal, a, 1); after(np.fill_diagonal, a, b, True)
        after(np.put_along_axis, a, np.argsort(b, 0, "stable"), 1, 0)
    """),
]

CREATION = _split("""
    np.copy(a, "C", True); np.astype(a, bool); np.astype(a, complex, device="cpu")
    np.zeros_like(a, float, "C", False, (2,), device="cpu"); np.ones_like(a, order="K", subok=False)
    np.full_like(a, 1.5); np.full_like(a, b, complex, "C", True, None, device=None)
    np.array(a, order="C", subok=True, ndmin=2, like=a); np.asarray(a, complex, "C", like=a)
    np.asarray([a, b], device="cpu", like=a); np.full((2, *a.shape), a, order="C", like=a)
    np.zeros(2, order="F", like=a); np.arange(3, like=a); np.eye(2, 3, 1, int, like=a)
    np.ones(2, np.int8, like=a); np.tri(2, 3, 1, bool, like=a); np.identity(2, int, like=a)
    np.linspace(a, b, 4); np.linspace(a, b, 1, retstep=True); np.linspace(a, 9, 0)
    np.linspace(0, a, 3, False, True, axis=-1, device="cpu"); np.linspace(0, k + 4, 8, dtype=int)
    np.linspace(0, 49 * k, 50, dtype=int); np.logspace(a, b, 3); np.logspace(0, 1, 3, base=a)
    np.logspace(0, k, 3, False, 2, np.float32, -1); np.geomspace(a, b, 3); np.geomspace(a, 8, 1)
    np.geomspace(1, a, 4, False, complex, -1); np.geomspace(1, k * 0 + 1000, 4, dtype=int)
""")

NUMERICS = [
    *_each(
        "np.$(a)",
        """angle corrcoef cov diff ediff1d fix gradient i0 imag iscomplex isneginf isposinf isreal
        nan_to_num polyder real round sinc trapezoid unwrap""",
    ),
    *_each(
        "np.$(a, b); np.$(a, f); np.$(f[:2], a, 'same'); np.$(a, f, 'full')", "convolve correlate"
    ),
    *_each("np.$(a, b); np.$(f, a)", "allclose array_equal isclose polyadd polysub polyval"),
    *_split("""
        np.where(m, a, b); np.where(a, b, 0.5); np.where(m, a, f[0]); np.select([m, ~m], [a, b])
        np.select([m], [a], 0.5); np.piecewise(a, [m], [np.square, 1]); np.piecewise(a, m, [2])
        np.clip(a, 0, 1); np.clip(a, b, None); np.clip(a, 1, b); np.clip(a, max=0.5); np.clip(a)
        np.clip(a, -1000, 1000); np.clip(a, 0, 1, dtype=float, casting="unsafe")
        np.clip(a, 0, 1, out=np.ones_like(a)); np.round(a, 1); np.round(a, -1)
        np.nan_to_num(a, nan=1, posinf=2, neginf=3); np.nan_to_num(np.copy(a), copy=False)
        np.angle(-a, True)
        np.isclose(a, b, np.abs(b), 0.5, True); np.isclose(a, 1, atol=m * 2.0)
        np.array_equal(a, a, True); np.diff(a, 0); np.diff(a, 2, 0); np.diff(a, 9)
        np.diff(a, prepend=0, append=b); np.ediff1d(a, b, b); np.gradient(a, 2, edge_order=2)
        np.gradient(a, f, axis=0); np.gradient(a, f, axis=0, edge_order=2)
        np.gradient(a, np.arange(5), axis=0); np.gradient(a, np.float64(0.5), axis=-1)
        np.trapezoid(a, b); np.trapezoid(a, dx=2, axis=0); np.trapezoid(a, f)
        np.unwrap(a, period=2); np.unwrap(a, 2.5, 0, period=1.5); np.unwrap(a, 0, period=3)
        np.interp(a, f, f * f); np.interp(f, f, a); np.interp(f + 0.25, f, a, 7, 8)
        np.interp(a, f, f, period=2.2); np.interp(a, [1], [2])
        np.interp(f, np.sort(np.nan_to_num(np.real(a), posinf=np.inf)), f)
        np.interp(f, f, a, 7, 8, 9); np.interp(1, [0, 1, 2], np.append(f[:2], np.inf))
        np.convolve(a, f, 2); np.polyval(a, 2); np.polyder(a, 0); np.polyder(a, 9)
        np.polyfit(f, a, 1); np.polyfit(f, a, 2, 1e-3, w=f + 3); np.polyfit(f, a, 1, full=True)
        np.polyfit(f, a, 1, cov=True); np.polyfit(f, a, 1, cov="unscaled")
        np.cov(a, b, False, True); np.cov(a, ddof=9); np.cov(a, dtype=np.float32)
        np.cov(a, fweights=np.arange(5), aweights=f + 3); np.corrcoef(a, b, False)
    """),
]

LINEAR_ALGEBRA = [
    *_each("np.$(a, b); np.$(a, 2)", "dot inner kron outer vdot"),
    "np.cross(a, b)",
    *_each("linalg.$(a, b)", "cross matmul outer solve tensordot vecdot"),
    *_each(
        "linalg.$(a)",
        """cond det diagonal eigvalsh inv matrix_norm matrix_rank norm pinv slogdet svdvals trace
        vector_norm""",
    ),
    *_each(
        "linalg.norm(a, $); linalg.vector_norm(a, ord=$, axis=0)", "0 1 -1 2 -2 3 np.inf -np.inf"
    ),
    *_each("linalg.cond(a, $)", "1 -2 np.inf 'fro'"),
    *_each("linalg.matrix_power(a, $)", "0 1 3 -1"),
    *_split("""
        np.tensordot(a, b, 0); np.tensordot(a, b, 1); np.tensordot(a, b, (0, 0)); np.trace(a, 1)
        np.einsum("...", a); np.einsum("...i,...i", a, b); np.einsum("i...->...", a)
        np.einsum("ii->i", np.outer(a, b))
        np.einsum("...,...", a, 2, dtype=complex, order="C", casting="safe")
        linalg.norm(a, "nuc"); linalg.norm(a, keepdims=True); linalg.norm(a, axis=-1)
        linalg.vector_norm(a, keepdims=True); linalg.multi_dot([a, b, a])
        linalg.cholesky(np.dot(a, np.conj(a.T)) + np.eye(3))
        linalg.eigh(a, "U")[0]
        np.sort(abs(linalg.eigvals(a))); np.sort(abs(linalg.eig(a)[0])); linalg.svd(a).S
        linalg.svd(a, hermitian=True).S; abs(linalg.qr(a, "r")); linalg.qr(a, "complete").Q.shape
        linalg.lstsq(a, b); linalg.lstsq(a[:, :2], b[:, 0], -1); linalg.pinv(a, 0.5)
        linalg.pinv(a, rtol=None); linalg.matrix_rank(a, 1.25); linalg.matrix_rank(a, rtol=0.55)
        linalg.matrix_rank(a, hermitian=True); linalg.tensorinv(a, 1); linalg.tensorsolve(a, b[0])
    """),
    *_each("np.fft.$(a); np.fft.$(a, 3, 0, 'forward')", "fft hfft ifft ihfft irfft rfft"),
    *_each(
        "np.fft.$2(a); np.fft.$2(a, s=(4, -1)); np.fft.$n(a); np.fft.$n(a, axes=(0, 0))",
        "fft ifft irfft rfft",
    ),
    *_each("np.fft.$(a); np.fft.$(a, 0)", "fftshift ifftshift"),
    "np.fft.fftn(a, axes=())",
]

EDGE_CALLS = [*UFUNCS, *REDUCTIONS, *SHAPES, *CREATION, *NUMERICS, *LINEAR_ALGEBRA]
