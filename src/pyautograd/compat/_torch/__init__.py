"""Runs code that imports PyTorch on pyautograd, without editing it."""

from __future__ import annotations

import sys

from pyautograd._C.api.dunders import give_ndarrays_for_untracked
from pyautograd._deferred import load_operators


def install_as_torch() -> None:
    """Make `import torch` and `import torch.anything` give pyautograd, for the rest of the process.

    Call it before anything imports PyTorch; afterwards it raises `RuntimeError`. Calling it again
    does nothing. `torch.__version__` is the release of PyTorch that pyautograd follows.
    NumPy's functions then give ndarrays for tensors that carry no derivative, as libraries that
    were written for PyTorch expect.
    """
    load_operators()
    from pyautograd.compat._torch import (
        images,
        members,
        modules,
        optimisers,
        parametrize,
        placeholders,
        private,
        profiler,
        scripting,
        sparse,
    )

    loaded = sys.modules.get("torch")
    if isinstance(loaded, modules.Torch):
        return
    if loaded is not None:
        raise RuntimeError(
            "PyTorch is already imported, and its tensors cannot mix with pyautograd's. "
            "Call install_as_torch() before the first import of torch or of a library that uses it."
        )
    modules.install()
    for part in (
        scripting,
        private,
        profiler,
        images,
        optimisers,
        parametrize,
        sparse,
        placeholders,
    ):
        for path, names in part.NAMES.items():
            modules.provide(path, names)
    members.install()
    give_ndarrays_for_untracked()
