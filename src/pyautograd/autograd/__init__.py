"""Automatic differentiation: custom Functions, backward passes and the tools around them."""

from typing import TYPE_CHECKING

from pyautograd._lazy import lazy_names as _lazy_names
from pyautograd.autograd.engine import backward, grad
from pyautograd.autograd.function import Function
from pyautograd.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    is_multithreading_enabled,
    no_grad,
    set_grad_enabled,
    set_multithreading_enabled,
)
from pyautograd.autograd.variable import Variable

if TYPE_CHECKING:
    from pyautograd.autograd.gradcheck import GradcheckError, gradcheck, gradgradcheck
del TYPE_CHECKING

_SUBMODULES = ("anomaly_mode", "forward_ad", "functional", "graph", "profiler", "profiler_util")
_MEMBERS = {
    "GradcheckError": ".gradcheck",
    "SavedTensor": "._introspection",
    "_get_sequence_nr": "._introspection",
    "_is_checkpoint_valid": "._introspection",
    "_profiler_enabled": ".profiler",
    "detect_anomaly": ".anomaly_mode",
    "gradcheck": ".gradcheck",
    "gradgradcheck": ".gradcheck",
    "kineto_available": ".profiler",
    "set_detect_anomaly": ".anomaly_mode",
}
__getattr__, __dir__ = _lazy_names(__name__, _SUBMODULES, _MEMBERS)
__all__ = [name for name in __dir__() if name[0] != "_"]  # so that `import *` loads them too
