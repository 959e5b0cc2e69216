"""Recover a plate's conductivity from noisy temperatures, through a sparse solve."""

from scipy.optimize import minimize

import pyautograd.numpy as np
from pyautograd.derivatives import hessian, value_and_grad
from pyautograd.scipy import sparse
from pyautograd.scipy.sparse.linalg import spsolve

N = 30
TRUTH = np.array([0.3, 0.8, -0.5])

# Differences from the N x N inner nodes to the edges between nodes. The boundary is held at zero.
step = sparse.diags([1.0, -1.0], [0, -1], shape=(N + 1, N)) * (N + 1)
gradient = sparse.vstack([sparse.kron(step, sparse.eye(N)), sparse.kron(sparse.eye(N), step)])
nodes, middles = np.arange(1, N + 1) / (N + 1), (np.arange(N + 1) + 0.5) / (N + 1)
x = np.concatenate([np.repeat(middles, N), np.repeat(nodes, N + 1)])
y = np.concatenate([np.tile(nodes, N + 1), np.tile(middles, N)])


def temperature(theta):
    """Solve -div(k grad u) = 10, where log k is a plane."""
    conductivity = np.exp(theta[0] + theta[1] * x + theta[2] * y)
    stiffness = gradient.T @ sparse.diags(conductivity) @ gradient
    return spsolve(stiffness.tocsc(), np.full(N * N, 10.0))


noise = 0.01
observed = temperature(TRUTH) + noise * np.random.default_rng(0).standard_normal(N * N)


def misfit(theta):
    return 0.5 * np.sum(((temperature(theta) - observed) / noise) ** 2)


fit = minimize(value_and_grad(misfit), [0.0, 0.0, 0.0], jac=True, method="L-BFGS-B")
errors = np.sqrt(np.diag(np.linalg.inv(hessian(misfit)(fit.x))))
for name, estimate, error in zip(["level", "along_x", "along_y"], fit.x, errors, strict=True):
    print(f"{name} {estimate:.5f} +- {error:.5f}")
