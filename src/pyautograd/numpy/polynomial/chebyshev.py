"""`numpy.polynomial.chebyshev`, differentiable."""

import numpy.polynomial.chebyshev as _real

from pyautograd.numpy._rehosting import rehost as _rehost

_rehost(_real, globals())
