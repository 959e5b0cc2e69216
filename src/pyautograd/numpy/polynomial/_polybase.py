"""`numpy.polynomial._polybase`, differentiable."""

import numpy.polynomial._polybase as _real

from pyautograd.numpy._rehosting import rehost as _rehost

_rehost(_real, globals())
