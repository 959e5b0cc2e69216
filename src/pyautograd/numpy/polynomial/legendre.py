"""`numpy.polynomial.legendre`, differentiable."""

import numpy.polynomial.legendre as _real

from pyautograd.numpy._rehosting import rehost as _rehost

_rehost(_real, globals())
