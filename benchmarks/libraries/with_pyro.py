"""Pyro: NUTS on the eight schools, and stochastic variational inference."""

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO, TraceEnum_ELBO, autoguide, config_enumerate
from pyro.poutine.messenger import Messenger
from torch import nn

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal, redrawn


class SharedDraws(Messenger):
    """Makes each draw from NumPy's noise, so that both contenders take the same steps."""

    def __init__(self) -> None:
        super().__init__()
        self.rng = np.random.default_rng(0)

    def _draw(self, distribution: dist.Distribution) -> torch.Tensor:
        if isinstance(distribution, dist.Independent):
            return self._draw(distribution.base_dist)
        noise = torch.tensor(self.rng.uniform(size=distribution.batch_shape))
        if isinstance(distribution, dist.Bernoulli):
            return (noise < distribution.probs).double()
        return distribution.icdf(noise)

    def _pyro_sample(self, message: dict) -> None:
        drawn = (dist.Bernoulli, dist.Exponential, dist.Normal, dist.Uniform)
        base = getattr(message["fn"], "base_dist", message["fn"])
        if message["value"] is None and isinstance(base, drawn):
            message["value"] = self._draw(message["fn"])


def _schools(errors: torch.Tensor, effects: torch.Tensor) -> None:
    mean = pyro.sample("mean", dist.Normal(0.0, 5.0))
    spread = pyro.sample("spread", dist.HalfCauchy(5.0))
    with pyro.plate("schools", len(effects)):
        offset = pyro.sample("offset", dist.Normal(0.0, 1.0))
        pyro.sample("effect", dist.Normal(mean + spread * offset, errors), obs=effects)


def nuts(draws: int) -> Step:
    errors, effects = 10 + 3 * normal(8, seed=1).abs(), 8 + 10 * normal(8, seed=2)
    start = {"mean": normal(), "spread": normal(), "offset": normal(8)}

    def step() -> list[torch.Tensor]:
        kernel, shared = NUTS(_schools), SharedDraws()
        # `run` hides its draws from the handlers around it.
        kernel.setup, kernel.sample = shared(kernel.setup), shared(kernel.sample)
        chain = MCMC(kernel, draws, draws, initial_params=start, disable_progbar=True)
        chain.run(errors, effects)
        return list(chain.get_samples().values())

    return step


def _fit(model, make_guide, loss, steps: int, *data: torch.Tensor) -> list[torch.Tensor]:
    pyro.clear_param_store()
    inference = SVI(model, make_guide(), pyro.optim.Adam({"lr": 0.05}), loss)
    with SharedDraws():
        losses = [inference.step(*data) for _ in range(steps)]
    return [torch.tensor(losses), *(x for _, x in sorted(pyro.get_param_store().items()))]


def _regression(x: torch.Tensor, y: torch.Tensor) -> None:
    weights = pyro.sample("weights", dist.Normal(torch.zeros(3), 1.0).to_event(1))
    noise = pyro.sample("noise", dist.Gamma(2.0, 2.0))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.StudentT(4.0, x @ weights, noise), obs=y)


def svi(steps: int) -> Step:
    x = normal(100, 3)
    y = x @ normal(3, seed=1) + 0.3 * normal(100, seed=2)

    def guide() -> autoguide.AutoGuide:
        return autoguide.AutoNormal(_regression, init_loc_fn=autoguide.init_to_mean)

    return lambda: _fit(_regression, guide, Trace_ELBO(max_plate_nesting=1), steps, x, y)


@config_enumerate
def _mixture(points: torch.Tensor) -> None:
    shares = pyro.sample("shares", dist.Dirichlet(torch.full((3,), 2.0)))
    with pyro.plate("components", 3):
        centres = pyro.sample("centres", dist.Normal(torch.arange(3.0) - 1, 3.0))
    with pyro.plate("points", len(points)):
        chosen = pyro.sample("chosen", dist.Categorical(shares))
        pyro.sample("x", dist.Normal(centres[chosen], 0.7), obs=points)


def enumeration(steps: int) -> Step:
    points = 2 * normal(100)

    def guide() -> autoguide.AutoGuide:
        continuous = pyro.poutine.block(_mixture, hide=["chosen"])
        return autoguide.AutoDelta(continuous, init_loc_fn=autoguide.init_to_mean)

    return lambda: _fit(_mixture, guide, TraceEnum_ELBO(max_plate_nesting=1), steps, points)


def autoencoder(steps: int) -> Step:
    images = (normal(32, 16) > 0).double()
    encoder = nn.Sequential(nn.Linear(16, 16), nn.Softplus(), nn.Linear(16, 4))
    decoder = nn.Sequential(nn.Linear(2, 16), nn.Softplus(), nn.Linear(16, 16))

    def model(x: torch.Tensor) -> None:
        pyro.module("decoder", decoder)
        with pyro.plate("images", len(x)):
            code = pyro.sample("code", dist.Normal(torch.zeros(2), 1.0).to_event(1))
            pyro.sample("x", dist.Bernoulli(logits=decoder(code)).to_event(1), obs=x)

    def guide(x: torch.Tensor) -> None:
        loc, log_scale = pyro.module("encoder", encoder)(x).chunk(2, -1)
        with pyro.plate("images", len(x)):
            pyro.sample("code", dist.Normal(loc, log_scale.exp()).to_event(1))

    def step() -> list[torch.Tensor]:
        for network in (encoder, decoder):
            redrawn(network)
        return _fit(model, lambda: guide, Trace_ELBO(), steps, images)

    return step
