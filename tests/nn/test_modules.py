"""nn.Module, its containers and its layers."""

import copy
import pickle

import pytest

import pyautograd as torch
from pyautograd import nn
from pyautograd.nn import functional as F


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(1))
        self.body = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1, bias=False))
        self.register_buffer("shift", torch.zeros(1))
        self.register_buffer("calls", torch.tensor(0), persistent=False)

    def forward(self, x):
        return self.body(x) * self.scale + self.shift


def values(module):
    return {name: tensor.tolist() for name, tensor in module.state_dict().items()}


def test_a_parameter_is_a_leaf_over_the_same_memory():
    data = torch.zeros(2, requires_grad=True) * 1
    parameter = nn.Parameter(data)
    assert parameter.is_leaf and parameter.requires_grad
    assert parameter.data_ptr() == data.data_ptr()
    assert type(parameter * 2) is type(parameter.detach()) is torch.Tensor
    assert not nn.Parameter(data, requires_grad=False).requires_grad
    with pytest.raises(TypeError, match="list"):
        nn.Parameter([1.0])
    with pytest.raises(RuntimeError):
        nn.Parameter(torch.tensor([1]))


def test_members_are_found_by_dotted_name():
    net = Net()
    parameters = ["scale", "body.0.weight", "body.0.bias", "body.2.weight"]
    assert list(dict(net.named_parameters())) == parameters
    assert list(dict(net.named_parameters(recurse=False))) == ["scale"]
    assert list(dict(net.named_buffers())) == ["shift", "calls"]
    assert list(dict(net.named_modules())) == ["", "body", "body.0", "body.1", "body.2"]
    assert list(net.state_dict()) == ["scale", "shift", *parameters[1:]]
    assert net.get_submodule("body.2") is net.body[-1]
    assert {"scale", "shift", "body"} <= set(dir(net))


def test_a_shared_member_is_fitted_once_and_saved_under_each_name():
    layer = nn.Linear(1, 1)
    net = nn.Sequential(layer, layer)
    assert (len(net), len(list(net.children())), len(list(net.parameters()))) == (2, 1, 2)
    assert list(net.state_dict()) == ["0.weight", "0.bias", "1.weight", "1.bias"]


def test_assignment_replaces_moves_and_removes_members():
    net = Net()
    net.shift = torch.ones(1)
    assert net.state_dict()["shift"].item() == 1
    net.shift = nn.Parameter(torch.ones(1))
    net.scale = None
    del net.body
    assert list(dict(net.named_parameters())) == ["shift"]
    assert list(dict(net.named_buffers())) == ["calls"]
    assert not hasattr(net, "body")


@pytest.mark.parametrize(
    ("error", "words", "action"),
    [
        (
            TypeError,
            "Net.scale takes a Parameter",
            lambda net: setattr(net, "scale", torch.ones(1)),
        ),
        (TypeError, "takes a Module", lambda net: setattr(net, "body", 3)),
        (KeyError, "dot", lambda net: net.register_buffer("a.b", torch.ones(1))),
        (KeyError, "already has", lambda net: net.register_parameter("shift", None)),
        (KeyError, "already has", lambda net: net.add_module("forward", nn.Tanh())),
        (TypeError, "holds modules", lambda net: net.body.extend([nn.Linear(1, 1), abs])),
        (IndexError, "outside", lambda net: net.body[3]),
        (TypeError, "floating", lambda net: net.to(torch.int64)),
        (RuntimeError, "cuda", lambda net: net.to("cuda")),
        (ValueError, "bool", lambda net: net.train("no")),
    ],
)
def test_bad_use_is_refused_and_changes_nothing(error, words, action):
    net = Net()
    before = values(net)
    with pytest.raises(error, match=words):
        action(net)
    assert values(net) == before


def test_mistakes_in_a_subclass_are_named():
    class Hasty(nn.Module):
        def __init__(self):
            self.weight = nn.Parameter(torch.ones(1))

    class Misspelt(nn.Module):
        size = property(lambda self: self.wieght)

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Hasty()
    with pytest.raises(AttributeError, match="wieght"):
        Misspelt().size
    with pytest.raises(NotImplementedError, match="Misspelt"):
        Misspelt()()


@pytest.mark.parametrize("assign", [False, True])
def test_state_moves_between_modules(assign):
    source, target = Net(), Net()
    weight = target.body[0].weight
    assert target.load_state_dict(source.state_dict(), assign=assign) == ([], [])
    assert values(target) == values(source)
    assert (target.body[0].weight is weight) != assign
    assert (target.scale.data_ptr() == source.scale.data_ptr()) == assign
    assert all(type(p) is nn.Parameter and p.requires_grad for p in target.parameters())


def test_a_state_that_does_not_fit_lists_every_fault_and_changes_nothing():
    net, state = Net(), Net().state_dict()
    before = values(net)
    del state["shift"]
    state["stray"] = torch.ones(1)
    faulty = state | {"scale": 2.0, "body.2.weight": torch.ones(3)}
    with pytest.raises(RuntimeError, match="shift.*missing.*stray.*float.*shape"):
        net.load_state_dict(faulty)
    assert values(net) == before
    assert net.load_state_dict(state, strict=False) == (["shift"], ["stray"])


