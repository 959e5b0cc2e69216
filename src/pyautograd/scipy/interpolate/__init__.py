"""`scipy.interpolate`, differentiable in the points, the values and the knots."""

from pyautograd.scipy._mirror import mirror as _mirror
from pyautograd.scipy.interpolate._bsplines import BSpline, make_interp_spline
from pyautograd.scipy.interpolate._cubic import CubicHermiteSpline, CubicSpline, PchipInterpolator
from pyautograd.scipy.interpolate._fitpack import splev, splrep
from pyautograd.scipy.interpolate._piecewise import PPoly
from pyautograd.scipy.interpolate._tables import RegularGridInterpolator, interp1d, interpn

__all__ = [
    "BSpline",
    "CubicHermiteSpline",
    "CubicSpline",
    "PPoly",
    "PchipInterpolator",
    "RegularGridInterpolator",
    "interp1d",
    "interpn",
    "make_interp_spline",
    "splev",
    "splrep",
]
for _name in __all__:
    globals()[_name].__module__ = __name__
__getattr__, __dir__ = _mirror(__name__)
