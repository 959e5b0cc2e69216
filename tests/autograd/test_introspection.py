"""What built-in nodes show, and the private names that PyTorch programs use."""

import pytest

import pyautograd as torch
from tests.autograd.helpers import Square, leaf


def matrix():
    return torch.eye(2, dtype=torch.float64).add(1).requires_grad_()


def during_backward(tensor, ask):
    answers = []
    tensor.register_hook(lambda grad: answers.append(ask()))
    return answers


SHOWN = {
    "a * b": {"self": "a", "other": "b"},
    "a * 2": {"self": "None", "other": "torch.tensor(2)"},
    "a @ b": {"self": "a", "mat2": "b"},
    "a @ b[0]": {"self": "a", "vec": "b[0]"},
    "a[0] @ b[0]": {"self": "a[0]", "tensor": "b[0]"},
    "a**b": {"self": "a", "exponent": "b", "result": "a**b"},
    "a**2": {"self": "a", "exponent": "2"},
    "a**2.5": {"self": "a", "exponent": "2.5"},
    "a.exp()": {"result": "a.exp()"},
    "torch.where(a > 1, a, b)": {"condition": "a > 1"},
    "a[[1, 0]]": {"indices": "(torch.tensor([1, 0]),)"},
    "a.sum()": {"self_sym_sizes": "(2, 2)"},
    "torch.cat([a, b], 1)": {"dim": "1"},
    "torch.stack([a, b], 2)": {"dim": "2"},
    "torch.linalg.eigh(a)[0]": {"result1": "torch.linalg.eigh(a)[1]"},
}


def plain(value):
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return value.tolist() if torch.is_tensor(value) else value


@pytest.mark.parametrize(("call", "shown"), SHOWN.items(), ids=SHOWN)
def test_a_built_in_node_shows_what_it_holds(call, shown):
    names = {"torch": torch, "a": matrix(), "b": matrix() + 1}
    node = eval(call, names).grad_fn
    listed = {
        name.removeprefix("_saved_"): plain(getattr(node, name))
        for name in dir(node)
        if name.startswith("_saved_")
    }
    assert {name: listed[name] for name in shown} == {
        name: plain(eval(value, names)) for name, value in shown.items()
    }


def test_a_node_has_only_the_names_of_its_operator():
    node = (matrix() @ matrix()).grad_fn
    assert not any(hasattr(node, f"_saved_{name}") for name in ("other", "result", "vec", ""))
    assert not hasattr(node, "_raw_saved_self_sym_sizes")
    with pytest.raises(AttributeError, match="MmBackward0.*variable"):
        node.variable


def test_a_raw_slot_takes_hooks_and_backward_frees_it():
    x = leaf(3.0)
    y = x * x.detach()
    y.grad_fn._raw_saved_other.register_hooks(lambda t: t * 2, lambda t: t)
    y.backward()
    assert x.grad.item() == 6.0
    assert y.grad_fn._saved_self_sym_sizes == (1,)
    with pytest.raises(RuntimeError, match="already been freed"):
        y.grad_fn._saved_other


def test_node_classes_have_their_usual_paths():
    x = leaf()
    functions = torch._C._functions
    assert type(x.sin().grad_fn) is functions.SinBackward0
    assert isinstance(x.sin().grad_fn.next_functions[0][0], functions.AccumulateGrad)
    assert isinstance(Square.apply(x).grad_fn, torch._C._FunctionBase)
    assert isinstance(x.sin().grad_fn._raw_saved_self, torch.autograd.SavedTensor)
    assert not hasattr(functions, "NoSuchBackward0")
    with pytest.raises(RuntimeError, match="forbidden"):
        torch._C._autograd.SavedTensor()


def test_each_pass_has_its_own_id_and_knows_its_node():
    y = leaf(1.0).sin()
    ask = lambda: (torch._C._current_graph_task_id(), torch._C._current_autograd_node())
    answers = during_backward(y, ask)
    y.backward(retain_graph=True)
    y.backward()
    (first, node), (second, _) = answers
    assert 0 <= first < second
    assert node is y.grad_fn
    assert ask() == (-1, None)


def test_a_pass_tells_what_it_will_run_and_keep():
    a, b = leaf(1.0), leaf(1.0)
    left, right, unused = a.sin(), b.sin(), a.cos()
    y = left * right
    will_run = during_backward(
        y, lambda: [torch._C._will_engine_execute_node(t.grad_fn) for t in (left, right, unused)]
    )
    is_plain = during_backward(y, torch.autograd._is_checkpoint_valid)
    keeps = during_backward(y, torch._C._autograd._get_current_graph_task_keep_graph)
    y.backward(inputs=[a], retain_graph=True)
    y.backward()
    assert will_run == [[True, False, False], [True, True, False]]
    assert (is_plain, keeps) == ([False, True], [True, False])


def test_questions_about_a_pass_need_a_pass_and_a_node():
    y = leaf(1.0).sin()
    with pytest.raises(RuntimeError, match="during the backward pass"):
        torch._C._will_engine_execute_node(y.grad_fn)
    with pytest.raises(RuntimeError, match="during the backward pass"):
        torch._C._current_graph_task_execution_order()
    during_backward(y, lambda: torch._C._will_engine_execute_node(y))
    with pytest.raises(RuntimeError, match="grad_fn"):
        y.backward()


def test_the_predicted_order_is_the_real_one():
    a, b = leaf(1.0), leaf(2.0)
    early, late = a.sin(), b.cos()
    y = Square.apply(late) * early + early.exp()
    ran, predicted = [], []

    def predict():
        predicted.extend(torch._C._current_graph_task_execution_order())
        for node in predicted:
            node.register_prehook(lambda grads, node=node: ran.append(node))

    during_backward(y, predict)
    y.backward()
    assert len(ran) == 8
    assert ran == predicted


def test_the_next_sequence_number_is_known():
    number = torch.autograd._get_sequence_nr()
    assert leaf().sin().grad_fn._sequence_nr() == number


def test_undefined_grad_and_delayed_error():
    x, seen = leaf(1.0), []
    y = x * 2
    y.grad_fn.register_prehook(seen.append)
    torch._C._functions.UndefinedGrad()(y).backward()
    assert (seen, x.grad) == ([(None,)], None)
    delayed = torch._C._functions.DelayedError("later", 1)
    assert delayed(x).item() == 1.0
    with pytest.raises(RuntimeError, match="later"):
        delayed(x).backward()
    with pytest.raises(TypeError, match="expected 1"):
        delayed(x, x)


def test_inplace_function_is_a_base_for_functions():
    class Double(torch.autograd.function.InplaceFunction):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    assert torch.autograd.gradcheck(lambda x: Double.apply(x * 1), leaf())
