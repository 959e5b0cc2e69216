"""Hamiltonian Monte Carlo, with the log density compiled because it is called thousands of times.

The model is a linear regression with known noise, whose exact posterior is there to compare with.
"""

import numpy as np

import pyautograd as torch

NOISE, PRIOR_SCALE = 0.5, 2.0


def sample(log_density, start, draws, rng, step_size=0.03, leapfrog_steps=10):
    """Draws from the density, one a row."""

    def energy_and_force(position):
        x = torch.tensor(position, requires_grad=True)
        value = log_density(x)
        return -value.item(), torch.autograd.grad(value, x)[0].numpy()

    position, (energy, force) = start, energy_and_force(start)
    chain = []
    for _ in range(draws):
        momentum = rng.normal(size=position.shape)
        hamiltonian = energy + momentum @ momentum / 2
        # A fixed step could make every trajectory a whole orbit.
        step = step_size * rng.uniform(0.5, 1.5)
        proposal, new_force = position, force
        for _ in range(leapfrog_steps):
            momentum = momentum + step / 2 * new_force
            proposal = proposal + step * momentum
            new_energy, new_force = energy_and_force(proposal)
            momentum = momentum + step / 2 * new_force
        if np.log(rng.uniform()) < hamiltonian - new_energy - momentum @ momentum / 2:
            position, energy, force = proposal, new_energy, new_force
        chain.append(position)
    return np.array(chain)


def simulate(rng, rows=50):
    design = rng.normal(size=(rows, 3))
    return design, design @ [1.0, -2.0, 0.5] + NOISE * rng.normal(size=rows)


def sample_posterior(design, outcomes, rng):
    design, outcomes = torch.tensor(design), torch.tensor(outcomes)

    @torch.compile(fullgraph=True)
    def log_posterior(weights):
        misfit = ((design @ weights - outcomes) / NOISE).square().sum()
        return -0.5 * (misfit + (weights / PRIOR_SCALE).square().sum())

    return sample(log_posterior, np.zeros(3), 1100, rng)[100:]


def exact_posterior(design, outcomes):
    """The mean and standard deviation of each weight."""
    covariance = np.linalg.inv(design.T @ design / NOISE**2 + np.eye(3) / PRIOR_SCALE**2)
    return covariance @ design.T @ outcomes / NOISE**2, np.sqrt(np.diag(covariance))


def main():
    rng = np.random.default_rng(0)
    design, outcomes = simulate(rng)
    draws = sample_posterior(design, outcomes, rng)
    mean, deviation = exact_posterior(design, outcomes)
    print("sampled:", draws.mean(0).round(3), "+/-", draws.std(0).round(3))
    print("exact:  ", mean.round(3), "+/-", deviation.round(3))


if __name__ == "__main__":
    main()
