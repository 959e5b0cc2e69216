"""Datasets, and a loader that batches them in the calling process."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from itertools import accumulate, islice
from typing import Any, Generic, TypeVar

import numpy as np

import pyautograd
from pyautograd import Generator, Tensor
from pyautograd._pytree import map_leaves

__all__ = """
    BatchSampler ConcatDataset DataLoader Dataset IterableDataset RandomSampler Sampler
    SequentialSampler Subset SubsetRandomSampler TensorDataset WeightedRandomSampler
    default_collate get_worker_info random_split
""".split()

_T = TypeVar("_T", covariant=True)


class Dataset(Generic[_T]):
    """Examples by position. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> _T:
        raise NotImplementedError(f"{type(self).__name__} defines no __getitem__.")

    def __add__(self, other: Dataset[_T]) -> ConcatDataset[_T]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_T], Iterable[_T]):
    """A stream of examples. A subclass defines `__iter__`."""


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Each example is a tuple of the tensors' slices along their first dimension."""

    def __init__(self, *tensors: Tensor) -> None:
        if len({len(tensor) for tensor in tensors}) != 1:
            raise ValueError(f"The tensors need one length, but have {[*map(len, tensors)]}.")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class ConcatDataset(Dataset[_T]):
    """The examples of several datasets, end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        self.cumulative_sizes = list(accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> _T:
        position = range(len(self))[index]
        part = bisect_right(self.cumulative_sizes, position)
        return self.datasets[part][position - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1] if self.datasets else 0


class Subset(Dataset[_T]):
    """The examples of `dataset` at these indices."""

    def __init__(self, dataset: Dataset[_T], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> _T:
        is_list = isinstance(index, list)
        return self.dataset[[self.indices[i] for i in index] if is_list else self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Disjoint random subsets, given their lengths or fractions that add up to one."""
    total, counts = len(dataset), [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * share) for share in lengths]
        for i in range(total - sum(counts)):
            counts[i % len(counts)] += 1
    if sum(counts) != total or min(counts) < 0:
        raise ValueError(f"The lengths {list(lengths)} must add up to {total}, or to one.")
    order = pyautograd.randperm(total, generator=generator).tolist()
    stops = zip(accumulate(counts), counts, strict=True)
    return [Subset(dataset, order[stop - count : stop]) for stop, count in stops]


class Sampler(Generic[_T]):
    """An order of indices. A subclass defines `__iter__` and, if it can, `__len__`."""

    def __iter__(self) -> Iterator[_T]:
        raise NotImplementedError(f"{type(self).__name__} defines no __iter__.")


class SequentialSampler(Sampler[int]):
    """Every index in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices in a fresh random order each time."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement = data_source, replacement
        self._num_samples, self.generator = num_samples, generator
        if min(len(self), len(data_source)) < 1:
            raise ValueError("A RandomSampler needs at least one example, and one sample to draw.")

    def __iter__(self) -> Iterator[int]:
        size, count, generator = len(self.data_source), len(self), self.generator
        if self.replacement:
            return iter(pyautograd.randint(size, (count,), generator=generator).tolist())
        rounds = [pyautograd.randperm(size, generator=generator) for _ in range(-(-count // size))]
        return iter(pyautograd.cat(rounds)[:count].tolist())

    def __len__(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples


class SubsetRandomSampler(Sampler[int]):
    """These indices, in a fresh random order each time."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        order = pyautograd.randperm(len(self), generator=self.generator)
        return (self.indices[position] for position in order.tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Indices drawn in proportion to their weights."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights = pyautograd.as_tensor(weights, dtype=pyautograd.float64)
        if self.weights.ndim != 1 or num_samples < 1:
            raise ValueError("A WeightedRandomSampler needs a vector, and one sample to draw.")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        drawn = self.weights.multinomial(len(self), self.replacement, generator=self.generator)
        return iter(drawn.tolist())

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Lists of `batch_size` items from `sampler`. With `drop_last`, a shorter last one is left."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        if isinstance(batch_size, bool) or not isinstance(batch_size, int) or batch_size < 1:
            raise ValueError(f"batch_size must be a positive int, but got {batch_size!r}.")
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        items, least = iter(self.sampler), self.batch_size if self.drop_last else 1
        while len(batch := list(islice(items, self.batch_size))) >= least:
            yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return whole + (rest > 0 and not self.drop_last)


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack examples along a new first dimension, inside any dicts, tuples and lists."""
    first = batch[0]
    if isinstance(first, Tensor):
        return pyautograd.stack(list(batch))
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, (np.ndarray, np.generic, int, float)):
        return pyautograd.from_numpy(np.array(batch))
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if not isinstance(first, Sequence):
        raise TypeError(f"Examples of type {type(first).__name__} need a collate_fn of your own.")
    columns = [default_collate(column) for column in zip(*batch, strict=True)]
    return getattr(type(first), "_make", list)(columns)


def _convert(example: Any) -> Any:
    arrays = np.ndarray, np.number
    return map_leaves(lambda x: pyautograd.as_tensor(x) if isinstance(x, arrays) else x, example)


def get_worker_info() -> None:
    """None, since no dataset is ever read in a worker."""


class DataLoader(Generic[_T]):
    """Iterates over batches of a dataset. There are no workers, so `num_workers` must be zero.

    `pin_memory` prepares a copy to an accelerator, and there is none, so it changes nothing.
    Nor is there a worker to call `worker_init_fn`.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        *,
        generator: Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if num_workers or timeout or prefetch_factor or persistent_workers:
            raise NotImplementedError(
                "DataLoader loads in this process only. Pass num_workers=0, "
                "and leave out the options for workers."
            )
        is_stream = isinstance(dataset, IterableDataset)
        orders = bool(shuffle) + (sampler is not None) + (batch_sampler is not None) + is_stream
        if orders > 1 or batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError(
                "shuffle, sampler, batch_sampler and an IterableDataset each fix the order, so "
                "give only one. A batch_sampler also fixes batch_size and drop_last."
            )
        if batch_size is None and drop_last:
            raise ValueError("With batch_size=None there are no batches, so leave out drop_last.")
        if is_stream:
            sampler = dataset  # whose items need no lookup
        elif shuffle:
            sampler = RandomSampler(dataset, generator=generator)
        elif sampler is None:
            sampler = SequentialSampler(dataset)
        if batch_sampler is None and batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.num_workers = batch_size, drop_last, 0
        self.collate_fn = collate_fn or (_convert if batch_sampler is None else default_collate)

    def __iter__(self) -> Iterator[Any]:
        dataset, collate = self.dataset, self.collate_fn
        if self.sampler is dataset:
            return map(collate, dataset if self.batch_sampler is None else self.batch_sampler)
        if self.batch_sampler is None:
            return (collate(dataset[index]) for index in self.sampler)
        if type(dataset) is TensorDataset and collate is default_collate:  # one read for each batch
            return (list(dataset[list(indices)]) for indices in self.batch_sampler)
        return (collate([dataset[index] for index in indices]) for indices in self.batch_sampler)

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)
