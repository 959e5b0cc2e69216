"""What `install_as_torch` adds for libraries refuses what it cannot do."""

import pytest

import pyautograd as torch
from pyautograd.compat._torch import images, optimisers, parametrize
from pyautograd.compat._torch.sparse import sparse_coo_tensor


def test_a_function_cannot_lose_the_gradient_of_a_sparse_argument():
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, matrix, x):
            return matrix @ x

    matrix = sparse_coo_tensor([[0, 0], [1, 1]], torch.ones(2, requires_grad=True))
    assert Product.apply(matrix.detach(), torch.arange(2.0)).tolist() == [2]
    with pytest.raises(RuntimeError, match="sparse tensor that requires grad"):
        Product.apply(matrix, torch.arange(2.0))


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("sparse_coo_tensor([[2]], [1.0], (2,))", RuntimeError, "outside"),
        ("sparse_coo_tensor([[-1]], [1.0], (2,))", RuntimeError, "outside"),
        ("sparse_coo_tensor([[0]], [1.0]).exp()", AttributeError, "lacks exp for sparse"),
        ("torch.exp(sparse_coo_tensor([[0]], [1.0]))", TypeError, "does not implement exp"),
        ("sparse_coo_tensor([[0], [0]], [1.0]) @ x", RuntimeError, "shapes"),
        ("optimisers.Adagrad([x], betas=(0, 0))", TypeError, "takes the options"),
        ("optimisers.Adamax([x], betas=(0, 1))", ValueError, "betas"),
        ("optimisers.Rprop([x], differentiable=True)", NotImplementedError, "differentiable"),
        ("images.grid_sample(x, x)", RuntimeError, "cannot take"),
        ("images.fold(x, 3, 1)", RuntimeError, "needs 9 patches"),
        (
            "parametrize.register_parametrization(nn.Linear(2, 2), 'weight', nn.Flatten(0))",
            ValueError,
            "unsafe=True",
        ),
    ],
)
def test_refusals(source, error, message):
    names = {"images": images, "optimisers": optimisers, "parametrize": parametrize}
    with pytest.raises(error, match=message):
        eval(source, globals() | names | {"x": torch.eye(2), "nn": torch.nn})
