from collections.abc import Iterator, Mapping
from typing import Any, final

from typing_extensions import disjoint_base

from pyautograd._C.graph.tensor import Tensor

@disjoint_base
class Update:
    def remaining(
        self, group: Mapping[str, Any], states: Mapping[Tensor, Any]
    ) -> Iterator[Tensor]: ...

@final
class SGDUpdate(Update): ...

@final
class AdamUpdate(Update): ...

@final
class RMSpropUpdate(Update): ...
