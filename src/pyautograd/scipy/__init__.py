"""SciPy, differentiable: `from pyautograd.scipy import special, stats`.

A name that is not differentiated is SciPy's own, for plain values.
"""

from pyautograd.scipy._mirror import mirror as _mirror

__getattr__, __dir__ = _mirror(__name__)
