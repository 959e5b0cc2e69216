"""The unscrambled Sobol sequence is PyTorch's."""

import pytest

from tests.parity.scenarios import assert_same_outcome


@pytest.mark.parametrize("dimension", [1, 7, 2000])
def test_the_same_points(dimension):
    def scenario(lib):
        engine = lib.quasirandom.SobolEngine(dimension)
        points = [engine.draw(3), engine.draw(), engine.draw_base2(2, dtype=lib.float64)]
        points += [engine.fast_forward(1000).draw(50), engine.reset().fast_forward(2).draw(2)]
        return points, engine.num_generated, repr(engine)

    assert_same_outcome(scenario)
