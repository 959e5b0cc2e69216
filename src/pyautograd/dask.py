"""A loss summed over shards of data that stay on the workers of a Dask cluster."""

from __future__ import annotations

import functools
import operator
import pickle
import uuid
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import TYPE_CHECKING, Any

import pyautograd
from pyautograd import Tensor, _pytree
from pyautograd._C.api.internals import gradient_edge
from pyautograd._extras import require
from pyautograd.autograd import Function
from pyautograd.autograd._walk import leaf_of, nearest_first
from pyautograd.autograd.function import once_differentiable

if TYPE_CHECKING:
    from distributed import Client, Future

__all__ = ["sum_over_shards"]

_POLL_SECONDS = 0.1
_PIECE_BYTES = 4_000_000  # Dask warns of a graph of 10 MB
_ATTEMPTS = 4  # for one shard; a loss that kills its worker every time must not loop for ever

# A shard's loss, then a gradient or None for each parameter.
_Share = list[Any]


def sum_over_shards(
    loss: Callable[[Any, Any], Tensor],
    parameters: Any,
    shards: Sequence[Future],
    *,
    client: Client | None = None,
) -> Tensor:
    """Return the sum of `loss(parameters, shard)`, each term computed where its shard is.

    `parameters` is a tensor, or lists, tuples and dicts of tensors. `backward` on the result gives
    them their gradients, which the workers have computed along with the terms. The sum follows the
    order of `shards`, so its bits do not depend on which worker finishes first.

    `shards` are futures. Those from `client.submit` or `client.map` are rebuilt if their worker
    dies. Those from `client.scatter` are lost with it. Replicating them helps only while Dask's
    active memory manager is off, since it drops spare copies. `client` defaults to the current one.
    """
    distributed = require("distributed", "sum_over_shards")
    tensors, structure = _pytree.flatten(parameters)
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                "sum_over_shards takes parameters as tensors in lists, tuples and dicts, but got "
                f"{type(tensor).__name__}. For a module, pass dict(module.named_parameters())."
            )
    shards = list(shards)
    if not shards:
        raise ValueError("sum_over_shards needs at least one shard.")
    for position, shard in enumerate(shards):
        if not isinstance(shard, distributed.Future):
            raise TypeError(
                f"Shard {position} is a {type(shard).__name__}, which would travel on every call. "
                "Put it on a worker with client.submit or client.scatter, and pass the future."
            )
    dumps = require("distributed.protocol.pickle", "sum_over_shards").dumps
    client = client or distributed.get_client()
    recording = pyautograd.is_grad_enabled()

    def evaluate() -> _Share:
        leaves = [t.detach().requires_grad_(recording and t.requires_grad) for t in tensors]
        # Pickled here, so that each of a worker's threads unpacks its own leaves, and its own copy
        # of any module that the loss refers to.
        request = dumps((loss, leaves, structure, recording, pyautograd.get_default_dtype()))
        shares = _run_beside_shards(client, _send_once(client, request), shards)
        return [_ordered_sum(terms) for terms in zip(*shares, strict=True)]

    return SumOverShards.apply(evaluate, *tensors)


class SumOverShards(Function):
    """Joins a value and gradients that were computed elsewhere to the local graph."""

    @staticmethod
    def forward(ctx: Any, evaluate: Callable[[], _Share], *parameters: Tensor) -> Tensor:
        total, *gradients = evaluate()
        ctx.save_for_backward(*gradients)
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(None if saved is None else grad * saved for saved in ctx.saved_tensors)


def _ordered_sum(terms: Sequence[Tensor | None]) -> Tensor | None:
    present = [term for term in terms if term is not None]
    return functools.reduce(operator.add, present) if present else None


def _send_once(client: Client, request: bytes) -> list[Future]:
    """Put `request` on the cluster, in pieces that workers fetch from one another.

    They are tasks rather than scattered data, so that Dask rebuilds them if a worker dies.
    """
    return [
        client.submit(
            functools.partial(bytes, request[start : start + _PIECE_BYTES]),
            key=f"request-{uuid.uuid4().hex}",
        )
        for start in range(0, len(request), _PIECE_BYTES)
    ]


