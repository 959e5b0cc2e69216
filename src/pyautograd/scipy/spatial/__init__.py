"""`scipy.spatial`, of which `distance` is differentiable."""

from pyautograd.scipy._mirror import mirror as _mirror

__getattr__, __dir__ = _mirror(__name__)
