"""Layers, hooks, schedules and loaders do what PyTorch's do."""

from collections import namedtuple

import numpy as np
import pytest

from tests.parity.scenarios import Scenarios, assert_same_outcome, values

LABELS = [0, 2, 1, 2]
MODULES = {
    "Identity(3, x=1)": [(2, 3)],
    "Flatten()": [(2, 3, 2)],
    "Unflatten(1, (3, -1))": [(2, 6)],
    "Dropout(0.3).eval()": [(2, 3)],
    "Embedding(3, 2, padding_idx=-1)": [LABELS],
    "LayerNorm(3)": [(2, 3)],
    "LayerNorm((2, 3), 0.1, bias=False)": [(4, 2, 3)],
    "BatchNorm1d(3)": [(4, 3, 2)],
    "BatchNorm1d(3, 0.1, affine=False).eval()": [(4, 3)],
    "BatchNorm2d(2, track_running_stats=False).eval()": [(2, 2, 3, 2)],
    "Conv1d(2, 4, 3, stride=2, padding=1, groups=2)": [(2, 2, 7)],
    "Conv1d(1, 2, 4, padding='same', padding_mode='circular', bias=False)": [(1, 1, 7)],
    "Conv2d(2, 3, (2, 3), padding=(1, 2), dilation=2, padding_mode='reflect')": [(1, 2, 6, 7)],
    "MaxPool2d(2, ceil_mode=True)": [(1, 2, 5, 4)],
    "AvgPool2d(3, 2, 1, count_include_pad=False)": [(1, 2, 5, 4)],
    "Conv3d(1, 2, 2, padding=1)": [(1, 1, 2, 3, 2)],
    "MaxPool1d(2)": [(2, 5)],
    "MaxPool3d(2, 1)": [(1, 3, 3, 2)],
    "AvgPool1d(2)": [(2, 5)],
    "AvgPool3d(2, 1)": [(1, 3, 3, 2)],
    "AdaptiveAvgPool1d(2)": [(2, 5)],
    "AdaptiveAvgPool2d(1)": [(2, 3, 2)],
    "AdaptiveAvgPool3d((2, None, 1))": [(1, 3, 3, 2)],
    "Upsample(scale_factor=2, mode='bilinear', align_corners=True)": [(1, 2, 3, 2)],
    **dict.fromkeys(
        "GLU() CELU(2) SELU() Mish() Hardtanh(0,0.3) ReLU6() Softshrink(0.2) Softsign()".split()
        + ["Tanhshrink()", "Softmin(0)"],
        [(2, 4)],
    ),
    **{
        f"{kind}Pad{dims}d({arguments})": [(2, *[3] * dims)]
        for kind in ("Circular", "Constant", "Reflection", "Replication", "Zero")
        for dims, padding in enumerate([2, (1, 0, 2, 1), 1], 1)
        for arguments in [f"{padding}, 0.5" if kind == "Constant" else padding]
    },
    "CosineSimilarity(0)": [(4, 3), (4, 3)],
    "PairwiseDistance(3, keepdim=True)": [(4, 3), (4, 3)],
    "SmoothL1Loss(beta=0.1)": [(4,), (4,)],
    "PoissonNLLLoss(False)": [(4,), (4,)],
    "GaussianNLLLoss(eps=0.4)": [(4,), (4,), (4,)],
    "L1Loss(reduction='sum')": [(4,), (4,)],
    "MSELoss(reduce=False)": [(4,), (4,)],
    "HuberLoss(delta=0.1)": [(4,), (4,)],
    "KLDivLoss(reduction='batchmean', log_target=True)": [(4, 3), (4, 3)],
    "BCELoss(weight)": [(4, 3), (4, 3)],
    "BCEWithLogitsLoss(pos_weight=weight)": [(4, 3), (4, 3)],
    "NLLLoss(weight, ignore_index=1)": [(4, 3), LABELS],
    "CrossEntropyLoss(weight, label_smoothing=0.1)": [(4, 3), LABELS],
}
SCHEDULES = [
    "LambdaLR(opt, [lambda e: 0.9**e, lambda e: 1 / (1 + e)])",
    "MultiplicativeLR(opt, lambda e: 0.9)",
    "StepLR(opt, 3, 0.5)",
    "MultiStepLR(opt, [2, 5, 5])",
    "ExponentialLR(opt, 0.8)",
    "ConstantLR(opt)",
    "LinearLR(opt, 0.2, 0.8, 4)",
    "PolynomialLR(opt, 6, 2)",
    "CosineAnnealingLR(opt, 4, 0.01)",
    "CosineAnnealingWarmRestarts(opt, 2, 2, 0.01)",
    "CyclicLR(opt, [0.01, 0.02], 1, 2, 3, 'triangular2')",
    "CyclicLR(opt, 0.01, [1, 2], 3, mode='exp_range', gamma=0.9, cycle_momentum=False)",
    "CyclicLR(opt, 0.01, 1, 2, scale_fn=lambda cycle: 1 / cycle)",
    "OneCycleLR(opt, [1, 2], 14)",
    "OneCycleLR(opt, 1, 14, anneal_strategy='linear', three_phase=True)",
    "ChainedScheduler([ConstantLR(opt, 0.5, 3), ExponentialLR(opt, 0.9)])",
    "SequentialLR(opt, [LinearLR(opt, 0.1, total_iters=3), CosineAnnealingLR(opt, 9)], [3])",
    "ReduceLROnPlateau(opt, patience=1, cooldown=1, min_lr=0.002)",
    "ReduceLROnPlateau(opt, 'max', 0.5, 2, 0.1, 'abs')",
]
SCENARIOS = Scenarios()


