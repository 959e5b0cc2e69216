"""The meta device, and the guard that keeps the two devices apart."""

import copy
import io
import itertools
import pickle
import sys
import threading

import numpy as np
import pytest

import pyautograd as pa
from pyautograd import autograd, func, nn
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd.autograd import forward_ad as fw
from pyautograd.utils.checkpoint import checkpoint

HUGE = 10**6  # along each of two dimensions


def meta(*shape, **options):
    return pa.empty(shape, device="meta", **options)


def leaf(*shape):
    return meta(*shape, requires_grad=True)


def kind(tensor):
    return tuple(tensor.shape), tensor.dtype, tensor.device.type


FACTORIES = {
    "empty": lambda **o: pa.empty(HUGE, HUGE, **o),
    "zeros": lambda **o: pa.zeros(HUGE, HUGE, **o),
    "ones": lambda **o: pa.ones(HUGE, HUGE, **o),
    "full": lambda **o: pa.full((HUGE, HUGE), 2.0, **o),
    "eye": lambda **o: pa.eye(HUGE, **o),
    "arange": lambda **o: pa.arange(HUGE**2, **o),
    "linspace": lambda **o: pa.linspace(0, 1, HUGE**2, **o),
    "logspace": lambda **o: pa.logspace(0, 1, HUGE**2, **o),
    "rand": lambda **o: pa.rand(HUGE, HUGE, **o),
    "randn": lambda **o: pa.randn(HUGE, HUGE, **o),
    "randint": lambda **o: pa.randint(5, (HUGE, HUGE), **o),
    "randperm": lambda **o: pa.randperm(HUGE**2, **o),
    "normal": lambda **o: pa.normal(0, 1, (HUGE, HUGE), **o),
    "tensor": lambda **o: pa.tensor(1.0, **o).expand(HUGE, HUGE),
    "as_tensor": lambda **o: pa.as_tensor(np.ones(1), **o).expand(HUGE, HUGE),
    "Tensor": lambda **o: pa.Tensor(HUGE, HUGE, **o),
    "DoubleTensor": lambda **o: pa.DoubleTensor(HUGE, HUGE, **o),
}
FOLLOWERS = {
    **{
        name: getattr(pa, name)
        for name in ("empty_like", "zeros_like", "ones_like", "rand_like", "randn_like")
    },
    "full_like": lambda x, **o: pa.full_like(x, 2, **o),
    "randint_like": lambda x, **o: pa.randint_like(x, 2, **o),
    "new_empty": lambda x, **o: x.new_empty(2, **o),
    "new_zeros": lambda x, **o: x.new_zeros(2, **o),
    "new_ones": lambda x, **o: x.new_ones(2, **o),
    "new_full": lambda x, **o: x.new_full((2,), 3, **o),
    "new_tensor": lambda x, **o: x.new_tensor([1, 2], **o),
}


@pytest.mark.parametrize("make", FACTORIES.values(), ids=FACTORIES)
def test_a_factory_takes_no_memory_and_draws_nothing(make):
    before = pa.get_rng_state()
    with pa.device("meta"):
        by_default = make()
    for tensor in (by_default, make(device="meta"), make(device=pa.device("meta"))):
        assert tensor.is_meta and not tensor.is_cpu and tensor.numel() == HUGE**2
        assert tensor.data_ptr() == 0 and sys.getsizeof(tensor) < 1000
    assert pa.get_rng_state().equal(before)


@pytest.mark.parametrize("make", FOLLOWERS.values(), ids=FOLLOWERS)
def test_a_factory_follows_its_model_unless_told_a_device(make):
    assert make(meta(2)).is_meta and make(pa.ones(2), device="meta").is_meta
    assert make(meta(2), device="cpu").is_cpu
    with pa.device("meta"):
        assert make(pa.ones(2, device="cpu")).is_cpu


def test_the_default_device_nests_and_belongs_to_its_thread():
    seen = []
    with pa.device("meta") as device:
        thread = threading.Thread(target=lambda: seen.append(pa.ones(1).device))
        thread.start()
        thread.join()
        with pytest.raises(KeyError), pa.device("cpu"):
            seen.append(pa.ones(1).device)
            raise KeyError
        assert pa.get_default_device() == device == pa.ones(1).device
        assert pa.from_numpy(np.ones(1)).is_cpu
    assert seen == [pa.device("cpu")] * 2 and pa.ones(1).is_cpu
    pa.set_default_device("meta")
    try:
        assert pa.ones(1).is_meta
    finally:
        pa.set_default_device(None)
    assert pa.get_default_device() == pa.device("cpu")


