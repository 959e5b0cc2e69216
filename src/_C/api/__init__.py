"""The Python members of Tensor and Node, which rest on every layer before them."""

from importlib import import_module

_MODULES = """
    ops.arithmetic ops.transcendental ops.predicates ops.power ops.selection ops.indexing
    ops.reshaping ops.views ops.reduction ops.joining ops.matmul ops.creation ops.casting
    ops.folding ops.gathering ops.ranking ops.moments ops.scans ops.softmax ops.ranges ops.drawing
    ops.blending ops.arranging ops.triangles ops.searching ops.complex_numbers
    ops.converting ops.sampling ops.shifting
    api.symbols api.data api.variables api.constructors api.nodes api.protocols
""".split()


def load() -> None:
    """Import the modules that export operators and add members."""
    for name in _MODULES:
        import_module(f"pyautograd._C.{name}")
