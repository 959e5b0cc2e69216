"""`scipy.sparse`, with values that may be differentiated on a fixed pattern."""

from pyautograd._public import publish as _publish
from pyautograd.scipy._mirror import mirror as _mirror
from pyautograd.scipy.sparse._construct import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS)
__all__ = list(_FUNCTIONS)
_publish(__name__)
__getattr__, __dir__ = _mirror(__name__)
