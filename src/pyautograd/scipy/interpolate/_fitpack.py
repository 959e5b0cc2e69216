"""FITPACK's procedural interface, in which a spline is the tuple `(t, c, k)`."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.masking import violated
from pyautograd.scipy._frame import NotCovered, as_double, differentiable, require_default
from pyautograd.scipy._linalg.common import leave_constants_to_scipy
from pyautograd.scipy.interpolate._bsplines import BSpline, make_interp_spline

_function = differentiable("scipy.interpolate")


@_function
def splrep(
    x: Any,
    y: Any,
    w: Any = None,
    xb: Any = None,
    xe: Any = None,
    k: int = 3,
    task: int = 0,
    s: Any = None,
    t: Any = None,
    full_output: Any = 0,
    per: Any = 0,
    quiet: Any = 1,
) -> tuple[Tensor, Tensor, int]:
    """The spline through the points. One that smooths them has no derivative."""
    require_default(w=(w, None), xb=(xb, None), xe=(xe, None), task=(task, 0), t=(t, None))
    require_default(s=(s or 0, 0), full_output=(full_output, 0), per=(per, 0))
    x, y = as_double(x), as_double(y)
    leave_constants_to_scipy(x, y)
    if not 1 <= k <= 5 or y.ndim != 1 or len(y) <= k:
        raise NotCovered(f"k={k} for values of shape {tuple(y.shape)}")
    spline = make_interp_spline(x, y, k)
    return spline.t, pa.cat([spline.c, y.new_zeros(k + 1)]), k


@_function
def splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    """A spline's values. Outside its ends, `ext` of 0 to 3 extends, zeroes, raises or clamps."""
    t, c, k = tck.tck if hasattr(tck, "tck") else tck
    x, t, c = as_double(x), as_double(t), as_double(c)
    if c.ndim != 1 or ext not in range(4) or not 0 <= der <= k or der and ext == 3:
        raise NotCovered(f"der={der} and ext={ext} for coefficients of shape {tuple(c.shape)}")
    spline, first, last = BSpline(t, c, k), t[k], t[-k - 1]
    if not ext:
        return spline(x, der)
    below, above = x < first, x > last
    if ext == 2 and violated(~(below | above)):
        raise ValueError("Found x value not in the domain")
    values = spline(pa.where(below, first, pa.where(above, last, x)), der)
    return values if ext == 3 else pa.where(below | above, 0 if ext == 1 else pa.nan, values)
