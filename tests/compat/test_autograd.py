"""pyautograd standing in for HIPS autograd, with the real package as the oracle."""

import json
import sys
import textwrap
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

PROGRAMS = Path(__file__).with_name("hips_programs.py")
INSTALL = "import pyautograd.compat, pytest; pyautograd.compat.install_as_autograd()\n"
# A fit stops where its optimiser's tolerance is met, which rounding can move.
TOLERANCES = {"lifelines": 1e-4, "pymanopt": 1e-7}


@pytest.mark.parametrize(
    "group",
    ["operators", "complex_convention", "primitives", "misc", "scipy", "lifelines", "pymanopt"],
)
def test_programs_give_the_numbers_of_the_real_package(group, run_python):
    if group == "lifelines" and sys.version_info >= (3, 15):
        pytest.skip("lifelines needs a pandas that has no wheel for this Python")
    real, ours = (json.loads(run_python(PROGRAMS, group, *how)) for how in ([], ["ours"]))
    tolerance = TOLERANCES.get(group, 1e-9)
    assert real
    for position, (found, expected) in enumerate(zip(ours, real, strict=True)):
        assert_allclose(found, expected, tolerance, tolerance / 100, err_msg=f"value {position}")


def test_imports_and_refusals(run_python):
    program = """
        import pickle, sys
        import numpy, autograd, autograd.numpy as np, autograd.numpy.random as npr
        from autograd import grad, make_jvp, multigrad_dict
        from autograd.extend import defvjp, primitive
        from autograd.numpy.linalg import norm
        from autograd.numpy import *
        from autograd.test_util import check_grads

        pyautograd.compat.install_as_autograd()
        assert sys.modules["autograd"] is autograd and np.ndarray is numpy.ndarray
        assert type(npr.randn(2)) is type(np.zeros(2)) is type(np.add.outer([1], [2])) is np.ndarray
        assert pickle.loads(pickle.dumps(norm)) is np.linalg.norm
        assert multigrad_dict(lambda a, b=3.0: a * b)(2.0) == {"a": 3, "b": 2}

        with pytest.raises(AttributeError, match="pyautograd lacks autograd.extend.VJPNode"):
            autograd.extend.VJPNode
        with pytest.raises(ImportError, match="pyautograd lacks autograd.numpy.numpy_jvps"):
            import autograd.numpy.numpy_jvps

        square = primitive(lambda x, scale=1.0: scale * x * x)
        with pytest.raises(NotImplementedError, match="VJP"):
            grad(square)(1.0)
        defvjp(square, lambda ans, x: lambda g: g * x)
        with pytest.raises(NotImplementedError, match="JVP"):
            make_jvp(square)(1.0)(1.0)
        with pytest.raises(AssertionError, match="VJP"):
            check_grads(square, modes=["rev"])(1.0)
        with pytest.raises(TypeError, match="by position"):
            grad(lambda x: square(2.0, scale=x))(1.0)
        with pytest.raises(TypeError, match="not among its arguments"):
            grad(lambda x: primitive(lambda y: x * y)(x))(1.0)
        with pytest.raises(TypeError, match="one number"):
            grad(np.sin)(np.ones(2))
        print(autograd.__version__)
    """
    assert run_python("-c", INSTALL + textwrap.dedent(program)) == "1.9.1\n"


def test_it_is_too_late_once_the_real_package_is_imported(run_python):
    program = "import autograd, pyautograd.compat, pytest\n"
    program += "pytest.raises(RuntimeError, pyautograd.compat.install_as_autograd).match('already')"
    run_python("-c", program)
