"""Small arrays as scalars, fused loops, and the life of machine code."""

import gc
import itertools
import math
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pyautograd as pa
from pyautograd._C.program.interpreter import host
from pyautograd.testing import assert_close

from .support import Counted, assert_backends_agree, assert_matches_eager, draw


def positive(a):
    return a @ a.T + pa.eye(len(a), dtype=a.dtype)


def kalman(F, H, ys):
    x, P, total = F[0] * 0, positive(F), 0
    for y in ys:
        x, P = F @ x / 4, F @ P @ F.T / 16 + pa.eye(4, dtype=F.dtype)
        S = H @ P @ H.T + pa.eye(2, dtype=F.dtype)
        gain, miss = P @ H.T @ pa.linalg.inv(S), y - H @ x
        total = total + miss @ pa.linalg.solve(S, miss) + pa.logdet(S)
        x, P = x + gain @ miss, P - gain @ H @ P
    return total


def stencil(u, c):
    before, inner = u, (slice(1, -1),) * u.ndim
    for _ in range(3):
        curvature = -2 * u.ndim * u[inner]
        for dim, part in itertools.product(range(u.ndim), (slice(2, None), slice(-2))):
            curvature = curvature + u[(*inner[:dim], part, *inner[dim + 1 :])]
        after = pa.zeros_like(u)
        after[inner] = 2 * u[inner] - before[inner] + 0.1 * c[inner] * curvature
        u, before = after, u
    return (u**2).mean()


def kinks(x, y):
    x = x - 1
    picked = pa.where((x > 0) & (y <= 1.2), x.relu() + x.sign(), pa.minimum(x.abs(), y - 1))
    return picked + x.clamp(-0.2, 0.3) + y.rsqrt() + x**3 + pa.where(x < 0.1, x, y), x >= y - 1


def smooth(x, y):
    return x.sigmoid() + pa.logaddexp(x, y) + x.tanh() * y**-3 + x**y + x.log1p() * y.cos()


def rearranged(x):
    rows = pa.cat([x.flip(0), x.roll(1, 1).tril()])
    return rows[[0, 2, 2]] * pa.stack([x[0], x[:, 1], x.diagonal()]), pa.diag(x[0]) @ x


PROGRAMS = {
    "kalman": (kalman, (4, 4), (2, 4), (5, 2)),
    "rearranged": (rearranged, (2, 2)),
    "rolls": (lambda u: u.roll(1, 0) * u.roll(-3, 1) + u.roll(70, 1), (9, 70)),
    "rows": (lambda x, b, c: ((x * b + c).exp() - b).sum(), (5, 67), (67,), (5, 1)),
    "logsumexp": (lambda x: (x.logsumexp(0), x.logsumexp((0, 1)), x[:1].logsumexp(0)), (5, 3)),
    "norm": (lambda x: (x.norm(), x.norm(dim=1), (x - x[0]).norm(dim=1)), (4, 3)),
    "softmax": (lambda x: (x.softmax(0), x.log_softmax(1)), (2, 3)),
    **{
        f"stencil-{shape}": (stencil, shape, shape)
        for shape in [(9,), (131,), (4, 4), (9, 53), (4, 5, 51), (200, 203), (370, 401)]
    },
    **{
        f"{f.__name__}-{size}": (f, (size,), (size,))
        for f in (kinks, smooth)
        for size in (1, 2, 4, 16, 17, 1027)
    },
    **{
        f"product-{m}{k}{n}": (lambda a, b, c: (a @ b + c.T) @ b.T, (m, k), (k, n), (n, m))
        for m, k, n in [(1, 1, 1), (2, 2, 2), (3, 3, 3), (4, 4, 4), (2, 4, 3), (4, 2, 1), (2, 7, 2)]
    },
    **{
        f"{name}-{n}": (f, (n, n), (n, 2))
        for n in (1, 2, 3, 6, 7)
        for name, f in {
            "solve": lambda a, b: pa.linalg.solve(positive(a).flip(0), b),
            "inv": lambda a, b: pa.linalg.inv(positive(a).roll(1, 0)) @ b,
            "slogdet": lambda a, b: tuple(pa.linalg.slogdet(-positive(a).flip(1) * b.sum())),
            "cholesky": lambda a, b: pa.cholesky_solve(b, pa.linalg.cholesky(positive(a))),
        }.items()
    },
}


@pytest.mark.parametrize("dtype", [pa.float32, pa.float64], ids=str)
@pytest.mark.parametrize("row", PROGRAMS.values(), ids=PROGRAMS)
def test_both_back_ends_match_eager_and_each_other(row, dtype):
    tolerance = 2e-3 if dtype is pa.float32 else 1e-10
    compiled = assert_matches_eager(*row, dtype=dtype, rtol=tolerance, atol=tolerance)
    assert compiled.instruction_counts()
    assert_backends_agree(*row, dtype=dtype)


def test_a_filter_over_small_matrices_is_one_region_each_way():
    assert assert_matches_eager(*PROGRAMS["kalman"]).instruction_counts() == [(1, 1)]


def warmed(function, *inputs):
    compiled = Counted(function)
    compiled(*inputs)
    compiled(*inputs)
    assert compiled.instruction_counts()
    return compiled


SPECIAL = [0.0, -0.0, 1.0, -2.5, math.inf, -math.inf, math.nan, 1e-310, 1e308]
EXACT = {
    "folded": lambda x, y: (x + 0.0, x - 0.0, x * 1, x * -1, x * 2, x / 4, x / 3, x * 0, 0.0 - x),
    "negations": lambda x, y: (x + -y, -x + y, x - -y, -x * y, x / -y, -x - y, x.neg().neg()),
    "kinks": lambda x, y: (x.relu(), x.abs(), x.sign(), pa.where(x < y, x, 0.0), x.sqrt()),
    "tests": lambda x, y: (x == y, x != y, x <= y, x > y, x.isnan(), x.isinf(), ~x.isfinite()),
    "casts": lambda x, y: (x.float().double(), x.bool(), (x.float() < y.float()) * y),
}


