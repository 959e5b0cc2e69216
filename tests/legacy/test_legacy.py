import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyautograd as torch
from pyautograd import legacy
from pyautograd.utils.checkpoint import checkpoint
from tests.autograd.helpers import Square, collector_off, leaf

STALE = "modified by an inplace operation"


class Scale(legacy.Function):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor

    def backward(self, grad):
        return grad * self.factor


class Product(legacy.Function):
    def forward(self, a, b):
        self.save_for_backward(a, b)
        return a * b

    def backward(self, grad):
        return grad * self.saved_tensors[1], grad * self.saved_tensors[0]


class Exp(legacy.Function):
    def forward(self, x):
        result = np.exp(x)
        self.save_for_backward(None, result)
        return result

    def backward(self, grad):
        nothing, result = self.saved_tensors
        assert nothing is None
        return grad * result


class AddInto(legacy.Function):
    def forward(self, target, value):
        self.mark_dirty(target)
        target += value
        return target

    def backward(self, grad):
        return grad, grad


class Custom(legacy.Function):
    """Takes its two methods as arguments, and does not call the base class's __init__."""

    def __init__(self, forward, backward=None):
        self.methods = forward, backward

    def forward(self, *arrays):
        return self.methods[0](self, *arrays)

    def backward(self, *grads):
        return self.methods[1](self, *grads)


def test_legacy_functions_mix_with_everything_else():
    def function(a, b):
        return Exp()(Square.apply(Product()(Scale(0.5)(a.sin()), b))).cos()

    assert torch.autograd.gradcheck(function, (leaf(), leaf(0.3)))
    assert torch.autograd.gradcheck(
        lambda a, b: checkpoint(function, a, b, use_reentrant=False), (leaf(), leaf(0.3))
    )


def test_methods_see_only_ndarrays():
    seen = []

    def forward(self, x):
        self.save_for_backward(x)
        seen.append(x)
        return x.sum()

    def backward(self, grad):
        seen.extend([grad, *self.saved_tensors])
        return np.full(3, grad)

    x = leaf()
    Custom(forward, backward)(x).backward()
    assert [type(array) for array in seen] == [np.ndarray] * 3
    assert x.grad.tolist() == [1.0, 1.0, 1.0]


def test_numpy_scalars_count_as_arrays():
    x = torch.tensor(0.0, requires_grad=True)
    y = Exp()(x)
    y.backward()
    assert (y.shape, y.item(), x.grad.item()) == ((), 1.0, 1.0)


def test_the_instance_is_the_node_and_describes_its_call():
    function = Product()
    x = leaf()
    y = function(x, torch.ones(3))
    assert y.grad_fn is function
    assert (function.num_inputs, function.num_outputs) == (2, 1)
    assert function.needs_input_grad == (True, False)
    assert function.requires_grad is True
    assert function.next_functions[0][0].variable is x


def test_hooks_on_a_legacy_node_work_as_on_any_other():
    x, function = leaf(1.0), Scale(2.0)
    y = function(x)
    y.register_hook(lambda grad: grad * 3)
    function.register_hook(lambda inputs, outputs: (inputs[0] * 5,))
    y.backward()
    assert x.grad.item() == 30.0


def test_requires_grad_follows_the_inputs_and_takes_only_a_bool():
    function = Scale(2.0)
    assert not function(torch.ones(1)).requires_grad
    assert function.requires_grad is False
    function.requires_grad = True
    assert function.requires_grad is True
    with pytest.raises(RuntimeError, match="bool"):
        function.requires_grad = 1


def test_an_instance_is_called_once():
    function = Scale(2.0)
    function(leaf())
    with pytest.raises(RuntimeError, match="Scale.*once"):
        function(leaf())


def test_every_argument_must_be_a_tensor():
    function = Product()
    with pytest.raises(RuntimeError, match="Product.*argument 1.*float"):
        function(leaf(), 2.0)
    assert function(leaf(2.0), leaf(3.0)).item() == 6.0


@pytest.mark.parametrize("result", [None, 1.0, "text", [np.ones(1)], torch.ones(1)])
def test_forward_must_return_arrays(result):
    with pytest.raises(RuntimeError, match="Custom.*output 1"):
        Custom(lambda self, x: (x * 2, result))(leaf())


def test_missing_methods_are_named():
    class OnlyForward(legacy.Function):
        def forward(self, x):
            return x * 2

    with pytest.raises(NotImplementedError, match="forward"):
        legacy.Function()(leaf())
    with pytest.raises(NotImplementedError, match="OnlyForward.*backward"):
        OnlyForward()(leaf(1.0)).backward()


