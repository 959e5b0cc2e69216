from enum import IntEnum
from typing import final

class Part(IntEnum):
    CALLED = 0
    SINK = 1
    OPERATOR = 2
    FUNCTION = 3

@final
class Writer: ...