@pytest.mark.parametrize("size", [1, 67])
@pytest.mark.parametrize("function", EXACT.values(), ids=EXACT)
def test_special_values_keep_eagers_bits(function, size):
    compiled = warmed(function, *[draw(size, seed=s, requires_grad=False) for s in range(2)])
    for pair in itertools.product(SPECIAL, SPECIAL):
        x, y = (pa.full((size,), each, dtype=pa.float64) for each in pair)
        assert repr([each.tolist() for each in compiled(x, y)]) == repr(
            [each.tolist() for each in function(x, y)]
        )


def test_extremes_of_special_values_match_eager():
    function = lambda x: (x.logsumexp(0), pa.maximum(x[0], x[1]), pa.minimum(x[0], x[1]), x.norm())
    compiled = warmed(function, draw(3, requires_grad=False))
    for values in itertools.product([*SPECIAL, -50.0], repeat=3):
        x = pa.tensor(values, dtype=pa.float64)
        assert_close(compiled(x), function(x), equal_nan=True, rtol=1e-14, atol=0)


def test_each_call_picks_its_own_pivots():
    function = lambda a: (pa.linalg.inv(a), *pa.linalg.slogdet(a))
    compiled = warmed(function, positive(draw(4, 4, requires_grad=False)))
    for order in itertools.permutations(range(4)):
        a = pa.tensor(
            (np.eye(4) + 1e-18 * np.arange(16).reshape(4, 4))[list(order)] * [1, -2, 3, 4]
        )
        assert_close(compiled(a), function(a), rtol=1e-14, atol=1e-30)


@pytest.mark.parametrize(
    "function",
    [pa.linalg.inv, pa.linalg.cholesky, lambda a: pa.linalg.solve(a, a[0])],
    ids=["inv", "cholesky", "solve"],
)
@pytest.mark.parametrize("is_used", [True, False])
def test_a_bad_matrix_gives_eagers_error(function, is_used):
    good, bad = positive(draw(2, 2, requires_grad=False)), pa.ones(2, 2, dtype=pa.float64)
    compiled = warmed(lambda a: (a * 2, function(a))[is_used], good)
    with pytest.raises(pa.linalg.LinAlgError) as expected:
        function(bad)
    with pytest.raises(pa.linalg.LinAlgError) as raised:
        compiled(bad)
    assert str(raised.value) == str(expected.value)
    assert_close(compiled(good), function(good) if is_used else good * 2)


def test_a_singular_matrix_has_eagers_determinant_and_gradient():
    compiled = warmed(pa.logdet, positive(draw(2, 2)).detach().requires_grad_())
    a = pa.ones(2, 2, dtype=pa.float64, requires_grad=True)
    ours, eager = ((value := f(a), pa.grad(value, a)) for f in (compiled, pa.logdet))
    assert_close(ours, eager, equal_nan=True)


def test_threads_share_machine_code():
    def run(function, seed):
        inputs = [draw(*shape, seed=seed) for shape in [(4, 4), (2, 4), (5, 2), (140, 140)]]
        return pa.grad(function(*inputs), inputs)

    function = lambda F, H, ys, u: kalman(F, H, ys) + stencil(u, u)
    compiled = Counted(function)
    run(compiled, 0)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(run, [compiled] * 24, range(24)))
    assert_close(found, [run(function, seed) for seed in range(24)])


@pytest.mark.parametrize(("size", "steps"), [(100_000, 40), (40, 3000)], ids=["fused", "direct"])
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_an_interrupt_stops_a_run_midway(size, steps):
    def function(x):
        for _ in range(steps):
            x = (x * 0.5 + 1).sin()
        return x

    x = draw(size, requires_grad=False)
    compiled = warmed(function, x)
    expected, stopped_in = compiled(x), set()
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(20):
            with pytest.raises(KeyboardInterrupt) as caught:
                signal.setitimer(signal.ITIMER_REAL, 1e-4)
                while True:
                    compiled(x)
            stopped_in |= {entry.name.rpartition(".")[2] for entry in caught.traceback}
    finally:
        signal.signal(signal.SIGALRM, before)
    assert "run_instructions" in stopped_in and pa.equal(compiled(x), expected)


MAPS = Path("/proc/self/maps")


def anonymous_code():
    """The permissions and size of each executable mapping that has no file."""
    rows = [line.split() for line in MAPS.read_text().splitlines()]
    spans = [(row[1], *row[0].split("-")) for row in rows if len(row) == 5 and "x" in row[1]]
    return [(mode, int(end, 16) - int(start, 16)) for mode, start, end in spans]


def code_bytes(mode):
    gc.collect()
    return sum(size for each, size in anonymous_code() if each == mode)


@pytest.mark.skipif(host() == "interpreter" or not MAPS.exists(), reason="needs code and its map")
def test_code_pages_are_read_only_and_go_with_their_program(monkeypatch):
    build = lambda: warmed(lambda x: (x * x + 1) * x[0], draw(100))
    before, writable = code_bytes("r-xp"), code_bytes("rwxp")
    compiled = build()
    assert code_bytes("r-xp") > before and code_bytes("rwxp") == writable
    del compiled
    assert code_bytes("r-xp") == before
    monkeypatch.setenv("PYAUTOGRAD_INTERPRET", "1")
    compiled = build()
    assert host() == "interpreter" and code_bytes("r-xp") == before
    assert compiled.instruction_counts()
