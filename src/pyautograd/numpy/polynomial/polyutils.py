"""`numpy.polynomial.polyutils`, differentiable."""

import numpy.polynomial.polyutils as _real

from pyautograd.numpy._rehosting import rehost as _rehost

_rehost(_real, globals())
