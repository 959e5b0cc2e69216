"""`numpy.polynomial.laguerre`, differentiable."""

import numpy.polynomial.laguerre as _real

from pyautograd.numpy._rehosting import rehost as _rehost

_rehost(_real, globals())
