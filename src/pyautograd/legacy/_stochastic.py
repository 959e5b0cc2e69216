"""Functions that draw a sample, and are differentiated with a reward."""

from __future__ import annotations

from typing import Any

import numpy as np

import pyautograd
from pyautograd._C.graph.tensor import Tensor
from pyautograd.legacy._function import Function


class StochasticFunction(Function):
    """A `Function` with one output, whose `backward` gets that sample's reward.

    Give the reward with `sample.reinforce(reward)`. It arrives as an array of the sample's shape.
    """

    # The node has a hidden last input and a hidden last output, its anchor, which both require
    # grad. So it is recorded whatever the inputs are, and backward can start from any sample.
    reward: np.ndarray | None = None
    _sample_shape: tuple[int, ...] = ()

    def _record(self, tensors: tuple[Tensor, ...]) -> Tensor:
        sample, anchor = super()._record((*tensors, pyautograd.zeros((), requires_grad=True)))
        if anchor.requires_grad:
            sample._stochastic_anchor = anchor
        return sample

    def _forward_on_tensors(self, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        self.needs_input_grad = self.needs_input_grad[:-1]
        sample = super()._forward_on_tensors(*tensors[:-1])
        if isinstance(sample, tuple):
            raise RuntimeError(f"{self.name()}.forward must return a single ndarray, not a tuple")
        self._sample_shape = tuple(sample.shape)
        if self.non_differentiable or not (sample.is_floating_point() or sample.is_complex()):
            # It would be kept as itself, in a cycle with this node.
            self.to_save = tuple(t.detach() if t is sample else t for t in self.to_save)
        return sample, pyautograd.zeros(())

    def _reinforce(self, reward: Any) -> None:
        if self.reward is not None:
            raise RuntimeError(f"the output of {self.name()} can be reinforced only once")
        array = np.array(reward.numpy(force=True) if isinstance(reward, Tensor) else reward)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"a reward must be a real number or array, but got {reward!r}")
        if array.shape not in ((), self._sample_shape):
            raise ValueError(
                f"a reward of shape {array.shape} does not fit a sample of shape "
                f"{self._sample_shape}"
            )
        floating = array if array.dtype.kind == "f" else array.astype(float)
        self.reward = np.broadcast_to(floating, self._sample_shape)

    def _do_backward(self, grads: tuple[Any, ...], retain: bool) -> tuple[Any, ...]:
        return super()._do_backward((None, None), retain)

    def _backward_on_tensors(self, grads: tuple[Tensor | None, ...]) -> tuple[Tensor | None, ...]:
        if self.reward is None:
            raise RuntimeError(
                f"differentiating {self.name()}, a stochastic Function, requires a reward; call "
                "reinforce(reward) on its output first"
            )
        gradients = self._gradients([self.reward.copy()])
        if len(gradients) < self.num_inputs or any(
            grad is not None for grad in gradients[self.num_inputs :]
        ):
            raise RuntimeError(
                f"{self.name()}.backward returned an incorrect number of gradients (expected "
                f"{self.num_inputs}, got {len(gradients)})"
            )
        return *gradients, None