def test_loading_invalidates_graphs_that_saved_the_old_values():
    net = Net()
    loss = net(torch.ones(2))
    net.load_state_dict(Net().state_dict())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    "convert",
    [Net.double, lambda n: n.to(torch.double), lambda n: n.to(device="cpu", dtype=torch.double)],
)
def test_conversion_keeps_parameters_and_their_gradients(convert):
    net = Net()
    scale, old_graph = net.scale, net(torch.ones(2))
    old_graph.backward(retain_graph=True)
    first = scale.grad.item()
    assert convert(net) is net and net.scale is scale
    assert scale.dtype == scale.grad.dtype == net.shift.dtype == torch.float64
    assert net.calls.dtype == torch.int64
    net(torch.ones(2, dtype=torch.float64)).backward()
    assert scale.grad.item() == pytest.approx(2 * first, abs=1e-6)
    assert net.to("cpu").scale.dtype == torch.float64


def test_settings_reach_the_whole_tree():
    net, visited = Net(), []
    assert not any(module.training for module in net.eval().modules())
    assert all(module.training for module in net.train().modules())
    net.apply(lambda module: visited.append(type(module).__name__))
    assert visited == ["Linear", "Tanh", "Linear", "Sequential", "Net"]
    net(torch.ones(2)).backward()
    net.zero_grad(set_to_none=False)
    assert not any(p.grad.any() for p in net.parameters())
    net.zero_grad()
    assert all(p.grad is None for p in net.parameters())
    assert not net.requires_grad_(False)(torch.ones(2)).requires_grad


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda n: pickle.loads(pickle.dumps(n))])
def test_a_copy_is_equal_independent_and_keeps_ties(duplicate):
    net = Net()
    net.twin = net.scale
    other = duplicate(net)
    assert values(other) == values(net)
    assert other.twin is other.scale and type(other.scale) is nn.Parameter
    other(torch.ones(2)).backward()
    assert other.scale.grad is not None and net.scale.grad is None


@pytest.mark.parametrize(
    ("build", "make"),
    [
        (lambda items: nn.Sequential(*items), nn.Tanh),
        (nn.ModuleList, nn.Tanh),
        (nn.ParameterList, lambda: nn.Parameter(torch.ones(1))),
    ],
)
def test_containers_behave_as_lists(build, make):
    a, b, c, d, e = (make() for _ in range(5))
    container, model = build([a, b]), [a, b]
    for sequence in (container, model):
        sequence.append(c)
        sequence.insert(1, d)
        sequence += [e, a]
        sequence[-1] = b
        del sequence[0]
        assert sequence.pop(1) is b
    assert list(map(id, container)) == list(map(id, model))
    assert list(map(id, container[1:3])) == list(map(id, model[1:3]))
    assert type(container[:1]) is type(container)
    assert getattr(container, "2") is model[2]


def test_linear_starts_uniform_within_its_bound():
    torch.manual_seed(0)
    layer = nn.Linear(100, 50, dtype=torch.float64)
    assert (layer.weight.shape, layer.bias.dtype) == ((50, 100), torch.float64)
    assert 0.099 < layer.weight.abs().max().item() <= 0.1
    assert layer.weight.std().item() == pytest.approx(0.1 / 3**0.5, rel=0.05)


@pytest.mark.parametrize(
    ("module", "function", "settings"),
    [
        (nn.ReLU, F.relu, ()),
        (nn.Sigmoid, F.sigmoid, ()),
        (nn.Tanh, F.tanh, ()),
        (nn.LogSigmoid, F.logsigmoid, ()),
        (nn.SiLU, F.silu, ()),
        (nn.LeakyReLU, F.leaky_relu, (0.3,)),
        (nn.ELU, F.elu, (0.3,)),
        (nn.GELU, F.gelu, ("tanh",)),
        (nn.Softplus, F.softplus, (2.0, 1.0)),
        (nn.Softmax, F.softmax, (0,)),
        (nn.LogSoftmax, F.log_softmax, (1,)),
    ],
)
def test_an_activation_module_calls_its_function(module, function, settings):
    x = torch.tensor([[-1.0, 0.2], [0.7, 3.0]])
    assert module(*settings)(x).tolist() == function(x, *settings).tolist()


def test_repr_shows_the_tree():
    assert repr(Net()).splitlines() == [
        "Net(",
        "  (body): Sequential(",
        "    (0): Linear(in_features=2, out_features=3, bias=True)",
        "    (1): Tanh()",
        "    (2): Linear(in_features=3, out_features=1, bias=False)",
        "  )",
        ")",
    ]


def test_a_loss_reads_the_deprecated_flags_by_their_truth():
    assert nn.MSELoss(reduce=0).reduction == "none"
    assert nn.MSELoss(size_average=0).reduction == "sum"
    assert nn.MSELoss(size_average=1, reduce=1).reduction == "mean"


@pytest.mark.parametrize("mode", ["zeros", "reflect"])
@pytest.mark.parametrize(("padding", "stride"), [("same", 2), ("full", 1)])
def test_a_convolution_refuses_a_padding_that_it_cannot_give(mode, padding, stride):
    with pytest.raises(ValueError, match=repr(padding)):
        nn.Conv1d(1, 1, 3, stride, padding, padding_mode=mode)
