"""The one graph representation, behind tracing, export and compilation."""

from pyautograd._C.program.guards import GuardFailure
from pyautograd._capture.graph import FunctionCall, Graph, Node, Value
from pyautograd._capture.recorder import Recorder
from pyautograd._capture.replay import Replay

__all__ = ["FunctionCall", "Graph", "GuardFailure", "Node", "Recorder", "Replay", "Value"]
