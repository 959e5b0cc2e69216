"""The Python members of Tensor and Node, which rest on every layer before them."""

from importlib import import_module

_MODULES = """
    ops.pointwise.arithmetic ops.pointwise.transcendental ops.pointwise.predicates
    ops.pointwise.power ops.creation ops.views ops.indexing ops.manipulation ops.reductions
    ops.scans ops.sorting ops.random ops.matmul api.dunders api.tensor api.nodes
""".split()


def load() -> None:
    """Import the modules that export operators and add members."""
    for name in _MODULES:
        import_module(f"pyautograd._C.{name}")
