"""A tensor as a Python object that holds numbers."""

import operator
import weakref

import numpy as np
import pytest

import pyautograd as pa
from tests._C.support import Square, assert_values, const, grid, leaf


def test_shape_queries():
    x = grid(2, 3, 4)
    assert x.shape == x.size() == (2, 3, 4)
    assert x.size(1) == x.size(dim=-2) == 3
    assert x.dim() == x.ndim == x.ndimension() == 3
    assert x.numel() == x.nelement() == pa.numel(x) == 24
    assert len(x) == 2


def test_size_is_a_tuple_that_counts_elements():
    size = grid(2, 3, 4).shape
    assert isinstance(size, pa.Size) and isinstance(size, tuple)
    assert size.numel() == 24 and pa.Size().numel() == 1
    assert size[1:].numel() == 12 and (size + (2,)).numel() == 48
    assert repr(size).endswith("Size([2, 3, 4])")
    assert {size: 1}[2, 3, 4] == 1


def test_layout_queries_count_in_elements():
    x = grid(2, 3, 4)
    view = x[1, :, 1::2].T
    assert (x.stride(), x.stride(-2), x.storage_offset()) == ((12, 4, 1), 4, 0)
    assert (view.stride(), view.storage_offset()) == ((2, 4), 13)
    assert view.data_ptr() - x.data_ptr() == 13 * 8
    assert x.is_contiguous() and x[:1, :1].is_contiguous() and not view.is_contiguous()
    assert x.contiguous() is x and view.contiguous().is_contiguous()
    assert const(1).expand(5).stride() == (0,)


@pytest.mark.parametrize("value", [True, -3, 2**62 + 1, 1.5, 1 + 2j], ids=repr)
def test_item_and_tolist_give_python_numbers(value):
    x = pa.tensor([[value]])
    for result in (x.item(), x.tolist()[0][0], x[0, 0].tolist()):
        assert result == value and type(result) is type(value)


def test_conversions_to_python_numbers():
    assert (float(const(2.5)), int(const(-2.5)), complex(const(2))) == (2.5, -2, 2 + 0j)
    assert bool(const(2)) and not bool(const(0)) and bool(const(float("nan")))
    assert "abc"[pa.tensor(1)] == "b"
    assert list(range(pa.tensor(2))) == [0, 1]


def test_iteration_gives_differentiable_rows():
    x = grid(3, 2).requires_grad_()
    first, _, last = x
    (first + 2 * last).sum().backward()
    assert_values(x.grad, [[1, 1], [0, 0], [2, 2]])
    assert [row.tolist() for row in reversed(grid(2, 1))] == [[1], [0]]
    assert list(pa.zeros(0, 2)) == []
    assert 2 in const(1, 2) and 5 not in const(1, 2)


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["and_", "or_", "xor", "lshift", "rshift"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


def operands(name):
    if name in BITWISE:
        return np.array([5, 2, 12]), np.array([3, 2, 1]), 2
    return np.array([5.5, 2.0, -3.0]), np.array([2.0, 2.0, -2.0]), 2.0


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE + COMPARISONS)
def test_binary_operators_take_a_number_on_either_side(name):
    op, (a, b, number) = getattr(operator, name), operands(name)
    assert_values(op(pa.tensor(a), pa.tensor(b)), op(a, b))
    assert_values(op(pa.tensor(a), number), op(a, number))
    assert_values(op(number, pa.tensor(b)), op(number, b))


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE)
def test_augmented_assignment_works_in_place(name):
    op, (a, b, _) = getattr(operator, "i" + name.rstrip("_")), operands(name)
    x = pa.tensor(a)
    assert op(x, pa.tensor(b)) is x and x._version == 1
    assert_values(x, op(a, b))


def test_unary_operators_and_matmul():
    x = const(1, -2)
    assert [(-x).tolist(), (+x).tolist(), abs(x).tolist()] == [[-1, 2], [1, -2], [1, 2]]
    assert (~pa.tensor([True])).tolist() == [False] and (~pa.tensor([0])).tolist() == [-1]
    assert (x @ x).item() == 5


def test_an_unknown_operand_gets_its_turn():
    class Other:
        def __radd__(self, tensor):
            return "reflected"

    assert const() + Other() == "reflected"
    assert (const() == "text") is False and (const() != None) is True  # noqa: E711


