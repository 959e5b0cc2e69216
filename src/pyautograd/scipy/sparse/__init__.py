"""`scipy.sparse`, with values that may be differentiated on a fixed pattern."""

from pyautograd.scipy._mirror import mirror as _mirror
from pyautograd.scipy.sparse._construct import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS)
__all__ = list(_FUNCTIONS)
__getattr__, __dir__ = _mirror(__name__)
