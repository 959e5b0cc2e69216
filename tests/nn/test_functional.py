"""What the operators' table cannot say about nn.functional: randomness, warnings, side effects."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit
from scipy.stats import norm

import pyautograd as torch
from pyautograd.nn import functional as F


@pytest.mark.parametrize("inplace", [False, True])
def test_dropout_keeps_the_mean_and_passes_gradients_where_it_keeps(inplace):
    torch.manual_seed(0)
    x = torch.ones(20_000, requires_grad=True)
    source = x.clone()
    y = F.dropout(source, 0.75, inplace=inplace)
    y.sum().backward()
    assert (y is source) == inplace
    assert set(y.tolist()) == {0.0, 4.0}
    assert y.mean().item() == pytest.approx(1, abs=0.05)
    assert x.grad.tolist() == y.tolist()


def test_embedding_shrinks_only_the_long_rows_that_it_reads():
    table = torch.tensor([[3.0, 4.0], [0.3, 0.4], [6.0, 8.0]], requires_grad=True)
    rows = F.embedding(torch.tensor([0, 1, 0]), table, max_norm=1.0)
    assert_allclose(table.detach().numpy(), [[0.6, 0.8], [0.3, 0.4], [6, 8]], rtol=1e-6)
    assert rows.tolist() == table[[0, 1, 0]].tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [1, 3, 0]), ({"padding_idx": 0}, [0, 3, 0]), ({"scale_grad_by_freq": True}, [1, 1, 0])],
)
def test_embedding_gradients(options, expected):
    table = torch.ones(3, 1, requires_grad=True)
    F.embedding(torch.tensor([1, 0, 1, 1]), table, **options).sum().backward()
    assert table.grad.flatten().tolist() == pytest.approx(expected)


def test_an_ignored_target_adds_nothing_even_where_the_input_is_infinite():
    x = torch.tensor([[-np.inf, 0.0], [-1.0, -2.0]], requires_grad=True)
    loss = F.nll_loss(x, torch.tensor([-100, 1]))
    loss.backward()
    assert (loss.item(), x.grad.tolist()) == (2, [[0, 0], [0, -1]])


def test_an_ndarray_operand_is_copied_for_backward():
    data, weight = np.ones((1, 2)), torch.ones(1, 2, dtype=torch.float64, requires_grad=True)
    result = F.linear(data, weight)
    data[:] = 9
    result.backward()
    assert weight.grad.tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("call", "words", "expected"),
    [
        (lambda x: F.softmax(x).sum(1), "guessed dim=1", [1, 1]),
        (lambda x: F.mse_loss(x, torch.zeros(2, 1)), "same shape", 1),
        (lambda x: F.l1_loss(x, 2 * x, size_average=False), "reduction='sum'", 4),
        (lambda x: F.kl_div(x, x), "batchmean", -1),
    ],
)
def test_likely_mistakes_warn_at_the_caller(call, words, expected):
    with pytest.warns(UserWarning, match=words) as caught:
        assert call(torch.ones(2, 2)).tolist() == expected
    assert caught[0].filename == __file__


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("function", "value", "slope"),
    [
        (F.silu, lambda x: x * expit(x), lambda x: expit(x) * (1 + x * expit(-x))),
        (F.gelu, lambda x: x * norm.cdf(x), lambda x: norm.cdf(x) + x * norm.pdf(x)),
        (F.logsigmoid, log_expit, lambda x: expit(-x)),
        (lambda x: F.softplus(x, threshold=99), lambda x: -log_expit(-x), expit),
        (F.elu, lambda x: np.where(x > 0, x, np.expm1(x)), lambda x: np.exp(np.minimum(x, 0))),
        (F.leaky_relu, lambda x: np.maximum(x, x / 100), lambda x: np.where(x > 0, 1, 0.01)),
    ],
)
def test_activations_are_accurate_over_many_blocks_and_far_into_the_tails(
    function, value, slope, dtype
):
    tolerance = {"float32": 3e-5, "float64": 1e-13}[dtype]
    grid = np.linspace(-11, 11, 80_003).astype(dtype)
    for points in (grid, grid[::-3]):
        x = torch.from_numpy(points).requires_grad_()
        y = function(x)
        y.sum().backward()
        exact = points.astype(float)
        assert_allclose(y.detach().numpy(), value(exact), rtol=tolerance)
        assert_allclose(x.grad.numpy(), slope(exact), rtol=tolerance, atol=tolerance / 100)
    assert function(torch.tensor([np.nan], dtype=x.dtype)).isnan().item()


def test_a_setting_that_requires_grad_is_refused():
    with pytest.raises(TypeError, match="no gradient for alpha"):
        F.elu(torch.ones(2), torch.tensor(0.5, requires_grad=True))


def test_layer_norm_is_accurate_on_long_float32_rows_with_a_large_mean():
    rng = np.random.default_rng(0)
    rows, weights = (rng.normal(mean, size=(40, 1003)).astype("float32") for mean in (1e5, 0))
    x = torch.from_numpy(rows).requires_grad_()
    found = F.layer_norm(x, (1003,))
    exact = x.double()
    expected = (exact - exact.mean(1, True)) / (exact.var(1, False, True) + 1e-5).sqrt()
    assert_allclose(found.detach().numpy(), expected.detach().numpy(), atol=2e-6)
    ours, theirs = (torch.autograd.grad((y * weights).sum(), x)[0] for y in (found, expected))
    assert_allclose(ours.numpy(), theirs.numpy(), atol=2e-6)
