"""Losses. Each gives the "mean" or the "sum" of its terms, or with "none" the terms themselves.

`size_average` and `reduce` are PyTorch's deprecated way to choose that `reduction`.
"""

from __future__ import annotations

import math
import warnings

import pyautograd
from pyautograd import Tensor, where
from pyautograd._C.ops.nn import binary_cross_entropies, in_range, labelled_loss
from pyautograd._C.ops.pointwise.precision import widened
from pyautograd._ops._arguments import any_known
from pyautograd.nn.functional import _fused
from pyautograd.nn.functional._operands import (
    floating,
    matching,
    operand,
    setting,
)

_REDUCTIONS = ("none", "mean", "sum")


def legacy_reduction(size_average: bool | None, reduce: bool | None) -> str:
    """The `reduction` that the deprecated flags stand for. None counts as true."""
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def _reduction(
    reduction: str,
    size_average: bool | None = None,
    reduce: bool | None = None,
    choices: tuple[str, ...] = _REDUCTIONS,
) -> str:
    if size_average is not None or reduce is not None:
        reduction = legacy_reduction(size_average, reduce)
        warnings.warn(
            f"size_average and reduce are deprecated; pass reduction={reduction!r}.", stacklevel=3
        )
    if reduction not in choices:
        raise ValueError(f"reduction must be one of {choices}, but got {reduction!r}.")
    return reduction


def _reduce(terms: Tensor, reduction: str, weights: Tensor | None = None) -> Tensor:
    """Reduce terms that are already weighted; a mean divides by the sum of `weights`."""
    if reduction == "none":
        return terms
    if reduction == "sum":
        return terms.sum()
    if weights is None:
        return terms.mean()
    return (widened(terms).sum() / widened(weights).sum()).to(terms.dtype)


def _same_shape(function: str, value: object, role: str, input: Tensor) -> Tensor:
    tensor = operand(function, value, role)
    if tensor.shape != input.shape:
        raise ValueError(
            f"{function} needs {role} of the input's shape {tuple(input.shape)}, "
            f"but got {tuple(tensor.shape)}."
        )
    return tensor


def _weighted(function: str, terms: Tensor, weight: Tensor | None, role: str = "weight") -> Tensor:
    if weight is None:
        return terms
    result = terms * operand(function, weight, role)
    if result.shape != terms.shape:
        raise RuntimeError(
            f"{function} cannot broadcast {role} of shape {tuple(weight.shape)} to "
            f"{tuple(terms.shape)}."
        )
    return result.to(terms.dtype)


def _times_log(factor: Tensor, logarithm: Tensor) -> Tensor:
    """The product, in which a factor of zero makes even the logarithm of zero count for nothing."""
    return factor * where((factor == 0) & logarithm.isinf(), 0.0, logarithm)


# Regression


def _residual(function: str, input: Tensor, target: Tensor) -> Tensor:
    input, target = operand(function, input), operand(function, target, "target")
    residual = input - target
    if input.shape != target.shape:
        warnings.warn(
            f"{function} broadcast input of shape {tuple(input.shape)} against target of shape "
            f"{tuple(target.shape)}, which is rarely meant. Give them the same shape.",
            stacklevel=3,
        )
    return residual


