"""The state behind the random operators.

The numbers come from NumPy's PCG64, so a seed repeats a run but does not give PyTorch's numbers.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.graph.observer import tell_access
from pyautograd._C.memory.placement import require_cpu
from pyautograd._draws import note_use, recording_draws
from pyautograd._locks import delays_fork, freed_in_child

__all__ = [
    "Generator",
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]

# The saved state is these little-endian integers, 16 bytes each.
_FIELDS = ("seed", "state", "inc", "has_uint32", "uinteger")
_FIELD_BYTES = 16


def _fresh_seed() -> int:
    return int.from_bytes(os.urandom(8), "little")


class Generator:
    """A stream of random numbers, for the `generator` argument of the random operators."""

    def __init__(self, device: Any = "cpu") -> None:
        require_cpu(device, "a Generator")
        self.device = pa.device(device)
        self._seed = 0
        tell_access(self, "a new Generator")

    @property
    def _stream(self) -> np.random.Generator:
        if recording_draws():
            note_use(self)
        # Made on first use, because importing numpy.random is slow.
        stream: np.random.Generator | None = self.__dict__.get("_stream")
        if stream is None:
            with delays_fork:
                bits = np.random.PCG64(self._seed)
                freed_in_child(bits.lock)
                stream = self.__dict__.setdefault("_stream", np.random.Generator(bits))
        return stream

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        freed_in_child(self._stream.bit_generator.lock)

    def _undo(self) -> Callable[[], None]:
        """What puts the stream back to where it is now."""
        bits = self._stream.bit_generator
        return functools.partial(setattr, bits, "state", bits.state)

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from `seed`, and return this generator."""
        seed = operator.index(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"A seed must fit in 64 bits, but got {seed}.")
        tell_access(self, "manual_seed")
        note_use(self)
        self._seed = seed % 2**64
        vars(self).pop("_stream", None)
        return self

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and return that seed."""
        return self.manual_seed(_fresh_seed()).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed

    def get_state(self) -> pa.Tensor:
        """The position in the stream, as a tensor of bytes for `set_state`."""
        tell_access(self, "get_state")
        state = self._stream.bit_generator.state
        fields = {**state, **state["state"], "seed": self._seed}
        data = b"".join(fields[name].to_bytes(_FIELD_BYTES, "little") for name in _FIELDS)
        return pa.from_numpy(np.frombuffer(data, np.uint8).copy())

    def set_state(self, new_state: pa.Tensor) -> Generator:
        """Go back to a position that `get_state` returned, and return this generator."""
        if not isinstance(new_state, pa.Tensor) or new_state.dtype is not pa.uint8:
            raise TypeError("A generator's state must be a uint8 tensor from get_state().")
        refusal = RuntimeError("These bytes are not a state that get_state() returned.")
        if new_state.shape != (len(_FIELDS) * _FIELD_BYTES,):
            raise refusal
        rows = np.array(new_state.tolist(), np.uint8).reshape(-1, _FIELD_BYTES)
        seed, state, inc, has_uint32, uinteger = (
            int.from_bytes(row.tobytes(), "little") for row in rows
        )
        if seed >> 64 or inc % 2 == 0 or has_uint32 > 1 or uinteger >> 32:
            raise refusal
        tell_access(self, "set_state")
        self._stream.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": state, "inc": inc},
            "has_uint32": has_uint32,
            "uinteger": uinteger,
        }
        self._seed = seed
        return self


default_generator = Generator().manual_seed(_fresh_seed())


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, and return it."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seed the default generator unpredictably, and return the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed that the default generator started from."""
    return default_generator.initial_seed()


def get_rng_state() -> pa.Tensor:
    """The default generator's state, as a tensor of bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: pa.Tensor) -> None:
    """Restore a state that `get_rng_state` returned."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(devices: Any = None, enabled: bool = True) -> Iterator[None]:
    """Restore the default generator's state after the block. `devices` can name only the CPU."""
    for device in devices or ():
        pa.device(device)
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
