"""Functions, hooks, writes and draws stay what they are, and the rest runs eagerly."""

import dataclasses

import numpy as np
import pytest

import pyautograd as pa
from pyautograd.testing import assert_close
from tests.compiler.support import Counted, assert_matches_eager, draw

LOG = []


class Cube(pa.Function):
    @staticmethod
    def forward(ctx, x, label):
        LOG.append(f"forward {label}")
        ctx.save_for_backward(x)
        return pa.from_numpy(x.detach().numpy() ** 3)

    @staticmethod
    def backward(ctx, grad):
        LOG.append("backward")
        return 3 * ctx.saved_tensors[0] ** 2 * grad, None


class Positives(pa.Function):
    @staticmethod
    def forward(ctx, x):
        return x[x > 0]


def test_a_function_runs_once_in_each_call():
    function = lambda x: (Cube.apply(x.sin() * 2 + 1, "a").cos() * x + 1).sum()
    assert len(assert_matches_eager(function, (3,)).instruction_counts()) == 2
    compiled = Counted(function)
    LOG.clear()
    for _ in range(3):
        compiled(draw(3)).backward()
    assert LOG == ["forward a", "backward"] * 3


def test_a_function_whose_shapes_vary_is_an_error_once():
    compiled = pa.compile(lambda x: Positives.apply(x).mean())
    compiled(pa.tensor([1.0, 3.0]))
    with pytest.raises(RuntimeError, match="other shapes"):
        compiled(pa.tensor([1.0, -3.0]))
    with pytest.warns(UserWarning, match="shapes that Positives returns vary"):
        assert compiled(pa.tensor([1.0, -3.0])).item() == 1


