"""A compiled function sees every change of the Python state that it reads."""

import collections
import contextvars
import cProfile
import dataclasses
import enum
import functools
import gc
import itertools
import math
import os
import random
import sys
import threading
import time
import types
import weakref
from datetime import datetime

import numpy as np
import pytest

import pyautograd as pa
import pyautograd.numpy as pnp
from pyautograd.derivatives import value_and_grad
from pyautograd.testing import assert_close
from tests.compiler.support import Counted, draw

# A place is a pair: a function that reads it, and one that writes it. Each starts with a value.
PLACES = {}


def place(make):
    PLACES[make.__name__] = make
    return make


def attribute_of(owner, name="value"):
    return functools.partial(setattr, owner, name)


@place
def a_global(value):
    space = {"value": value}
    return eval("lambda: value", space), functools.partial(space.__setitem__, "value")


@place
def a_global_of_a_callee(value):
    space = {"value": value}
    exec("def inner(): return [value for _ in 'a'][0]\ndef outer(): return inner()", space)
    return space["outer"], functools.partial(space.__setitem__, "value")


@place
def a_shadowed_builtin(value):
    space = {"__builtins__": {"value": value}}
    return eval("lambda: value", space), functools.partial(space.__setitem__, "value")


@place
def a_cell(value):
    def write(new):
        nonlocal value
        value = new

    return lambda: (lambda: value)(), write


@place
def a_default(value):
    read = lambda value=value: value
    return read, lambda new: setattr(read, "__defaults__", (new,))


@place
def a_keyword_default(value):
    read = lambda *, value=value: value
    return read, functools.partial(read.__kwdefaults__.__setitem__, "value")


@place
def an_attribute(value):
    owner = type("Owner", (), {})()
    owner.value = value
    return lambda: owner.value, attribute_of(owner)


@place
def a_slot(value):
    owner = type("Owner", (), {"__slots__": ("value",)})()
    owner.value = value
    return lambda: owner.value, attribute_of(owner)


@place
def a_class_attribute(value):
    base = type("Base", (), {"value": value})
    owner = type("Owner", (base,), {})()
    return lambda: owner.value, attribute_of(base)


@place
def a_class_attribute_that_gets_shadowed(value):
    owner = type("Owner", (type("Base", (), {"value": value}),), {})()
    return lambda: owner.value, attribute_of(type(owner))


@place
def a_property(value):
    owner = type("Owner", (), {"value": property(lambda self: self._value), "_value": value})()
    return lambda: owner.value, attribute_of(owner, "_value")


@place
def a_replaced_method(value):
    owner = type("Owner", (), {"get": lambda _: value})()
    return lambda: owner.get(), lambda new: setattr(type(owner), "get", lambda _: new)


@place
def a_computed_name(value):
    owner, number = types.SimpleNamespace(value1=value), 1
    return lambda: getattr(owner, f"value{number}"), attribute_of(owner, "value1")


@place
def an_attribute_that_appears(value):
    owner = types.SimpleNamespace()
    return lambda: getattr(owner, "value", value), attribute_of(owner)


@place
def a_module_attribute(value):
    module = types.ModuleType("signal")  # a user's, whatever its name
    module.__file__, module.value = "/project/signal.py", value
    return lambda: module.value, attribute_of(module)


@place
def a_member_of_a_network(value):
    module = pa.nn.Module()
    module.value = value
    return lambda: module.value, attribute_of(module)


@place
def a_nested_container(value):
    tree = {"a": [0, ({"b": value},)]}
    return lambda: tree["a"][1][0]["b"], functools.partial(tree["a"][1][0].__setitem__, "b")


@place
def a_growing_list(value):
    values = [value]
    return lambda: values[-1], values.append


@place
def a_deque(value):
    values = collections.deque([value], 1)
    return lambda: values[0], values.append


@place
def a_replaced_dataclass(value):
    cls = dataclasses.make_dataclass("Settings", ["value"], frozen=True)
    holder = [cls(value)]
    return lambda: holder[0].value, lambda new: holder.__setitem__(0, cls(new))