def test_cpu_tensors_compute_inside_a_meta_block():
    x = pa.tensor([[2.0, 0.0], [0.0, 3.0]], requires_grad=True)
    with pa.device("meta"):
        (pa.linalg.det(x) + x.diag().sum() + x[[0, 0]].sum()).backward()
    assert x.grad.tolist() == [[6.0, 2.0], [0.0, 3.0]]


@pytest.mark.parametrize("indices", [pa.tril_indices, pa.triu_indices])
def test_a_triangle_is_counted_without_its_mask(indices):
    for sizes in itertools.product([0, 2, 5], [0, 3], range(-6, 5)):
        assert indices(*sizes, device="meta").shape == indices(*sizes).shape
    assert indices(HUGE, HUGE, device="meta").shape == (2, HUGE * (HUGE + 1) // 2)


def test_moving():
    x, y = pa.ones(2, requires_grad=True), meta(2, dtype=pa.float64)
    assert kind(x.to("meta")) == kind(x.to(device="meta")) == ((2,), pa.float32, "meta")
    assert kind(x.to("meta", pa.float64)) == kind(x.to(y)) == kind(x.type_as(y)) == kind(y)
    assert y.to("meta") is y and y.float().is_meta and y.type() == "torch.meta.DoubleTensor"
    with pytest.raises(NotImplementedError, match="Cannot copy out of meta"):
        x.to("meta").sum().backward()
    assert x.grad is None


def test_printing():
    assert repr(meta(HUGE, 3)) == "tensor(..., device='meta', size=(1000000, 3))"
    assert f"{meta(dtype=pa.int64)}" == (
        "tensor(..., device='meta', size=(), dtype=pyautograd.int64)"
    )
    assert repr(leaf(0) * 2) == "tensor(..., device='meta', size=(0,), grad_fn=<MulBackward0>)"
    assert repr(pa.device("meta")) == "device(type='meta')"


def through_a_file(value):
    file = io.BytesIO()
    pa.save(value, file)
    file.seek(0)
    return pa.load(file)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), through_a_file]
)
def test_copies_and_pickles_stay_on_meta(duplicate):
    original = nn.Parameter(meta(HUGE, HUGE, dtype=pa.float64))
    result = duplicate(original)
    assert type(result) is nn.Parameter and result.requires_grad and kind(result) == kind(original)
    assert duplicate(original.device) == pa.device("meta")


