"""Dual tensors and dual levels."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import pyautograd as pa
from pyautograd.autograd import grad
from pyautograd.autograd.forward_ad import (
    dual_level,
    enter_dual_level,
    exit_dual_level,
    make_dual,
    unpack_dual,
)
from tests._C.support import Boom, assert_values, collector_off, const, grid, leaf


def tangent_of(tensor):
    return unpack_dual(tensor).tangent


@pytest.fixture
def level(modes_are_left_as_found):
    with dual_level():
        yield


def test_a_dual_is_a_view_of_its_primal_and_holds_its_tangent(level):
    primal, tangent = const(1, 2), const(3, 4)
    dual = make_dual(primal, tangent)
    unpacked = unpack_dual(dual)
    assert dual._base is primal and tangent_of(primal) is None
    assert unpacked.tangent is tangent and unpacked[1] is tangent
    assert unpacked.primal.data_ptr() == primal.data_ptr()
    assert tangent_of(unpacked.primal) is None


def test_a_plain_tensor_has_no_tangent():
    x = const()
    assert unpack_dual(x).primal is x and tangent_of(x) is None


def test_tangents_follow_broadcasting_and_promotion(level):
    dual = make_dual(pa.ones(1), pa.full((1,), 2.0))
    tangent = tangent_of(dual + grid(2, 2))
    assert tangent.dtype == pa.float64
    assert_values(tangent, [[2, 2], [2, 2]])
    assert_values(tangent_of(pa.cat([pa.ones(1), dual])), [0, 2])


def test_a_tangent_is_cast_to_its_primal(level):
    assert tangent_of(make_dual(const(1), pa.ones(1)) * 1).dtype == pa.float64


def test_what_is_not_differentiable_has_no_tangent(level):
    dual = make_dual(const(), const())
    for result in (dual.detach(), dual.data, dual > 0, dual.long(), pa.ones_like(dual)):
        assert tangent_of(result) is None
    assert tangent_of((dual * 2).detach_()) is None


def test_no_grad_does_not_stop_tangents(level):
    with pa.no_grad():
        assert_values(tangent_of(make_dual(const(1), const(2)) * 3), [6])


@pytest.mark.parametrize(
    "copy", [pa.clone, lambda t: t + 0, lambda t: t + const(0, 0), lambda t: t.sum(0)[None]]
)
def test_a_new_tensor_does_not_share_its_tangent(level, copy):
    dual = make_dual(const(1, 2), const(3, 4))
    copy(dual).mul_(10)
    assert_values(tangent_of(dual), [3, 4])


def test_an_in_place_change_updates_the_tangent_in_place(level):
    tangent = const(3, 4)
    dual = make_dual(const(1, 2), tangent)
    dual[1:].mul_(10)
    assert tangent_of(dual) is tangent
    assert_values(tangent, [3, 40])


def test_a_plain_target_gets_a_tangent_of_its_own(level):
    dual, target = make_dual(const(1, 2), const(3, 4)), const(0, 0)
    target.copy_(dual).mul_(10)
    assert_values(tangent_of(target), [30, 40])
    assert_values(tangent_of(dual), [3, 4])


def test_a_write_through_a_view_gives_every_alias_a_tangent(level):
    base = pa.zeros(2, 2, dtype=pa.float64)
    column = base[:, 1]
    base[0].add_(make_dual(const(1, 2), const(3, 4)))
    assert_values(tangent_of(base), [[3, 4], [0, 0]])
    assert_values(tangent_of(column), [4, 0])


def test_overwriting_with_a_constant_zeroes_the_tangent(level):
    dual = make_dual(const(), const(4, 5, 6))
    dual[0] = 7
    dual[1:2].copy_(const(7))
    assert_values(tangent_of(dual), [0, 0, 6])


@pytest.mark.parametrize(
    "make_tangent",
    [lambda: grid(2, 2).T, lambda: const(0, 2).expand(2, 2), lambda: grid(4, 2)[::2]],
)
def test_a_tangent_may_be_laid_out_unlike_its_primal(level, make_tangent):
    expected = make_tangent().reshape(4).tolist()
    dual = make_dual(grid(2, 2), make_tangent())
    dual.view(4)[1].mul_(10)
    expected[1] *= 10
    assert_values(tangent_of(dual.view(4)), expected)


def test_a_tensor_may_be_its_own_tangent(level):
    x = const(3)
    assert_values(tangent_of(make_dual(x, x) ** 2), [18])


def test_reverse_mode_passes_through_make_dual_and_unpack_dual(level):
    x, direction = leaf(3), leaf(5)
    primal, tangent = unpack_dual(make_dual(x, direction) ** 3)
    assert_values(grad(primal, x, retain_graph=True)[0], [27])
    assert [g.item() for g in grad(tangent, (x, direction))] == [90, 27]


@pytest.mark.parametrize("create_graph", [False, True])
def test_forward_over_reverse_gives_a_hessian_product(level, create_graph):
    x = make_dual(leaf(1, 2), const(1, 10))
    (slope,) = grad(x[0] * x[1] ** 2 + x.exp().log().sum(), x, create_graph=create_graph)
    assert_values(tangent_of(slope), [40, 24])


def test_a_seeds_tangent_reaches_an_accumulated_grad(level):
    x = leaf(3)
    for _ in range(2):
        (x * x).backward(make_dual(const(1), const(5)))
    assert_values(tangent_of(x.grad), [60])


def test_leaving_the_level_drops_every_tangent():
    with collector_off():
        with dual_level():
            tangent, x = const(1), leaf(3)
            dual, ref = make_dual(x, tangent), weakref.ref(tangent)
            y = dual * dual
            del tangent
        assert ref() is None
    with dual_level():
        assert tangent_of(dual) is None and tangent_of(y * 2) is None
        assert tangent_of(grad(y, x)[0]) is None
    assert dual.detach().numpy().tolist() == [3]


def test_levels_can_be_entered_and_left_by_hand():
    number = enter_dual_level()
    try:
        dual = make_dual(const(1), const(2), level=number)
        assert_values(unpack_dual(dual, level=number).tangent, [2])
        with pytest.raises(RuntimeError, match="level"):
            exit_dual_level(level=number + 1)
    finally:
        exit_dual_level()
    assert number == 0
    with pytest.raises(RuntimeError, match="level"):
        exit_dual_level()


def test_an_exception_leaves_the_level():
    with pytest.raises(Boom), dual_level():
        raise Boom
    with pytest.raises(RuntimeError, match="level"):
        make_dual(const(), const())


def test_levels_do_not_nest(level):
    with pytest.raises(RuntimeError, match="(?i)nest"), dual_level():
        pass
    assert_values(tangent_of(make_dual(const(1), const(2))), [2])


def test_each_thread_has_its_own_level(level):
    mine = make_dual(const(1), const(2))

    def theirs():
        with dual_level():
            return tangent_of(make_dual(const(1), const(5)) * mine).item()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(theirs).result() == 5
    assert_values(tangent_of(mine), [2])


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda: make_dual(const(), const(1)), RuntimeError),
        (lambda: make_dual(pa.tensor([1]), const(1)), ValueError),
        (lambda: make_dual(const(1), pa.tensor([1])), ValueError),
        (lambda: make_dual(const(), make_dual(const(), const())), RuntimeError),
        (lambda: pa.sin(make_dual(const(), const()), out=const()), NotImplementedError),
    ],
    ids=["shape", "integer-primal", "integer-tangent", "dual-tangent", "out"],
)
def test_an_unfitting_dual_is_refused(level, make, kind):
    with pytest.raises(kind):
        make()
