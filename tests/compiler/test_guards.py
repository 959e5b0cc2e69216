"""A recording is used only for the calls that it is right for."""

import copy
import itertools
import pickle

import numpy as np
import pytest

import pyautograd as pa
from pyautograd.testing import assert_close
from tests.compiler.support import Counted, draw


def test_each_kind_of_input_has_its_own_recording():
    def function(x, y, scale=1.0):
        return x.reshape(-1) * scale + (x is y) + x.requires_grad + pa.is_grad_enabled()

    x, compiled = draw(2, 2), Counted(function)
    calls = [
        ((x, draw(2, 2)), {}),
        ((x, x), {}),
        ((x.T, x), {}),
        ((x.float(), x), {}),
        ((x.detach(), x), {}),
        ((draw(3), x), {}),
        ((x, None), {"scale": 0.0}),
        ((x, None), {"scale": -0.0}),
        ((x, None), {"scale": float("nan")}),
        ((x, [1, {"a": x}]), {}),
    ]
    for mode in (pa.enable_grad, pa.no_grad, pa.inference_mode) * 2:
        for args, kwargs in calls:
            with mode():
                ours, eager = compiled(*args, **kwargs), function(*args, **kwargs)
            assert_close(ours, eager, equal_nan=True)
            assert (ours.requires_grad, ours.is_inference()) == (
                eager.requires_grad,
                eager.is_inference(),
            )
    assert compiled.runs == 3 * len(calls)


def test_each_branch_is_recorded_once():
    function = lambda x: x.sin() if x.sum() > 0 else x * (x > -1).sum().item()
    compiled = Counted(function)
    for values in ([1.0, 2.0], [-0.5, -0.2], [3.0, 1.0], [-0.1, -0.3], [-5.0, 0.0], [1.0, 1.0]):
        assert_close(compiled(pa.tensor(values)), function(pa.tensor(values)))
    assert compiled.runs == 3


def test_a_shape_that_values_decide_is_guarded():
    function = lambda x: x[x > 0].sum() / len(x[x > 0])
    compiled = Counted(function)
    for values in ([1.0, -1.0], [-1.0, 3.0], [2.0, 4.0], [5.0, -1.0], [1.0, 1.0]):
        assert_close(compiled(pa.tensor(values)), function(pa.tensor(values)))
    assert compiled.runs == 2


def test_writes_and_draws_before_a_failed_guard_happen_once():
    def function(x, state, flag):
        count.add_(1)
        state[1:].mul_(x[1:])
        noise = pa.randn(3, dtype=x.dtype)
        return (state * noise).sum() * (2 if flag > 0 else 3)

    outcomes = []
    for each in (function, Counted(function)):
        pa.manual_seed(0)
        count, x, results = pa.zeros(()), draw(3), []
        for flag in (1, -1, 1, -1, -1, 1):
            state = x * 1
            loss = each(x, state, pa.tensor(flag))
            results.append((loss, state._version, pa.grad(loss + state.sum(), x)))
        outcomes.append((results, count, pa.rand(1)))
    assert_close(*outcomes)
    assert each.runs == 2


def test_closed_over_tensors_are_live_and_get_gradients():
    weight, x = draw(3), draw(3, seed=1, requires_grad=False)
    compiled = Counted(lambda x: (weight * weight * x).sum())
    for _ in range(3):
        assert_close(pa.grad(compiled(x), weight)[0], 2 * weight.detach() * x)
        with pa.no_grad():
            weight += 1
    weight.data = pa.ones(3, dtype=pa.float64)
    assert_close(compiled(x), x.sum())
    assert compiled.runs == 1
    weight.data = pa.ones(2, 3, dtype=pa.float64)
    assert_close(compiled(x), 2 * x.sum())


def test_an_argument_that_is_also_closed_over_is_told_apart():
    weight = draw(2)
    compiled = Counted(lambda x: x * weight)
    for x in (weight, draw(2, seed=1), draw(2, seed=2), weight):
        assert_close(compiled(x), x * weight)
    assert compiled.runs == 2


def test_arguments_that_are_merely_reachable_share_a_recording():
    batches = [draw(2, seed=seed) for seed in range(6)]
    compiled = Counted(lambda x: x * len(batches))
    for x in batches:
        assert_close(compiled(x), x * 6)
    assert compiled.runs == 2


