from enum import IntEnum

class Part(IntEnum):
    CALLED = 0
    SINK = 1
    OPERATOR = 2
    FUNCTION = 3
