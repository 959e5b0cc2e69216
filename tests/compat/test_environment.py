"""What libraries ask about their surroundings, and the private names that they import."""

import textwrap

import pytest

import pyautograd as torch
from tests.compat.test_compat import INSTALL


def test_true_answers_need_no_installation():
    for part in (torch.cuda, torch.accelerator, torch.distributed, torch.backends.mps):
        assert part.is_available() is False
    assert (torch.cuda.device_count(), torch.accelerator.current_accelerator()) == (0, None)
    assert not torch.jit.is_scripting() and isinstance(torch.ones(1).layout, torch.layout)
    assert not hasattr(torch, "bfloat16") and not hasattr(torch.jit, "script")
    with torch.autocast("cpu", enabled=False), pytest.raises(RuntimeError, match="mixed precision"):
        torch.autocast("cpu")


def test_is_compiling_says_what_is_so():
    def mark(x):
        return x + torch.compiler.is_compiling()

    zero = torch.zeros(())
    assert [f(zero).item() for f in (mark, torch.jit.trace(mark, zero))] == [0, 0]
    assert [torch.compile(mark)(zero).item() for _ in range(3)] == [1] * 3


def test_settings_are_remembered_and_checked():
    torch.use_deterministic_algorithms(True)
    torch.set_default_tensor_type("torch.DoubleTensor")
    try:
        assert torch.are_deterministic_algorithms_enabled() and torch.ones(1).dtype is torch.float64
    finally:
        torch.use_deterministic_algorithms(False)
        torch.set_default_tensor_type(torch.FloatTensor)
    with pytest.raises(TypeError, match="CPU tensor type"):
        torch.set_default_tensor_type("torch.cuda.FloatTensor")


def test_the_members_that_installation_adds(run_python):
    program = """
        import functorch, pickle, torch
        from torch.distributions.normal import Distribution
        from torch.nn.modules.container import ModuleDict
        from torch.nn.modules.conv import Conv1d

        assert (ModuleDict, Conv1d) == (torch.nn.ModuleDict, torch.nn.Conv1d)
        assert functorch.vmap is torch.vmap and Distribution is torch.distributions.Distribution
        x = torch.arange(4.0)
        assert (str(x.dtype), str(x.shape)) == ("torch.float32", "torch.Size([4])")
        shrunk = x.detach().resize_(1, 2).add_(1)
        assert (shrunk.tolist(), x.tolist()) == ([[1, 2]], [1, 2, 2, 3])
        assert shrunk.resize_as_(torch.eye(3))[0, :2].tolist() == [1, 2]
        assert shrunk.set_(x).zero_().shape == (4,) and not x.any()
        with pytest.raises(RuntimeError, match="set_ has no derivative"):
            x.set_(torch.ones(1, requires_grad=True))

        class Tagged(torch.Tensor):
            def __reduce_ex__(self, protocol):
                rebuild, arguments = super().__reduce_ex__(protocol)
                return rebuild, arguments

        tagged = Tagged([1.0])
        tagged.tag = "kept"
        assert pickle.loads(pickle.dumps(tagged)).tag == "kept"
        assert pickle.loads(pickle.dumps(torch.optim.NAdam)) is torch.optim.NAdam
        matrix = torch.eye(2).flip(0).to_sparse()
        assert torch.sparse.mm(matrix, torch.eye(2)).tolist() == [[0, 1], [1, 0]]
        assert x.storage() and not torch.empty(0).storage()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            x.exp()
        assert "exp" in profile.events()[0].name
    """
    run_python("-c", INSTALL + textwrap.dedent(program))


def test_the_names_that_installation_adds(run_python, tmp_path):
    program = """
        import importlib.metadata, sys, torch
        from torch._vmap_internals import _vmap
        from torch.autograd.functional import _as_tuple, _construct_standard_basis_for
        from torch.nn.utils.stateless import _reparametrize_module
        from torch.optim.lbfgs import _cubic_interpolate, _strong_wolfe

        assert "scipy" not in sys.modules and "pyautograd.numpy" not in sys.modules
        import torch.legacy
        assert torch.legacy is pyautograd.legacy
        assert importlib.metadata.version("torch") == torch.__version__
        assert torch.__version__ > "2.2" and torch.__version__ >= (2, 13)
        jit = torch.jit
        for decorate in (jit.script, jit.export, jit.script_if_tracing, jit.ignore(drop=False)):
            assert decorate(len) is len
        x, layer = torch.ones(2), torch.nn.Linear(2, 1)
        assert x.dtype != torch.bfloat16 and x.layout != torch.sparse_coo
        assert not isinstance(layer, torch.nn.RNNBase) and not torch._C._get_tracing_state()
        assert type(x).__module__ == "torch" and type(layer.bias).__module__.startswith("torch.")

        is_batched = torch._C._functorch.is_batchedtensor
        assert not is_batched(x) and _vmap(lambda v: v + is_batched(v))(x).tolist() == [2, 2]
        assert _as_tuple(x, "input", "f") == (False, (x,))
        assert _construct_standard_basis_for((x, x[0]), (2, 1))[1].tolist() == [[0], [0], [1]]
        assert _cubic_interpolate(0, 1, -2, 3, 4, 4) == pytest.approx(1)
        bowl = lambda x, t, d: ((x + t * d).square().sum(), 2 * (x + t * d))
        loss, _, step, count = _strong_wolfe(bowl, x, 5.0, -x, 2.0, 2 * x, -4.0)
        assert (loss, step, count) == pytest.approx((0, 1, 2))
        with _reparametrize_module(layer, {"weight": x[None], "bias": x[:1]}):
            assert layer(x).item() == 3
        torch._foreach_addcmul_(parts := [x.clone(), 2 * x], [x, x], [x, 3 * x], [1, 2])
        assert [part.tolist() for part in parts] == [[2, 2], [8, 8]]

        compiled = torch.compile(lambda v: layer(v) * torch.as_tensor(v).sum(), fullgraph=True)
        assert [compiled(x).item() for _ in range(3)] == pytest.approx([2 * layer(x).item()] * 3)
        torch.save([layer.bias, x], "saved")
    """
    run_python("-c", INSTALL + textwrap.dedent(program))
    bias, x = torch.load(tmp_path / "saved")
    assert (type(bias), type(x)) == (torch.nn.Parameter, torch.Tensor)