LIVE = {
    "operand": lambda x, a: x * a + a * x,
    "views": lambda x, a: x * a[::-1] + a.reshape(3, 1).T[0],
    "tensors": lambda x, a: x * pa.from_numpy(a)[:] + pa.tensor(a, dtype=pa.float32),
    "asarray": lambda x, a: np.sin(x) * np.asarray(a),
}
READ = {
    "ufunc": lambda x, a: x * np.exp(a),
    "method": lambda x, a: (x - a) / a.std(),
    "element": lambda x, a: x * a[1] + a,
    "function": lambda x, a: x * np.concatenate([a[1:], a[:1]]),
    "copy": lambda x, a: x * np.array(a),
}
READ_AS_ARGUMENT = {
    "float": lambda x, a: x * float(a[1]) + a,
    "branch": lambda x, a: x + a if a.sum() > 4 else x - a,
    "list": lambda x, a: x * sum(a.tolist()) + a,
}


@pytest.mark.parametrize("name", [*LIVE, *READ, *READ_AS_ARGUMENT])
def test_ndarray_arguments_are_live(name):
    function, x = {**LIVE, **READ, **READ_AS_ARGUMENT}[name], draw(3)
    compiled = Counted(function)
    for values in ([1.0, 0.5, 2.0], [3.0, 1.0, 4.0], [1.0, 0.5, 2.0]):
        assert_close(compiled(x, np.array(values)), function(x, np.array(values)))
    assert compiled.runs == (1 if name in LIVE else 2)


@pytest.mark.parametrize("name", [*LIVE, *READ])
def test_closed_over_ndarrays_are_live(name):
    function, x, data = {**LIVE, **READ}[name], draw(3), np.zeros(3)
    compiled = Counted(lambda x: function(x, data))
    for data[:] in ([1.0, 0.5, 2.0], [3.0, 1.0, 4.0], [1.0, 0.5, 2.0]):
        assert_close(compiled(x), function(x, data))
    assert compiled.runs == (1 if name in LIVE else 2)


@pytest.mark.parametrize("size", [3, 5000])
def test_backward_uses_an_ndarray_as_it_was(size):
    compiled, x = Counted(lambda x, a: (x * x * a).sum()), draw(size)
    for create_graph in (False, False, True):
        data = np.ones(size)
        loss = compiled(x, data)
        data[:] = 7
        assert_close(pa.grad(loss, x, create_graph=create_graph)[0], 2 * x)


class Sampler:
    def __init__(self):
        self.data, self.chain = np.ones(2), np.zeros(5)

    def total(self):
        return float(self.data.sum())

    def density(self, x):
        return x * self.total()


def test_only_the_ndarrays_that_it_can_read_are_guarded():
    sampler = Sampler()
    compiled = Counted(sampler.density)
    for turn in range(5):
        sampler.data[0] = turn // 3
        sampler.chain[turn] = compiled(pa.ones(())).item()
    assert (sampler.chain.tolist(), compiled.runs) == ([1, 1, 1, 2, 2], 2)


class Noisy(pa.nn.Linear):
    def forward(self, x):
        return pa.nn.functional.dropout(super().forward(x), training=self.training)


def test_a_modules_mode_is_guarded():
    pa.manual_seed(0)
    model = Noisy(4, 50)
    compiled, x = pa.compile(model, fullgraph=True), pa.ones(4)
    assert not pa.equal(compiled(x), compiled(x))
    assert (compiled(x) == 0).any()
    compiled.eval()
    for _ in range(2):
        assert_close(compiled(x), model(x))


def test_other_python_state_is_guarded():
    settings = {"scale": 2.0}
    function = lambda x: x * settings["scale"] + pa.rand(())
    plain, checked = pa.compile(function), pa.compile(function, check=True)
    x = pa.tensor(100.0)
    for settings["scale"] in (2.0, 2.0, 3.0, 3.0):
        assert int(plain(x)) == int(checked(x)) == 100 * settings["scale"]


def test_check_finds_state_that_has_no_guard():
    checked = pa.compile(lambda x: x * np.getbufsize(), check=True)
    checked(pa.ones(()))
    size = np.setbufsize(4096)
    try:
        with pytest.raises(RuntimeError, match="differs from an eager run"):
            checked(pa.ones(()))
    finally:
        np.setbufsize(size)


def test_check_writes_once():
    checked, x = pa.compile(lambda x: x.add_(1) * 2, check=True), pa.zeros(2)
    assert [checked(x)[0].item() for _ in range(3)] == [2, 4, 6]


