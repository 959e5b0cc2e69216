"""`numpy.typing`."""

import numpy.typing as _real

from pyautograd.numpy._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, _real)