def _weighted_reduce(function: str, terms: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    if weight is None:
        return _reduce(terms, reduction)
    weight = _same_shape(function, weight, "weight", terms)
    return _reduce(terms * weight, reduction, weight)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the squared error. With `weight`, the mean is the weighted mean."""
    reduction = _reduction(reduction, size_average, reduce)
    residual = floating("mse_loss", _residual("mse_loss", input, target))
    if residual.dtype is pyautograd.float16 and weight is None:
        return _reduce(widened(residual).square(), reduction).half()
    return _weighted_reduce("mse_loss", residual.square(), weight, reduction)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the absolute error. With `weight`, the mean is the weighted mean."""
    reduction = _reduction(reduction, size_average, reduce)
    return _weighted_reduce("l1_loss", _residual("l1_loss", input, target).abs(), weight, reduction)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Return half the squared error up to `delta`, continued as a straight line beyond it.

    With `weight`, the mean still divides by the number of terms.
    """
    reduction = _reduction(reduction)
    if not delta > 0:
        raise RuntimeError(f"huber_loss needs a positive delta, but got {delta}.")
    residual = floating("huber_loss", _residual("huber_loss", input, target))
    terms = _fused.HUBER(residual, setting("huber_loss", "delta", delta))
    if weight is not None:
        terms = terms * _same_shape("huber_loss", weight, "weight", terms)
    return _reduce(terms, reduction)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Return the absolute error, rounded off by a parabola within `beta` of zero."""
    reduction = _reduction(reduction, size_average, reduce)
    if (beta := setting("smooth_l1_loss", "beta", beta)) < 0:
        raise RuntimeError(f"smooth_l1_loss needs a beta that is not negative, but got {beta}.")
    residual = floating("smooth_l1_loss", _residual("smooth_l1_loss", input, target))
    return _reduce(_fused.HUBER(residual, beta) / beta if beta else residual.abs(), reduction)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return the negative log-likelihood of counts, given their rates or the logarithms of those.

    `full` adds Stirling's approximation of `log(target!)`.
    """
    reduction = _reduction(reduction, size_average, reduce)
    input = floating("poisson_nll_loss", input)
    target = operand("poisson_nll_loss", target, "target")
    rate, log_rate = (input.exp(), input) if log_input else (input, (input + eps).log())
    terms = rate - _times_log(target, log_rate)
    if full:
        n = where(target > 1, target, 1).to(terms.dtype)
        terms = terms + where(target > 1, n * n.log() - n + (2 * math.pi * n).log() / 2, 0)
    return _reduce(terms, reduction)


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Return the negative log-likelihood of a normal distribution, with its constant if `full`.

    `var` may lack the last dimension. It counts as at least `eps`, and keeps its gradient there.
    """
    name, reduction = "gaussian_nll_loss", _reduction(reduction)
    input = floating(name, input)
    var = input.new_tensor(var) if isinstance(var, (int, float)) else operand(name, var, "var")
    var = var.unsqueeze(-1) if var.shape == input.shape[:-1] and input.ndim else var
    fits = all(size in (1, other) for size, other in zip(var.shape, input.shape, strict=False))
    if var.ndim not in (0, input.ndim) or not fits:
        raise ValueError(f"{name} got var of shape {tuple(var.shape)} for {tuple(input.shape)}.")
    if any_known(var < 0):
        raise ValueError(f"{name} needs a var that is not negative.")
    var = where(var < eps, var - var.detach() + eps, var)
    terms = (var.log() + (input - operand(name, target, "target")).square() / var) / 2
    return _reduce(terms + math.log(2 * math.pi) / 2 if full else terms, reduction)


# Several classes


def _class_dim(function: str, input: Tensor) -> int:
    if not input.ndim:
        raise ValueError(f"{function} needs a dimension of classes, but the input has none.")
    return min(input.ndim - 1, 1)


def _class_weights(function: str, weight: Tensor, input: Tensor) -> Tensor:
    return matching(function, weight, "weight", input, [input.shape[_class_dim(function, input)]])


def _weigh_classes(function: str, input: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return input
    by_class = _class_weights(function, weight, input).reshape(-1, *[1] * (input.ndim - 2))
    return _times_log(by_class, input)


def _labelled_loss(
    function: str,
    log_probabilities: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Tensor:
    """Return the negative log-likelihood of the classes that `target` names."""
    dim = _class_dim(function, log_probabilities)
    shape = list(log_probabilities.shape)
    classes = shape.pop(dim)
    if target.dtype not in (pyautograd.int64, pyautograd.uint8):
        raise RuntimeError(f"{function} needs class indices of int64, but got {target.dtype}.")
    if not shape and target.shape == (1,):
        target = target.squeeze(0)
    if list(target.shape) != shape:
        error = RuntimeError if list(target.shape[:1]) == shape[:1] else ValueError
        raise error(
            f"{function} needs class indices of shape {tuple(shape)} for input of shape "
            f"{tuple(log_probabilities.shape)}, but got {tuple(target.shape)}."
        )
    target = target.long()
    counted = target != ignore_index
    labels = in_range(f"{function}: class", where(counted, target, 0), classes)

    terms = log_probabilities.gather(dim, labels.unsqueeze(dim)).squeeze(dim)
    terms = where(counted, terms, 0.0)
    weights = counted
    if weight is not None:
        by_class = _class_weights(function, weight, log_probabilities)
        weights = where(counted, by_class[labels], 0.0)
        terms = _times_log(weights, terms)
    if smoothing:
        uniform = _weigh_classes(function, log_probabilities, weight).mean(dim)
        uniform = where(counted, uniform, 0.0)
        terms = uniform if smoothing == 1 else terms * (1 - smoothing) + uniform * smoothing
    return _reduce(-terms, reduction, weights)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return minus the log-probabilities `input` (batch, classes, ...) of the classes `target`.

    `weight` has one value for each class, and makes the mean a weighted one. Targets equal to
    `ignore_index` do not count.
    """
    reduction = _reduction(reduction, size_average, reduce)
    if weight is None:
        loss = labelled_loss("nll_loss", input, target, ignore_index, reduction)
        if loss is not None:
            return loss
    input, target = floating("nll_loss", input), operand("nll_loss", target, "target")
    return _labelled_loss("nll_loss", input, target, weight, ignore_index, reduction)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return `nll_loss` of `log_softmax` of the logits `input`.

    `target` holds class indices, or probabilities of the input's shape. `label_smoothing` is the
    share of the uniform distribution to mix into it.
    """
    name = "cross_entropy"
    reduction = _reduction(reduction, size_average, reduce)
    if weight is None and type(label_smoothing) is float and not label_smoothing:
        loss = labelled_loss(name, input, target, ignore_index, reduction)
        if loss is not None:
            return loss
    input, target = floating(name, input), operand(name, target, "target")
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"{name} needs label_smoothing in [0, 1], but got {label_smoothing}.")
    dim = _class_dim(name, input)
    log_probabilities = input.log_softmax(dim)
    if target.shape != input.shape:
        return _labelled_loss(
            name, log_probabilities, target, weight, ignore_index, reduction, label_smoothing
        )
    if not target.is_floating_point() or ignore_index >= 0:
        raise RuntimeError(
            f"{name} takes a target of the input's shape as probabilities, which must be floating "
            f"and have no ignore_index, but got {target.dtype} and ignore_index={ignore_index}."
        )
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / input.shape[dim]
    terms = _times_log(target, _weigh_classes(name, log_probabilities, weight))
    return _reduce(-terms.sum(dim), reduction)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """Return `target * (log(target) - input)` for log-probabilities `input`.

    Reduction "batchmean" divides the sum by the first size, which gives the mean divergence.
    With `log_target`, the target holds logarithms too.
    """
    reduction = _reduction(reduction, size_average, reduce, (*_REDUCTIONS, "batchmean"))
    input, target = floating("kl_div", input), floating("kl_div", target, "target")
    if reduction == "mean":
        warnings.warn(
            "kl_div with reduction='mean' also divides by the number of classes. "
            "For the mean divergence, pass reduction='batchmean'.",
            stacklevel=2,
        )
    if log_target:
        terms = target.exp() * where(target == -math.inf, 0.0, target - input)
    else:
        terms = target.xlogy(target) - _times_log(target, input)
    if reduction == "batchmean":
        return terms.sum() / (input.shape[0] if input.ndim else 1)
    return _reduce(terms, reduction)


# Two classes


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return `-target * log(input) - (1 - target) * log(1 - input)`, times `weight`.

    Each logarithm is at least -100, so a probability of 0 or 1 gives a finite loss.
    """
    name = "binary_cross_entropy"
    reduction = _reduction(reduction, size_average, reduce)
    input = floating(name, input)
    target = matching(name, _same_shape(name, target, "target", input), "target", input)
    terms = binary_cross_entropies(widened(input), widened(target))
    return _reduce(_weighted(name, terms, weight), reduction).to(input.dtype)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Return `binary_cross_entropy` of `sigmoid(input)`, exact for logits of any size.

    `pos_weight` multiplies the positive class's term.
    """
    name = "binary_cross_entropy_with_logits"
    reduction = _reduction(reduction, size_average, reduce)
    input = floating(name, input)
    target = floating(name, _same_shape(name, target, "target", input), "target")
    if pos_weight is None:
        terms = _fused.CROSS_ENTROPY_OF_LOGIT(input, target)
    else:
        positive = _weighted(
            name, target.to(pyautograd.result_type(input, target)), pos_weight, "pos_weight"
        )
        terms = _times_log(target - 1, _fused.LOG_SIGMOID(-input))
        terms = terms - _times_log(positive, _fused.LOG_SIGMOID(input))
    if weight is not None:
        is_void = _weighted(name, pyautograd.ones_like(terms), weight) == 0
        terms = where(is_void & terms.isinf(), 0.0, terms)
    return _reduce(_weighted(name, terms, weight), reduction)