def test_the_two_halves_can_be_driven_by_hand():
    function = Product()
    function._do_forward(leaf(2.0), leaf(3.0))
    for retain, grad in [(True, np.ones(1)), (False, torch.ones(1, dtype=torch.float64))]:
        assert [result.item() for result in function._do_backward((grad,), retain)] == [3.0, 2.0]
    with pytest.raises(RuntimeError, match="a second time"):
        function._do_backward((np.ones(1),), False)


def test_a_second_derivative_is_an_error_even_beside_a_differentiable_term():
    x = leaf(1.0)
    (slope,) = torch.autograd.grad(Exp()(x) + x * x, x, create_graph=True)
    with pytest.raises(RuntimeError, match="once_differentiable"):
        torch.autograd.grad(slope, x)


def test_forward_mode_and_transforms_are_refused():
    x = leaf().detach()
    for transform in (torch.func.jacfwd, torch.func.vmap):
        with pytest.raises(RuntimeError, match="Scale"):
            transform(lambda x: Scale(2.0)(x))(x)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="Scale"):
        Scale(2.0)(torch.autograd.forward_ad.make_dual(x, x))


def test_saved_tensors_are_checked_for_changes_and_freed():
    y = Exp()(leaf(1.0))
    y.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()
    y = Exp()(leaf(1.0))
    y.mul_(2)
    with pytest.raises(RuntimeError, match=STALE):
        y.backward()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda self, x, y: self.save_for_backward(x, x + 1), "save_for_backward.*argument 1"),
        (lambda self, x, y: self.save_for_backward(2.0), "save_for_backward.*argument 0"),
        (lambda self, x, y: self.mark_dirty(y), "mark_dirty.*argument 0"),
        (lambda self, x, y: self.mark_dirty(x), "dirty"),
        (lambda self, x, y: self.mark_non_differentiable(x), "differentiable.*argument 0"),
        (lambda self, x, y: self.mark_shared_storage((x, x + 1)), "shared_storage.*pair 0"),
        (lambda self, x, y: self.mark_shared_storage((x, y), (x,)), "shared_storage.*pair 1"),
    ],
)
def test_marks_take_only_inputs_or_outputs(misuse, message):
    def forward(self, x):
        y = x * 2
        misuse(self, x, y)
        return y

    with pytest.raises(RuntimeError, match=message) as caught:
        Custom(forward)(leaf() * 1)
    assert "Custom" in str(caught.value)


def test_a_dirty_input_comes_back_with_new_history():
    x, value = leaf(1.0), leaf(5.0)
    target = x * 2
    function = AddInto()
    assert function(target, value) is target
    assert (target.item(), target._version, target.grad_fn) == (7.0, 1, function)
    (target * 3).backward()
    assert (x.grad.item(), value.grad.item()) == (6.0, 3.0)


def test_a_dirty_leaf_joins_the_graph_unless_it_requires_grad():
    array = np.zeros(1)
    target, value = legacy.Variable(array), leaf(5.0)
    AddInto()(target, value).backward()
    assert (target.is_leaf, array[0], value.grad.item()) == (False, 5.0, 1.0)
    with pytest.raises(RuntimeError, match="leaf"):
        AddInto()(leaf(1.0), value)


@pytest.mark.parametrize(
    "share", [lambda t: t[1:], torch.detach, lambda t: torch.from_numpy(t.detach().numpy())]
)
def test_an_input_that_shares_memory_cannot_be_dirty_until_the_other_dies(share):
    target = leaf(1.0, 2.0) * 1
    other = share(target)
    for shared in (target, other):
        with pytest.raises(RuntimeError, match="AddInto.*shares"):
            AddInto()(shared, leaf(1.0))
    assert target.tolist() == [1.0, 2.0]
    del other, shared
    gc.collect()
    assert AddInto()(target, leaf(1.0)).tolist() == [2.0, 3.0]


def test_two_variables_over_one_array_share_memory():
    array = np.zeros(2)
    first, _second = legacy.Variable(array), legacy.Variable(array[1:])
    with pytest.raises(RuntimeError, match="shares"):
        AddInto()(first, leaf(1.0))


def test_an_unchanged_input_comes_back_as_a_view():
    x = leaf(1.0)
    y = Custom(lambda self, x: x, lambda self, grad: grad * 2)(x)
    y.backward()
    assert (y is x, x.is_leaf, y.data_ptr(), x.grad.item()) == (False, True, x.data_ptr(), 2.0)


def test_missing_gradients_are_zeros():
    def forward(self, x):
        order, mask = x.argsort(), (x > 0) * 1.0
        self.mark_non_differentiable(mask)
        return x * 2, x[:2] * 3, mask, order

    received = []
    outputs = Custom(forward, lambda self, *grads: received.extend(grads))(leaf())
    assert [output.requires_grad for output in outputs] == [True, True, False, False]
    outputs[0].sum().backward()
    assert [grad.tolist() for grad in received] == [[1, 1, 1], [0, 0], [0, 0, 0], [0, 0, 0]]


