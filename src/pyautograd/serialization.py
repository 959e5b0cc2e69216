"""The pickled form of a tensor, and files that hold such pickles.

Every pickle names `rebuild_tensor` in this module, so that path never changes. Its first argument
is the format's version, and it goes on reading every version that was ever written.

Version 1 follows that with: the subclass, its name if it is one of `nn.parameter`, or None for
`Tensor`; the dtype's NumPy name; the shape; `requires_grad`; the elements as little-endian bytes in
C order; and a CRC-32 of the last four. A dict of attributes may come after it.

A file from `save` is a ZIP archive of one pickle, so that a checksum covers all of it.
"""

from __future__ import annotations

import io
import os
import pickle
import struct
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

from pyautograd import Tensor, device, empty, from_numpy
from pyautograd._C.memory.dtypes import BY_NAME
from pyautograd._C.memory.placement import require_cpu
from pyautograd._files import write_whole
from pyautograd._torch_files import TorchReader

__all__ = ["add_safe_globals", "load", "rebuild_tensor", "safe_globals", "save"]

_VERSION = 1
_MEMBER = "pyautograd.pickle"
_MOST_INFLATION = 100  # of an archive that someone has compressed; neither writer does
_OLD_TORCH_MAGIC = b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"
# What a pickle may call under `weights_only`: none of these runs code of the file's choosing.
_HARMLESS = {
    (__name__, "rebuild_tensor"),
    ("pyautograd.nn.parameter", "Parameter"),
    ("pyautograd.nn.parameter", "Buffer"),
    ("collections", "OrderedDict"),
    ("builtins", "complex"),
    *(("pyautograd", name) for name in ("Size", "device", *BY_NAME)),
}
_TRUSTED: list[Any] = []  # and what the user has vouched for

_SIGNS_OF_DAMAGE = (
    *(LookupError, EOFError, struct.error),  # from the unpickler
    *(AttributeError, OverflowError, RuntimeError, TypeError, ValueError),  # from what it calls
)

File = str | os.PathLike[str] | IO[bytes]


def _checksum(dtype: str, shape: tuple[int, ...], requires_grad: bool, data: Any) -> int:
    return zlib.crc32(
        b"" if data is None else data, zlib.crc32(repr((dtype, shape, requires_grad)).encode())
    )


def _elements(array: np.ndarray, protocol: int) -> pickle.PickleBuffer | bytes:
    elements = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
    return pickle.PickleBuffer(elements.data) if protocol >= 5 else elements.tobytes()


def _record(tensor: Tensor, values: Tensor, protocol: int) -> tuple[Any, ...]:
    """Return the arguments from which `rebuild_tensor` makes a like tensor of `values`."""
    data = None if values.is_meta else _elements(values.numpy(), protocol)
    subclass: Any = None if type(tensor) is Tensor else type(tensor)
    if subclass is not None and subclass.__module__ == "torch.nn.parameter":
        subclass = subclass.__name__  # as `install_as_torch` labels it, only that process finds it
    fields = (values.dtype.numpy.name, tuple(values.shape), tensor.requires_grad, data)
    return (_VERSION, subclass, *fields, _checksum(*fields))


def rebuild_tensor(version: int, *record: Any) -> Tensor:
    """Make a tensor from its pickled form. `pickle` calls this; programs have no need to.

    Raises `pickle.UnpicklingError` if the record is damaged or from a newer release.
    """
    if isinstance(version, int) and version > _VERSION:
        raise pickle.UnpicklingError(
            f"This tensor was pickled in format version {version}, which is newer than the version "
            f"{_VERSION} that this pyautograd reads. Upgrade pyautograd."
        )
    try:
        if version != _VERSION:
            raise ValueError(f"there is no format version {version!r}")
        has_attributes = len(record) == 7 and isinstance(record[6], dict)
        attributes = record[6] if has_attributes else {}
        subclass, dtype, shape, requires_grad, data, checksum = (
            record[:6] if has_attributes else record
        )
        if _checksum(dtype, shape, requires_grad, data) != checksum:
            raise ValueError("its checksum does not match its contents")
        if subclass in ("Buffer", "Parameter"):
            subclass = getattr(import_module("pyautograd.nn.parameter"), subclass)
        if subclass is not None and not issubclass(subclass, Tensor):
            raise ValueError(f"{subclass.__name__} is not a kind of tensor")
        if data is None:
            tensor = empty(shape, dtype=BY_NAME[dtype], device="meta")
        else:
            array = np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).reshape(shape)
            # A writable buffer is adopted, which is the point of protocol 5. Any other is copied.
            tensor = from_numpy(np.require(array, dtype, ["WRITEABLE", "ALIGNED"]))
    except (TypeError, ValueError, BufferError, KeyError, RuntimeError) as error:
        raise pickle.UnpicklingError(f"This pickled tensor is damaged: {error}.") from error
    tensor = Tensor._make_subclass(subclass or Tensor, tensor, requires_grad)
    if attributes:
        vars(tensor).update(attributes)
    return tensor


def save(obj: Any, f: File) -> None:
    """Write anything that pickles, such as a `state_dict`, to a path or a binary file.

    A file at that path is replaced only once the new one is complete. A process that is killed
    meanwhile leaves its draft beside it, as `<name>.<random>.part`, which is safe to delete.
    """
    contents = pickle.dumps(obj, protocol=5)

    def write(file: Path | IO[bytes]) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MEMBER), contents)

    if not isinstance(f, str | os.PathLike):
        return write(_binary(f, "save"))
    write_whole(f, write)


