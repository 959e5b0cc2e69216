"""The models in CasADi: scalar expressions where they are small, and matrix ones where not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import casadi as ca
import numpy as np

from benchmarks.contenders import Step
from benchmarks.fair import models
from benchmarks.fair.handwritten import build_library

Symbolic = tuple[Any, Any, np.ndarray]  # the parameters, the loss, and the point


def _fold(step: Callable[..., Any], carry: Any, rows: np.ndarray, theta: Any, kind: Any) -> Any:
    """A loop over one compiled body, since a C compiler would take minutes over all its steps."""
    rows = rows.reshape(len(rows), -1).T
    state, row = kind.sym("state", *carry.shape), kind.sym("row", len(rows))
    parameters = kind.sym("parameters", *theta.shape)
    body = ca.Function("body", [state, row, parameters], [step(state, row, parameters)])
    return body.mapaccum("loop", rows.shape[1])(carry, rows, theta)[:, -1]


def rk4(steps: int) -> Symbolic:
    (seen, start), theta = models.rk4_data(steps), ca.MX.sym("theta", 6)

    def step(state: Any, row: Any, rates: Any) -> Any:
        return ca.vertcat(*models.rk4_step(ca.vertsplit(rates), ca.vertsplit(state), row))

    return theta, _fold(step, ca.vertcat(theta[4:], 0), seen, theta[:4], ca.SX)[2], start


def garch(steps: int) -> Symbolic:
    (seen, start), theta = models.garch_data(steps), ca.MX.sym("theta", 4)

    def step(state: Any, row: Any, p: Any) -> Any:
        return ca.vertcat(*models.garch_step(ca.log, ca.vertsplit(p), ca.vertsplit(state), row))

    carry = ca.vertcat(theta[1] / (1 - theta[2] - theta[3]), 0)
    return theta, _fold(step, carry, seen, theta, ca.SX)[1], start


def density(count: int) -> Symbolic:
    (effects, errors, start), theta = models.density_data(count), ca.SX.sym("theta", count)
    mean, scale, offsets = theta[0], ca.exp(theta[1]), theta[2:]
    prior = 0.5 * (mean / 5) ** 2 + ca.log(1 + (scale / 5) ** 2) - theta[1]
    misfit = (mean + scale * offsets - effects) / errors
    return theta, prior + 0.5 * ca.sumsqr(offsets) + 0.5 * ca.sumsqr(misfit), start


def kalman(steps: int) -> Symbolic:
    (seen, start), theta = models.kalman_data(steps), ca.MX.sym("theta", 18)
    sensor = ca.sparsify(ca.DM(models.SENSOR))

    def step(state: Any, row: Any, p: Any) -> Any:
        transition = ca.reshape(p[:16], 4, 4).T
        mean = transition @ state[:4]
        covariance = transition @ ca.reshape(state[4:20], 4, 4) @ transition.T
        covariance += p[16] * ca.DM.eye(4)
        residual, cross = row - sensor @ mean, sensor @ covariance
        spread = cross @ sensor.T + p[17] * ca.DM.eye(2)
        determinant = ca.det(spread)
        inverse = (ca.trace(spread) * ca.DM.eye(2) - spread) / determinant
        gain = covariance @ sensor.T @ inverse
        total = state[20] + 0.5 * (residual.T @ inverse @ residual + ca.log(determinant))
        return ca.vertcat(mean + gain @ residual, ca.vec(covariance - gain @ cross), total)

    carry = ca.MX(ca.DM(np.concatenate([np.zeros(4), np.eye(4).ravel(), [0]])))
    parameters = ca.vertcat(theta[:16], ca.exp(theta[16:]))
    return theta, _fold(step, carry, seen, parameters, ca.SX)[20], start


def wave(cells: int) -> Symbolic:
    pulse, forcing, start = models.wave_data(cells)
    side, size, theta = cells - 2, pulse.size, ca.MX.sym("theta", pulse.size)
    second = ca.sparsify(ca.DM(np.eye(side, k=1) + np.eye(side, k=-1) - 2 * np.eye(side)))
    laplacian = ca.kron(second, ca.DM.eye(side)) + ca.kron(ca.DM.eye(side), second)

    def step(state: Any, force: Any, stiffness: Any) -> Any:
        before, now = ca.vertsplit(state, size)
        return ca.vertcat(now, 2 * now - before + stiffness * (laplacian @ now) + force)

    carry = ca.MX(ca.DM(np.tile(pulse.ravel(), 2)))
    return theta, ca.sumsqr(_fold(step, carry, forcing, theta, ca.MX)[size:]), start


def process(points: int) -> Symbolic:
    (distances, seen, start), theta = models.process_data(points), ca.SX.sym("theta", 3)
    height, rate, noise = ca.vertsplit(ca.exp(theta))
    kernel = height * ca.exp(-0.5 * rate * ca.DM(distances)) + noise * ca.DM.eye(points)
    pivots, upper, _ = ca.ldl(kernel, False)
    white = ca.solve((upper + ca.DM.eye(points)).T, ca.SX(seen))
    return theta, 0.5 * ca.sum1(white**2 / pivots + ca.log(pivots)), start


def regression(rows: int) -> Symbolic:
    group, x, y, start = models.regression_data(rows)
    theta = ca.MX.sym("theta", len(start))
    intercepts, slopes = theta[(3 + group).tolist()], theta[(3 + models.GROUPS + group).tolist()]
    squares = ca.sumsqr((theta[3:] - theta[0]) * ca.exp(-theta[1]))
    squares += ca.sumsqr((y - intercepts - slopes * x) * ca.exp(-theta[2]))
    return theta, 0.5 * squares + 2 * models.GROUPS * theta[1] + rows * theta[2], start


def value_and_grad(name: str, size: int, generates_c: bool) -> Step:
    theta, loss, start = globals()[name](size)
    function = ca.Function(name, [theta], [loss, ca.densify(ca.gradient(loss, theta))])
    if generates_c:
        generator = ca.CodeGenerator(name)
        generator.add(function)
        function = build_library(generator.dump(), lambda path: ca.external(name, path))
    elif name in ("rk4", "garch", "kalman"):  # its machine is fastest on scalar instructions
        function = function.expand()
    results = np.zeros(()), np.zeros(start.shape)
    buffer, evaluate = function.buffer()
    buffer.set_arg(0, memoryview(start.reshape(-1)))
    for position, result in enumerate(results):
        buffer.set_res(position, memoryview(result.reshape(-1)))

    def step(_alive: Any = (function, buffer, start)) -> Any:
        evaluate()
        return results

    return step
