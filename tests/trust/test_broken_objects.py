"""Objects that were never initialised, or that the collector has cleared, raise and never crash."""

import contextlib
import ctypes
import gc
import importlib
import pkgutil

import pytest

import pyautograd as pa
from pyautograd._C.engine.task import current_task
from pyautograd.autograd import forward_ad
from pyautograd.autograd.graph import GradientEdge, Node, saved_tensors_hooks
from pyautograd.utils.hooks import RemovableHandle
from tests._C.support import Square, assert_values, const, leaf

TP_CLEAR = 51  # Py_tp_clear
get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)
# Each would change the thread's modes, or the object's class, for the tests that follow.
LEFT_ALONE = {"open", "__enter__", "__class__", "__init_subclass__"}
pytestmark = pytest.mark.filterwarnings("ignore")


def clear(instance):
    """Do what the collector does to a member of a dead cycle."""
    slot = get_slot(type(instance), TP_CLEAR)
    if slot:
        ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object)(slot)(instance)


def poke(instance):
    """Read every attribute, and call every method with a few kinds of argument."""
    x = const()
    with contextlib.suppress(RuntimeError):
        dir(instance)
    for name in sorted({*dir(type(instance)), "_saved_self", "_saved_result"} - LEFT_ALONE):
        for args in [(), (x,), (x, x), (print,), (0,), ((x,),), (None, None, None)]:
            with contextlib.suppress(Exception):
                getattr(instance, name)(*args)
    with contextlib.suppress(Exception):
        pa.autograd.backward(GradientEdge(instance, 0), x)


def compiled_classes():
    names = [found.name for found in pkgutil.walk_packages(pa._C.__path__, "pyautograd._C.")]
    return {
        f"{module.__name__.removeprefix('pyautograd._C.')}.{cls.__name__}": cls
        for module in map(importlib.import_module, names)
        if not module.__file__.endswith(".py")
        for cls in vars(module).values()
        if type(cls) is type and cls.__module__ == module.__name__
    }


# These have a public module's name.
PUBLIC = {"Tensor": pa.Tensor, "dtype": pa.dtype, "Node": Node, "RemovableHandle": RemovableHandle}
CLASSES = {**compiled_classes(), **PUBLIC, "ctx": Square._backward_cls}


def assert_still_works():
    x = leaf()
    Square.apply(x).sum().backward()
    assert_values(x.grad, [2, 4, 6])


@pytest.mark.parametrize("cls", CLASSES.values(), ids=CLASSES)
def test_an_object_made_by_hand(cls):
    makers = [
        cls,
        lambda: cls.__new__(cls),
        lambda: object.__new__(cls),
        lambda: cls.__base__.__new__(cls),
        lambda: type("Derived", (cls,), {})(),
    ]
    for make in makers:
        try:
            instance = make()
        except (TypeError, RuntimeError):
            continue
        poke(instance)
    assert_still_works()


def graph():
    """A loss whose graph has one of everything, and some of its parts."""
    x, tasks = leaf(), []
    x.register_hook(lambda g: tasks.append(current_task()))
    with saved_tensors_hooks(lambda t: t, lambda t: t):
        packed = x.exp()
    base = Square.apply(packed * x)
    view = base[1:]
    view.mul_(2)
    base.retain_grad()
    base.grad_fn.register_prehook(lambda grads: None)
    dual = forward_ad.make_dual(view, const(1, 1))
    loss = pa.cat([dual, x[[0]], *x.split(1), dual.sin()]).sum()
    loss.backward(retain_graph=True)
    return loss, [x, base, view, dual, tasks[0]]


def parts_of(roots):
    """The core's objects that `roots` reach, leaving out the operators, which all graphs share."""
    found, pending = {}, list(roots)
    while pending:
        part = pending.pop()
        module = type(part).__mro__[-2:][0].__module__
        ours = module.startswith(("pyautograd._C.graph", "pyautograd._C.function"))
        ours = ours and type(part).__name__ != "DualLevel"
        ours = ours or isinstance(part, (pa.Tensor, Node, RemovableHandle))
        if id(part) not in found and (ours or type(part) in (list, tuple)):
            found[id(part)] = part
            pending += gc.get_referents(part)
    return [part for part in found.values() if type(part) not in (list, tuple)]


def test_each_part_of_a_graph_may_have_been_cleared():
    cleared = []
    while True:
        with forward_ad.dual_level():
            loss, known = graph()
            parts = parts_of([loss, *known])
            if len(cleared) == len(parts):
                break
            victim = parts[len(cleared)]
            cleared.append(type(victim).__name__)
            clear(victim)
            for create_graph in (True, False):
                with contextlib.suppress(RuntimeError, TypeError):
                    loss.backward(create_graph=create_graph, retain_graph=True)
            for part in parts:
                if not pa.is_tensor(part) or part is victim:
                    poke(part)
    assert {"Tensor", "SquareBackward", "SavedVariable", "AccumulateGrad", "Dual"} <= set(cleared)
    assert_still_works()


def test_a_graph_that_a_finaliser_revives_is_whole():
    revived = []

    class Reviver:
        def __del__(self):
            revived.append(self)

    holder = Reviver()
    holder.x = leaf()
    holder.loss = (holder.x * holder.x).sum()
    holder.loss.grad_fn.metadata["holder"] = holder
    del holder
    gc.collect()
    x, loss = revived[0].x, revived[0].loss
    assert_values(pa.grad(loss + x.sum(), x)[0], [3, 5, 7])


def test_no_static_class_can_be_renamed():
    """A static type has no room for a new name, so Python must refuse to store one."""
    heap_type, immutable = 1 << 9, 1 << 8
    exposed = {cls for cls in CLASSES.values() if not cls.__flags__ & (heap_type | immutable)}
    assert exposed == set()
    with pytest.raises(TypeError, match="immutable"):
        type(leaf([1.0]).sin().grad_fn).__base__.__name__ = "renamed"