def _only_on(kinds: tuple[type, ...], opcode: bytes, position: int | None) -> Callable[[Any], None]:
    """The action of an opcode that changes an object, refused for objects of other kinds.

    The object is at `position` on the stack, or with None just below the latest mark.
    """
    action = pickle._Unpickler.dispatch[opcode[0]]

    def checked(unpickler: Any) -> None:
        target = unpickler.metastack[-1][-1] if position is None else unpickler.stack[position]
        if not isinstance(target, kinds) and type(target) not in _TRUSTED:
            raise pickle.UnpicklingError(
                f"This file tries to change a {type(target).__name__} in a way that save never "
                "writes for tensors and plain Python data, so it is not loaded."
            )
        action(unpickler)

    return checked


def _refuse_extension(unpickler: Any) -> None:
    raise pickle.UnpicklingError(
        "This file names an object by a copyreg code, so it is not loaded."
    )


class _WeightsUnpickler(pickle._Unpickler):
    """Changes only containers and tensors, which a file can reach only by making them.

    It extends the unpickler written in Python, since the one in C has no hook for an opcode.
    """

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        **pickle._Unpickler.dispatch,
        **{code[0]: _refuse_extension for code in (pickle.EXT1, pickle.EXT2, pickle.EXT4)},
        **{
            opcode[0]: _only_on(kinds, opcode, position)
            for kinds, opcode, position in [
                ((Tensor, OrderedDict), pickle.BUILD, -2),
                ((dict,), pickle.SETITEM, -3),
                ((dict,), pickle.SETITEMS, None),
                ((list,), pickle.APPEND, -2),
                ((list,), pickle.APPENDS, None),
                ((set,), pickle.ADDITEMS, None),
            ]
        },
    }

    def find_class(self, module: str, name: str) -> Any:
        for each in _TRUSTED:
            if (each.__module__, each.__qualname__) == (module, name):
                return each
        if (module, name) not in _HARMLESS:
            raise pickle.UnpicklingError(
                f"This file needs {module}.{name}, but load reads only tensors and plain Python "
                "data by default. If you trust the file, pass weights_only=False."
            )
        return super().find_class(module, name)


class _TorchWeightsUnpickler(TorchReader, _WeightsUnpickler):
    pass


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `load` call these classes and functions, which you trust, and fill in their instances."""
    added = list(safe_globals)
    if not all(hasattr(each, "__qualname__") for each in added):
        raise TypeError("add_safe_globals takes a list of classes and functions.")
    _TRUSTED.extend(added)


@contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals`, for the length of a block."""
    add_safe_globals(added := list(safe_globals))
    try:
        yield
    finally:
        for each in added:
            _TRUSTED.remove(each)


def _relocation(map_location: Any) -> Callable[[str], Any]:
    """The function from the device that a file names to the one that its tensors go to."""
    if map_location is None or isinstance(map_location, Mapping):
        return lambda place: (map_location or {}).get(place, place)
    if callable(map_location):  # There are no storages, so it is shown an empty tensor.
        return lambda place: getattr(map_location(empty(0), place), "device", place)
    target = device(map_location)
    return lambda place: target


def load(f: File, map_location: Any = None, *, weights_only: bool | None = True) -> Any:
    """Read what `save` or `torch.save` wrote. Any other file raises `pickle.UnpicklingError`.

    With `weights_only=False` it may hold any object, and loading it can run any code.
    `map_location` is a device, a dict of devices or a function, and can lead only to the CPU.
    """
    relocate, weights_only = _relocation(map_location), weights_only is None or weights_only
    if isinstance(f, str | os.PathLike):
        with open(f, "rb") as file:
            return load(file, map_location, weights_only=weights_only)
    require_cpu(relocate("cpu"), "load's map_location")
    members = _read_members(_binary(f, "load"))
    if _MEMBER not in members:
        reader = _TorchWeightsUnpickler if weights_only else TorchReader
        try:
            return reader(members, relocate).load()
        except _SIGNS_OF_DAMAGE as error:
            raise pickle.UnpicklingError(f"This PyTorch file is damaged: {error!r}") from error
    contents = io.BytesIO(members[_MEMBER])
    if not weights_only:
        return pickle.load(contents)
    try:
        return _WeightsUnpickler(contents).load()
    except (IndexError, KeyError, EOFError, struct.error) as error:
        raise pickle.UnpicklingError(f"This file's pickle is damaged: {error!r}") from error


def _binary(file: IO[bytes], function: str) -> IO[bytes]:
    method = "write" if function == "save" else "read"
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"{function} needs a path or a binary file, not {type(file).__name__}.")
    return file


def _read_members(file: IO[bytes]) -> dict[str, bytes]:
    """The archive's members by name, without the one folder that PyTorch puts them in."""
    if file.read(len(_OLD_TORCH_MAGIC)) == _OLD_TORCH_MAGIC:
        raise pickle.UnpicklingError(
            "This file has the format that PyTorch wrote before version 1.6. Load it in PyTorch, "
            "and save it again."
        )
    try:
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > max(_MOST_INFLATION * file.seek(0, os.SEEK_END), 1 << 26):
                raise ValueError(f"it claims {size} bytes, over {_MOST_INFLATION} times its own")
            members = {name.split("/", 1)[-1]: archive.read(name) for name in archive.namelist()}
        if _MEMBER not in members and "data.pkl" not in members:
            raise ValueError("it holds no pickle")
    except MemoryError:
        raise
    except Exception as error:  # zipfile raises many types, depending on which byte is wrong.
        raise pickle.UnpicklingError(
            f"This file is damaged, or pyautograd.save did not write it: {error}"
        ) from error
    return members
