"""Transforms that take a function and return another: derivatives and batching, in any nesting."""

from pyautograd._public import publish
from pyautograd._transforms.vmap import vmap
from pyautograd.func._forward import jvp
from pyautograd.func._jacobians import hessian, jacfwd, jacrev
from pyautograd.func._linearize import linearize
from pyautograd.func._modules import functional_call, stack_module_state
from pyautograd.func._reverse import grad, grad_and_value, vjp
from pyautograd.func._scan import scan

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "linearize",
    "scan",
    "stack_module_state",
    "vjp",
    "vmap",
]
publish(__name__)
