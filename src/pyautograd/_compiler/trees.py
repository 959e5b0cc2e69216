"""Pytrees as the compiler sees them: an instance of a registered class is an object like any."""

from pyautograd._C.api.internals import flatten_builtin as flatten
from pyautograd._C.api.internals import is_builtin_container as is_container
from pyautograd._C.api.internals import map_builtin_leaves as map_leaves
from pyautograd._pytree import Structure, unflatten

__all__ = ["Structure", "flatten", "is_container", "map_leaves", "unflatten"]
