"""Runs code that imports PyTorch or HIPS autograd on pyautograd, without editing it."""

from pyautograd._public import publish as _publish
from pyautograd.compat._autograd import install_as_autograd
from pyautograd.compat._torch import install_as_torch

__all__ = ["install_as_autograd", "install_as_torch"]

_publish(__name__)
