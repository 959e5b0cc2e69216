"""Sobol's sequence."""

import pickle

import pytest

import pyautograd as pa
from pyautograd.quasirandom import SobolEngine


@pytest.mark.filterwarnings("error")
def test_the_first_points_however_they_are_drawn():
    engine = SobolEngine(2).fast_forward(0)
    assert engine.draw(0).shape == (0, 2)
    assert engine.draw(3).tolist() == [[0, 0], [0.5, 0.5], [0.75, 0.25]]
    out = pa.empty(0)
    assert pickle.loads(pickle.dumps(engine)).draw(out=out) is out
    assert out.tolist() == [[0.25, 0.75]]


def test_a_scramble_is_balanced_and_follows_its_seed():
    points = SobolEngine(3, True, 1).draw_base2(6)
    assert (points * 64).long().sort(0).values.T.tolist() == [list(range(64))] * 3
    assert points.equal(SobolEngine(3, True, 1).draw(64))
    pa.manual_seed(0)
    first, second = (SobolEngine(3, True).draw(4) for _ in range(2))
    pa.manual_seed(0)
    assert first.equal(SobolEngine(3, True).draw(4)) and not first.equal(second)
    assert SobolEngine(1).draw(2**13, dtype=pa.float16).max() < 1


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_function_draws_new_points():
    engine, x = SobolEngine(1), pa.ones(1)
    shifted = pa.compile(lambda x: (x + engine.draw()).sum())
    assert [shifted(x).item() for _ in range(4)] == [1, 1.5, 1.75, 1.25]


@pytest.mark.parametrize(
    "call",
    [lambda e: e.draw(-1), lambda e: e.fast_forward(2**30), lambda e: e.draw_base2(1)],
)
def test_a_refused_call_draws_nothing(call):
    engine = SobolEngine(1).fast_forward(1)
    with pytest.raises(ValueError, match="points"):
        call(engine)
    assert engine.draw().item() == 0.5
