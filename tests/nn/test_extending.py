"""The steps of a module that libraries override or hook: conversion, saving and loading."""

import collections
import copy

import pytest

import pyautograd as torch
from pyautograd import nn


def test_every_conversion_reaches_a_childs_apply():
    class Cached(nn.Module):
        def _apply(self, fn):
            self.cache = fn(torch.ones(1))
            return super()._apply(fn)

    net = nn.Sequential(Cached())
    assert net.double()[0].cache.dtype is torch.float64
    assert net.to(torch.float16)[0].cache.dtype is torch.float16
    assert net.type(torch.float32)[0].cache.dtype is torch.float32


def test_apply_changes_a_shared_member_once():
    first, second, shared = nn.Linear(1, 1), nn.Linear(1, 1), nn.Buffer(torch.ones(1))
    second.weight = weight = first.weight
    first.scale = second.scale = shared
    weight.grad, before = torch.ones(1, 1), weight.item()
    nn.Sequential(first, second)._apply(lambda t: 2 * t)
    assert second.weight is weight and (weight.item(), weight.grad.item()) == (2 * before, 2)
    assert first.scale is second.scale and first.get_buffer("scale").item() == 2


def test_a_buffer_by_assignment_may_stay_out_of_the_state():
    module = nn.Module()
    module.kept, module.scratch = nn.Buffer(torch.ones(1)), nn.Buffer(persistent=False)
    assert list(module.state_dict()) == ["kept"] and len(list(module.buffers())) == 2


def test_hooks_rename_on_saving_and_loading():
    def rename(state, old, new):
        state[new] = state.pop(old)

    net, seen = nn.Sequential(nn.Linear(1, 1)), []
    net[0].register_state_dict_pre_hook(lambda module, prefix, keep_vars: seen.append(prefix))
    net[0].register_state_dict_post_hook(lambda _, s, p, meta: rename(s, p + "bias", p + "b"))
    net[0].register_load_state_dict_pre_hook(lambda _, s, p, *rest: rename(s, p + "b", p + "bias"))
    state = net.state_dict() | {"0.b": torch.tensor([5.0])}
    twin = copy.deepcopy(net)
    assert twin.load_state_dict(state) == ([], [])
    assert (seen, list(state), twin[0].bias.item()) == (["0."], ["0.weight", "0.b"], 5)
    with pytest.raises(RuntimeError, match="'0.other' is unexpected"):
        net.load_state_dict(state | {"0.other": torch.ones(1)})
    assert net[0].bias.item() != 5


def test_a_post_hook_sees_the_values_and_may_excuse_a_key():
    layer, seen = nn.Linear(1, 1), []
    layer.register_load_state_dict_post_hook(lambda m, keys: seen.append(m.bias.item()))
    layer.register_load_state_dict_post_hook(lambda m, keys: keys.missing_keys.clear())
    layer.load_state_dict({"bias": torch.tensor([5.0])})
    assert seen == [5]


def test_a_subclass_loads_by_version_with_extra_state():
    class Versioned(nn.Linear):
        _version, note = 2, None

        def get_extra_state(self):
            return self.note

        def set_extra_state(self, state):
            self.note = state

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            super()._load_from_state_dict(state, prefix, metadata, *rest)
            self.loaded = metadata["version"], self.bias.item()

    source, target = (nn.Sequential(Versioned(1, 1)) for _ in range(2))
    source[0].note = "tuned"
    target.load_state_dict(source.state_dict())
    assert (target[0].note, target[0].loaded) == ("tuned", (2, source[0].bias.item()))


def test_the_name_in_repr_and_replacing_a_submodule():
    net = nn.Sequential(nn.Sequential(nn.Tanh()))
    net.set_submodule("0.0", type("Own", (nn.Module,), {"_get_name": lambda self: "Named"})())
    assert "(0): Named()" in repr(net)
    with pytest.raises(AttributeError):
        net.set_submodule("0.1", nn.Tanh(), strict=True)


def test_members_are_read_from_the_tables_until_a_class_says_otherwise():
    class Own(nn.Linear):
        pass

    class Child(Own):
        pass

    layer = Child(1, 1)
    layer._parameters["bias"] = replaced = torch.ones(1)
    assert layer.bias is replaced and not hasattr(layer, "other")
    layer._parameters = collections.ChainMap({"bias": None})
    assert layer.bias is None
    layer._parameters = {"bias": replaced}
    Own.__getattr__ = lambda self, name: name
    assert layer.bias == "bias"


def test_a_buffer_that_replaces_another_brings_its_own_persistence():
    module = nn.Module()
    module.a, module.b = nn.Buffer(), nn.Buffer(persistent=False)
    module.a, module.b = nn.Buffer(persistent=False), nn.Buffer()
    module.a = module.a + 1
    assert list(module.state_dict()) == ["b"]


def test_a_subclass_of_a_layer_keeps_its_rank_and_its_own_private_names():
    def own(base):
        return type("Own", (base,), {"_dims": 9, "_mode": "own"})

    x = torch.arange(4.0).view(1, 1, 2, 2)
    assert own(nn.ReflectionPad2d)(1)(x)[0, 0, 0].tolist() == [3, 2, 3, 2]
    assert own(nn.Conv2d)(1, 3, 2)(x).shape == (1, 3, 1, 1)
    with pytest.raises(ValueError, match="needs 2 or 3 dimensions"):
        own(nn.BatchNorm1d)(1)(x)
    lenient = type("Lenient", (nn.BatchNorm1d,), {"_check_input_dim": lambda self, input: None})
    assert lenient(1)(x).shape == x.shape
