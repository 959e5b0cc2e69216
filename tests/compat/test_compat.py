"""pyautograd standing in for PyTorch. Each test has its own process, since that is for good."""

import json
import textwrap

import numpy as np
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

INSTALL = "import pyautograd, pytest; pyautograd.compat.install_as_torch()\n"


def test_imports_give_our_own_objects(run_python):
    program = """
        import importlib.util, pickle
        import torch, torch.nn.functional as F, torch.utils.checkpoint
        from torch import *
        from torch.autograd import Function, gradcheck
        from torch.autograd.function import once_differentiable
        from torch.optim.optimizer import Optimizer

        pyautograd.compat.install_as_torch()
        assert torch.Tensor is Tensor is pyautograd.Tensor and Function is pyautograd.Function
        assert F is pyautograd.nn.functional and Optimizer is pyautograd.optim.Optimizer
        assert torch.utils.checkpoint is pyautograd.utils.checkpoint
        assert gradcheck is pyautograd.gradcheck
        assert importlib.util.find_spec("torch") and importlib.import_module("torch") is torch
        assert pyautograd.__version__ != torch.__version__
        print(torch.__version__, pickle.loads(pickle.dumps(torch.ones(1))))
    """
    assert run_python("-c", INSTALL + textwrap.dedent(program)) == "2.13.0 tensor([1.])\n"


def test_a_missing_name_says_that_pyautograd_lacks_it(run_python):
    program = """
        import torch
        for error, statement in [
            (AttributeError, "torch.sparse_csr_tensor"),
            (AttributeError, "torch.nn.LSTM"),
            (AttributeError, "torch.nn.functional.ctc_loss"),
            (AttributeError, "torch.linalg.ldl"),
            (ImportError, "import torch.package"),
            (ImportError, "import torch.nn.quantized"),
            (ImportError, "from torch import hub"),
            (ImportError, "from torch.optim import Adafactor"),
            (ImportError, "from torch.optim.adam import _fused_adam"),
            (ImportError, "from torch.backends.cudnn import rnn"),
            (NotImplementedError, "torch.nn.RNNBase('LSTM', 1, 1)"),
            (NotImplementedError, "type('Own', (torch.nn.parallel.DataParallel,), {})(None)"),
            (NotImplementedError, "from torch.distributed.rpc import RRef; RRef[int](1)"),
            (NotImplementedError, "torch.sparse.softmax(torch.eye(2), 0)"),
        ]:
            with pytest.raises(error) as caught:
                exec(statement)
            print(str(caught.value).partition(". ")[0])
        assert not hasattr(torch, "hub")
        with pytest.raises(TypeError, match="bfloat16 .which pyautograd lacks"):
            torch.ones(1, dtype=torch.bfloat16)
        with pytest.raises((RuntimeError, TypeError), match="bfloat16 .which pyautograd lacks"):
            torch.ones(1).to(torch.bfloat16)
    """
    names = ["sparse_csr_tensor", "nn.LSTM", "nn.functional.ctc_loss", "linalg.ldl"]
    names += ["package", "nn.quantized", "hub", "optim.Adafactor", "optim.adam._fused_adam"]
    names += ["backends.cudnn.rnn", "nn.RNNBase", "nn.DataParallel", "distributed.rpc.RRef"]
    names += ["sparse.softmax"]
    printed = run_python("-c", INSTALL + textwrap.dedent(program))
    assert printed.splitlines() == [f"pyautograd lacks torch.{name}" for name in names]


def test_it_is_never_implicit_and_refuses_to_replace_a_loaded_torch(run_python):
    program = """
        import sys, types, pytest, pyautograd.compat
        assert "torch" not in sys.modules
        sys.modules["torch"] = loaded = types.ModuleType("torch")
        with pytest.raises(RuntimeError, match="already imported"):
            pyautograd.compat.install_as_torch()
        print(sys.modules["torch"] is loaded, "torch.nn" in sys.modules)
    """
    assert run_python("-c", textwrap.dedent(program)) == "True False\n"


def test_torchdiffeq_runs_unmodified(run_python):
    def path(x):
        def field(t, y):
            return y**3 @ x[2:6].reshape(2, 2)

        solution = solve_ivp(field, (0, 1.1), x[:2], "DOP853", [0, *x[6:]], rtol=1e-12, atol=1e-12)
        return solution.y.T.ravel()

    x = np.array([1.0, 0.5, -0.1, 2.0, -2.0, -0.1, 0.4, 1.0])
    slopes = [(path(x + h) ** 2 - path(x - h) ** 2).sum() / 2e-5 for h in 1e-5 * np.eye(len(x))]
    printed = json.loads(run_python("-m", "tests.compat.ode_adjoint", "pyautograd"))
    assert printed["library"] == "pyautograd"
    for solver, found in printed["results"].items():
        assert_allclose(found, [*path(x), *slopes], atol=1e-4, err_msg=solver)
