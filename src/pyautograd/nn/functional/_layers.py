"""Affine maps, normalisation, lookup and dropout."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pyautograd
from pyautograd import Tensor, no_grad, where
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd._C.ops.nn import in_range, scaled_standardise, standardise
from pyautograd._C.ops.pointwise.precision import widened
from pyautograd.nn.functional._operands import floating, matching, operand, setting


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input @ weight.T + bias`."""
    input = operand("linear", input)
    weight = matching("linear", weight, "weight", input)
    if weight.ndim not in (1, 2) or input.shape[-1:] != weight.shape[-1:]:
        raise RuntimeError(
            "linear needs input of shape (..., n) and weight of shape (m, n) or (n,), but got "
            f"{tuple(input.shape)} and {tuple(weight.shape)}."
        )
    product = input @ weight.t()
    if bias is None:
        return product
    result = product + matching("linear", bias, "bias", input)
    if result.shape != product.shape:
        raise RuntimeError(
            f"linear cannot add bias of shape {tuple(bias.shape)} to a product of shape "
            f"{tuple(product.shape)}."
        )
    return result


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise over the trailing dimensions `normalized_shape`, then scale and shift."""
    input = floating("layer_norm", input)
    if not isinstance(normalized_shape, Sequence):
        raise TypeError(f"layer_norm needs a sequence of sizes, but got {normalized_shape!r}.")
    shape = tuple(map(operator.index, normalized_shape))
    if not shape or input.shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"layer_norm needs normalized_shape to be one or more last sizes of the input, but got "
            f"{shape} for {tuple(input.shape)}."
        )
    rows, eps = widened(input).flatten(-len(shape)), setting("layer_norm", "eps", eps)
    if getattr(weight, "shape", None) == getattr(bias, "shape", None) == shape[-1:] == shape:
        fused = scaled_standardise(rows, weight, bias, eps)
        if fused is not None:
            return fused.to(input.dtype)
    result = standardise(rows, eps)
    if len(shape) > 1:
        result = result.reshape(input.shape)

    def affine(value: Tensor, role: str) -> Tensor:
        return matching(
            "layer_norm", widened(operand("layer_norm", value, role)), role, result, shape
        )

    if weight is not None:
        result = result * affine(weight, "weight")
    if bias is not None:
        result = result + affine(bias, "bias")
    return result.to(input.dtype)


@export(function=False)
def normalize(
    input: Tensor, p: float = 2.0, dim: int | Sequence[int] = 1, eps: float = 1e-12
) -> Tensor:
    """Divide by the `p`-norm along `dim`, or by `eps` where that is larger."""
    input = operand("normalize", input)
    measured = input
    if input.requires_grad and eps > 0:
        # A vector of zeros is only divided by eps, so keep it from the kink of the norm.
        measured = where(input.detach().norm(p, dim, keepdim=True) == 0, 0, input)
    return input / measured.norm(p, dim, keepdim=True).clamp_min(eps)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """While `training`, zero each element with probability `p` and scale the rest by 1/(1 - p)."""
    if not 0 <= p <= 1:
        raise ValueError(f"dropout needs a probability between 0 and 1, but got {p}.")
    input = operand("dropout", input)
    if not training or p == 0:
        return input
    kept = pyautograd.rand_like(floating("dropout", input), dtype=pyautograd.float32) >= p
    scale = kept.to(input.dtype) * (1 / (1 - p) if p < 1 else 0.0)
    return input.mul_(scale) if inplace else input * scale


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Add a last dimension that is 1 at each class and 0 elsewhere.

    By default the number of classes is one more than the largest.
    """
    tensor = operand("one_hot", tensor)
    if tensor.dtype != pyautograd.int64:
        raise RuntimeError(f"one_hot needs classes of int64, but got {tensor.dtype}.")
    if operator.index(num_classes) == -1:
        if not tensor.numel():
            raise RuntimeError("one_hot needs num_classes when the tensor is empty.")
        num_classes = max(int(tensor.max()), 0) + 1
    if num_classes < 1:
        raise RuntimeError(f"one_hot needs at least one class, but num_classes is {num_classes}.")
    classes = in_range("one_hot: class", tensor, num_classes, RuntimeError)
    return (classes.unsqueeze(-1) == pyautograd.arange(num_classes, device=tensor.device)).long()


class _DivideGradient(Primitive):
    """The identity in its first operand, with derivatives divided by the second."""

    name = "divide_gradient"
    node_name = "DivideGradientBackward0"
    saves = INPUTS

    def shape_rule(self, params: Any, value: Tensor, *_: Tensor) -> Tensor:
        return value

    def kernel(self, params: None, value: NDArray[Any], divisor: NDArray[Any]) -> NDArray[Any]:
        return np.array(value)

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad / call.input(1), None

    def jvp(self, call: Any, tangent: Tensor, _: None) -> Tensor:
        return tangent / call.input(1)


_DIVIDE_GRADIENT = _DivideGradient()


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Return the rows of `weight` that `input` indexes.

    Row `padding_idx` gets no gradient. With `max_norm`, the rows read are first shrunk to that
    norm, in place. `scale_grad_by_freq` divides a row's gradient by the number of times it is read.
    """
    input, weight = operand("embedding", input), operand("embedding", weight, "weight")
    if sparse:
        raise NotImplementedError("embedding has only dense gradients; pass sparse=False.")
    if input.dtype not in (pyautograd.int32, pyautograd.int64):
        raise RuntimeError(f"embedding needs indices of int32 or int64, but got {input.dtype}.")
    if weight.ndim != 2:
        raise RuntimeError(f"embedding needs a matrix for weight, not shape {tuple(weight.shape)}.")
    count = weight.shape[0]
    if padding_idx is not None and not -count <= operator.index(padding_idx) < count:
        raise AssertionError(f"embedding got padding_idx {padding_idx} for {count} rows.")
    index = in_range("embedding: index", input, count).reshape(-1)

    if max_norm is not None:
        with no_grad():
            rows = weight[index]
            norms = rows.norm(norm_type, -1, keepdim=True)
            weight[index] = where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    rows = weight.index_select(0, index)
    if scale_grad_by_freq:
        reads = index.new_zeros(count)
        reads = reads.scatter_add(0, index, pyautograd.ones_like(index))
        rows = _DIVIDE_GRADIENT(rows, reads[index].unsqueeze(-1), params=None)
    if padding_idx is not None:
        rows = where((index == padding_idx % count).unsqueeze(-1), rows.detach(), rows)
    return rows.reshape(*input.shape, weight.shape[1])
