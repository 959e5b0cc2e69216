"""The random operators follow their distributions, and a generator's state repeats them."""

import numpy as np
import pytest
from scipy import stats

import pyautograd
from pyautograd import float32, float64

COUNT = 20_001


@pytest.fixture(autouse=True)
def seeded():
    with pyautograd.random.fork_rng():
        pyautograd.manual_seed(0)
        yield


def empty(dtype=float64):
    return pyautograd.empty(COUNT, dtype=dtype)


CONTINUOUS = {
    "rand": (lambda dtype: pyautograd.rand(COUNT, dtype=dtype), stats.uniform()),
    "randn": (lambda dtype: pyautograd.randn(COUNT, dtype=dtype), stats.norm()),
    "normal": (lambda dtype: pyautograd.normal(1, 3, (COUNT,), dtype=dtype), stats.norm(1, 3)),
    "normal-tensor": (lambda dtype: pyautograd.normal(empty(dtype).fill_(1), 3), stats.norm(1, 3)),
    "normal_": (lambda dtype: empty(dtype).normal_(-2, 0.5), stats.norm(-2, 0.5)),
    "uniform_": (lambda dtype: empty(dtype).uniform_(-1, 3), stats.uniform(-1, 4)),
    "exponential_": (lambda dtype: empty(dtype).exponential_(2), stats.expon(0, 0.5)),
}


@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("dtype", [pyautograd.float16, float32, float64], ids=str)
def test_continuous_values_are_independent_and_follow_their_law(name, dtype):
    draw, law = CONTINUOUS[name]
    values = draw(dtype).double().numpy()
    assert stats.kstest(values, law.cdf).pvalue > 1e-3
    for series in (values, (values - law.mean()) ** 2):
        assert abs(np.corrcoef(series[1:], series[:-1])[0, 1]) < 4 / COUNT**0.5


def test_a_complex_normal_has_variance_one():
    z = pyautograd.randn(COUNT, dtype=pyautograd.complex64)
    assert [z.real.var().item(), z.imag.var().item()] == pytest.approx([0.5, 0.5], abs=0.02)


def test_half_precision_never_rounds_up_to_one():
    assert pyautograd.rand(COUNT, dtype=pyautograd.float16).max() < 1


WEIGHTS = pyautograd.tensor([1.0, 0, 2, 5])
DISCRETE = {
    "randint": (lambda: pyautograd.randint(-2, 3, (COUNT,)) + 2, [1] * 5),
    "randint-wide": (lambda: pyautograd.randint(3 * 2**40, (COUNT,)) >> 40, [1] * 3),
    "randint-32-bits": (lambda: pyautograd.randint(3 * 2**30, (COUNT,)) % 3, [1] * 3),
    "random_": (lambda: empty().random_(1, 4) - 1, [1] * 3),
    "random_-bool": (lambda: empty(pyautograd.bool).random_(), [1] * 2),
    "bernoulli": (lambda: pyautograd.bernoulli(empty().fill_(0.25)), [3, 1]),
    "bernoulli_": (lambda: empty().bernoulli_(0.75), [1, 3]),
    "multinomial": (lambda: WEIGHTS.multinomial(COUNT, replacement=True), WEIGHTS),
    "multinomial-distinct": (lambda: WEIGHTS.expand(COUNT, 4).multinomial(2)[:, 0], WEIGHTS),
}


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_values_follow_their_weights(name):
    draw, weights = DISCRETE[name]
    weights = np.asarray(weights, float)
    counts = np.bincount(draw().long().numpy(), minlength=len(weights))
    assert not counts[weights == 0].any()
    expected = weights[weights > 0] / weights.sum() * COUNT
    assert stats.chisquare(counts[weights > 0], expected).pvalue > 1e-3


def test_every_permutation_is_equally_likely():
    draw = pyautograd.vmap(lambda _: pyautograd.randperm(4), randomness="different")
    orders, counts = draw(empty()).unique(dim=0, return_counts=True)
    assert len(orders) == 24 and (orders.sort().values == pyautograd.arange(4)).all()
    assert stats.chisquare(counts.numpy()).pvalue > 1e-3


def test_a_seed_or_a_state_repeats_the_stream():
    def draws(**options):
        return [
            pyautograd.rand(3, **options).tolist(),
            pyautograd.randn(3, **options).tolist(),
            pyautograd.randint(100, (3,), **options).tolist(),
        ]

    first = draws()
    state = pyautograd.get_rng_state()
    second = draws()
    assert draws(generator=pyautograd.Generator().manual_seed(0)) == first != second
    pyautograd.set_rng_state(state)
    assert draws() == second
    assert pyautograd.initial_seed() == 0


def test_a_bad_state_is_refused_and_changes_nothing():
    state = pyautograd.get_rng_state()
    for bad in (state[1:], pyautograd.zeros_like(state)):
        with pytest.raises(RuntimeError, match="not a state"):
            pyautograd.set_rng_state(bad)
    assert pyautograd.equal(pyautograd.get_rng_state(), state)