def test_extra_trailing_nones_are_dropped():
    x = leaf(1.0)
    Custom(lambda self, x: x * 2, lambda self, grad: (grad * 2, None, None))(x).backward()
    assert x.grad.item() == 2.0


@pytest.mark.parametrize("result", [(), (np.ones(1), np.ones(1)), "text", np.ones((2, 2))[0, :0]])
def test_bad_gradients_are_refused(result):
    with pytest.raises(RuntimeError, match="Custom"):
        Custom(lambda self, x: x * 2, lambda self, grad: result)(leaf(1.0, 2.0)).sum().backward()


def test_backward_may_overwrite_the_gradient_that_it_gets():
    def backward(self, grad):
        grad *= 2
        return grad

    x = leaf(1.0, 1.0)
    seed = torch.ones(2, dtype=torch.float64)
    (x * 1 + Custom(lambda self, x: x * 2, backward)(x)).backward(seed)
    assert (x.grad.tolist(), seed.tolist()) == ([3.0, 3.0], [1.0, 1.0])


def reverse(self, x):
    result = x[::-1]
    self.mark_shared_storage((x, result))
    return result


def test_shared_storage_joins_version_counters():
    array = np.array([1.0, 2.0])
    x, function = legacy.Variable(array), Custom(reverse)
    y = function(x)
    ((shared_input, shared_output),) = function.shared_pairs
    assert (shared_input.tolist(), shared_output.tolist()) == ([1.0, 2.0], [2.0, 1.0])
    x.add_(1)
    y.mul_(2)
    assert (x._version, y._version, array.tolist()) == (2, 2, [4.0, 6.0])


def test_a_shared_output_cannot_be_changed_behind_its_inputs_history():
    x = leaf(1.0, 2.0)
    y = Custom(reverse, lambda self, grad: grad[::-1])(x * 1)
    with pytest.raises(RuntimeError, match="clone"):
        y.mul_(2)
    y[0].backward()
    assert x.grad.tolist() == [0.0, 1.0]


def test_an_undeclared_view_of_an_input_is_copied():
    x = leaf(1.0, 2.0) * 1
    Custom(lambda self, x: x[::-1])(x).zero_()
    assert x.tolist() == [1.0, 2.0]


def test_variable_wraps_an_array():
    array = np.ones(2, dtype=np.float32)
    x = legacy.Variable(array, requires_grad=True)
    assert isinstance(x, torch.Tensor)
    assert (x.dtype, x.requires_grad, x.volatile) == (torch.float32, True, False)
    assert np.shares_memory(x.detach().numpy(), array)
    with pytest.raises(RuntimeError, match="volatile"):
        legacy.Variable(array, requires_grad=True, volatile=True)
    with pytest.raises(TypeError, match="ndarray"):
        legacy.Variable([1.0])


def test_a_volatile_input_turns_recording_off_and_spreads():
    weight = leaf(2.0)
    y = Product()(legacy.Variable(np.ones(1), volatile=True), weight)
    z = Product()(weight, y)
    for result in (y, z):
        assert (result.volatile, result.requires_grad, result.grad_fn) == (True, False, None)
    assert z.item() == 4.0
    assert not Product()(weight, weight).volatile
    assert torch.is_grad_enabled()


def test_a_graph_of_legacy_nodes_dies_without_the_collector():
    with collector_off():
        function = Exp()
        y = function(leaf())
        gone = weakref.ref(function), weakref.ref(y)
        del function, y
        assert [reference() for reference in gone] == [None, None]


class Coin(legacy.StochasticFunction):
    """Samples heads where the probability is over a half, so that tests know the outcome."""

    def __init__(self, dtype=np.float64):
        self.dtype = dtype

    def forward(self, probability):
        heads = (probability > 0.5).astype(self.dtype)
        self.save_for_backward(probability, heads)
        return heads

    def backward(self, reward):
        probability, heads = self.saved_tensors
        return -reward * np.where(heads, 1 / probability, -1 / (1 - probability))


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.bool_])
@pytest.mark.parametrize("reward", [2.0, np.full(2, 2.0), torch.full((2,), 2.0)])
def test_backward_gets_the_reward_in_place_of_a_gradient(dtype, reward):
    probability = leaf(0.8, 0.2)
    sample = Coin(dtype)(probability * 1)
    sample.reinforce(reward)
    sample.backward()
    assert_allclose(probability.grad.tolist(), [-2.5, 2.5])


def test_a_sample_inside_a_larger_graph_ignores_the_gradient():
    probability, weight = leaf(0.8), leaf(100.0)
    sample = Coin()(probability)
    sample.reinforce(2.0)
    (sample * weight).backward()
    assert (probability.grad.item(), weight.grad.item()) == (-2.5, 1.0)