@pytest.mark.filterwarnings("ignore:size_average")
@pytest.mark.parametrize("source", MODULES)
def test_modules(source):
    def scenario(lib):
        module = eval(source, vars(lib.nn) | {"weight": values(lib, 3)}).double()
        state = {name: values(lib, *x.shape) for name, x in module.state_dict().items()}
        module.load_state_dict(state)
        inputs = [
            lib.tensor(shape) if shape is LABELS else values(lib, *shape, seed=i) / 2
            for i, shape in enumerate(MODULES[source])
        ]
        tracked = [x.requires_grad_() for x in inputs[:1] if x.is_floating_point()]
        result = module(*inputs)
        return (
            state,
            result,
            lib.autograd.grad(result.sin().sum(), [*tracked, *module.parameters()]),
        )

    assert_same_outcome(scenario)


@pytest.mark.parametrize("source", SCHEDULES)
def test_schedules(source):
    def scenario(lib):
        groups = [{"params": [values(lib, 1).requires_grad_()], "lr": lr} for lr in (0.1, 0.3)]
        opt, seen = lib.optim.SGD(groups, momentum=0.5), []
        scheduler = eval(source, vars(lib.optim.lr_scheduler) | {"opt": opt})
        for epoch in range(13):
            seen.append([*scheduler.get_last_lr(), opt.param_groups[0]["momentum"]])
            opt.step()
            scheduler.step(*[np.cos(epoch / 2)] * source.startswith("Reduce"))
        return lib.tensor(np.array(seen))

    assert_same_outcome(scenario)


@SCENARIOS.add
def hooks(lib):
    class Pair(lib.nn.Module):
        def forward(self, x, count, y, scale=1):
            return x * y * scale, count, x.sin()

    module, seen = Pair(), []
    module.register_forward_pre_hook(lambda m, args: (args[0] * 2, *args[1:]))
    module.register_forward_pre_hook(lambda m, a, k: (a, {"scale": 3}), with_kwargs=True)
    module.register_forward_hook(lambda m, args, out: (out[0] + 1, *out[1:]))
    module.register_forward_hook(lambda m, args, out: seen.append(out[0].detach()), prepend=True)
    module.register_forward_hook(lambda *_: 1 / 0).remove()
    module.register_full_backward_pre_hook(lambda m, grads: (grads[0] * 5, None, grads[2]))
    module.register_full_backward_hook(lambda m, *grads: seen.append(grads))
    module.register_full_backward_hook(lambda m, grads, _: (-grads[0], None, None))
    x = values(lib, 2).requires_grad_()
    first, _, second = module(x, 7, values(lib, 2, seed=1).requires_grad_())
    return lib.autograd.grad((first * second).sum(), x), seen


@SCENARIOS.add
def dicts(lib):
    root = lib.nn.ModuleDict({"z": lib.nn.Linear(1, 2)})
    root["p"] = lib.nn.ParameterDict({"b": values(lib, 1), "a": values(lib, 2)})
    root.update([("y", lib.nn.Tanh())])
    root.pop("y")
    return list(root), list(root.state_dict()), root.get_parameter("p.a"), "z" in root, len(root)


@SCENARIOS.add
def clipping_and_vectors(lib):
    parameters = [values(lib, 2, 2).requires_grad_(), values(lib, 3).requires_grad_()]
    lib.nn.utils.parameters_to_vector(parameters).square().sum().backward()
    norms = [
        lib.nn.utils.clip_grad_norm_(parameters, *limit) for limit in ((9,), (2, 1), (0.3, "inf"))
    ]
    lib.nn.utils.clip_grad_value_(parameters, 0.2)
    lib.nn.utils.vector_to_parameters(values(lib, 7), parameters)
    return norms, parameters, [each.grad for each in parameters]


@SCENARIOS.add
def initialisers(lib):
    init = lib.nn.init
    fills = init.ones_, init.zeros_, init.dirac_, lambda x: init.constant_(x, 2)
    kernels = [fill(values(lib, 4, 3, 2, 3).requires_grad_()) for fill in fills]
    gains = [init.calculate_gain(*each) for each in (["tanh"], ["conv2d"], ["leaky_relu", 0.5])]
    zeros = (init.sparse_(values(lib, 7, 3), 0.3) == 0).sum(0)
    return kernels, init.dirac_(values(lib, 4, 3, 3), 2), lib.tensor(gains), zeros


@SCENARIOS.add
def broadcasting_parameters(lib):
    return tuple(lib.distributions.utils.broadcast_all(values(lib, 2, 1), 3, values(lib, 4)))


@SCENARIOS.add
def frequencies_for_a_count_in_a_tensor(lib):
    return lib.fft.fftfreq(lib.tensor(4)), lib.fft.rfftfreq(lib.tensor(5), 0.5)


@SCENARIOS.add
def loaders(lib):
    data, Point = lib.utils.data, namedtuple("Point", "x label")

    class Stream(data.IterableDataset):
        def __iter__(self):
            return (
                {"p": Point(np.full(2, i, np.float32), str(i)), "n": (i, i / 2)} for i in range(3)
            )

    tensors = data.TensorDataset(values(lib, 5, 2), lib.arange(5))
    subset = data.Subset(tensors, [4, 0, 1])
    made = [
        data.DataLoader(tensors, 2),
        data.DataLoader(subset, 2, drop_last=True),
        data.DataLoader(tensors, batch_sampler=[[3, 1], [0]]),
        data.DataLoader([np.ones(2), np.zeros(1)], None),
    ]
    sizes = [len(part) for part in data.random_split(tensors, [0.5, 0.3, 0.2])]
    return [(len(each), list(each)) for each in made], list(data.DataLoader(Stream(), 2)), sizes


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenarios(scenario):
    scenario(pytest.importorskip("torch"))  # so that a fault of the scenario is not a shared error
    assert_same_outcome(scenario)
