"""Extremes, products, running totals, and reads and writes along one dimension."""

import builtins
import math

import numpy as np

import pyautograd as pa
from pyautograd import return_types
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import as_created, as_number, from_right, wrap_dims


class _Constant(Primitive):
    differentiable = False

    def kernel(self, params, values):
        return params[0](values, axis=params[1], keepdims=True)


class _Cumsum(Primitive):
    linear = True

    def kernel(self, params, values):
        return values.cumsum(params)

    def vjp(self, call, grad):
        return grad.flip(call.params).cumsum(call.params).flip(call.params)


CONSTANT, CUMSUM = _Constant(), _Cumsum()


def _dims(input, dim):
    dims = range(input.ndim) if dim in (None, (), []) else wrap_dims(dim, input.ndim, "reduce")
    return tuple(d - input.ndim for d in dims) if input.ndim else ()


def _extreme(function, input, dim, keepdim):
    ties = input == CONSTANT(input, params=(function, _dims(input, dim)))
    total = pa.where(ties, input, 0).sum(dim, keepdim)
    return (total / ties.sum(dim, keepdim)).to(input.dtype)


@export(method=True)
def amax(input: Tensor, dim=(), keepdim=False):
    return _extreme(np.max, input, dim, keepdim)


@export(method=True)
def amin(input: Tensor, dim=(), keepdim=False):
    return _extreme(np.min, input, dim, keepdim)


def _position(function, input, dim, keepdim):
    if dim is None:
        input, dim = input.flatten(), 0
    found = CONSTANT(input, params=(function, from_right(dim, input.ndim, "argmax")))
    return found if keepdim else found.squeeze(dim)


@export(method=True)
def argmax(input: Tensor, dim=None, keepdim=False):
    return _position(np.argmax, input, dim, keepdim)


@export(method=True)
def argmin(input: Tensor, dim=None, keepdim=False):
    return _position(np.argmin, input, dim, keepdim)


def _pick(kind, input, dim, keepdim, index):
    values = input.gather(dim, index)
    return kind(values, index) if keepdim else kind(values.squeeze(dim), index.squeeze(dim))


@export(method=True)
def max(input: Tensor, dim=None, keepdim=False):
    if isinstance(dim, Tensor):
        return pa.maximum(input, dim)
    if dim is None:
        return amax(input)
    return _pick(return_types.max, input, dim, keepdim, argmax(input, dim, True))


@export(method=True)
def min(input: Tensor, dim=None, keepdim=False):
    if isinstance(dim, Tensor):
        return pa.minimum(input, dim)
    if dim is None:
        return amin(input)
    return _pick(return_types.min, input, dim, keepdim, argmin(input, dim, True))


@export(method=True)
def any(input: Tensor, dim=None, keepdim=False):
    return (input != 0).sum(dim, keepdim) > 0


@export(method=True)
def all(input: Tensor, dim=None, keepdim=False):
    return (input == 0).sum(dim, keepdim) == 0


@export(method=True, inplace=True)
def cumsum(input: Tensor, dim, *, dtype=None):
    return CUMSUM(input.to(dtype or input.dtype), params=from_right(dim, input.ndim, "cumsum"))


@export(method=True, inplace=True)
def cumprod(input: Tensor, dim):
    parts = list(input.unbind(dim))
    for i in range(1, len(parts)):
        parts[i] = parts[i] * parts[i - 1]
    return pa.stack(parts, dim)


@export(method=True)
def prod(input: Tensor, dim=None, keepdim=False):
    if dim is None:
        input, dim = input.flatten(), 0
    parts = input.unbind(dim)
    result = math.prod(parts, start=pa.ones_like(input.sum(dim)))
    return result.unsqueeze(dim) if keepdim else result


@export(method=True)
def var(input: Tensor, dim=None, unbiased=None, keepdim=False, *, correction=None):
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    correction = (unbiased is not False) if correction is None else correction
    count = math.prod(input.shape[d] for d in _dims(input, dim))
    centred = input - input.mean(dim, True)
    return (centred * centred.conj()).real.sum(dim, keepdim) / builtins.max(count - correction, 0)


@export(method=True)
def std(input: Tensor, dim=None, unbiased=None, keepdim=False, *, correction=None):
    return var(input, dim, unbiased, keepdim, correction=correction).sqrt()


@export(method=True)
def logsumexp(input: Tensor, dim, keepdim=False):
    top = amax(input.detach(), dim, True)
    return ((input - top).exp().sum(dim, True).log() + top).sum(dim, keepdim)


@export(method=True)
def log_softmax(input: Tensor, dim, dtype=None):
    input = input.to(dtype or input.dtype)
    return input - logsumexp(input, dim, True)


@export(method=True)
def softmax(input: Tensor, dim, dtype=None):
    return log_softmax(input, dim, dtype).exp()


@export(method=True)
def norm(input: Tensor, p=2, dim=None, keepdim=False):
    p = 2 if p == "fro" else p
    if math.isinf(p):
        return (amax if p > 0 else amin)(input.abs(), dim, keepdim)
    return (input.abs() ** p).sum(dim, keepdim) ** (1 / p)


def _key(dim, index):
    key = [pa.arange(n).view(n, *[1] * (index.ndim - 1 - d)) for d, n in enumerate(index.shape)]
    key[dim] = index
    return tuple(key)


@export(method=True)
def gather(input: Tensor, dim, index: Tensor):
    return input[_key(dim, index)]


@export(method=True, inplace=True)
def scatter(input: Tensor, dim, index: Tensor, src):
    return input.index_put(_key(dim, index), pa.as_tensor(src, dtype=input.dtype))


@export(method=True, inplace=True)
def scatter_add(input: Tensor, dim, index: Tensor, src: Tensor):
    return input.index_put(_key(dim, index), src, True)


@export(method=True)
def index_select(input: Tensor, dim, index: Tensor):
    return input[(*[slice(None)] * (dim % input.ndim), index.flatten())]


@export(method=True, inplace=True)
def masked_fill(input: Tensor, mask: Tensor, value):
    return pa.where(mask, pa.as_tensor(value, dtype=input.dtype), input)


@export(method=True, inplace=True)
def lerp(input: Tensor, end: Tensor, weight):
    return input + weight * (end - input)


@export(method=True, inplace=True)
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value=1):
    return input + value * tensor1 * tensor2


@export(method=True, inplace=True)
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value=1):
    return input + value * tensor1 / tensor2


@export()
def arange(start, end=None, step=1, *, dtype=None, device=None, requires_grad=False):
    start, end = (0, start) if end is None else (start, end)
    values = np.arange(*(as_number(x, "arange") for x in (start, end, step)))
    dtype = dtype or (pa.int64 if values.dtype.kind == "i" else pa.get_default_dtype())
    return as_created(pa.tensor(values, dtype=dtype), device, requires_grad)
