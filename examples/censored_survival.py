"""Fit gamma lifetimes, of which some outlast the study, and find standard errors."""

import numpy as np
from scipy.optimize import minimize

from pyautograd.derivatives import hessian, value_and_grad
from pyautograd.scipy import stats

random = np.random.default_rng(0)
lifetimes, follow_up = random.gamma(2.5, 4.0, 400), random.uniform(5, 25, 400)
failures, survivors = lifetimes[lifetimes < follow_up], follow_up[lifetimes >= follow_up]


def loss(theta):
    """A failure adds its log density, and a survivor the log probability of lasting so long."""
    lifetime = stats.gamma(theta[0], scale=theta[1])
    return -lifetime.logpdf(failures).sum() - lifetime.logsf(survivors).sum()


fit = minimize(value_and_grad(loss), [1.0, 5.0], jac=True, bounds=[(0.01, None)] * 2)
errors = np.sqrt(np.diag(np.linalg.inv(hessian(loss)(fit.x))))
for name, estimate, error in zip(["shape", "scale"], fit.x, errors, strict=True):
    print(f"{name} {estimate:.5f} +- {error:.5f}")
