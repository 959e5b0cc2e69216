from typing_extensions import disjoint_base

GRAD: int
FORWARD: int
MULTITHREADING: int
INFERENCE: int

@disjoint_base
class ModeSwitch:
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...
