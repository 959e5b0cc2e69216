"""`numpy.polynomial.hermite_e`, differentiable."""

import numpy.polynomial.hermite_e as _real

from pyautograd.numpy._rehosting import rehost as _rehost

_rehost(_real, globals())
