"""Recording one node's backward, which must leave no mark: the program has yet to run it."""

from __future__ import annotations

from typing import Any, NoReturn

from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program import access
from pyautograd._capture import Node, Recorder


class Untraceable(Exception):
    """This backward has to be called."""


class PureRecorder(Recorder):
    """Stops, before it happens, whatever a replay would not repeat or a rehearsal must not do."""

    def __init__(self) -> None:
        super().__init__()
        self.refused = False  # in case the code catches the exception

    def refuse(self) -> NoReturn:
        self.refused = True
        raise Untraceable

    def omit(self, what: str) -> None:
        self.refuse()

    def read(self, tensor: Tensor, how: str) -> None:
        self.refuse()

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> Any:
        if kind == "op":
            if subject.traits & access.RANDOM or Node(kind, subject, (), params).is_dynamic():
                self.refuse()
        elif kind != "write" or not self._is_own(inputs[0]):
            self.refuse()
        return super().enter(kind, subject, inputs, params)

    def _is_own(self, tensor: Tensor) -> bool:
        *_, storage, _ = access.describe(tensor)
        return self._is_recent(storage) and access.foreign_owner(tensor) is None

    def accessed(self, subject: Any, what: str, detail: Any) -> None:
        if what not in ("NumPy scalar", "reshape"):
            self.refuse()
        super().accessed(subject, what, detail)
