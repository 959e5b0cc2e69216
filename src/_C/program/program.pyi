# The rest of this file is written by tools/make_stubs.py.
from typing import Any, final

from pyautograd._C.graph.observer import Observer

@final
class Program: ...
class Tracer(Observer):
    def __init__(self, trace: Any) -> None: ...
