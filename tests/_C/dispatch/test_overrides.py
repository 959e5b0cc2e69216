"""A class that is no tensor answers for an operator through `__torch_function__`."""

import pytest

import pyautograd as torch


class Lazy:
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return NotImplemented if function is torch.sin else (cls, function, types, args, kwargs)


class Lazier(Lazy):
    pass


X, LAZY = torch.eye(2), Lazy()


@pytest.mark.parametrize(
    ("function", "args", "kwargs"),
    [
        (torch.exp, (LAZY,), {}),
        (torch.add, (X, LAZY), {"alpha": 2}),
        (torch.Tensor.matmul, (X, LAZY), {}),
        (torch.sum, (LAZY,), {"axis": 0}),
        (torch.cat, ([X, LAZY],), {}),
        (torch.linalg.solve, (LAZY, X), {}),
        (torch.linalg.eigh, (LAZY,), {}),
    ],
)
def test_it_gets_the_call_as_it_was_written(function, args, kwargs):
    assert function(*args, **kwargs) == (Lazy, function, (Lazy,), args, kwargs)


def test_a_subclass_is_asked_first():
    assert torch.mul(LAZY, Lazier())[:3] == (Lazier, torch.mul, (Lazier, Lazy))


def test_a_refusal_names_the_class():
    with pytest.raises(TypeError, match="of Lazy does not implement sin"):
        torch.sin(LAZY)
