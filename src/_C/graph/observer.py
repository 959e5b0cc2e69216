"""The seam for tools that watch a thread: profilers, tracers and anomaly detection."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pyautograd._C.graph.state import thread_state

if TYPE_CHECKING:
    from pyautograd._C.graph.node import Node
    from pyautograd._C.graph.saved import SavedVariable
    from pyautograd._C.graph.tensor import Tensor


class Observer:
    """Hears what its thread does, between `attach` and `detach`.

    Operators and writes are reported below every transform, on plain tensors. While any observer
    is attached, an in-place operator is its out-of-place form followed by a write.
    """

    intercepts = False  # whether to call `intercept`; such an observer need not hear of an "op"
    adopts = False  # whether to call `intercept` for an operator or a write with a wrapped operand
    exports = False  # whether it records for other programs, which know only the common operators
    hears_nodes = True  # if not, it need not hear of `node_created` or of a "backward"
    hears_saves = True  # if not, it need not hear of `saved` or `unpacked`

    def attach(self) -> None:
        state = thread_state()
        state.set_observers((*state.observers, self))

    def detach(self) -> None:
        state = thread_state()
        state.set_observers(tuple(each for each in state.observers if each is not self))

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> Any:
        """Something starts. The result is handed to `exit`.

        | kind | subject | inputs |
        | --- | --- | --- |
        | "op" | the `Op` | its operands |
        | "function" | the ctx | the arguments of `apply` |
        | "backward" | the node | its gradients |
        | "write" | None | the target and the source |
        """

    def intercept(self, use: Any, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """The tensors to use in place of `tensors`, which still have their transforms' wrappers.

        `use` is an `Op` that will not be recorded, the name of a method that reads values, or None
        for the source of a write.
        """
        return tensors

    def exit(self, token: Any, result: Any, error: BaseException | None) -> None:
        """What `enter` announced has ended, with a result or an error."""

    def node_created(self, node: Node) -> None:
        """A node joined the graph."""

    def saved(self, saved: SavedVariable, tensor: Tensor) -> None:
        """`tensor` was saved for backward."""

    def saved_copy(self, saved: SavedVariable, operand: Tensor) -> None:
        """What has just been saved is a copy of `operand`, whose memory may change."""

    def unpacked(self, saved: SavedVariable, tensor: Tensor) -> None:
        """A saved tensor was read."""

    def unpacked_array(self, tensor: Tensor) -> None:
        """The same, for an operand whose saving no observer heard of."""

    def explain_change(self, saved: SavedVariable) -> str:
        """Text to add to the error for a saved tensor that has changed."""
        return ""

    def before_write(self, tensor: Tensor) -> None:
        """The version of `tensor` is about to rise."""

    def created(self, tensor: Tensor, source: object) -> None:
        """A factory made `tensor`, from the ndarray or list `source` or from nothing."""

    def read(self, tensor: Tensor, how: str) -> None:
        """The values of `tensor` left for Python or NumPy through the method `how`."""

    def accessed(self, subject: Any, what: str, detail: Any) -> None:
        """State other than values is about to be used or changed.

        | what | subject | detail |
        | --- | --- | --- |
        | "register_hook" | the tensor | the hook |
        | "requires_grad" | the tensor | the new setting |
        | "reshape" | a tensor that gets another header | the view that it becomes, or None |
        | "NumPy scalar" | the scalar, which is becoming an operand | None |
        | the name of a member, such as "grad" | a tensor, a node or a generator | None |
        """


def tell_access(subject: Any, what: str, detail: Any = None) -> None:
    for observer in thread_state().observers:
        observer.accessed(subject, what, detail)


def observed(
    observers: tuple[Observer, ...], event: tuple[str, Any, Any, Any], run: Callable[[], Any]
) -> Any:
    """`run()`, between the `enter` and `exit` of each observer."""
    entered: list[tuple[Observer, Any]] = []  # not by recursion: nested passes each add an observer
    result = error = None
    try:
        for observer in observers:
            entered.append((observer, observer.enter(*event)))
        result = run()
    except BaseException as raised:
        error = raised
    while entered:
        observer, token = entered.pop()
        try:
            observer.exit(token, result, error)
        except BaseException as raised:
            result, error = None, raised
    if error is None:
        return result
    try:
        raise error
    finally:
        error = None  # Its traceback holds this frame, and that cycle would hold the graph.
