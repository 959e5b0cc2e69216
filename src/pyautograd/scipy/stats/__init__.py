"""`scipy.stats`, differentiable in the argument and in every parameter."""

from pyautograd.scipy._mirror import mirror as _mirror
from pyautograd.scipy.stats import _continuous, _univariate

_NAMES = {
    name: _univariate.Distribution(name, family) for name, family in _continuous.FAMILIES.items()
}
globals().update(_NAMES)
__all__ = list(_NAMES)
__getattr__, __dir__ = _mirror(__name__)
