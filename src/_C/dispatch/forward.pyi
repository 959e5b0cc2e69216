from typing import final

from pyautograd._C.graph.state import Level

@final
class DualLevel(Level):
    def open(self) -> None: ...
    def close(self) -> None: ...
