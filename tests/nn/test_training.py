"""Initialisers, hooks, schedules and loaders, where PyTorch's numbers are no guide."""

import copy
import io
import math
import pickle

import pytest

import pyautograd as torch
from pyautograd import nn
from pyautograd.optim import lr_scheduler
from pyautograd.utils import data


@pytest.mark.parametrize(
    ("name", "options", "std"),
    [
        ("uniform_", {"a": -1, "b": 1}, 3**-0.5),
        ("normal_", {"std": 2}, 2),
        ("trunc_normal_", {"a": -1, "b": 1}, 0.53956),
        ("xavier_uniform_", {"gain": 2}, 2 * math.sqrt(2 / 1200)),
        ("xavier_normal_", {}, math.sqrt(2 / 1200)),
        ("kaiming_uniform_", {"a": 1}, math.sqrt(1 / 400)),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "relu"}, math.sqrt(2 / 800)),
        ("orthogonal_", {"gain": 3}, 3 / 20),
    ],
)
def test_an_initialiser_has_its_spread_and_records_nothing(name, options, std):
    weight = nn.Parameter(torch.empty(200, 100, 4))
    assert getattr(nn.init, name)(weight, **options) is weight and weight.grad_fn is None
    assert weight.std().item() == pytest.approx(std, rel=0.02)
    assert abs(weight.mean().item()) < 0.02 * std


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_and_identity(shape):
    for fill in (nn.init.orthogonal_, nn.init.eye_):
        torch.testing.assert_close(torch.linalg.svdvals(fill(torch.empty(shape))), torch.ones(3))


def double_output(module, args, output):
    return 2 * output


def test_hooks_belong_to_one_module_and_travel_with_its_copies():
    module, x = nn.Identity(), torch.ones(1)
    handle = module.register_forward_hook(double_output)
    copies = [copy.deepcopy(module), pickle.loads(pickle.dumps(module))]
    handle.remove()
    assert [each(x).item() for each in (module, nn.Identity(), *copies)] == [1, 1, 2, 2]


def test_only_an_always_call_hook_runs_after_an_error():
    module, seen = nn.Linear(2, 2), []
    module.register_forward_hook(lambda *_: seen.append("usual"))
    module.register_forward_hook(lambda *_: seen.append("always"), always_call=True)
    with pytest.raises(RuntimeError):
        module(torch.ones(3))
    assert seen == ["always"]


def test_backward_hooks_leave_every_derivative_right():
    module, calls = nn.Linear(2, 2).double(), []
    module.register_full_backward_hook(lambda _, inputs, outputs: calls.append(inputs))
    x = torch.randn(3, 2, dtype=torch.float64, requires_grad=True)
    module(x.detach()).sum().backward()
    assert calls == [(None,)]
    assert torch.autograd.gradcheck(lambda x: module(x).sin(), x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda x: module(x).sin(), x)


def test_a_parameter_may_have_the_name_of_a_property_that_is_not_there():
    class Lazy(nn.Module):
        @property
        def scale(self):
            raise AttributeError("scale")

    module = Lazy()
    module.scale = nn.Parameter(torch.ones(1))
    assert module.scale is module.get_parameter("scale")
    with pytest.raises(KeyError, match="already has"):
        module.register_buffer("forward", torch.ones(1))


def test_a_saved_schedule_resumes():
    def start():
        optimizer = torch.optim.RMSprop([nn.Parameter(torch.ones(1))], lr=1.0)
        parts = [
            lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 / (1 + epoch)),
            lr_scheduler.MultiStepLR(optimizer, [1, 3], 0.5),
        ]
        return optimizer, lr_scheduler.SequentialLR(optimizer, parts, [2])

    def rates(scheduler, count):
        return [scheduler.step() or scheduler.get_last_lr()[0] for _ in range(count)]

    originals, file = start(), io.BytesIO()
    assert rates(originals[1], 3) == [0.5, 1, 0.5]
    torch.save([each.state_dict() for each in originals], file)
    resumed = start()
    for each, state in zip(resumed, torch.load(io.BytesIO(file.getvalue())), strict=True):
        each.load_state_dict(state)
    assert rates(resumed[1], 3) == [0.5, 0.25, 0.25]


def test_a_shuffled_loader_gives_every_example_once_in_a_seeded_order():
    def epochs():
        generator = torch.Generator().manual_seed(1)
        loader = data.DataLoader(data.TensorDataset(torch.arange(20)), 6, True, generator=generator)
        return [torch.cat([batch for (batch,) in loader]).tolist() for _ in range(2)]

    first, second = epochs()
    assert first != second and sorted(first) == sorted(second) == list(range(20))
    assert epochs() == [first, second]
    with pytest.raises(NotImplementedError, match="num_workers=0"):
        data.DataLoader([1], num_workers=2)


@pytest.mark.parametrize(("momentum", "mean", "variance"), [(0.5, 2.5, 4.75), (None, 3, 5)])
def test_batch_norm_keeps_running_moments_for_evaluation(momentum, mean, variance):
    layer = nn.BatchNorm1d(1, eps=0, momentum=momentum)
    for batch in ([[1.0], [3.0]], [[2.0], [6.0]]):
        assert layer(torch.tensor(batch)).flatten().tolist() == pytest.approx([-1, 1])
    assert layer.eval()(torch.zeros(1, 1)).item() == pytest.approx(-mean / variance**0.5)
    with pytest.raises(ValueError, match="more than 1 value"):
        layer.train()(torch.zeros(1, 1))
    assert layer.num_batches_tracked.item() == 2


def test_joined_datasets_and_samplers_over_chosen_examples():
    data = torch.utils.data
    joined = data.TensorDataset(torch.arange(2)) + data.TensorDataset(torch.arange(5, 8))
    assert [x.item() for (x,) in joined] == [0, 1, 5, 6, 7] and joined[-3][0].item() == 5
    assert sorted(data.SubsetRandomSampler([4, 1])) == [1, 4]
    assert sorted(data.WeightedRandomSampler([0, 1, 0, 9], 2, replacement=False)) == [1, 3]


def test_a_schedule_of_ones_own_resumes_with_its_functions_and_containers():
    class Own(lr_scheduler.LRScheduler):
        def __init__(self):
            optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 1.0)
            self.decay, self.table, self.pair = lambda epoch: 0.5**epoch, {"a": 1}, (1, 2)
            self.inner, self.kind = lr_scheduler.LambdaLR(optimizer, math.cos), float
            super().__init__(optimizer)

        def get_lr(self):
            return [self.kind(self.decay(self.last_epoch))]

    first, second = Own(), Own()
    first.step()
    first.inner.step()
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    second.step()
    assert (second.get_last_lr(), second.inner.last_epoch) == ([0.25], 1)
    assert (type(second.table), second.pair) == (dict, (1, 2))


def test_a_plateau_lowers_the_rate_of_a_group_that_was_added_later():
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 1.0)
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, min_lr=0.25)
    optimizer.add_param_group({"params": [torch.ones(1, requires_grad=True)]})
    scheduler.step(1.0)
    scheduler.step(1.0)
    assert scheduler.get_last_lr() == [0.25, 0.25]


def test_a_loader_without_batches_has_no_last_one_to_drop():
    with pytest.raises(ValueError, match="drop_last"):
        data.DataLoader([1, 2], batch_size=None, drop_last=True)


def test_batch_norm_refuses_running_moments_that_it_could_not_update():
    running = torch.zeros(2).numpy(), torch.ones(2).numpy()
    with pytest.raises(TypeError, match="from_numpy"):
        nn.functional.batch_norm(torch.ones(3, 2), *running, training=True)
