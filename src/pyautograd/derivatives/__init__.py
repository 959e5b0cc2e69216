"""Derivatives of NumPy programs: plain values in and out, to any order."""

from pyautograd._public import publish as _publish
from pyautograd.derivatives._operators import grad, hessian, jacobian, value_and_grad
from pyautograd.derivatives._products import hvp, jvp, vjp
from pyautograd.derivatives._sparse import sparse_hessian, sparse_jacobian
from pyautograd.derivatives._values import stop_gradient

__all__ = [
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "sparse_hessian",
    "sparse_jacobian",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]

_publish(__name__)