@place
def a_partial(value):
    read = functools.partial(lambda value: value, value=value)
    return read, functools.partial(read.keywords.__setitem__, "value")


@place
def a_context_variable(value):
    variable = contextvars.ContextVar("value", default=value)
    return variable.get, variable.set


@place
def a_thread_local(value):
    owner = threading.local()
    owner.value = value
    return lambda: owner.value, attribute_of(owner)


VALUES = {
    "float": lambda n: n + 0.5,
    "int": lambda n: 1000 * n,
    "scalar": np.float32,
    "ndarray": lambda n: np.full(3, n + 0.5),
    "tensor": lambda n: pa.full((3,), n + 0.5, dtype=pa.float64),
}


def assert_agrees(compiled, function, *args):
    x = draw(3)
    ours, eager = compiled(x, *args), function(x, *args)
    assert_close((ours, pa.grad(ours, x)), (eager, pa.grad(eager, x)))


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("name", PLACES)
def test_a_rebound_value_is_seen(name, kind):
    read, write = PLACES[name](VALUES[kind](1))
    function = lambda x: (x * x * read()).sum()
    compiled = Counted(function)
    for number in (2, 3, None):
        assert_agrees(compiled, function)
        runs = compiled.runs
        assert_agrees(compiled, function)
        assert compiled.runs == runs
        if number:
            write(VALUES[kind](number))


USES = [
    lambda x, v: x * v,
    lambda x, v: x + v * 2,
    lambda x, v: x * v if (v[0] if getattr(v, "ndim", 0) else v) > 2 else x - v,
    lambda x, v: x * float(v.sum() if hasattr(v, "sum") else v) + v,
]


@pytest.mark.filterwarnings("ignore:compile runs")
@pytest.mark.parametrize("seed", range(20))
def test_generated_changes_of_state(seed):
    rng = random.Random(seed)
    fresh = lambda: rng.choice(list(VALUES.values()))(rng.randrange(4))
    places = [PLACES[name](fresh()) for name in rng.sample(sorted(PLACES), 3)]
    terms = [(rng.choice(USES), read) for read, _ in places]

    def function(x):
        for use, read in terms:
            x = use(x, read()).sin()
        return x.sum()

    compiled = pa.compile(function)
    for _ in range(15):
        read, write = rng.choice(places)
        if rng.random() < 0.4 and getattr(read(), "ndim", 0):
            read()[rng.randrange(3)] = rng.randrange(5)
        elif rng.random() < 0.5:
            write(fresh())
        assert_agrees(compiled, function)
    assert "eagerly" not in compiled.explain()


@pytest.mark.parametrize("kind", ["ndarray", "tensor"])
def test_rebinding_an_array_records_once_more(kind):
    holder = types.SimpleNamespace()
    function = lambda x: (x * holder.data).sum()
    compiled = Counted(function)
    for number in range(6):
        holder.data = VALUES[kind](number)
        assert_agrees(compiled, function)
    assert compiled.runs == 2
    holder.data = holder.data[:1]
    assert_agrees(compiled, function)


def test_a_rebound_parameter_gets_its_gradient():
    model = pa.nn.Linear(3, 1).double()
    compiled = pa.compile(model, fullgraph=True)
    for seed in range(4):
        model.weight, x = pa.nn.Parameter(draw(1, 3, seed=seed)), draw(3, seed=9)
        assert_close(pa.grad(compiled(x).sum(), model.weight)[0][0], x)


@dataclasses.dataclass
class Batch:
    x: object
    label: str = ""


@pytest.mark.parametrize("kind", VALUES)
def test_object_arguments(kind):
    function, batch = lambda w, batch: (w * batch.x).sum(), Batch(None)
    compiled = Counted(function)
    for number in (1, 2, 3):
        batch.x = VALUES[kind](number)
        assert_agrees(compiled, function, batch)
        runs = compiled.runs
        assert_agrees(compiled, function, Batch(batch.x, "unread"))
        assert compiled.runs == runs


