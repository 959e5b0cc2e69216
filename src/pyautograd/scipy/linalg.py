"""`scipy.linalg`, differentiable."""

from __future__ import annotations

from pyautograd.scipy._linalg import FUNCTIONS as _FUNCTIONS
from pyautograd.scipy._mirror import mirror as _mirror

globals().update(_FUNCTIONS)
__all__ = [*_FUNCTIONS]
__getattr__, __dir__ = _mirror(__name__)
