from contextlib import nullcontext

import pytest

import pyautograd as pa
from pyautograd import compiled_autograd
from pyautograd.autograd import forward_ad

ALSO_COMPILED = ("test_engine", "test_function_", "test_hooks", "test_nodes", "test_saved_tensors")


def pytest_generate_tests(metafunc):
    if metafunc.definition.path.name.startswith(ALSO_COMPILED):
        metafunc.parametrize("backward_passes", ["eager", "compiled"], indirect=True)


@pytest.fixture(autouse=True)
def backward_passes(request):
    is_compiled = getattr(request, "param", None) == "compiled"
    with compiled_autograd.enable() if is_compiled else nullcontext():
        yield


@pytest.fixture(autouse=True)
def modes_are_left_as_found():
    yield
    assert pa.is_grad_enabled()
    assert not pa.is_inference_mode_enabled()
    assert pa.get_default_dtype() is pa.float32
    with forward_ad.dual_level():  # Refused if the test left a level open.
        pass