def _run_beside_shards(client: Client, request: list[Future], shards: list[Future]) -> list[_Share]:
    """Return each shard's share, computed on a worker that holds it.

    Tasks are pinned, or an idle worker would steal them and their shards with them. A pinned task
    waits for ever if its worker dies, so it is replaced by one pinned to the shard's new home.
    """
    jobs = [_Job(position, shard) for position, shard in enumerate(shards)]
    try:
        while unfinished := [job for job in jobs if not job.is_finished()]:
            homes = client.who_has([job.shard for job in unfinished])
            for job in unfinished:
                job.follow_shard(client, request, homes.get(job.shard.key, ()))
            awaited = [job.result for job in unfinished]
            futures.wait(awaited, _POLL_SECONDS, futures.FIRST_EXCEPTION)
        return [job.result.result() for job in jobs]
    finally:
        for job in jobs:
            job.result.cancel()


class _Job:
    """The evaluation of one shard. `result` completes only once its value has arrived here."""

    def __init__(self, position: int, shard: Future) -> None:
        self.position, self.shard = position, shard
        self.result: futures.Future[_Share] = futures.Future()
        self._workers: set[str] = set()
        self._attempts = 0

    def is_finished(self) -> bool:
        """Say whether the value is here, or raise what prevents it from ever coming."""
        if self.result.cancelled() or self.shard.cancelled():
            raise RuntimeError(
                f"Shard {self.position} was cancelled, or lost with its worker. Dask can rebuild "
                "a shard that client.submit or client.map made, but not one from client.scatter."
            )
        if self.shard.status == "error":
            self.shard.result()
        if not self.result.done():
            return False
        self.result.result()  # Raises the worker's exception, with its traceback.
        return True

    def follow_shard(self, client: Client, request: list[Future], home: Any) -> None:
        """Start the task on one of the workers `home`, unless it is already on one."""
        if self._workers.intersection(home):
            return
        if self._attempts == _ATTEMPTS:
            raise RuntimeError(
                f"{_ATTEMPTS} workers died in turn while they held shard {self.position}. "
                "The loss may be crashing them, or running out of memory."
            )
        if not home:  # The shard is still being made, or made again.
            return
        self._attempts += 1
        self._workers = set(home)
        self.result.cancel()
        executor = client.get_executor(workers=list(home), pure=False)
        self.result = executor.submit(_share, self.shard, *request)


def _share(shard: Any, *request: bytes) -> _Share:
    """Compute one shard's term and its gradients. This runs on a worker."""
    loss, leaves, structure, recording, default_dtype = pickle.loads(b"".join(request))
    pyautograd.set_default_dtype(default_dtype)
    with pyautograd.set_grad_enabled(recording):
        value = loss(_pytree.unflatten(structure, leaves), shard)
    if not isinstance(value, Tensor):
        raise TypeError(f"The loss must return a tensor, but returned {type(value).__name__}.")
    if value.numel() != 1 or not value.is_floating_point():
        raise RuntimeError(
            f"The loss must return one real floating number, but returned {value.dtype} of shape "
            f"{tuple(value.shape)}."
        )
    if recording and value.requires_grad:
        _require_no_other_leaves(value, leaves)
        value.backward()
    return [value.detach().reshape(()), *(leaf.grad for leaf in leaves)]


def _require_no_other_leaves(value: Tensor, leaves: list[Tensor]) -> None:
    known = {id(leaf) for leaf in leaves}
    for leaf in map(leaf_of, nearest_first([gradient_edge(value)[0]])):
        if leaf is not None and id(leaf) not in known:
            raise RuntimeError(
                f"The loss uses a tensor of shape {tuple(leaf.shape)} that requires grad "
                "but is not in `parameters`, so its gradient would be lost on the worker. Pass it "
                "in `parameters` (func.functional_call does that for a module), or detach it."
            )
