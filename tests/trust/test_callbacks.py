"""Any misdeed in any callback ends in a result or an exception, and the library goes on working."""

import contextlib
import gc
import warnings

import pytest

import pyautograd as pa
from pyautograd.autograd import forward_ad, grad
from pyautograd.autograd.graph import saved_tensors_hooks
from tests._C.support import Boom, assert_values, boom, function, leaf

SIZE = 100  # Too large to sit inside its header, so that ASan sees the memory freed.


class Scene:
    """A graph with a callback of every kind. At `site`, the callback commits `misdeed` once."""

    def __init__(self, site, misdeed):
        self.site, self.misdeed = site, misdeed
        self.tensors, self.handles, self.loss = [], [], None

    def visit(self, site, result=None):
        if site == self.site:
            self.site = None
            self.misdeed(self)
        return result

    def keep(self, *tensors):
        self.tensors += [t for t in tensors if t is not None]
        return tensors[0]

    def hook(self, site):
        def hook(*groups):
            for group in groups:
                self.keep(*group) if isinstance(group, tuple) and group else None
                self.keep(group) if pa.is_tensor(group) else None
            self.visit(site)

        return hook

    def index(self, site, value):
        return type("Index", (), {"__index__": lambda _: self.visit(site, value)})()

    def mortal(self, site):
        def finalise(_):
            with contextlib.suppress(Boom, RuntimeError):
                self.visit(site)

        return type("Mortal", (), {"__del__": finalise})()

    def custom(self):
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return self.visit("forward", self.keep(x * 1))

        def backward(ctx, g):
            self.keep(g, *ctx.saved_tensors)
            return self.visit("backward", g)

        return function(forward=forward, backward=backward, jvp=lambda _, t: self.visit("jvp", t))

    def run(self):
        x = self.keep(pa.ones(SIZE, 2, dtype=pa.float64, requires_grad=True))
        x.grad = self.keep(pa.zeros_like(x))
        y = self.keep(x * x)
        with saved_tensors_hooks(
            lambda t: self.visit("pack", (self.keep(t), self.mortal("release"))),
            lambda packed: self.visit("unpack", packed[0]),
        ):
            y = self.keep(y * y[self.keep(pa.arange(SIZE))])
        y[self.index("assigned index", SIZE - 1)] = 0
        y = self.keep(y[self.index("slice", 1) :])
        y = self.keep(y.view(self.index("size", -1)))
        y = self.keep(y.as_strided((self.index("stride", SIZE),), (1,)))
        y = self.keep(y.unfold(0, self.index("window", 2), 2))
        y = self.keep(y.cumsum(self.index("dim", 0)))
        with forward_ad.dual_level():
            y = self.keep(self.custom().apply(forward_ad.make_dual(y, pa.ones_like(y))))
        y.retain_grad()
        self.handles += [
            x.register_hook(self.hook("leaf hook")),
            x.register_post_accumulate_grad_hook(self.hook("accumulated")),
            y.register_hook(self.hook("tensor hook")),
            y.grad_fn.register_prehook(self.hook("pre-hook")),
            y.grad_fn.register_hook(self.hook("post-hook")),
        ]
        queue = pa.autograd.Variable._execution_engine.queue_callback
        y.register_hook(lambda g: queue(self.hook("final callback")))
        self.loss = (y * 2).sum()
        del x, y
        self.loss.backward()


def to_each(action):
    def misdeed(scene):
        for tensor in scene.tensors[:]:
            with contextlib.suppress(RuntimeError, TypeError):
                action(tensor)

    return misdeed


def drop_everything(scene):
    scene.tensors, scene.loss = [], None
    for handle in scene.handles:
        handle.remove()
    gc.collect(1)


def shrink_gradients(scene):
    for tensor in scene.tensors:
        if tensor.grad is not None:
            tensor.grad.data = pa.ones(1, dtype=pa.float16)


MISDEEDS = {
    "raise": boom,
    "drop everything": drop_everything,
    "backward": to_each(lambda t: t.sum().backward()),
    "backward with a graph": to_each(lambda t: grad(t.sum(), t, create_graph=True)),
    "call nodes": to_each(lambda t: t.grad_fn(t)),
    "shrink data": to_each(lambda t: setattr(t, "data", pa.ones(1))),
    "detach and shrink": to_each(lambda t: setattr(t.detach_(), "data", pa.ones(()))),
    "retype data": to_each(lambda t: setattr(t, "data", t.detach().half())),
    "add a dimension": to_each(lambda t: t.unsqueeze_(0)),
    "transpose": to_each(lambda t: t.t_()),
    "resize": to_each(lambda t: pa.ones(3, out=t)),
    "overwrite": to_each(lambda t: t.data.fill_(10**6)),
    "write with history": to_each(lambda t: t.mul_(leaf(2))),
    "clear grads": to_each(lambda t: setattr(t, "grad", None)),
    "shrink gradients": shrink_gradients,
    "freeze": to_each(lambda t: t.requires_grad_(False)),
    "switch modes": lambda scene: pa.set_grad_enabled(not pa.is_grad_enabled()),
}
SITES = [
    *("forward", "backward", "jvp", "pack", "unpack", "release", "final callback"),
    *("assigned index", "slice", "size", "stride", "window", "dim"),
    *("leaf hook", "accumulated", "tensor hook", "pre-hook", "post-hook"),
]


@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize("misdeed", MISDEEDS.values(), ids=MISDEEDS)
def test_the_library_survives(misdeed, site):
    scene = Scene(site, misdeed)
    with warnings.catch_warnings(), pa.enable_grad():
        warnings.simplefilter("ignore")
        with contextlib.suppress(Boom, RuntimeError, IndexError):
            scene.run()
    assert scene.site is None
    for tensor in scene.tensors:
        assert tensor.detach().clone().shape == tensor.shape
    x = leaf()
    (x * x).sum().backward()
    assert_values(x.grad, [2, 4, 6])


@pytest.mark.parametrize("site", SITES)
def test_dropping_every_reference_changes_no_gradient(site):
    def gradient(misdeed):
        leaves = []
        Scene(site, lambda scene: leaves.append(scene.tensors[0]) or misdeed(scene)).run()
        return leaves[0].grad.tolist()

    assert gradient(drop_everything) == gradient(lambda scene: None)
