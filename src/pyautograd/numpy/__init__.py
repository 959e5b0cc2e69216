"""NumPy, differentiable: `import pyautograd.numpy as np`."""

from typing import Any as _Any

import numpy as _numpy

from pyautograd._C.api.ndarray import connect as _connect
from pyautograd._C.api.ndarray import ndarray as ndarray
from pyautograd._public import publish as _publish

# The first three enter their functions, which the others then make methods of.
from pyautograd.numpy import _constructors, _functional, _layout  # noqa: F401  # isort: skip
from pyautograd.numpy import _exchange, _members, _methods, _rehosting, _scalars, _slow_paths  # noqa: F401
from pyautograd.numpy._constructors import zeros as zeros
from pyautograd.numpy._creation import array as array
from pyautograd.numpy._creation import asarray as asarray
from pyautograd.numpy._dispatch import counterpart as _counterpart
from pyautograd.numpy._exchange import _rebuild_array  # noqa: F401  (pickles name it)
from pyautograd.numpy._mirror import mirror as _mirror


def _convert(real: _Any) -> _Any:
    if real is _numpy.poly1d:
        return _rehosting.rehosted(_numpy.poly, "poly1d")
    for name in ("r_", "c_", "mgrid", "ogrid"):
        if real is getattr(_numpy, name):
            return _rehosting.rehosted(_numpy.ix_, name)
    return _counterpart(real)


_connect(_slow_paths)
_publish(__name__)
__getattr__, __dir__, __all__ = _mirror(__name__, _numpy, _convert)