def test_identity_is_guarded():
    mode, sentinel = enum.Enum("Mode", "A B"), object()
    function = lambda x, m, s: (x * (1 + (m is mode.A) + 2 * (s is sentinel))).sum()
    compiled = Counted(function)
    for args in list(itertools.product([mode.B, mode.A], [object(), sentinel])) * 2:
        assert_agrees(compiled, function, *args)
    assert compiled.runs == 4


def test_the_environment_and_a_cleared_cache(monkeypatch):
    lookup = functools.cache(lambda: float(os.environ["SCALE"]))
    function = lambda x: (x * lookup() + float(os.environ.get("SHIFT", 0))).sum()
    compiled = Counted(function)
    for name, value in [("SCALE", "2"), ("SHIFT", "1"), ("SCALE", "3")]:
        monkeypatch.setenv(name, value)
        lookup.cache_clear()
        for _ in range(3):
            assert_agrees(compiled, function)


def test_columns_of_a_table():
    table = pytest.importorskip("pandas").DataFrame({"y": [1.0, 2, 3], "name": list("abc")})
    function = lambda x: (x * table["y"].to_numpy() + table.y.mean() * (table.name[0] == "a")).sum()
    compiled = Counted(function)
    for change in ["pass", "t['y'] = [4.0, 5, 6]", "t.loc[1, 'y'] = 9", "t.loc[0, 'name'] = 'z'"]:
        exec(change, {"t": table})
        for _ in range(3):
            assert_agrees(compiled, function)
    assert compiled.runs <= 8


def scipy_norm(d):
    return pytest.importorskip("scipy.linalg").norm(d)


READS = [
    lambda d: float(np.asarray(d).sum()),
    lambda d: float(np.asarray(d)[0]),
    lambda d: float(np.array(d)[0]),
    lambda d: float(d[0]),
    lambda d: 2 if d[0] > 1 else 3,
    lambda d: memoryview(d)[0],
    lambda d: math.fsum(d),
    lambda d: float(scipy_norm(d)),
]


@pytest.mark.filterwarnings("ignore:compile runs")
@pytest.mark.parametrize("read", READS)
def test_numbers_taken_from_an_ndarray(read):
    data = np.ones(3)
    function = lambda x, d: (x * read(d) + d).sum()
    given, closed = pa.compile(function), pa.compile(lambda x, _: function(x, data))
    for data[:] in (1, 1, 2, 3):
        assert_agrees(given, function, data.copy())
        assert_agrees(closed, function, data.copy())
        assert type(data) is np.ndarray


def halving(w):
    scale = np.ones(2)
    for _ in range(3):
        w = w * scale
        scale *= 0.5
    return w


@pytest.mark.parametrize("capture", [Counted, lambda f: pa.jit.trace(f, draw(2))])
def test_an_ndarray_counts_as_it_was_when_used(capture):
    captured, x = capture(halving), draw(2)
    for _ in range(6):
        result = captured(x)
        assert_close((result, pa.grad(result.sum(), x)[0]), (x / 8, pa.full_like(x, 1 / 8)))


def test_an_export_has_an_ndarray_as_it_was_when_used():
    runtime = pytest.importorskip("onnxruntime")
    model = pa.onnx.export(halving, (draw(2),), None, input_names=["w"])
    session = runtime.InferenceSession(model.SerializeToString())
    assert session.run(None, {"w": np.ones(2)})[0].tolist() == [0.125] * 2


def test_numpy_programs():
    data = types.SimpleNamespace(y=np.ones(3), z=pnp.zeros(3))
    loss = lambda x: pnp.sum((x - data.y) ** 2 + data.z * x)
    compiled = value_and_grad(loss, compile=True)
    for number in range(4):
        data.y, data.z = np.full(3, float(number)), pnp.zeros(3) + number
        for _ in range(2):
            data.y[0] += 1
            np.testing.assert_allclose(compiled(np.ones(3))[1], value_and_grad(loss)(np.ones(3))[1])


