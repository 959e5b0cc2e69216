from collections.abc import Iterable
from typing import SupportsIndex, final

from typing_extensions import disjoint_base

from pyautograd._C.memory import dtypes

@disjoint_base
class Size(tuple[int, ...]):
    def __new__(cls, sizes: Iterable[SupportsIndex] = ()) -> Size: ...
    def numel(self) -> int: ...

@final
class Layout:
    @property
    def shape(self) -> Size: ...
    @property
    def dtype(self) -> dtypes.dtype: ...
    @property
    def byte_strides(self) -> tuple[int, ...]: ...