def test_a_stochastic_function_saves_even_when_no_input_requires_grad():
    function = Coin()
    sample = function(legacy.Variable(np.array([0.8])))
    assert [array.tolist() for array in function.saved_tensors] == [[0.8], [1.0]]
    sample.reinforce(2.0)
    assert function._do_backward((None,), True)[0].tolist() == [-2.5]
    sample.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        function.saved_tensors


def test_a_reward_is_needed_and_given_once():
    sample = Coin()(leaf(0.8, 0.2))
    with pytest.raises(RuntimeError, match="Coin.*reinforce"):
        sample.backward(retain_graph=True)
    with pytest.raises(ValueError, match="shape"):
        sample.reinforce(np.ones(3))
    with pytest.raises(TypeError, match="reward"):
        sample.reinforce("good")
    sample.reinforce(1.0)
    with pytest.raises(RuntimeError, match="once"):
        sample.reinforce(1.0)


def test_only_samples_can_be_reinforced():
    volatile = Coin()(legacy.Variable(np.ones(1), volatile=True))
    for tensor in (leaf(), Scale(2.0)(leaf()), Coin()(leaf(0.8)) * 2, volatile):
        with pytest.raises(RuntimeError, match="StochasticFunction"):
            tensor.reinforce(1.0)


def test_several_samples_start_one_pass_without_gradients():
    probability = leaf(0.8, 0.2)
    samples = [Coin()(probability), Coin(np.int64)(probability)]
    for sample in samples:
        sample.reinforce(1.0)
    torch.autograd.backward(samples, [None, None])
    assert_allclose(probability.grad.tolist(), [-2.5, 2.5])


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_a_stochastic_function_hides_its_anchor_and_dies_with_its_sample(dtype):
    with collector_off():
        function = Coin(dtype)
        sample = function(legacy.Variable(np.ones(2)))
        assert (function.num_inputs, function.num_outputs) == (1, 1)
        assert function.needs_input_grad == (False,)
        gone = weakref.ref(function)
        del function, sample
        assert gone() is None


def test_a_stochastic_function_has_one_output_and_a_gradient_per_input():
    class Drawn(legacy.StochasticFunction, Custom):
        pass

    with pytest.raises(RuntimeError, match="Drawn.*single"):
        Drawn(lambda self, x: (x + 1, x + 2))(leaf())
    for returned in [(), (None, np.ones(3))]:
        sample = Drawn(lambda self, x: x + 1, lambda self, reward, r=returned: r)(leaf())
        sample.reinforce(1.0)
        with pytest.raises(RuntimeError, match=f"Drawn.*expected 1, got {len(returned)}"):
            sample.backward()


def test_clearing_requires_grad_stops_gradients_at_the_node():
    x, function = leaf(1.0), Scale(2.0)
    y = function(x) + x
    function.requires_grad = False
    y.backward()
    assert x.grad.item() == 1.0


def test_forward_and_backward_may_reuse_a_buffer():
    buffer = np.zeros(1)
    double = lambda self, x: np.multiply(x, 2, out=buffer)
    a, b = leaf(1.0), leaf(2.0)
    first, second = Custom(double, double)(a), Custom(double, double)(b)
    assert (first.item(), second.item()) == (2.0, 4.0)
    assert [grad.item() for grad in torch.autograd.grad(first + 3 * second, [a, b])] == [2.0, 6.0]


def test_two_outputs_can_share_storage():
    def forward(self, x):
        whole = x * 2
        part = whole[1:]
        self.mark_shared_storage((part, whole))
        return part, whole

    part, whole = Custom(forward)(torch.ones(2))
    part.add_(1)
    assert (whole.tolist(), whole._version) == ([2.0, 3.0], 1)


def test_storage_that_is_not_shared_cannot_be_marked_so():
    def forward(self, x):
        y = x.copy()
        self.mark_shared_storage((x, y))
        return y

    with pytest.raises(RuntimeError, match="Custom: pair 0.*does not share"):
        Custom(forward)(leaf())


def test_marks_are_for_forward_only():
    with pytest.raises(RuntimeError, match="Scale: mark_dirty.*inside forward"):
        Scale(2.0).mark_dirty(np.ones(1))


def test_batched_and_dual_gradients_are_refused():
    x = leaf(1.0)
    y, seed = Scale(2.0)(x), torch.ones_like(x)
    with pytest.raises(RuntimeError, match="Scale.*batched"):
        torch.autograd.grad(y, x, seed[None], retain_graph=True, is_grads_batched=True)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="tangent"):
        torch.autograd.grad(y, x, torch.autograd.forward_ad.make_dual(seed, seed))
