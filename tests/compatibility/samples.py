"""An object of each kind that users store, and a use of it whose result a later release repeats."""

import numpy as np

import pyautograd as torch
from pyautograd import linalg, nn, optim
from pyautograd.optimize import Objective


def matrix():
    return torch.tensor([[4.0, 1.0], [1.0, 3.0]], dtype=torch.float64)


def loss(x):
    return ((x - 1) ** 2).sum()


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1)).double()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([network()])
        self.scales = nn.ParameterList([nn.Parameter(matrix())])
        self.activation = nn.functional.softplus
        self.register_buffer("shift", matrix()[0])
        self.register_buffer("scratch", matrix()[1], persistent=False)

    def forward(self, x):
        return self.activation(self.layers[0](x @ self.scales[0] + self.shift + self.scratch))


def run_module(module):
    result = module(matrix())
    state = module.state_dict()
    slopes = torch.autograd.grad(result.sum(), [*module.parameters()]) if state else ()
    return result, slopes, state, module.training


def step(optimizer):
    (parameter,) = optimizer.param_groups[0]["params"]

    def closure():
        optimizer.zero_grad()
        value = (parameter**4).sum()
        value.backward()
        return value

    optimizer.step(closure)
    return parameter


def used(cls, **options):
    optimizer = cls([nn.Parameter(matrix())], **options)
    step(optimizer)
    return optimizer


def resume(state):
    optimizer = optim.Adam([nn.Parameter(matrix())])
    optimizer.load_state_dict(state)
    return step(optimizer)


def called(function):
    for _ in range(3):
        function(matrix())
    return function


def advanced_generator():
    generator = torch.Generator().manual_seed(7)
    torch.randn(3, generator=generator)
    return generator


def describe(result):
    return type(result).__name__, result._asdict()


def samples():
    """By name: the object, and the function that uses it."""
    m = matrix()
    found = {
        "tensors": ([m, m.float().requires_grad_(), m.long(), m * 1j, m > 1], list),
        "parameter": (nn.Parameter(m), lambda p: (p, type(p) is nn.Parameter, p.requires_grad)),
        "descriptions": ([m.shape, m.dtype, m.device, torch.strided, torch.preserve_format], repr),
        "finfo": (torch.finfo(torch.float32), lambda info: (info.eps, info.max, info.bits)),
        "iinfo": (torch.iinfo(torch.int16), lambda info: (info.min, info.max, info.bits)),
        "generator": (advanced_generator(), lambda g: torch.rand(3, generator=g)),
        "model": (Model().eval(), run_module),
        "state_dict": (Model().state_dict(), dict),
        "compiled_module": (called(torch.compile(network())), run_module),
        "compiled_function": (called(torch.compile(loss)), lambda f: called(f)(matrix())),
        "objective": (Objective(loss), lambda f: (f.fun(np.ones(2) * 3), f.jac(np.zeros(2)))),
        "SGD": (used(optim.SGD, lr=0.001, momentum=0.9), step),
        "Adam": (used(optim.Adam, amsgrad=True), step),
        "AdamW": (used(optim.AdamW), step),
        "LBFGS": (used(optim.LBFGS, max_iter=3), step),
        "optimizer_state": (used(optim.Adam).state_dict(), resume),
        "error": (linalg.LinAlgError("singular"), str),
        "methods": ([torch.Tensor.sin, torch.Tensor.mul_, torch.Tensor.tolist], len),
    }
    for name in "ELU GELU LeakyReLU LogSigmoid ReLU SiLU Sigmoid Softplus Tanh".split():
        found[name] = (getattr(nn, name)(), run_module)
    for name in ("Softmax", "LogSoftmax"):
        found[name] = (getattr(nn, name)(dim=0), run_module)
    for name in "max min median nanmedian sort cummax cummin".split():
        found[name] = (getattr(m, name)(0), describe)
    for name in "slogdet svd eig eigh qr lu lu_factor".split():
        found[f"linalg.{name}"] = (getattr(linalg, name)(m), describe)
    results = {
        "topk": m.topk(1),
        "kthvalue": m.kthvalue(1),
        "aminmax": m.aminmax(),
        "linalg.lstsq": linalg.lstsq(m, m),
        "lu_unpack": torch.lu_unpack(*linalg.lu_factor(m)),
        "incompatible_keys": network().load_state_dict({}, strict=False),
        "unpacked_dual": torch.autograd.forward_ad.unpack_dual(m),
        "numpy.svd": np.linalg.svd(m),
        "numpy.slogdet": np.linalg.slogdet(m),
    }
    return found | {name: (result, describe) for name, result in results.items()}


def plain(value):
    """`value` as Python data that needs no pyautograd to be read."""
    if isinstance(value, (torch.Tensor, np.ndarray, np.generic)):
        return [str(value.dtype), plain(value.tolist())]
    if isinstance(value, dict):
        return [[key, plain(item)] for key, item in value.items()]
    return [plain(item) for item in value] if isinstance(value, (list, tuple)) else value