def test_recording_stops_when_it_does_not_pay():
    compiled = Counted(lambda x: x * x.item(), fullgraph=False)
    with pytest.warns(UserWarning, match="keep changing") as caught:
        for value in range(100):
            assert compiled(pa.tensor(value)).item() == value**2
    assert len(caught) == 1
    assert sum(len(known.entries) for known in compiled.compiled._cache.values()) == 8


def test_the_cache_is_bounded():
    compiled = Counted(lambda x, n: x + n)
    for n in range(70):
        assert [compiled(pa.zeros(()), n).item() for _ in range(5)] == [n] * 5
    assert (compiled.runs, len(compiled.compiled._cache)) == (70, 64)


@pa.compile(fullgraph=True)
def doubled(x):
    """Twice x."""
    return 2 * x


class Scaler:
    def __init__(self, scale):
        self.scale = pa.tensor(scale)

    @pa.compile
    def apply(self, x):
        return doubled(x) * self.scale


def test_it_decorates_functions_and_methods():
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "Twice x.")
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert copy.deepcopy(pa.compile(Noisy(4, 2)))(pa.ones(4)).shape == (2,)
    scalers = Scaler(2.0), Scaler(3.0)
    assert [each.apply(pa.ones(())).item() for each in scalers * 2] == [4, 6, 4, 6]


def test_bad_options_are_refused():
    with pytest.raises(TypeError, match="callable"):
        pa.compile(3)
    with pytest.raises(NotImplementedError, match="dynamic"):
        pa.compile(abs, dynamic=True)
    assert pa.compile(abs, disable=True) is abs


@pytest.mark.parametrize("select", [pa.nonzero, lambda mask: pa.repeat_interleave(mask.long())])
def test_the_length_of_a_selection_is_guarded(select):
    compiled = Counted(lambda x: x * len(select(x > 0)))
    for values in ([1, -1, -1], [1, 1, -1], [1, -1, -1], [1, 1, 1]):
        count = values.count(1)
        assert compiled(pa.tensor(values)).tolist() == [value * count for value in values]


def test_the_only_recording_serves_only_calls_like_its_own():
    weights = pa.ones(2)

    def function(x=weights, y=weights, scale=1):
        return x * weights + (y.sum() if x is y else y) * scale

    a, b = pa.arange(2.0), pa.full((2,), 5.0)
    calls = [((a, b), {}), ((a, a), {}), ((a,), {}), ((), {}), ((), {"scale": 3}), ((a, 2), {})]
    calls += [((a, b), {"scale": 2}), ((a.double(), b), {}), ((a, b[:1]), {})]
    for settled, other in itertools.permutations(calls, 2):
        compiled = pa.compile(function, fullgraph=True)
        for args, kwargs in (settled, settled, settled, other):
            assert_close(compiled(*args, **kwargs), function(*args, **kwargs))

    compiled = pa.compile(function, fullgraph=True)
    assert not any(compiled(a, b).requires_grad for _ in range(3))
    weights.requires_grad_()
    assert all(compiled(a, b).requires_grad for _ in range(3))
    with pa.no_grad():
        assert not compiled(a, b).requires_grad


@pytest.mark.parametrize(
    ("first", "second"), [(0.0, -0.0), (1, 1.0), (1, True), ((0.0,), (-0.0,))], ids=str
)
@pytest.mark.parametrize("capture", [lambda f, _: pa.compile(f), pa.jit.trace])
def test_equal_keys_of_a_dict_are_told_apart(capture, first, second):
    def function(table):
        return [x * len(repr(key)) for key, x in table.items()]

    x = draw(2)
    captured = capture(function, {first: x})
    for key in (first, first, second, second):
        assert_close(captured({key: x}), function({key: x}))


def test_equal_ranges_are_told_apart():
    span = range(0, 5, 2)
    compiled = pa.compile(lambda x: x * span.stop, fullgraph=True)
    assert compiled(pa.ones(())) == 5
    span = range(0, 6, 2)
    assert compiled(pa.ones(())) == 6


def test_slices_of_tensors_that_print_alike_are_told_apart():
    def function(x, span):
        return x * span.start

    x, compiled = pa.ones((), dtype=pa.float64), pa.compile(function)
    for start in (1.000001, 1.000001, 1.000002):
        assert compiled(x, slice(x * start, None)).item() == start
    with pytest.raises(TypeError, match="cannot be traced with slice"):
        pa.jit.trace(function, (x, slice(x * 2, None)))
    traced = pa.jit.trace(function, (x, slice(pa.tensor(2), None)))
    assert [traced(x, slice(pa.tensor(n), None)).item() for n in (2, 3)] == [2, 3]
