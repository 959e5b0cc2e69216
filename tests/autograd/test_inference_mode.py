import threading

import pytest

import pyautograd as torch
from pyautograd.autograd import forward_ad
from tests.autograd.helpers import leaf
from tests.autograd.inference_cases import CASES, check


@pytest.mark.parametrize(("statement", "inside", "expected"), CASES)
def test_rule(statement, inside, expected):
    check(torch, statement, inside, expected)


def test_the_mode_decorates_nests_and_ends_after_an_error():
    @torch.inference_mode
    def fail():
        with torch.inference_mode(False):
            assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
        assert torch.is_inference(torch.ones(1))
        raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled()


def test_the_mode_belongs_to_its_thread():
    made = []
    with torch.inference_mode():
        thread = threading.Thread(target=lambda: made.append(leaf() * 2))
        thread.start()
        thread.join()
    assert made[0].requires_grad and not made[0].is_inference()


def test_a_change_made_in_the_mode_is_noticed_by_backward():
    y = leaf().exp()
    with torch.inference_mode():
        y[1:].add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_no_tangent_is_computed_in_the_mode():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(1), torch.ones(1))
        with torch.inference_mode():
            y = dual * 2
        assert forward_ad.unpack_dual(y).tangent is None
