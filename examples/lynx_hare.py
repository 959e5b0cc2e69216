"""The fit of predator_prey.py with SciPy's solver: estimates, and errors from the Hessian."""

from pathlib import Path

from scipy.optimize import minimize

import pyautograd.numpy as np
from pyautograd.derivatives import hessian, value_and_grad
from pyautograd.scipy.integrate import solve_ivp

data = np.loadtxt(Path(__file__).parent / "data/lynx-hare.csv", delimiter=",", skiprows=1)
years, pelts = data[:, 0], data[:, [2, 1]].T


def squared_error(log_parameters):
    a, b, c, d, *start = np.exp(log_parameters)

    def slope(t, y):
        hare, lynx = y
        return [hare * (a - b * lynx), lynx * (d * hare - c)]

    fitted = solve_ivp(slope, years[[0, -1]], start, "DOP853", years, rtol=1e-9, atol=1e-9).y
    return np.sum(np.log(fitted / pelts) ** 2)


best = minimize(value_and_grad(squared_error), np.log([0.6, 0.03, 0.6, 0.03, 30, 4]), jac=True)
covariance = 2 * best.fun / (pelts.size - 6) * np.linalg.inv(hessian(squared_error)(best.x))
names = ["a", "b", "c", "d", "hare(1900)", "lynx(1900)"]
for name, value, variance in zip(names, np.exp(best.x), np.diag(covariance), strict=True):
    print(f"{name:<12}{value:>10.5g}{value * np.sqrt(variance):>#12.3g}")
