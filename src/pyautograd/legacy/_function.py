"""The legacy Function, whose instance is the ctx and the node of its one call."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from pyautograd._C.api.internals import is_shared
from pyautograd._C.api.nodes import run_backward
from pyautograd._C.function.apply import apply_with
from pyautograd._C.function.pynode import _FunctionBase
from pyautograd._C.graph.state import is_grad_enabled, thread_state
from pyautograd._C.graph.tensor import Tensor
from pyautograd.autograd.function import once_differentiable
from pyautograd.autograd.grad_mode import set_grad_enabled
from pyautograd.legacy._call import ArrayCall, copied, is_array


class Function(_FunctionBase):
    """An operation on ndarrays. Make an instance and call it, once, with tensors.

    Define `forward(self, *arrays)` and `backward(self, *grads)`, which return ndarrays.
    """

    # Defaults, since a subclass's __init__ need not call this one's.
    num_inputs = 0
    num_outputs = 0
    shared_pairs: tuple[tuple[np.ndarray, np.ndarray], ...] = ()
    _requires_grad = False
    _called = False
    _call: ArrayCall | None = None

    def forward(self, *arrays: Any) -> Any:
        """Compute one ndarray, or a tuple of them."""
        raise NotImplementedError(f"{self.name()} has no forward")

    def backward(self, *grads: Any) -> Any:
        """Given a gradient for each output, return one, or None, for each input."""
        raise NotImplementedError(f"{self.name()} has no backward")

    def __call__(self, *tensors: Tensor) -> Any:
        return self._do_forward(*tensors)

    @property
    def requires_grad(self) -> bool:
        """Whether the call was recorded. Setting it to False stops gradients at this node."""
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if not isinstance(value, bool):
            raise RuntimeError(f"requires_grad must be a bool, but got {type(value).__name__}")
        self._requires_grad = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """The arrays that `save_for_backward` was given."""
        return tuple(None if t is None else t.numpy(force=True) for t in super().saved_tensors)

    def mark_dirty(self, *arrays: Any) -> None:
        """Declare the inputs that `forward` changes in place and returns."""
        call = self._call_in_progress("mark_dirty")
        tensors = [call.tensor_for(a, "mark_dirty", i, "inputs") for i, a in enumerate(arrays)]
        self.dirty_tensors = tuple(tensors)
        for position, tensor in enumerate(tensors):
            if is_shared(tensor):
                raise RuntimeError(
                    f"{self.name()}: argument {position} of mark_dirty shares its memory with "
                    "another tensor, so it cannot be changed in-place; pass a clone"
                )

    def mark_shared_storage(self, *pairs: tuple[np.ndarray, np.ndarray]) -> None:
        """Declare pairs of inputs and outputs of which one is a view of the other."""
        self._call_in_progress("mark_shared_storage")
        self.shared_pairs = pairs

    def _call_in_progress(self, method: str) -> ArrayCall:
        if self._call is None:
            raise RuntimeError(f"{self.name()}: {method} can be called only inside forward")
        return self._call

    def _do_forward(self, *tensors: Tensor) -> Any:
        """What calling the instance does."""
        if self._called:
            raise RuntimeError(f"a {self.name()} can be called only once; make a new instance")
        for position, tensor in enumerate(tensors):
            if not isinstance(tensor, Tensor):
                raise RuntimeError(
                    f"{self.name()} takes only tensors, but argument {position} is of type "
                    f"{type(tensor).__name__}. Pass constants to __init__."
                )
        if thread_state().level is not None:
            self._refuse("inside a func transform")
        self._called, self.num_inputs = True, len(tensors)
        if not any(tensor.volatile for tensor in tensors):
            return self._record(tensors)
        with set_grad_enabled(False):
            output = self._record(tensors)
        for tensor in output if isinstance(output, tuple) else (output,):
            tensor.volatile = True
        return output

    def _record(self, tensors: tuple[Tensor, ...]) -> Any:
        self._requires_grad = is_grad_enabled() and any(t.requires_grad for t in tensors)
        return apply_with(self, tensors, self._forward_on_tensors)

    def _forward_on_tensors(self, *tensors: Tensor) -> Any:
        call = self._call = ArrayCall(self.name(), tensors)
        try:
            result = self.forward(*call.arrays)
        finally:
            del self._call
        outputs = call.wrap(result if isinstance(result, tuple) else (result,), self.shared_pairs)
        self.num_outputs = len(outputs)
        self.to_save = tuple(
            None if a is None else call.tensor_for(a, "save_for_backward", i, "inputs", "outputs")
            for i, a in enumerate(self.to_save or ())
        )
        self.non_differentiable = tuple(
            call.tensor_for(a, "mark_non_differentiable", i, "outputs")
            for i, a in enumerate(self.non_differentiable or ())
        )
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]

    def _do_backward(self, grads: tuple[Any, ...], retain: bool) -> tuple[Any, ...]:
        """Run this node alone on arrays, tensors or None, and give an array or None per input."""
        tensors = tuple(copied(grad) if is_array(grad) else grad for grad in grads)
        results = run_backward(self, tensors, retain)[: self.num_inputs]
        return tuple(None if grad is None else grad.numpy(force=True) for grad in results)

    @once_differentiable
    def apply(self, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        """Call `backward`, with tensors on both sides."""
        if not self._requires_grad:
            return (None,) * len(self.next_functions)
        return self._backward_on_tensors(grads)

    def _backward_on_tensors(self, grads: tuple[Tensor | None, ...]) -> tuple[Tensor | None, ...]:
        if thread_state().level is not None:
            self._refuse("with batched gradients or inside a func transform")
        # Copies, since other nodes may be waiting for the same gradients.
        return self._gradients([None if grad is None else _own_array(grad) for grad in grads])

    def _gradients(self, arrays: list[Any]) -> tuple[Tensor | None, ...]:
        returned = self.backward(*arrays)
        values = returned if isinstance(returned, tuple) else (returned,)
        for position, value in enumerate(values):
            if value is not None and not is_array(value):
                raise RuntimeError(
                    f"{self.name()}.backward returned {type(value).__name__} at position "
                    f"{position}, but expected an ndarray or None"
                )
        return tuple(None if value is None else copied(value) for value in values)

    def apply_jvp(self, *tangents: Tensor | None) -> NoReturn:
        """Raises: a legacy Function has no forward mode."""
        self._refuse("in forward mode")

    def _refuse(self, where: str) -> NoReturn:
        raise RuntimeError(
            f"{self.name()} is a legacy Function, so it cannot be used {where}; write it as an "
            "autograd.Function"
        )


def _own_array(grad: Tensor) -> np.ndarray:
    # `clone` drops the history here, but not a tangent, for which `numpy` then raises.
    return grad.clone().numpy()
