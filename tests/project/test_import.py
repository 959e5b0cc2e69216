"""What `import pyautograd` loads, and that what it leaves for later is there when asked for."""

import pytest

# Each takes a few tenths of a millisecond or more. Prefer a lazy name to a longer list.
PYTHON_MODULES = """
    _callbacks _composed_methods _deferred _draws _lazy _locks _moved _on_import _public
    _scipy_array_api _scipy_sparse _tensor_types _threadpoolctl autograd autograd.engine
    autograd.function autograd.grad_mode autograd.variable random
""".split()
NOT_IN_THE_CORE = "program api.ndarray engine.compiled_driver ops.fft ops.linalg ops.nn ops.optim"
SLOW_LIBRARIES = """
    dataclasses heapq numpy.random numpy.typing random scipy threading traceback zlib
""".split()

PROGRAMS = {
    "function": "assert pa.outer(x, x).shape == (2, 2)",
    "method": "assert x.outer(x).shape == (2, 2) and pa.Tensor.outer is pa.outer",
    "in-place method": "assert x.deg2rad_() is x",
    "unbound method": "assert pa.Tensor.outer(x, x).shape == (2, 2)",
    "from": "from pyautograd import einsum, finfo; assert finfo.__module__ == 'pyautograd'",
    "star": "from pyautograd import *; einsum, iinfo, relu_, no_grad, float32",
    "private": "pa._standard_gamma",
    "dir": "assert {'einsum', 'linalg', 'zeros'} <= set(dir(pa))",
    "missing": "assert not hasattr(pa, 'no_such_name') and not hasattr(x, 'no_such_name')",
    "replaced": "pa.kron = pa.Tensor.kron = 5; pa.outer; assert pa.kron == x.kron == 5",
    "restored": """
old = vars(pa.Tensor)['kron']; pa.Tensor.kron = 5; pa.outer; pa.Tensor.kron = old
assert x.kron(x).shape == (4,)""",
    "compiled": """
f = pa.compile(lambda x: pa.outer(x, x).diff(), fullgraph=True)
assert [f(x).shape for _ in range(3)] == [(2, 1)] * 3""",
    "gradcheck": "assert callable(pa.autograd.gradcheck) and pa.gradcheck is pa.autograd.gradcheck",
    "gradcheck's module": """
from pyautograd.autograd.gradcheck import gradcheck
assert pa.autograd.gradcheck is gradcheck and type(pa.autograd) is type(pa)""",
    "autograd's star": "from pyautograd.autograd import *; assert callable(gradcheck)",
}


def test_the_import_loads_only_the_core(run_python):
    program = "import sys, numpy; a = {*sys.modules}; import pyautograd; print(*{*sys.modules} - a)"
    loaded = run_python("-c", program).split()
    ours = {name.removeprefix("pyautograd.") for name in loaded if name.startswith("pyautograd.")}
    core = {name for name in ours if name.partition(".")[0] == "_C"}
    assert "_C.graph.tensor" in core
    assert not ours - core - {*PYTHON_MODULES}
    assert not core & {f"_C.{name}" for name in NOT_IN_THE_CORE.split()}
    assert not {*loaded} & {*SLOW_LIBRARIES}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_first_use_loads_what_it_needs(program, run_python):
    run_python("-c", f"import pyautograd as pa; x = pa.ones(2)\n{program}")


def test_every_composed_method_has_a_placeholder(run_python):
    program = """
import pyautograd as pa
before = {*vars(pa.Tensor)}
pa.outer
print(*before ^ {*vars(pa.Tensor)})"""
    assert run_python("-c", program).split() == [], "Run `make stubs`."