def counter():
    count = 0

    def bump():
        nonlocal count
        count += 1

    return lambda: bump() or count


def growing():
    values = []
    return lambda: values.append(1) or len(values)


def decaying():
    scale = np.ones(1)
    return lambda: np.multiply(scale, 0.5, out=scale)


def seeded(module, draw):
    return lambda: module.seed(0) or draw


def drawing(make):
    return lambda: functools.partial(lambda rng: rng.random(), make(0))


UNGUARDABLE = {
    "np.random": (seeded(np.random, lambda: np.random.normal()), "draws"),
    "random": (seeded(random, lambda: random.gauss(0, 1)), "draws"),
    "Generator": (drawing(np.random.default_rng), "draws"),
    "RandomState": (drawing(np.random.RandomState), "draws"),
    "Random": (drawing(random.Random), "draws"),
    "iterator": (lambda: itertools.count().__next__, "iterator"),
    "generator": (lambda: functools.partial(next, (n for n in range(9))), "iterator"),
    "counter": (counter, "changes `count`"),
    "list": (growing, "changes `values`"),
    "ndarray": (decaying, "changes `scale`"),
    "many": (lambda: functools.partial(len, [0] * 200_001), "200,000"),
    "clock": (lambda: lambda: time.time() * 0, "clock"),
    "date": (lambda: lambda: datetime.now().year * 0, "clock"),
    "entropy": (lambda: lambda: np.random.default_rng().random() * 0, "draws"),
    "file": (lambda: lambda: os.stat(__file__).st_size, "file"),
}


@pytest.mark.parametrize(("make", "cause"), UNGUARDABLE.values(), ids=UNGUARDABLE)
def test_what_cannot_be_guarded_runs_eagerly_with_one_warning(make, cause):
    source = make()
    expected = [np.asarray(source()).item() for _ in range(5)]
    source = make()
    compiled = pa.compile(lambda x: x * source())
    with pytest.warns(UserWarning, match=cause) as caught:
        assert [compiled(pa.ones((), dtype=pa.float64)).item() for _ in range(5)] == expected
    assert len(caught) == 1
    assert cause in compiled.explain()


def test_a_generator_as_an_argument():
    compiled, rng = pa.compile(lambda x, rng: x * rng.normal()), np.random.default_rng(0)
    with pytest.warns(UserWarning, match="draws"):
        assert len({compiled(pa.ones(()), rng).item() for _ in range(4)}) == 4


calls = 0


def test_counters_and_logs_that_it_does_not_read_are_no_obstacle():
    log, counts, last = [], {"calls": 0}, types.SimpleNamespace(size=0, total=0)

    @pa.compile(fullgraph=True)
    def function(x):
        global calls
        calls += 1
        counts["calls"] += 1
        last.total = last.total + 1
        last.size = len(x)
        log.append("called")
        return x * 2

    for _ in range(4):
        function(pa.ones(2))
    assert (log, counts, last.total) == (["called"], {"calls": 1}, 1)


def test_a_cache_that_the_first_call_fills_is_no_obstacle():
    class Model:
        @functools.cached_property
        def weights(self):
            return np.random.normal(size=3)

    model = Model()
    function = lambda x: (x * model.weights).sum()
    compiled = Counted(function)
    for _ in range(4):
        assert_agrees(compiled, function)
    assert compiled.runs == 2


