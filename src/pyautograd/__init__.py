"""PyTorch's autograd, without PyTorch: `import pyautograd as torch`."""

from math import e, inf, nan, pi

from pyautograd import _callbacks, _moved, _scipy_array_api, _scipy_sparse, _threadpoolctl
from pyautograd._C import api as _api
from pyautograd._C.dispatch.export import FUNCTIONS as _FUNCTIONS
from pyautograd._C.dispatch.meta import get_default_device, set_default_device
from pyautograd._C.dispatch.operands import result_type
from pyautograd._C.graph.state import is_grad_enabled, is_inference_mode_enabled
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.kernels.iterate import get_num_threads, set_num_threads
from pyautograd._C.memory.dtypes import BY_NAME as _DTYPES
from pyautograd._C.memory.dtypes import (
    can_cast,
    dtype,
    get_default_dtype,
    promote_types,
    set_default_dtype,
)
from pyautograd._C.memory.layout import Size
from pyautograd._C.memory.placement import (
    contiguous_format,
    device,
    layout,
    memory_format,
    preserve_format,
    strided,
)
from pyautograd._deferred import defer_operators as _defer_operators
from pyautograd._lazy import lazy_names as _lazy_names
from pyautograd._public import publish as _publish
from pyautograd._tensor_types import TENSOR_TYPES as _TENSOR_TYPES

__version__ = "0.1.0"
newaxis = None
_ALIASES = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "cfloat": "complex64",
    "cdouble": "complex128",
}

_api.load()
_threadpoolctl.register_on_import()
_scipy_array_api.follow_flag()
_scipy_sparse.extend_on_import()
globals().update(_DTYPES, **{alias: _DTYPES[name] for alias, name in _ALIASES.items()})
globals().update(_TENSOR_TYPES, **_FUNCTIONS)

# These are written in terms of the names above.
from pyautograd import autograd  # noqa: E402
from pyautograd.autograd import Function, backward, grad  # noqa: E402
from pyautograd.autograd.grad_mode import (  # noqa: E402
    enable_grad,
    inference_mode,
    is_inference,
    no_grad,
    set_grad_enabled,
)
from pyautograd.random import (  # noqa: E402
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)

_publish(__name__)

_SUBMODULES = """
    compat compiled_autograd dask derivatives distributions fft func jit legacy linalg nn numpy onnx
    optim optimize quasirandom random return_types scipy serialization special testing utils viz
""".split()
_ENVIRONMENT = """
    accelerator amp autocast backends compiler cpu cuda distributed is_autocast_enabled mps xpu
""".split()
_SETTINGS = """
    are_deterministic_algorithms_enabled get_float32_matmul_precision get_num_interop_threads
    set_default_tensor_type set_float32_matmul_precision set_flush_denormal set_num_interop_threads
    use_deterministic_algorithms
""".split()
_MEMBERS = {
    "compile": "._compile",
    "from_dlpack": "._exchange",
    "get_include": "._include",
    "gradcheck": ".autograd",
    "is_anomaly_check_nan_enabled": ".autograd.anomaly_mode",
    "is_anomaly_enabled": ".autograd.anomaly_mode",
    "load": ".serialization",
    "save": ".serialization",
    "set_anomaly_enabled": ".autograd.anomaly_mode",
    "set_printoptions": "._printing",
    "vmap": ".func",
    **dict.fromkeys(_ENVIRONMENT, ".compat._environment"),
    **dict.fromkeys(_SETTINGS, ".compat._settings"),
}
__getattr__, __dir__ = _defer_operators(*_lazy_names(__name__, _SUBMODULES, _MEMBERS))
