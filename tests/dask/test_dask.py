"""A loss summed over a real cluster of processes."""

import contextlib
import os
import runpy
import signal
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster, protocol
from numpy.testing import assert_allclose
from scipy import optimize, special

import pyautograd as torch
from pyautograd.dask import sum_over_shards

SHARDS = 5


@contextlib.contextmanager
def two_workers():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    options["scheduler_kwargs"] = {"dashboard": False}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with Client(cluster) as client:
            yield client


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


@pytest.fixture
def doomed():
    """A cluster for one test that kills workers: Dask does not always manage to restart them."""
    with two_workers() as client:
        yield client


@pytest.fixture
def shards(client):
    return client.map(Shard, range(SHARDS), pure=False)


class Shard:
    """Data that refuses to leave the process that made it."""

    def __init__(self, number):
        rng = np.random.default_rng(number)
        self.number = number
        self.x, self.y = torch.tensor(rng.normal(size=(20, 3))), torch.tensor(rng.normal(size=20))

    def __reduce__(self):
        raise AssertionError("a shard travelled")


def squared_error(parameters, shard):
    weight, bias = parameters
    return ((shard.x @ weight + bias).tanh() - shard.y).square().sum()


def start():
    return [torch.tensor(np.array(v), requires_grad=True) for v in ([0.1, -0.2, 0.3], 0.5)]


def assert_matches_one_process(total, parameters):
    local = sum(squared_error(parameters, Shard(number)) for number in range(SHARDS))
    assert total.item() == local.item()
    found, expected = (torch.autograd.grad(3 * value, parameters) for value in (total, local))
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-13)


def test_the_gradient_is_that_of_one_process(shards):
    parameters = start()
    assert_matches_one_process(sum_over_shards(squared_error, parameters, shards), parameters)


def test_an_idle_worker_does_not_steal_shards(client):
    def slow(parameters, shard):
        time.sleep(0.15)
        return squared_error(parameters, shard)

    busy = min(client.nthreads())
    shards, parameters = client.map(Shard, range(SHARDS), workers=[busy], pure=False), start()
    assert_matches_one_process(sum_over_shards(slow, parameters, shards), parameters)
    assert {tuple(home) for home in client.who_has(shards).values()} == {(busy,)}


def test_the_sum_follows_the_order_of_the_shards(client):
    def late_first(x, term):
        time.sleep(0.3 * (term == 1e8))
        return x * term

    x = torch.ones((), requires_grad=True)
    # In float32, 1e8 + 1 is 1e8, so each order has its own result.
    total = sum_over_shards(late_first, x, client.scatter([1e8, 1.0, -1e8, 2.0], hash=False))
    total.backward()
    assert total.item() == x.grad.item() == 2


def test_a_module_is_fitted_through_functional_call(shards):
    model = torch.nn.Linear(3, 1).double()
    optimiser = torch.optim.LBFGS(model.parameters(), line_search_fn="strong_wolfe")

    def loss(parameters, shard):
        predictions = torch.func.functional_call(model, parameters, shard.x)
        return (predictions[:, 0] - shard.y).square().sum()

    def closure():
        optimiser.zero_grad()
        total = sum_over_shards(loss, dict(model.named_parameters()), shards)
        total.backward()
        return total

    optimiser.step(closure)
    local = [Shard(number) for number in range(SHARDS)]
    design = np.c_[np.concatenate([s.x.numpy() for s in local]), np.ones(20 * SHARDS)]
    best = np.linalg.lstsq(design, np.concatenate([s.y.numpy() for s in local]), rcond=None)[0]
    assert_allclose([*model.weight[0].tolist(), model.bias.item()], best, atol=1e-5)


def test_parameters_may_be_computed_frozen_or_unused(shards):
    x, unused = torch.ones((), requires_grad=True), torch.ones(2, requires_grad=True)
    parameters = {"computed": 2 * x, "frozen": torch.tensor(3.0), "unused": unused}

    def loss(parameters, shard):
        return parameters["computed"] * parameters["frozen"] if shard.number else torch.ones(1)

    total = sum_over_shards(loss, parameters, shards)
    total.backward()
    assert (total.item(), x.grad.item(), unused.grad) == (25, 24, None)


