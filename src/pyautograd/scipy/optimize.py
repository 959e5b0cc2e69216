"""`scipy.optimize`, differentiable."""

from __future__ import annotations

from pyautograd.scipy._mirror import mirror as _mirror
from pyautograd.scipy._optimize import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS)
__all__ = [*_FUNCTIONS]
__getattr__, __dir__ = _mirror(__name__)
