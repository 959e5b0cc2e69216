import pytest

import pyautograd as pa
from pyautograd.autograd import forward_ad


@pytest.fixture(autouse=True)
def modes_are_left_as_found():
    yield
    assert pa.is_grad_enabled()
    assert not pa.is_inference_mode_enabled()
    assert pa.get_default_dtype() is pa.float32
    with forward_ad.dual_level():  # Refused if the test left a level open.
        pass
