"""The release of PyTorch that pyautograd follows."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any


def _numbers(version: Any) -> list[int]:
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    found = re.match(r"\d+(\.\d+)*", text)
    return [*map(int, found[0].split(".") if found else ()), 0, 0, 0][:3]


def _by_numbers(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    return lambda self, other: compare(_numbers(self), _numbers(other))


class TorchVersion(str):
    """Text that is ordered as a version, so that "2.13.0" is after "2.2" and after (2, 2)."""

    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        _by_numbers, [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
    )
    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # so that a file that records it opens anywhere


RELEASE = TorchVersion("2.13.0")
