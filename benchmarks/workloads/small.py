"""Many operators on a few float64 values, where the cost is dispatch and allocation."""

import numpy as np

from benchmarks.contenders import NUMPY_DIALECT, TAPES, Array, Library, Loss, Step
from benchmarks.workloads import Workload


def chain_inputs(count: int = 8) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.uniform(low, high, count) for low, high in [(-1, 1), (0.5, 1.5), (-1, 1)]]


def chain_loss(lib: Library, steps: int) -> Loss:
    sin = lib.ops.sin

    def loss(x: Array, w: Array, b: Array) -> Array:
        for _ in range(steps):
            x = sin(x * w + b)
        return x.sum()

    return loss


def chain(lib: Library, steps: int) -> Step:
    return lib.value_and_grad(chain_loss(lib, steps), *chain_inputs())


def long_chain(lib: Library, operators: int) -> Step:
    return chain(lib, operators // 3)


def pendulum(lib: Library, steps: int) -> Step:
    sin = lib.ops.sin

    def loss(angle: Array, stiffness: Array, damping: Array) -> Array:
        speed = 0.0 * angle
        for _ in range(steps):
            speed = speed - 0.01 * (stiffness * sin(angle) + damping * speed)
            angle = angle + 0.01 * speed
        return (angle - 0.25) ** 2 + 0.5 * speed**2

    return lib.value_and_grad(loss, np.array(1.0), np.array(9.81), np.array(0.3))


def recurrent_net(lib: Library, steps: int) -> Step:
    rng = np.random.default_rng(0)
    batch, features, hidden = 4, 8, 16
    sequence = lib.constant(rng.normal(size=(steps, batch, features)))
    start = lib.constant(np.zeros((batch, hidden)))
    target = lib.constant(rng.normal(size=(batch, hidden)))

    def loss(input_weights: Array, state_weights: Array, bias: Array) -> Array:
        state = start
        for t in range(steps):
            state = lib.ops.tanh(sequence[t] @ input_weights + state @ state_weights + bias)
        return ((state - target) ** 2).sum()

    shapes = [(features, hidden), (hidden, hidden), (hidden,)]
    return lib.value_and_grad(loss, *[rng.normal(0, 0.25, shape) for shape in shapes])


def kalman_filter(lib: Library, steps: int) -> Step:
    rng = np.random.default_rng(0)
    solve, slogdet = lib.ops.linalg.solve, lib.ops.linalg.slogdet
    observations = lib.constant(rng.normal(size=(steps, 2)).cumsum(0))
    sensor = lib.constant(np.eye(2, 4))
    prior = lib.constant(np.zeros(4)), lib.constant(np.eye(4))

    def loss(transition: Array, process_noise: Array, sensor_noise: Array) -> Array:
        mean, covariance = prior
        total = 0.0
        for t in range(steps):
            mean = transition @ mean
            covariance = transition @ covariance @ transition.T + process_noise
            residual = observations[t] - sensor @ mean
            cross = sensor @ covariance
            spread = cross @ sensor.T + sensor_noise
            total = total + 0.5 * (residual @ solve(spread, residual) + slogdet(spread)[1])
            gain = solve(spread, cross).T
            mean = mean + gain @ residual
            covariance = covariance - gain @ cross
        return total

    transition = 0.95 * np.eye(4) + 0.1 * np.eye(4, k=2)
    return lib.value_and_grad(loss, transition, 0.1 * np.eye(4), 0.5 * np.eye(2))


def pairwise_forces(lib: Library, steps: int) -> Step:
    rng = np.random.default_rng(0)
    bodies = 12

    def loss(position: Array, velocity: Array, mass: Array) -> Array:
        for _ in range(steps):
            offset = position[None, :, :] - position[:, None, :]
            squared = (offset * offset).sum(-1) + 0.1
            pull = mass / (squared * lib.ops.sqrt(squared))
            velocity = velocity + 0.01 * (offset * pull[:, :, None]).sum(1)
            position = position + 0.01 * velocity
        return (position * position).sum()

    position, velocity = rng.normal(size=(2, bodies, 3))
    return lib.value_and_grad(loss, position, velocity, rng.uniform(0.5, 1.5, bodies))


def hooks(lib: Library, steps: int) -> Step:
    def damp(grad: Array) -> Array:
        return grad * 0.99

    def loss(x: Array, w: Array, b: Array) -> Array:
        for _ in range(steps):
            x = lib.ops.sin(x * w + b)
            x.register_hook(damp)
        return x.sum()

    return lib.value_and_grad(loss, *chain_inputs())


def stencil(lib: Library, steps: int) -> Step:
    def loss(initial: Array, diffusivity: Array) -> Array:
        u = lib.copy(initial)
        for _ in range(steps):
            u[1:-1] += diffusivity * (u[2:] - 2.0 * u[1:-1] + u[:-2])
        return (u * u).sum()

    return lib.value_and_grad(loss, np.random.default_rng(0).normal(size=32), np.array(0.2))


def second_derivative(lib: Library, steps: int) -> Step:
    x, w, b = chain_inputs()
    inner, start, shift = chain_loss(lib, steps), lib.constant(x), lib.constant(b)

    def loss(weights: Array) -> Array:
        slope = lib.gradient(lambda w: inner(start, w, shift), weights)
        return (slope * slope).sum()

    return lib.value_and_grad(loss, w)


CHAIN = Workload("chain", "Elementwise chain, {size} steps on 8 values", chain, 300)
COMPILABLE = [
    CHAIN,
    Workload("ode", "Scalar ODE, {size} steps", pendulum, 200),
    Workload("rnn", "Recurrent net, 16 units, {size} steps", recurrent_net, 50),
    Workload("kalman", "Kalman filter, 4 states, {size} steps", kalman_filter, 50),
    Workload("forces", "Pairwise forces, 12 bodies, {size} steps", pairwise_forces, 30),
]
EAGER_ONLY = [
    Workload("hooks", "A hook on each of {size} steps", hooks, 300, TAPES),
    Workload(
        "stencil", "In-place stencil, 32 cells, {size} steps", stencil, 100, TAPES + NUMPY_DIALECT
    ),
    Workload("second", "Second derivative of {size} steps", second_derivative, 100),
]
LONG_CHAIN = Workload(
    "long_chain", "A graph of {size} operators", long_chain, 100_000, quick_size=30
)
