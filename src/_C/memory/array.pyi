from typing import final

SLAB: object

@final
class Array: ...

def slab_usage() -> tuple[int, int, int]: ...
