"""What a Function sets on its class."""

import pytest

import pyautograd as pa
from tests._C.support import assert_values, leaf


def test_saved_tensors_can_be_cleared_on_access():
    class Square(pa.Function):
        clear_saved_tensors_on_access = True

        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return 2 * ctx.saved_tensors[0] * grad

    x = leaf(3)
    y = Square.apply(x)
    assert_values(pa.grad(y, x, retain_graph=True)[0], [6])
    with pytest.raises(RuntimeError, match=r"Square .* only be accessed once"):
        pa.grad(y, x)


def test_gradients_can_come_in_one_list():
    class Both(pa.Function):
        boxed_grads_call = generate_vmap_rule = True

        @staticmethod
        def forward(x):
            return 2 * x, 3 * x

        @staticmethod
        def setup_context(ctx, inputs, output):
            pass

        @staticmethod
        def backward(ctx, grads):
            return 3 * grads.pop() + 2 * grads.pop()

    x = leaf(1)
    for apply in (Both.apply, pa.vmap(Both.apply)):
        assert_values(pa.grad(apply(x)[1], x)[0], [3])


def test_methods_assigned_later_get_their_defaults():
    class Scale(pa.Function):
        pass

    Scale.forward = staticmethod(lambda x, factor=7: x * factor)
    Scale.setup_context = staticmethod(lambda ctx, inputs, _: setattr(ctx, "factor", inputs[1]))
    assert Scale.apply(leaf(1)).grad_fn.factor == 7
