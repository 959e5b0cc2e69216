"""Prints, as JSON, the numbers of a beginner's first programs, on the library that argv names."""

import importlib
import json
import sys

import numpy as np

torch = importlib.import_module(sys.argv[1])
nn, F, data = torch.nn, torch.nn.functional, torch.utils.data
device = "cpu"
if torch.accelerator.is_available():
    device = torch.accelerator.current_accelerator()
torch.set_default_device(device)
torch.set_default_dtype(torch.float64)
rng = np.random.default_rng(0)


def drawn(*shape):
    return torch.from_numpy(rng.normal(size=shape))


def redraw(module):
    for parameter in module.parameters(recurse=False):
        parameter.data.copy_(0.3 * drawn(*parameter.shape))


class Saturation(torch.autograd.Function):
    @staticmethod
    def forward(ctx, dose):
        ctx.save_for_backward(dose)
        return dose / (1 + dose)

    @staticmethod
    def backward(ctx, grad):
        return grad / (1 + ctx.saved_tensors[0]).pow(2)


def enzyme_by_hand():
    doses = torch.linspace(0.1, 8, 25, device=device)
    rates = 3 * doses / (2 + doses) + 0.05 * drawn(25)
    peak, affinity = (torch.full((), 1.0, requires_grad=True) for _ in range(2))
    for _ in range(20):
        misfit = (peak * Saturation.apply(affinity * doses) - rates).square().mean()
        misfit.backward()
        with torch.no_grad():
            peak -= 0.1 * peak.grad
            affinity -= 0.1 * affinity.grad
            peak.grad = None
            affinity.grad.zero_()
    return [misfit.item(), peak.item(), affinity.item()]


def tides_with_layers():
    hours = torch.arange(24.0)
    waves = (hours.unsqueeze(1) / torch.tensor([2, 4])).cos()
    gauge = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1), nn.Flatten(0))
    gauge.apply(redraw).to(device)
    optimiser, misfit = torch.optim.RMSprop(gauge.parameters()), nn.MSELoss(reduction="sum")
    for _ in range(20):
        optimiser.zero_grad()
        misfit(gauge(waves), waves.prod(1)).backward()
        optimiser.step()
    return gauge[2].weight[0].tolist()


class Grains(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 3, 3), nn.Conv2d(3, 4, 3, stride=2, padding=1)
        self.norm, self.head = nn.BatchNorm2d(3), nn.Linear(4, 3)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.norm(self.first(x.view(-1, 1, 10, 10)))), (2, 2))
        return self.head(torch.flatten(F.adaptive_avg_pool2d(self.second(x), 1), 1))


def sorting_grains():
    images, kinds = drawn(12, 100), torch.arange(12) % 3
    model, restored = Grains().apply(redraw), Grains()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for batch, target in data.DataLoader(data.TensorDataset(images, kinds), batch_size=5):
        F.cross_entropy(model(batch), target).backward()
        optimiser.step()
        model.zero_grad()
    torch.save(model.state_dict(), "grains.pt")
    restored.load_state_dict(torch.load("grains.pt", weights_only=True))
    with torch.no_grad():
        shares = nn.Softmax(dim=1)(restored.eval()(images))
    return [shares.argmax(1).eq(kinds).type(torch.float).mean().item(), *shares[0].tolist()]


def arm_jacobian():
    def hand(angles):
        headings = angles.cumsum(0)
        return torch.stack([headings.cos(), headings.sin()]).sum(1)

    angles = drawn(3).requires_grad_()
    position = hand(angles)
    for force in torch.eye(2):
        position.backward(force, retain_graph=True)
    jacobian = torch.autograd.functional.jacobian(hand, angles)
    return [*angles.grad.tolist(), *jacobian.t().flatten().tolist()]


PROGRAMS = enzyme_by_hand, tides_with_layers, sorting_grains, arm_jacobian
print(json.dumps({program.__name__: program() for program in PROGRAMS}))
