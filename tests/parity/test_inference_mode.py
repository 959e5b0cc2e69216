"""PyTorch follows the same table of rules as tests/autograd/test_inference_mode.py."""

import pytest
import torch

from tests.autograd.inference_cases import CASES, check


@pytest.mark.parametrize(("statement", "inside", "expected"), CASES)
def test_rule(statement, inside, expected):
    check(torch, statement, inside, expected)
