"""Differentiate a log-likelihood that is written in plain NumPy and SciPy.

`log_likelihood` knows nothing of pyautograd. Given arrays it returns a number; given a tensor, the
same calls are recorded.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln

import pyautograd
from pyautograd.optimize import Objective


def log_likelihood(theta, design, counts):
    """Negative binomial regression. `theta` holds the coefficients, then the log of the shape."""
    mean = np.exp(np.dot(design, theta[:-1]))
    shape = np.exp(theta[-1])
    log_choose = gammaln(counts + shape) - gammaln(shape) - gammaln(counts + 1)
    return np.sum(log_choose - shape * np.log1p(mean / shape) - counts * np.log1p(shape / mean))


def simulate(theta, rows=500):
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(rows), rng.normal(size=(rows, len(theta) - 2))])
    mean, shape = np.exp(design @ theta[:-1]), np.exp(theta[-1])
    return design, rng.negative_binomial(shape, shape / (shape + mean))


def main():
    truth = np.array([1.0, 0.5, -0.3, 1.2])
    design, counts = simulate(truth)

    theta = pyautograd.tensor(truth, requires_grad=True)
    log_likelihood(theta, design, counts).backward()
    pyautograd.gradcheck(lambda theta: log_likelihood(theta, design, counts), theta)
    print("gradient, checked against finite differences:", theta.grad.numpy().round(3))

    objective = Objective(lambda theta: -log_likelihood(theta, design, counts))
    best = minimize(
        objective.fun, np.zeros(4), jac=objective.jac, hess=objective.hess, method="trust-exact"
    )
    standard_errors = np.sqrt(np.diag(np.linalg.inv(objective.hess(best.x))))
    print("truth:          ", truth)
    print("estimates:      ", best.x.round(3))
    print("standard errors:", standard_errors.round(3))


if __name__ == "__main__":
    main()
