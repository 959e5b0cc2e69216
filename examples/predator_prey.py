"""Fit the Lotka-Volterra equations to 21 years of hare and lynx pelts.

    hare' = hare (a - b lynx)        lynx' = lynx (d hare - c)

The data are the Hudson's Bay Company's pelt counts in thousands, 1900 to 1920, as tabulated in the
Stan project's Lotka-Volterra case study.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import pyautograd as torch
from pyautograd.optimize import Objective

STEPS_PER_YEAR = 10
GUESS = {"a": 0.6, "b": 0.03, "c": 0.6, "d": 0.03, "hare(1900)": 30.0, "lynx(1900)": 4.0}


class LotkaVolterra(torch.autograd.Function):
    """The vector field. Its backward uses tensor operators, so second derivatives work too."""

    @staticmethod
    def forward(ctx, state, rates):
        ctx.save_for_backward(state, rates)
        (hare, lynx), (a, b, c, d) = state, rates
        return torch.stack([hare * (a - b * lynx), lynx * (d * hare - c)])

    @staticmethod
    def backward(ctx, grad):
        (hare, lynx), (a, b, c, d) = ctx.saved_tensors
        grad_hare, grad_lynx = grad
        by_hare = grad_hare * (a - b * lynx) + grad_lynx * d * lynx
        by_lynx = grad_lynx * (d * hare - c) - grad_hare * b * hare
        by_a, by_c = grad_hare * hare, -grad_lynx * lynx
        return (
            torch.stack([by_hare, by_lynx]),
            torch.stack([by_a, -by_a * lynx, by_c, -by_c * hare]),
        )


def simulate(parameters, years):
    """The hare and lynx populations at every step of the classical Runge-Kutta method."""
    rates, state = parameters[:4], parameters[4:]
    field, step = LotkaVolterra.apply, 1 / STEPS_PER_YEAR
    path = [state]
    for _ in range(years * STEPS_PER_YEAR):
        k1 = field(state, rates)
        k2 = field(state + step / 2 * k1, rates)
        k3 = field(state + step / 2 * k2, rates)
        k4 = field(state + step * k3, rates)
        state = state + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path.append(state)
    return torch.stack(path)


def fit(pelts):
    """The estimates, their standard errors, and the summed squared error of the logarithms."""
    observed = torch.tensor(pelts).log()

    # Searching over logarithms keeps every parameter positive and of a like scale.
    def squared_error(log_parameters):
        yearly = simulate(log_parameters.exp(), len(pelts) - 1)[::STEPS_PER_YEAR]
        return (yearly.log() - observed).square().sum()

    objective = Objective(squared_error)
    start = np.log(list(GUESS.values()))
    best = minimize(
        objective.fun, start, jac=objective.jac, hessp=objective.hessp, method="trust-ncg"
    )
    if not best.success:
        raise RuntimeError(f"The fit did not converge: {best.message}")

    noise_variance = best.fun / (pelts.size - len(start))
    log_covariance = 2 * noise_variance * np.linalg.inv(objective.hess(best.x))
    estimates = np.exp(best.x)
    return estimates, estimates * np.sqrt(np.diag(log_covariance)), best.fun


def plot(years, pelts, estimates, path):
    curves = simulate(torch.tensor(estimates), len(years) - 1).numpy()
    times = np.linspace(years[0], years[-1], len(curves))
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for column, animal in enumerate(["hare", "lynx"]):
        axes.plot(years, pelts[:, column], "o", color=f"C{column}", label=f"{animal}, counted")
        axes.plot(times, curves[:, column], color=f"C{column}", label=f"{animal}, fitted")
    axes.set(title="Lotka-Volterra fit to Hudson's Bay Company pelts", xticks=years[::2])
    axes.set(xlabel="year", ylabel="pelts (thousands)", ylim=(0, None))
    figure.legend(loc="outside right upper")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description="Fit the Lotka-Volterra equations to pelt counts.")
    parser.add_argument("--plot", type=Path, default="predator_prey.png", help="the file to save")
    plot_path = parser.parse_args().plot

    guess = torch.tensor(list(GUESS.values()), dtype=torch.float64, requires_grad=True)
    torch.autograd.gradcheck(LotkaVolterra.apply, (guess[4:], guess[:4]))
    torch.autograd.gradgradcheck(LotkaVolterra.apply, (guess[4:], guess[:4]))
    print("The vector field's first and second derivatives match finite differences.\n")

    data = np.genfromtxt(Path(__file__).parent / "data/lynx-hare.csv", delimiter=",", names=True)
    pelts = np.column_stack([data["hare"], data["lynx"]])
    estimates, standard_errors, error = fit(pelts)
    print(f"{'parameter':<12}{'estimate':>10}{'std. error':>12}")
    for name, estimate, standard_error in zip(GUESS, estimates, standard_errors, strict=True):
        print(f"{name:<12}{estimate:>10.5g}{standard_error:>#12.3g}")
    print(f"\nSummed squared error of the logarithms: {error:.5f}")

    plot(data["year"], pelts, estimates, plot_path)
    print(f"Saved {plot_path}")


if __name__ == "__main__":
    main()