def test_workers_take_the_callers_modes(shards):
    def loss(x, shard):
        return torch.tensor(1.0) * (torch.is_grad_enabled() or x.requires_grad)

    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            total = sum_over_shards(loss, start()[0], shards)
    finally:
        torch.set_default_dtype(torch.float32)
    assert (total.item(), total.dtype, total.requires_grad) == (0, torch.float64, False)


def test_a_second_derivative_is_refused(shards):
    parameters = start()
    total = sum_over_shards(squared_error, parameters, shards)
    (slope,) = torch.autograd.grad(total, parameters[1], create_graph=True)
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.backward()


def test_a_workers_exception_reaches_the_caller(client, shards):
    def fussy(parameters, shard):
        if shard.number == 3:
            raise LookupError("no such column")
        return squared_error(parameters, shard)

    parameters = start()
    with pytest.raises(LookupError, match="no such column") as caught:
        sum_over_shards(fussy, parameters, shards)
    assert "fussy" in [frame.name for frame in traceback.extract_tb(caught.tb)]
    with pytest.raises(ZeroDivisionError):
        sum_over_shards(squared_error, parameters, [client.submit(divmod, 1, 0)])
    assert_matches_one_process(sum_over_shards(squared_error, parameters, shards), parameters)


def test_bad_arguments_are_refused(shards):
    x, stray = start()
    for error, words, arguments in [
        (RuntimeError, "not in `parameters`", (lambda x, _: (x * stray).sum(), x, shards)),
        (RuntimeError, r"shape \(3,\)", (lambda x, _: x, x, shards)),
        (TypeError, "returned float", (lambda x, _: 1.0, x, shards)),
        (TypeError, "named_parameters", (squared_error, torch.nn.Tanh(), shards)),
        (TypeError, "Shard 0 is a Tensor", (squared_error, x, [x])),
        (ValueError, "at least one", (squared_error, x, [])),
    ]:
        with pytest.raises(error, match=words):
            sum_over_shards(*arguments)


def test_the_result_survives_a_worker_killed_midway(doomed, tmp_path):
    shards = doomed.map(Shard, range(SHARDS))
    marker = tmp_path / "killed"

    def fatal_once(parameters, shard):
        if shard.number == 3 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return squared_error(parameters, shard)

    parameters = start()
    assert_matches_one_process(sum_over_shards(fatal_once, parameters, shards), parameters)
    assert marker.exists()


def test_a_scattered_shard_that_is_lost_is_an_error(doomed):
    with pytest.raises(RuntimeError, match="Shard 0 .* lost with its worker"):
        sum_over_shards(lambda x, _: os._exit(1), start(), doomed.scatter([1.0], hash=False))


def test_a_loss_that_always_kills_its_worker_is_an_error(doomed, monkeypatch):
    monkeypatch.setattr(torch.dask, "_ATTEMPTS", 2)
    with pytest.raises(RuntimeError, match="2 workers died"):
        sum_over_shards(lambda x, _: os._exit(1), start(), [doomed.submit(Shard, 0)])


def test_the_example_finds_the_maximum_likelihood(run_python):
    script = Path(__file__).parents[2] / "examples/dask_fit.py"
    printed = run_python(script).splitlines()[-1]
    load_shard = runpy.run_path(str(script))["load_shard"]
    columns = zip(*map(load_shard, range(6)), strict=True)
    features, labels = (torch.cat(column).numpy() for column in columns)
    score = optimize.root(lambda w: (special.expit(features @ w) - labels) @ features, np.zeros(3))
    assert_allclose(np.array(printed.partition("[")[2][:-1].split(), float), score.x, atol=1e-3)


@pytest.mark.filterwarnings("error:Sending large graph")
def test_parameters_leave_the_caller_once(client, shards, monkeypatch):
    sent, send = [], client._send_to_scheduler

    def counting(message):
        sent.append(sum(memoryview(frame).nbytes for frame in protocol.dumps(message)))
        send(message)

    monkeypatch.setattr(client, "_send_to_scheduler", counting)
    x = torch.rand(3_000_000, generator=torch.Generator().manual_seed(0))
    total = sum_over_shards(lambda x, _: x[-1], x, shards)
    assert total.item() == pytest.approx(SHARDS * x[-1].item())
    assert 0.5 * x.nbytes < sum(sent) < 1.1 * x.nbytes