READS = {
    "item": lambda x: x.sum().item(),
    "bool": lambda x: bool(x.any()),
    "float": lambda x: float(x.sum()),
    "index": lambda x: [0][x.sum().long()],
    "format": lambda x: f"{x.sum():.2f}",
    "tolist": lambda x: x.tolist(),
    "numpy": lambda x: x.numpy(force=True),
    "asarray": np.asarray,
    "dlpack": np.from_dlpack,
    "from_dlpack": pa.from_dlpack,
    "cpu": lambda x: x.cpu(),
    "to": lambda x: x.to("cpu"),
    "tensor": lambda x: pa.tensor(x, device="cpu"),
    "nested": lambda x: pa.tensor([x, x]),
    "copy_": lambda x: pa.zeros(3).copy_(x),
    "setitem": lambda x: pa.zeros(3).__setitem__([0, 1, 2], x),
    "scatter_": lambda x: pa.zeros(3).scatter_(0, x.long(), 1.0),
    "scalar_add_": lambda x: pa.tensor(1.0).add_(x.sum()),
    "out": lambda x: pa.sin(x, out=pa.empty(0)),
    "as_index": lambda x: pa.zeros(3)[x.long()],
    "equal": lambda x: x.equal(x),
    "mask": lambda x: x[x > 0],
    "unique": lambda x: x.unique(),
    "dialect": lambda x: pa.numpy.asarray(x).tolist(),
    "buffer": lambda x: pa.numpy.asarray(x).data,
    "scipy": lambda x: pa.scipy.linalg.solve_sylvester(x.diag(), x.diag(), x.diag()),
    "gradcheck": lambda x: pa.gradcheck(pa.sin, x.double().requires_grad_()),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_nothing_reads_a_value(read):
    with pytest.raises((RuntimeError, TypeError, BufferError), match="meta"):
        read(meta(3))


def test_operands_on_two_devices_are_refused():
    x, real = meta(3), pa.ones(3)
    for mix in (pa.add, pa.dot, lambda *both: pa.cat(both), lambda a, b: a.clone().mul_(b)):
        for operands in ((x, real), (real, x)):
            with pytest.raises(RuntimeError, match="same device"):
                mix(*operands)
    for allowed in (x * real[0], x + np.ones(3), x[real.long()], x[real > 0], x.copy_(real)):
        assert allowed.is_meta and allowed.shape == (3,)


def test_a_refused_write_changes_nothing():
    real = pa.ones(2)
    with pytest.raises(NotImplementedError, match="meta"):
        real[:] = leaf(2)
    assert real._version == 0 and real.tolist() == [1, 1] and not real.requires_grad


def test_a_huge_graph_runs_in_both_modes_and_twice():
    def function(w):
        h = (w @ w.T).tanh().clone()
        h[0].mul_(w[1])
        h[[1, 2]] = w[3:5].exp()
        h = h.T.reshape(-1).index_fill(0, pa.tensor([0]), 0.0)
        return pa.fft.rfft(h).abs().norm() + h.sort().values.softmax(0).logsumexp(0) + h.std()

    w = leaf(HUGE, HUGE)
    (slope,) = autograd.grad(function(w), w, create_graph=True)
    slope.square().sum().backward()
    function(w).backward()
    assert kind(w.grad) == kind(slope) == kind(w)
    with fw.dual_level():
        tangent = fw.unpack_dual(function(fw.make_dual(w, w.detach()))).tangent
    assert kind(tangent) == ((), pa.float32, "meta")


def test_transforms():
    def function(x):
        return (x.sin() * pa.randn_like(x)).sum()

    batch = func.vmap(func.grad(function), randomness="different")(meta(HUGE, HUGE))
    assert kind(batch) == ((HUGE, HUGE), pa.float32, "meta")
    for derive in (func.jacrev, func.jacfwd):
        assert kind(derive(pa.sin)(meta(5))) == ((5, 5), pa.float32, "meta")
    assert func.hessian(lambda x: x.norm())(meta(5)).is_meta
    assert autograd.functional.jacobian(pa.sin, meta(5)).is_meta


def test_views_share_strides_and_versions():
    x = leaf(4, 6) * 1
    view = x[1:, ::2]
    assert (view.stride(), view.storage_offset(), view._base) == ((6, 2), 6, x)
    y = x.sin()
    view.add_(1)
    assert x.grad_fn.name() == "CopySlices"
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


class Pair(autograd.Function):
    """Gives `x + y` and `x - y`. Its rules note what they get, and return it on `device`."""

    @staticmethod
    def forward(ctx, x, y, seen, device):
        ctx.seen, ctx.device = seen, device
        return x + y, x - y

    @staticmethod
    def backward(ctx, *grads):
        ctx.seen += grads
        return *(pa.zeros(each.shape, device=ctx.device) for each in grads), None, None

    @staticmethod
    def jvp(ctx, x, y, *_):
        ctx.seen += x, y
        return tuple(pa.zeros(each.shape, device=ctx.device) for each in (x, y))


def test_missing_gradients_and_tangents_are_zeros_on_the_device():
    x, seen = leaf(HUGE, HUGE), []
    Pair.apply(x, x, seen, "meta")[0].sum().backward()
    with fw.dual_level():
        Pair.apply(fw.make_dual(x, x.detach()), x, seen, "meta")
    assert [kind(each) for each in (*seen, x.grad)] == [kind(x)] * 5


def with_hook(x, other):
    x.register_hook(lambda grad: other)
    (x * 2).sum().backward()


def with_node_hook(register):
    def run(x, other):
        y = x.sin()
        getattr(y.grad_fn, register)(lambda *grads: (other,))
        y.sum().backward()

    return run


def with_unpack_hook(x, other):
    with autograd.graph.saved_tensors_hooks(lambda tensor: None, lambda packed: other):
        x.sin().sum().backward()


def with_tangent(x, other):
    with fw.dual_level():
        fw.make_dual(x, other)


def with_jvp(x, other):
    with fw.dual_level():
        Pair.apply(fw.make_dual(x, x.detach()), x, [], other.device)


CROSSINGS = {
    "seed": lambda x, other: (x * 2).backward(other),
    "grad": lambda x, other: setattr(x, "grad", other),
    "data": lambda x, other: setattr(x, "data", other),
    "backward": lambda x, other: Pair.apply(x, x, [], other.device)[0].sum().backward(),
    "node": lambda x, other: (x * 2).grad_fn(other),
    "hook": with_hook,
    "prehook": with_node_hook("register_prehook"),
    "posthook": with_node_hook("register_hook"),
    "unpack": with_unpack_hook,
    "make_dual": with_tangent,
    "jvp": with_jvp,
    "func.jvp": lambda x, other: func.jvp(pa.sin, (x,), (other,)),
    "func.vjp": lambda x, other: func.vjp(pa.sin, x)[1](other),
}


@pytest.mark.parametrize("devices", [("cpu", "meta"), ("meta", "cpu")], ids="-".join)
@pytest.mark.parametrize("cross", CROSSINGS.values(), ids=CROSSINGS)
def test_a_derivative_on_another_device_is_refused(cross, devices):
    x, other = pa.ones(2, device=devices[0], requires_grad=True), pa.ones(2, device=devices[1])
    with pytest.raises(RuntimeError, match="meta"):
        cross(x, other)
    assert x.grad is None and x.device.type == devices[0]


def test_a_cpu_scalar_cannot_take_a_meta_gradient():
    scale = pa.tensor(2.0, requires_grad=True)
    with pytest.raises(RuntimeError, match="invalid gradient.*device meta.*device cpu"):
        (meta(3) * scale).sum().backward()
    assert scale.grad is None


class Double(Primitive):
    linear = True

    def kernel(self, params, x):
        return 2 * x


def test_a_primitive_needs_a_shape_rule_only_on_meta():
    class Ruled(Double):
        def shape_rule(self, params, x):
            return params

    assert Double()(pa.ones(1)).tolist() == [2]
    with pytest.raises(NotImplementedError, match="double.*shape_rule"):
        Double()(meta(1))
    assert kind(Ruled()(meta(1), params=((4,), pa.int8))) == ((4,), pa.int8, "meta")
    with pytest.raises(TypeError, match="shape rule of ruled"):
        Ruled()(meta(1), params=4)


def network(width=HUGE):
    layers = nn.Linear(width, width), nn.LayerNorm(width), nn.Dropout(), nn.Linear(width, 1)
    model = nn.Sequential(*layers)
    model.register_buffer("count", pa.zeros(2, dtype=pa.int64))
    return model


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop"])
def test_a_huge_model_trains(name):
    with pa.device("meta"):
        model = network()
        optimiser = getattr(pa.optim, name)(model.parameters(), lr=0.1)
        for _ in range(3):
            model(pa.empty(8, HUGE)).sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
    assert all(kind(each.grad) == kind(each) for each in model.parameters())


def test_a_module_moves_to_meta_and_comes_back_empty():
    model = network(3).eval()
    state, x = copy.deepcopy(model.state_dict()), pa.randn(2, 3)
    expected, weight = model(x), model[0].weight
    model(x).sum().backward()
    assert model.to("meta", pa.float64) is model and model[0].weight is weight
    assert kind(weight) == kind(weight.grad) == ((3, 3), pa.float64, "meta")
    assert kind(model.count) == ((2,), pa.int64, "meta")
    for needs_values in (model.cpu, lambda: model.to("cpu"), lambda: model.load_state_dict(state)):
        with pytest.raises(RuntimeError, match="meta"):
            needs_values()
    adopter = copy.deepcopy(model)
    adopter.load_state_dict(state, assign=True)
    model.float().to_empty(device="cpu").load_state_dict(state)
    assert model(x).equal(expected) and adopter(x).equal(expected)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_is_repeated_on_its_default_device(use_reentrant):
    x = leaf(HUGE, HUGE)
    with pa.device("meta"):
        y = checkpoint(lambda x: x.sin() * pa.rand(HUGE), x, use_reentrant=use_reentrant)
    y.sum().backward()
    assert kind(x.grad) == kind(x)


def test_tools_let_meta_through():
    compiled = pa.compile(lambda x: (x * x).sum())
    traced = pa.jit.trace(lambda x: (x * x).sum(), pa.ones(3))
    for _ in range(2):
        assert compiled(pa.ones(3, requires_grad=True)).item() == 3
        for function in (compiled, traced):
            x = leaf(3)
            function(x).backward()
            assert x.grad.is_meta
    for tool in (autograd.detect_anomaly, autograd.profiler.profile, pa.compiled_autograd.enable):
        for x in (pa.ones(3, requires_grad=True), leaf(3), pa.ones(3, requires_grad=True)):
            with tool():
                (x * x).sum().backward()
            pa.testing.assert_close(x.grad, 2 * x)


def test_assert_close_compares_devices_shapes_and_dtypes():
    pa.testing.assert_close(meta(2), pa.ones(2), check_device=False)
    for other in (pa.ones(2), meta(3), meta(2).double()):
        with pytest.raises(AssertionError, match="differ"):
            pa.testing.assert_close(meta(2), other)
