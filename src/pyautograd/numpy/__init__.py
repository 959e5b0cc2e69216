"""NumPy, differentiable: `import pyautograd.numpy as np`."""

from typing import Any as _Any

import numpy as _numpy

from pyautograd._C.api.ndarray import connect as _connect
from pyautograd._C.api.ndarray import ndarray as ndarray
from pyautograd._public import publish as _publish
from pyautograd.numpy import (  # noqa: F401  (each adds functions or members)
    _array_api,
    _constructors,
    _error_modes,
    _exchange,
    _functional,
    _members,
    _memory,
    _rehosting,
    _scalars,
    _slow_paths,
)
from pyautograd.numpy._array_api import __array_namespace_info__ as __array_namespace_info__
from pyautograd.numpy._dispatch import counterpart as _counterpart
from pyautograd.numpy._exchange import _rebuild_array  # noqa: F401  (pickles name it)
from pyautograd.numpy._mirror import mirror as _mirror
from pyautograd.numpy._shortcuts import array as array
from pyautograd.numpy._shortcuts import asarray as asarray
from pyautograd.numpy._shortcuts import zeros as zeros

__array_api_version__ = _array_api.VERSIONS[-1]
__array_namespace_info__.__module__ = __name__
special = _array_api.Special()


def _convert(real: _Any) -> _Any:
    if real is _numpy.poly1d:
        return _rehosting.rehosted(_numpy.poly, "poly1d")
    for name in ("r_", "c_", "mgrid", "ogrid", "ndenumerate"):
        if real is getattr(_numpy, name):
            return _rehosting.rehosted(_numpy.ix_, name)
    return _counterpart(real)


_connect(_slow_paths)
_publish(__name__)
__getattr__, __dir__, __all__ = _mirror(__name__, _numpy, _convert)
