"""What `install_as_torch` adds for libraries does what PyTorch's own does."""

import copy
import itertools

import pytest

import pyautograd
from pyautograd.compat._torch import images, optimisers, parametrize, sparse
from tests.parity.scenarios import assert_same_outcome, torch, values


def with_gradients(lib, result, *inputs):
    return result, lib.autograd.grad(result.sin().sum(), inputs)


CALLS = {
    "conv_transpose1d(a, b, c, 2, 1, 1, 2, 3)": [(2, 4, 5), (4, 3, 2), (6,)],
    "conv_transpose1d(a, b, stride=3, padding=4)": [(2, 5), (2, 1, 2)],
    "conv_transpose2d(a, b, None, (2, 1), (0, 1), dilation=(1, 2))": [(1, 2, 3, 4), (2, 3, 2, 3)],
    "conv_transpose3d(a, b, stride=2, output_padding=1)": [(1, 1, 2, 2, 3), (1, 2, 2, 1, 2)],
    "unfold(a, (2, 3), (2, 1), 1, (1, 2))": [(2, 2, 4, 5)],
    "fold(a, (4, 5), (2, 3), (2, 1), 1, (1, 2))": [(2, 12, 12)],
    "fold(a, 3, 2)": [(4, 4)],
    "affine_grid(a, (2, 1, 3, 4), False)": [(2, 2, 3)],
    "affine_grid(a, (1, 1, 2, 3, 4), True)": [(1, 3, 4)],
    "grid_sample(a, 3 * b - 3, align_corners=True)": [(2, 2, 3, 2, 4), (2, 2, 3, 2, 3)],
    **{
        f"grid_sample(a, 7 * b - 7, *{options})": [(2, 2, 3, 4), (2, 5, 6, 2)]
        for options in itertools.product(
            ["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"], [False, True]
        )
    },
}


@pytest.mark.parametrize("source", CALLS)
def test_functions_of_images(source):
    def scenario(lib):
        names = vars(torch.nn.functional) if lib is torch else images.NAMES["nn.functional"]
        inputs = [values(lib, *shape).requires_grad_() for shape in CALLS[source]]
        result = eval(source, names | dict(zip("abc", inputs, strict=False)))
        return with_gradients(lib, result, *inputs)

    scenario(torch)
    assert_same_outcome(scenario)


@pytest.mark.parametrize(
    "source",
    [
        *(f"{name}(p)" for name in optimisers.NAMES["optim"]),
        "Adagrad(p, 0.3, 0.1, 0.2, 0.5, maximize=True)",
        "Adadelta(p, 2, 0.5, 0.01, 0.1)",
        "Adamax(p, 0.1, (0.5, 0.6), 0.01, 0.1)",
        "NAdam(p, 0.1, (0.5, 0.6), 0.01, 0.1, 0.2, True)",
        "RAdam(p, 0.1, (0.5, 0.9), 0.01, 0.1)",
        "Rprop(p, 0.4, (0.3, 1.5), (0.01, 0.5))",
    ],
)
def test_optimisers(source):
    def scenario(lib):
        names = vars(torch.optim) if lib is torch else optimisers.NAMES["optim"]
        p = [values(lib, 3).requires_grad_(), (values(lib, 2) * (1 + 2j)).requires_grad_()]
        optimiser = eval(source, names | {"p": p})
        for _ in range(9):
            optimiser.zero_grad()
            sum((x - 0.8).abs().pow(3).sum() for x in p).backward()
            optimiser.step()
        return p, sorted(optimiser.state[p[0]])

    scenario(torch)
    assert_same_outcome(scenario)


def test_sparse_products():
    def scenario(lib):
        make = torch.sparse_coo_tensor if lib is torch else sparse.sparse_coo_tensor
        v, x = values(lib, 4).requires_grad_(), values(lib, 3, 3).requires_grad_()
        a = make([[1, 0, 1, 1], [2, 1, 0, 2]], v, (2, 3), check_invariants=True)
        results = lib.mm(a, x), x @ a.t(), (a + 2 * a).to_dense(), a.coalesce().values()
        total = lib.cat([each.flatten() for each in results])
        return with_gradients(lib, total, v, x), a.detach() @ x[0], a.coalesce().indices()

    scenario(torch)
    assert_same_outcome(scenario)


def test_parametrizations():
    def scenario(lib):
        tools = parametrize if lib is pyautograd else torch.nn.utils.parametrize

        class Positive(lib.nn.Module):
            forward, right_inverse = staticmethod(lib.exp), staticmethod(lib.log)

        class Scaled(lib.nn.Module):
            def forward(self, size, direction):
                return size * direction / direction.norm()

            def right_inverse(self, value):
                return value.norm(), value

        layer = lib.nn.Linear(2, 2).double()
        layer.load_state_dict({"weight": values(lib, 2, 2), "bias": values(lib, 2)})
        bias = layer.bias
        tools.register_parametrization(layer, "weight", Scaled())
        tools.register_parametrization(layer, "bias", Positive())
        layer.bias = 2 * values(lib, 2)
        tools.register_parametrization(layer, "bias", lib.nn.Tanh())
        with tools.cached():
            seen = [layer.weight is layer.weight]
        twin = copy.deepcopy(layer)
        seen += [layer.weight is layer.weight, type(layer).__name__, dict(twin.state_dict())]
        seen.append(with_gradients(lib, twin(values(lib, 3, 2)), *twin.parameters()))
        for name in ("bias", "weight"):
            tools.remove_parametrizations(layer, name)
        return seen, dict(layer.named_parameters()), layer.bias is bias, type(layer).__name__

    scenario(torch)
    assert_same_outcome(scenario)
