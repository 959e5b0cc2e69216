"""Run one function of a library on both libraries, and compare what it returns or raises."""

import numpy as np
import pytest

import pyautograd
from pyautograd.testing import assert_close

torch = pytest.importorskip("torch")


class Scenarios(list):
    """Test parameters, collected by decorating functions with `add`."""

    def add(self, scenario):
        self.append(pytest.param(scenario, id=scenario.__name__))
        return scenario


def values(library, *shape, seed=0):
    return library.tensor(
        np.asarray(np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, shape))
    )


def plain(tree):
    """Arrays in place of tensors. Whatever else must be equal becomes a key."""
    if isinstance(tree, (torch.Tensor, pyautograd.Tensor)):
        array = np.array(tree.tolist()).reshape(tuple(tree.shape))
        return {(str(tree.dtype).split(".")[-1], tree.requires_grad): array}
    if isinstance(tree, dict):
        return {key: plain(value) for key, value in tree.items()}
    if isinstance(tree, (tuple, list)):
        return {isinstance(tree, list): [plain(item) for item in tree]}
    return {tree: None}


def assert_same_outcome(scenario):
    try:
        expected = scenario(torch)
    except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        with pytest.raises(kind):
            scenario(pyautograd)
    else:
        assert_close(plain(scenario(pyautograd)), plain(expected), equal_nan=True)
