"""Writing a file whole or not at all."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable
from pathlib import Path


def write_whole(destination: str | os.PathLike[str], write: Callable[[Path], object]) -> None:
    """Have `write` fill a draft, which then takes the place of `destination`."""
    path = Path(destination).resolve()
    path.parent.resolve(strict=True)  # So that the error names the missing folder.
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        write(path)
        return
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        write(draft)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
