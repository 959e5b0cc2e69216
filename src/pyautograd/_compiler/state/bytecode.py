"""Which globals, cells and attributes a piece of code uses, and how."""

from __future__ import annotations

import dis
import re
from enum import IntEnum
from functools import lru_cache
from types import CodeType


class Use(IntEnum):
    """Only the last lets a value affect anything but itself."""

    WRITE = 1  # n = 0
    ADD = 2  # calls.append(1), last[key] = 1
    UPDATE = 3  # n += 1, counts[key] += 1
    READ = 4


_LOADS = {
    **dict.fromkeys(["LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"], "globals"),
    **dict.fromkeys(["LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"], "cells"),
    **dict.fromkeys(["LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"], "attributes"),
}
_STORES = {
    f"{action}_{kind}": space
    for action in ("STORE", "DELETE")
    for kind, space in [("GLOBAL", "globals"), ("DEREF", "cells"), ("ATTR", "attributes")]
}
_PADDING = frozenset("EXTENDED_ARG NOP PRECALL PUSH_NULL ROT_THREE ROT_TWO SWAP".split())
_PUSHES_ONE = frozenset(
    "LOAD_CONST LOAD_DEREF LOAD_FAST LOAD_FAST_BORROW LOAD_GLOBAL LOAD_SMALL_INT".split()
)
_ADDERS = frozenset({"add", "append", "appendleft", "extend", "update"})
_BY_NAME = frozenset({"getattr", "hasattr"})
_ANY_ATTRIBUTE = frozenset("attrgetter methodcaller setattr delattr __getattribute__".split())
_ALL_ATTRIBUTES = frozenset("__dict__ vars dir asdict astuple dumps getmembers".split())
_CONVERSIONS = frozenset("float int bool complex math round list tuple sum max min".split())
_DECISIONS = ("JUMP", "BINARY_SUBSCR", "FOR_ITER", "UNPACK", "FORMAT")


class Uses:
    """`globals`, `cells` and `attributes` give each name its strongest `Use`."""

    def __init__(self, code: CodeType) -> None:
        self.globals: dict[str, Use] = {}
        self.cells: dict[str, Use] = {}
        self.attributes: dict[str, Use] = {}
        self.imports: list[tuple[str, int]] = []  # with the number of leading dots
        self.strings = [each for each in code.co_consts if isinstance(each, str)]
        self.computes_names = not _ANY_ATTRIBUTE.isdisjoint(code.co_names)
        self.reads_all_attributes = not _ALL_ATTRIBUTES.isdisjoint(code.co_names)
        self._ops = [op for op in dis.get_instructions(code) if op.opname not in _PADDING]
        # From Python 3.14, a subscript is a BINARY_OP.
        kinds = {"BINARY_SUBSCR" if op.argrepr == "[]" else op.opname for op in self._ops}
        self.reads_all_attributes |= "MATCH_CLASS" in kinds
        # Whether it could turn an ndarray's elements into Python numbers or decisions.
        self.may_inspect = not _CONVERSIONS.isdisjoint(code.co_names) or any(
            word in kind for kind in kinds for word in _DECISIONS
        )
        self._ops += self._ops[:1] * 4  # so that a look ahead never runs off the end
        self._read(len(self._ops) - 4)
        del self._ops
        for template in self.strings if "format" in code.co_names else ():
            for name in re.findall(r"\.(\w+)", template):  # "{0.scale}"
                self._note("attributes", name, Use.READ)
        for inner in code.co_consts:  # a closure made during the call shares these cells
            if isinstance(inner, CodeType) and set(inner.co_freevars) & set(code.co_freevars):
                for name, use in uses_of(inner).cells.items():
                    self._note("cells", name, use)

    def _note(self, space: str, name: str, use: Use) -> None:
        names = getattr(self, space)
        names[name] = max(use, names.get(name, use))

    def _read(self, count: int) -> None:
        loads: dict[tuple[str, str], list[Use]] = {}
        for index, op in enumerate(self._ops[:count]):
            if op.opname in _LOADS:
                loads.setdefault((_LOADS[op.opname], op.argval), []).append(self._use_at(index))
                if op.argval in _BY_NAME:
                    self._read_by_name(index)
            elif op.opname in _STORES:
                self._note(_STORES[op.opname], op.argval, Use.WRITE)
                earlier = loads.get((_STORES[op.opname], op.argval))
                if earlier and self._ends_update(index):
                    earlier[-1] = Use.UPDATE
            elif op.opname == "IMPORT_NAME":
                self.imports.append((op.argval, self._ops[index - 2].argval))
        for (space, name), uses in loads.items():
            self._note(space, name, max(uses))

    def _use_at(self, index: int) -> Use:
        first, second, third = self._ops[index + 1 : index + 4]
        if first.opname in ("LOAD_METHOD", "LOAD_ATTR") and first.argval in _ADDERS:
            return Use.ADD
        if first.opname in _PUSHES_ONE:
            if second.opname == "STORE_SUBSCR":
                return Use.ADD
            # One COPY alone is part of `low < x < high`.
            if second.opname == "DUP_TOP_TWO" or second.opname == third.opname == "COPY":
                return Use.UPDATE
        return Use.READ

    def _ends_update(self, index: int) -> bool:
        """Whether this store is that of `n += ...` or `n = n + 1`."""
        store, last = self._ops[index], self._ops[index - 1]
        if last.opname.startswith("INPLACE_") or last.opname == "BINARY_OP" and "=" in last.argrepr:
            return True
        start = index - 3 - (store.opname == "STORE_ATTR")  # whose owner is loaded last
        if start < 0:
            return False
        load, operand, operator = self._ops[start : start + 3]
        return (
            (_LOADS.get(load.opname), load.argval) == (_STORES[store.opname], store.argval)
            and operand.opname in _PUSHES_ONE
            and operator.opname in ("BINARY_OP", "BINARY_ADD")
            and (store.opname != "STORE_ATTR" or last.opname in _PUSHES_ONE)
        )

    def _read_by_name(self, index: int) -> None:
        """`getattr(a.b, "c", default)` reads only `c`."""
        ops, end = self._ops, index + 2
        while ops[end].opname == "LOAD_ATTR":
            end += 1
        call = ops[end + 1 + (ops[end + 1].opname in _PUSHES_ONE)]
        if (
            ops[index + 1].opname in _PUSHES_ONE
            and ops[end].opname == "LOAD_CONST"
            and isinstance(ops[end].argval, str)
            and call.opname in ("CALL", "CALL_FUNCTION")
            and call.arg == 2 + (call is not ops[end + 1])
        ):
            self._note("attributes", ops[end].argval, Use.READ)
        else:
            self.computes_names = True


uses_of = lru_cache(maxsize=1024)(Uses)
