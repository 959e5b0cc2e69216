from collections.abc import Callable
from typing import Any, final

import numpy as np

from pyautograd._C.graph.tensor import Handle, Tensor

UFUNCS: dict[np.ufunc, Ufunc]

@final
class Ufunc:
    def __new__(cls, ufunc: np.ufunc, operators: dict[str, Any]) -> Ufunc: ...
    @property
    def ufunc(self) -> np.ufunc: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __getattr__(self, name: str, /) -> Any: ...

@final
class Shortcut:
    def __new__(
        cls,
        general: Callable[..., Any],
        operator: Callable[..., Any],
        form: str,
        required: int,
        gives_scalars: bool,
    ) -> Shortcut: ...
    def __get__(self, instance: Any, owner: type | None = None, /) -> Any: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

@final
class ndarray(Handle):
    def __new__(cls, *args: Any, **kwargs: Any) -> ndarray: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @shape.setter
    def shape(self, sizes: Any) -> None: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def T(self) -> ndarray: ...
    def sum(self, axis: Any = None, *args: Any, keepdims: Any = False, **kwargs: Any) -> Any: ...
    def mean(self, axis: Any = None, *args: Any, keepdims: Any = False, **kwargs: Any) -> Any: ...
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any: ...
    def __len__(self) -> int: ...
    def __getitem__(self, key: Any, /) -> ndarray: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __delitem__(self, key: Any, /) -> None: ...
    def __neg__(self) -> ndarray: ...
    def __add__(self, other: Any, /) -> Any: ...
    def __radd__(self, other: Any, /) -> Any: ...
    def __sub__(self, other: Any, /) -> Any: ...
    def __rsub__(self, other: Any, /) -> Any: ...
    def __mul__(self, other: Any, /) -> Any: ...
    def __rmul__(self, other: Any, /) -> Any: ...
    def __truediv__(self, other: Any, /) -> Any: ...
    def __rtruediv__(self, other: Any, /) -> Any: ...
    def __matmul__(self, other: Any, /) -> Any: ...
    def __rmatmul__(self, other: Any, /) -> Any: ...
    def __iadd__(self, other: Any, /) -> Any: ...
    def __isub__(self, other: Any, /) -> Any: ...
    def __imul__(self, other: Any, /) -> Any: ...
    def __itruediv__(self, other: Any, /) -> Any: ...
    def __lt__(self, other: Any, /) -> Any: ...
    def __le__(self, other: Any, /) -> Any: ...
    def __gt__(self, other: Any, /) -> Any: ...
    def __ge__(self, other: Any, /) -> Any: ...
    def __eq__(self, other: Any, /) -> Any: ...
    def __ne__(self, other: Any, /) -> Any: ...
    def __pow__(self, other: Any, mod: None = None, /) -> Any: ...
    def __rpow__(self, other: Any, mod: None = None, /) -> Any: ...

    # `pyautograd.numpy` attaches these.
    __abs__: Callable[..., Any]
    __and__: Callable[..., Any]
    __array__: Callable[..., Any]
    __array_function__: Callable[..., Any]
    __array_namespace__: Callable[..., Any]
    __bool__: Callable[..., Any]
    __ceil__: Callable[..., Any]
    __class_getitem__: Callable[..., Any]
    __complex__: Callable[..., Any]
    __contains__: Callable[..., Any]
    __copy__: Callable[..., Any]
    __deepcopy__: Callable[..., Any]
    __divmod__: Callable[..., Any]
    __dlpack__: Callable[..., Any]
    __dlpack_device__: Callable[..., Any]
    __float__: Callable[..., Any]
    __floor__: Callable[..., Any]
    __floordiv__: Callable[..., Any]
    __iand__: Callable[..., Any]
    __ifloordiv__: Callable[..., Any]
    __ilshift__: Callable[..., Any]
    __imatmul__: Callable[..., Any]
    __imod__: Callable[..., Any]
    __index__: Callable[..., Any]
    __int__: Callable[..., Any]
    __invert__: Callable[..., Any]
    __ior__: Callable[..., Any]
    __ipow__: Callable[..., Any]
    __irshift__: Callable[..., Any]
    __iter__: Callable[..., Any]
    __ixor__: Callable[..., Any]
    __lshift__: Callable[..., Any]
    __mod__: Callable[..., Any]
    __or__: Callable[..., Any]
    __pos__: Callable[..., Any]
    __rand__: Callable[..., Any]
    __rdivmod__: Callable[..., Any]
    __rfloordiv__: Callable[..., Any]
    __rlshift__: Callable[..., Any]
    __rmod__: Callable[..., Any]
    __ror__: Callable[..., Any]
    __round__: Callable[..., Any]
    __rrshift__: Callable[..., Any]
    __rshift__: Callable[..., Any]
    __rxor__: Callable[..., Any]
    __trunc__: Callable[..., Any]
    __xor__: Callable[..., Any]
    all: Callable[..., Any]
    any: Callable[..., Any]
    argmax: Callable[..., Any]
    argmin: Callable[..., Any]
    argpartition: Callable[..., Any]
    argsort: Callable[..., Any]
    as_integer_ratio: Callable[..., Any]
    astype: Callable[..., Any]
    byteswap: Callable[..., Any]
    choose: Callable[..., Any]
    clip: Callable[..., Any]
    compress: Callable[..., Any]
    conj: Callable[..., Any]
    conjugate: Callable[..., Any]
    copy: Callable[..., Any]
    cumprod: Callable[..., Any]
    cumsum: Callable[..., Any]
    diagonal: Callable[..., Any]
    dot: Callable[..., Any]
    dump: Callable[..., Any]
    dumps: Callable[..., Any]
    fill: Callable[..., Any]
    flat: Any
    flatten: Callable[..., Any]
    getfield: Callable[..., Any]
    imag: Any
    is_integer: Callable[..., Any]
    item: Callable[..., Any]
    max: Callable[..., Any]
    min: Callable[..., Any]
    nonzero: Callable[..., Any]
    partition: Callable[..., Any]
    prod: Callable[..., Any]
    put: Callable[..., Any]
    ravel: Callable[..., Any]
    real: Any
    repeat: Callable[..., Any]
    reshape: Callable[..., Any]
    resize: Callable[..., Any]
    round: Callable[..., Any]
    searchsorted: Callable[..., Any]
    setfield: Callable[..., Any]
    setflags: Callable[..., Any]
    sort: Callable[..., Any]
    squeeze: Callable[..., Any]
    std: Callable[..., Any]
    swapaxes: Callable[..., Any]
    take: Callable[..., Any]
    to_device: Callable[..., Any]
    tobytes: Callable[..., Any]
    tofile: Callable[..., Any]
    tolist: Callable[..., Any]
    trace: Callable[..., Any]
    transpose: Callable[..., Any]
    var: Callable[..., Any]
    view: Callable[..., Any]
    __pandas_priority__: Any
    base: Any
    ctypes: Any
    data: Any
    device: Any
    flags: Any
    itemsize: Any
    mT: Any
    nbytes: Any

def array_of(tensor: Tensor, scalar: bool = False) -> ndarray: ...
def tensor_of(array: ndarray) -> Tensor: ...
def rebind(array: ndarray, other: ndarray) -> None: ...
def is_writeable(array: ndarray) -> bool: ...
def forbid_writes(array: ndarray) -> None: ...
def is_scalar(value: object) -> bool: ...
def has_derivative(value: object) -> bool: ...
def is_followed(array: ndarray) -> bool: ...
def values_of(array: ndarray, how: str | None = "numpy") -> np.ndarray: ...
def assign(target: ndarray, source: ndarray) -> ndarray: ...
def call_with_tensors(
    routine: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any] | None = None
) -> Any: ...
def apply_to_arrays(cls: type, args: tuple[Any, ...], keywords: tuple[str, ...] | None) -> Any: ...
def connect(slow_paths: object) -> None: ...
def operate(ufunc: Ufunc, left: Any, right: Any) -> Any: ...
def operate_in_place(ufunc: Ufunc, target: ndarray, other: Any) -> Any: ...