def test_tensors_hash_by_identity():
    a, b = const(), const()
    assert {a: 1, b: 2}[a] == 1


def test_format_applies_to_a_scalar():
    assert f"{const(1.256)[0]:.2f} {pa.tensor(7):03d} {const(1.5)[0]}" == "1.26 007 1.5"
    assert f"{const()}" == str(const())


def test_repr_shows_the_history():
    assert repr(pa.tensor([1.0, 2.0])) == "tensor([1., 2.])"
    assert "requires_grad=True" in repr(leaf())
    assert "grad_fn=<MulBackward0>" in repr(leaf() * 2)
    assert "grad_fn=<SquareBackward>" in repr(Square.apply(leaf()))


def test_weak_references_and_attributes():
    x, deaths = const(), []
    ref = weakref.ref(x, deaths.append)
    x.label = "kept"
    assert ref() is x and x.__dict__ == {"label": "kept"}
    del x
    assert deaths == [ref]
    assert not hasattr(const(), "label")


def test_a_subclass_can_be_built_and_differentiated():
    class Tagged(pa.Tensor):
        def norm_squared(self):
            return (self * self).sum()

    x = Tagged([1.0, 2.0]).requires_grad_()
    x.norm_squared().backward()
    assert type(x) is Tagged and pa.is_tensor(x)
    assert_values(x.grad, [2, 4])
    assert Square.apply(x).grad_fn.next_functions[0][0].variable is x


def test_operators_keep_a_subclass_but_gradients_do_not():
    class Tagged(pa.Tensor):
        pass

    x = Tagged([1.0, 2.0]).requires_grad_()
    results = [x * 2, pa.ones(2) + x, x[0], pa.sin(x), x.detach(), *x.unbind()]
    assert {type(each) for each in results} == {Tagged}
    (x[0] * x.exp()[1]).backward(create_graph=True)
    assert type(x.grad) is pa.Tensor
    assert x.grad.tolist() == pytest.approx([7.389056, 7.389056])
    assert type(x.as_subclass(pa.Tensor) * 2) is pa.Tensor
    assert type(pa.nn.Parameter(x) * 2) is pa.Tensor


@pytest.mark.parametrize("protocol", ["__torch_function__", "__torch_dispatch__"])
def test_a_subclass_that_overrides_operators_is_refused(protocol):
    Logging = type("Logging", (pa.Tensor,), {protocol: classmethod(print)})
    with pytest.raises(TypeError, match=f"Logging defines {protocol}"):
        Logging([1.0])


def test_constructors():
    assert pa.Tensor([1, 2]).dtype == pa.float32 and pa.Tensor([1, 2]).tolist() == [1, 2]
    assert pa.Tensor(2, 3).shape == pa.Tensor(pa.Size([2, 3])).shape == (2, 3)
    assert pa.Tensor().shape == (0,)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("FloatTensor", pa.float32),
        ("DoubleTensor", pa.float64),
        ("IntTensor", pa.int32),
        ("LongTensor", pa.int64),
        ("BoolTensor", pa.bool),
    ],
)
def test_typed_constructors(name, dtype):
    constructor = getattr(pa, name)
    x = constructor([1, 0])
    assert x.dtype == dtype and x.tolist() == [1, 0]
    assert isinstance(x, constructor) and not isinstance(x.half(), constructor)
    assert constructor(2, 3).shape == (2, 3)


def test_out_receives_the_result():
    out = const(0, 0, 0)
    assert pa.add(const(), 1, out=out) is out
    assert out.tolist() == [2, 3, 4] and out._version == 1
    with pa.no_grad():
        assert pa.neg(leaf(), out=out).tolist() == [-1, -2, -3]
    empty = pa.empty(0, dtype=pa.float64)
    assert pa.sum(grid(2, 2), 0, out=empty) is empty and empty.tolist() == [2, 4]


def test_out_is_refused_when_it_would_lose_history():
    with pytest.raises(RuntimeError, match="out="):
        pa.sin(leaf(), out=const())
    with pytest.raises(RuntimeError, match="out="):
        pa.sin(const(), out=leaf() * 1)


def test_numpy_spellings_of_keywords():
    assert_values(grid(2, 2).sum(axis=0, keepdims=True), [[2, 4]])
    assert pa.stack([const(), const()], axis=1).shape == (3, 2)
