"""The in-place methods that PyTorch also has as functions, as in `relu_(x)`."""

from pyautograd._C.dispatch.export import FUNCTIONS
from pyautograd._C.graph.tensor import Tensor
from pyautograd._ops import matmul, pointwise  # noqa: F401  (they add some of the methods)

_NAMES = """
    abs acos acosh addmv arccos arccosh arcsin arcsinh arctan arctanh as_strided asin asinh atan
    atanh ceil clamp clamp_max clamp_min clip conj_physical cos cosh deg2rad detach erf erfc exp
    exp2 expm1 fill fix floor frac gcd i0 lcm ldexp log log10 log1p log2 logit nan_to_num neg
    negative rad2deg reciprocal relu round rsqrt sigmoid sin sinc sinh sqrt square tan tanh trunc
    xlogy
""".split()

FUNCTIONS.update({f"{name}_": getattr(Tensor, f"{name}_") for name in _NAMES})