class Root(pa.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sqrt()

    @staticmethod
    def backward(ctx, grad):
        LOG.append("root")
        return grad / (2 * ctx.saved_tensors[0].sqrt())


def test_a_function_behind_an_unused_result_is_not_run():
    LOG.clear()

    def function(x):
        root = Root.apply(x)
        return (x * 2 + 1).sum(), (root * 2 + 1).sum()

    compiled = Counted(function)
    for _ in range(3):
        x = pa.zeros(2, requires_grad=True)
        assert pa.grad(compiled(x)[0], x)[0].tolist() == [2, 2]
    assert LOG == []


def test_arguments_may_come_to_share_memory():
    def function(x, y):
        before = y * 2 + 1
        x.mul_(3)
        return before * y + 1

    compiled = Counted(function)
    compiled(pa.ones(2), pa.ones(2))
    base = pa.ones(3)
    assert compiled(base[:2], base[1:]).tolist() == [10, 4]
    assert compiled.runs == 1


def test_a_hook_sees_the_uses_before_its_registration():
    seen = []

    def function(x):
        y = x.sin() * x + 1
        early, part = (y * y).sum(), y[1:]
        y.register_hook(lambda grad: seen.append(grad.tolist()) or grad * 2)
        part.register_hook(pa.neg)
        return early + (part * 3).sum()

    assert_matches_eager(function, (3,))
    assert len(seen) == 6
    assert_close(seen[::2], seen[1::2])


@pytest.mark.parametrize("through", ["history", "no_grad", "detach"])
def test_only_a_recorded_write_hides_earlier_uses_from_a_hook(through):
    def function(x):
        y = x * 2 + 1
        early = (y * 3).sum()
        with pa.set_grad_enabled(through != "no_grad"):
            (y.detach() if through == "detach" else y).mul_(0.5)
        y.register_hook(pa.neg)
        return early + y.sum()

    assert_matches_eager(function, (3,))


@pytest.mark.parametrize("tanh", [pa.tanh, pa.Tensor.tanh_])
def test_a_second_derivative_passes_through_a_hook(tanh):
    def function(x):
        y = tanh(x * x + 1)
        y.register_hook(lambda grad: grad / 2)
        return (y * 3 + 1).sum()

    def curvature(each, x):
        return pa.grad(pa.grad(each(x), x, create_graph=True)[0].sum(), x)

    compiled = Counted(function)
    for seed in range(2):
        assert_close(*[curvature(each, draw(3, seed=seed)) for each in (compiled, function)])


def test_writes_to_arguments_and_buffers_happen_in_each_call():
    def function(x, state):
        with pa.no_grad():
            average.mul_(0.9).add_(x, alpha=0.1)
        state[0] = (x * average.clone()).sum()
        return state.exp_()

    outcomes = []
    for each in (function, Counted(function)):
        average, x, results = pa.zeros(3, dtype=pa.float64), draw(3), []
        for _ in range(3):
            state = x * 2
            assert each(x, state) is state
            results.append((state, pa.grad(state.sum(), x)))
        outcomes.append((results, average))
    assert_close(*outcomes)


def test_outputs_alias_as_they_do_eagerly():
    def function(x):
        y = x * 2
        return x[1:], y, y.T, pa.zeros(2)

    compiled = Counted(function)
    for _ in range(3):
        x = pa.ones(2, 2)
        part, y, transposed, zeros = compiled(x)
        assert part._base is x and transposed._base is y and zeros.tolist() == [0, 0]
        zeros += 1


def test_random_operators_draw_what_eager_draws():
    generator = pa.Generator()
    function = lambda x: pa.nn.functional.dropout(x * pa.rand(9, generator=generator)).normal_() + x
    outcomes = []
    for each in (function, Counted(function)):
        pa.manual_seed(1), generator.manual_seed(2)
        outcomes.append([each(pa.ones(9)) for _ in range(3)])
    assert_close(*outcomes)
    assert not pa.equal(*outcomes[1][1:])


def test_state_made_by_the_first_call_is_live_in_the_others():
    state = {}

    def function(x):
        if not state:
            state.update(weight=pa.ones(2, requires_grad=True), count=pa.zeros(()))
        state["count"].add_(1)
        return (state["weight"] * x).sum()

    compiled = Counted(function)
    for _ in range(4):
        compiled(pa.ones(2)).backward()
    assert (state["weight"].grad.tolist(), state["count"].item(), compiled.runs) == ([4, 4], 4, 2)


def test_an_inner_gradient_works_with_gradients_off():
    def force(x):
        with pa.enable_grad():
            x = x.detach().requires_grad_()
            return pa.grad((x**3).sum(), x)[0]

    compiled = Counted(force)
    with pa.no_grad():
        assert [compiled(pa.tensor([v])).item() for v in (1.0, 2.0, 3.0)] == [3, 12, 27]
    assert compiled.runs == 1


def hook_with_closure(x):
    y = x * 2
    mask = y > 2
    y.register_hook(lambda grad: grad * mask)
    return y


def removed_hook(x):
    y = x * 2
    y.register_hook(pa.neg).remove()
    return y


def catches(x):
    try:
        return pa.linalg.cholesky(-x.diag()).sum()
    except RuntimeError:
        return x * 2


def reseeds(x):
    pa.manual_seed(0)
    return x * pa.rand(3)


def own_ndarray(x):
    total = pa.from_numpy(np.zeros(3))
    total += x.detach()
    return total * x


def calls_backward(x):
    leaf = x.detach().requires_grad_()
    (leaf * leaf).sum().backward()
    return leaf.grad * x


def retains(x):
    y = x * 2
    y.retain_grad()
    return y


def checkpoints(x):
    return pa.utils.checkpoint.checkpoint(pa.sin, x, use_reentrant=False)


STORE = []
UNCAPTURED = {
    "cannot be undone": lambda x: x if Cube.apply(x, "a").sum() > 0 else -x,
    "hands a tensor's memory to NumPy": lambda x: x * x.detach().numpy().sum(),
    "belongs to one call": hook_with_closure,
    "RemovableHandle.remove": removed_hook,
    "catches an operator's error": catches,
    "manual_seed": reseeds,
    "an ndarray that it made": own_ndarray,
    "calls backward": calls_backward,
    "retain_grad": retains,
    "saved-tensor hooks|get_state": checkpoints,
    "stores the tensors": lambda x: STORE.append(x * 2) or STORE[-1],
    "as_strided": lambda x: x.as_strided((2,), (1,), 1) * 2,
}


@pytest.mark.parametrize("reason", UNCAPTURED)
def test_the_rest_runs_eagerly_with_one_warning(reason):
    function = UNCAPTURED[reason]
    compiled = pa.compile(function)
    with pytest.warns(UserWarning, match=reason) as caught:
        for seed in range(4):
            x = draw(3, seed=seed)
            ours, eager = compiled(x), function(x)
            assert_close((ours, pa.grad(ours.sum(), x)), (eager, pa.grad(eager.sum(), x)))
    assert [warning.filename for warning in caught] == [__file__]
    strict = pa.compile(function, fullgraph=True)
    with pytest.raises(RuntimeError, match=reason):
        strict(draw(3)), strict(draw(3))


def test_a_change_to_a_container_of_ndarrays_reaches_the_caller():
    data = np.ones(2)
    batch = {"x": data, "inner": [data, 1]}
    with pytest.warns(UserWarning, match="changes a list"):
        pa.compile(lambda batch: batch["inner"].append(batch.pop("x")))(batch)
    assert list(batch) == ["inner"]
    assert [item is data for item in batch["inner"]] == [True, False, True]


@dataclasses.dataclass
class Box:
    tensor: pa.Tensor


@pytest.mark.parametrize(
    ("function", "make", "reason"),
    [
        (lambda items: next(items) * 2, lambda x: iter([x]), "an iterator"),
        (lambda x: Box(x * 2), pa.clone, "returns a Box"),
        (lambda items: items.append(items[0] * 2), lambda x: [x], "changes a list"),
        (lambda a: a.fill(2), lambda x: x.numpy(), "changes an ndarray"),
        (lambda x: pa.grad(x * x, x)[0], lambda x: x.requires_grad_() * 1, "have a history"),
    ],
)
def test_arguments_and_results_that_cannot_be_captured(function, make, reason):
    with pytest.raises(RuntimeError, match=reason):
        pa.compile(function, fullgraph=True)(make(pa.ones(1)))
