"""`numpy.polynomial.hermite`, differentiable."""

import numpy.polynomial.hermite as _real

from pyautograd.numpy._rehosting import rehost as _rehost

_rehost(_real, globals())