def test_a_function_may_draw_and_count_since_it_stays_a_call():
    draws = []

    class Noise(pa.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            draws.append(np.random.normal() + len(draws))
            return x + draws[-1]

    compiled = Counted(lambda x: Noise.apply(x))
    assert [compiled(pa.zeros((), dtype=pa.float64)).item() for _ in range(3)] == draws
    assert compiled.runs == 1


def test_a_number_that_changes_with_every_call_stops_being_recorded():
    settings = {"rate": 0}
    compiled = pa.compile(lambda x: x * settings["rate"])
    with pytest.warns(UserWarning, match="such as `settings`") as caught:
        for settings["rate"] in range(80):
            assert compiled(pa.ones(())).item() == settings["rate"]
    assert len(caught) == 1


@pytest.mark.parametrize("capture", [Counted, lambda f: pa.jit.trace(f, pa.ones(()))])
def test_an_appended_parameter_is_seen(capture):
    factors = pa.nn.ParameterList([pa.nn.Parameter(pa.tensor(2.0))])
    captured = capture(lambda x: math.prod(factors, start=x))
    assert captured(pa.ones(())) == 2
    factors.append(pa.nn.Parameter(pa.tensor(3.0)))
    assert captured(pa.ones(())) == 6


def test_a_mode_is_seen_past_many_objects():
    items, model = [[n] for n in range(30_000)], pa.nn.Module()
    compiled = Counted(lambda x: x * len(items) * model.training)
    assert compiled(pa.ones(())) == 30_000
    model.eval()
    assert compiled(pa.ones(())) == 0


def test_instances_of_a_compiled_method_are_freed():
    class Model:
        def __init__(self, scale):
            self.scale, self.weight = scale, pa.ones(())

        @pa.compile(fullgraph=True)
        def apply(self, x):
            return x * self.scale * self.weight

    models = [Model(scale) for scale in range(50)]
    assert [model.apply(pa.ones(())).item() for model in models * 2] == [*range(50)] * 2
    references = list(map(weakref.ref, models))
    del models
    gc.collect()
    assert not any(reference() for reference in references)


def test_a_profiler_goes_on_afterwards():
    def marker():
        pass

    with cProfile.Profile() as profiler:
        before = sys.getprofile()
        pa.compile(lambda x: x * 2, fullgraph=True)(pa.ones(()))
        assert sys.getprofile() is before
        marker()
    assert marker.__code__ in [entry.code for entry in profiler.getstats()]


def test_explain():
    scale, data = 2.0, np.ones(20)

    @pa.compile
    def function(x):
        y = pa.linalg.eigvalsh(x * scale) * data.sum()
        y.register_hook(lambda grad: grad)
        return (y * 2 + 1).sum()

    assert "0 recording" in function.explain()
    for _ in range(2):
        function(pa.eye(20, requires_grad=True))
    lines = dict(line.strip().split(": ", 1) for line in function.explain().splitlines()[2:])
    assert "mul ×3" in lines["captured"] and "hook" in lines["calls between segments"]
    assert "eig" in lines["kernel calls, for operators that have no instructions"]
    assert "scale" in lines["guarded Python state"]
    assert lines["guarded ndarray contents"] == "data"


def test_the_rows_of_an_ndarray_stay_right_as_it_changes():
    rows = np.ones((20, 3))
    function = lambda x: sum((x * x - row).sin() for row in rows).sum()
    compiled = Counted(function)
    for rows[7] in (1, 1, 1, 2, 3, 4):
        assert_agrees(compiled, function)
    assert compiled.runs == 2


def test_the_state_that_a_scan_reads_is_guarded():
    settings = types.SimpleNamespace(rate=2.0, shift=np.ones(3))
    step = lambda carry, _: ((carry * settings.rate + settings.shift).sin(), None)
    function = lambda x: pa.func.scan(step, x, pa.zeros(40))[0].sum()
    compiled = Counted(function)
    for settings.rate, settings.shift[0] in [(0.5, 1), (0.5, 1), (0.25, 1), (0.25, 2), (0.25, 3)]:
        assert_agrees(compiled, function)


class Limits:
    low = 0.0


@pytest.mark.parametrize(
    "read",
    [
        lambda limits, n=1: limits.low < n < 5,
        lambda limits: float("{0.low}".format(limits)),  # noqa: UP030, UP032
        lambda limits: sum(vars(limits).values()),
    ],
)
def test_reads_that_look_like_none(read):
    limits, function = Limits(), lambda x, limits: (x * read(limits)).sum()
    compiled = pa.compile(function, fullgraph=True)  # `vars` could read the counter of `Counted`
    for limits.low in (0.0, 0.0, 2.0):
        assert_agrees(compiled, function, limits)
