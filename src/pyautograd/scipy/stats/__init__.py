"""`scipy.stats`, differentiable in the argument and in every parameter."""

from pyautograd.scipy._mirror import mirror as _mirror
from pyautograd.scipy.stats import (
    _continuous,
    _descriptive,
    _discrete,
    _multivariate,
    _normal_kin,
    _univariate,
)

_FAMILIES = _continuous.FAMILIES | _normal_kin.FAMILIES | _discrete.FAMILIES
_NAMES = {
    **{name: _univariate.Distribution(name, family) for name, family in _FAMILIES.items()},
    **{name: _multivariate.Multivariate(name, kind) for name, kind in _multivariate.KINDS.items()},
    **_descriptive.FUNCTIONS,
}
globals().update(_NAMES)
__all__ = list(_NAMES)
__getattr__, __dir__ = _mirror(__name__)
