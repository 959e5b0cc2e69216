"""`numpy.polynomial.polynomial`, differentiable."""

import numpy.polynomial.polynomial as _real

from pyautograd.numpy._rehosting import rehost as _rehost

_rehost(_real, globals())
