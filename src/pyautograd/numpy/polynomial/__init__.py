"""`numpy.polynomial`, differentiable."""

import numpy.polynomial as _real

from pyautograd.numpy._rehosting import rehost as _rehost

_rehost(_real, globals())
