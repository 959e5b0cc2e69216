"""Following the names that code uses to the values that it could read.

For `lambda x: x * model.scale`, the steps are: the globals; their entry "model", an instance of
`Model`; its `__dict__`, with these keys; the entry "scale", equal to 2.0.

The scan grows as each function starts, so it sees a place before any code that names it has run.
"""

from __future__ import annotations

import argparse
import io
import logging
import operator
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib.util import resolve_name
from itertools import chain
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from pyautograd._C.graph.tensor import Handle, Tensor, open_handles
from pyautograd._C.program.access import ANY, MISSING, Check, Load
from pyautograd._compiler.state import natives
from pyautograd._compiler.state.bytecode import Use, uses_of
from pyautograd._compiler.state.libraries import (
    ClassFacts,
    is_installed,
    is_module,
    is_our_public_function,
    origin_of,
    origin_of_globals,
)
from pyautograd._compiler.state.places import CONSTANTS, Sink, StatePlace
from pyautograd._compiler.watching import Watched
from pyautograd.random import Generator

_MODULE_MEMBERS = ("_parameters", "_buffers", "_modules", "training")
_FIELDS = (GetSetDescriptorType, MemberDescriptorType)
_TRANSPARENT_CALLABLES = (np.ufunc, type(np.sum), type(str.join), operator.itemgetter)


@dataclass(slots=True)
class GuardStep:
    """One value that was found, and the check that a later call makes of it."""

    place: StatePlace
    value: Any
    in_library: bool  # whether the path goes through a library's object
    check: Check = Check.ANYTHING
    expected: Any = None


class StateScan:
    """The steps from `function` and `roots`. Subclasses say what to do with what it finds."""

    def __init__(self) -> None:
        self.steps: list[GuardStep] = []
        self.seen: dict[int, int] = {}  # the first step that found each object, by its id
        self.sinks: dict[Any, Sink] = {}
        self.read: set[Any] = set()  # the identities of the places that have steps
        self.strings: set[str] = set()  # which may become the names of attributes
        self.computes_names = self.calls_extensions = self.uses_identity = False
        self._queue: deque[int] = deque()
        self._taken: dict[Any, int] = {}
        self._ran: dict[int, CodeType] = {}
        self._names: dict[str, Use] = {}
        self._default_use: Use | None = None  # of the attributes that no code names
        self._unread: dict[str, list[StatePlace]] = {}
        self._uncalled: dict[int, list[int]] = {}  # steps of functions, by the id of their code
        self._modules: list[tuple[int, dict[str, Any]]] = []
        self._imports: list[str] = []
        self._facts: dict[type, ClassFacts] = {}

    def found_tensor(self, index: int) -> None:
        """The step has found a tensor for the first time."""

    def found_ndarray(self, index: int, first: int) -> None:
        """The step has found an ndarray, which the step `first` was the first to find."""

    def found_generator(self, state: Callable[[], Any]) -> None:
        """There is a source of random numbers within reach."""

    def found_unguardable(self, reason: str) -> None:
        """Something within reach can change unseen."""

    def found_function(self, function: FunctionType) -> None:
        """There is a function of the user's within reach."""

    def found_values(self, count: int) -> None:
        """So many more values must be compared."""

    def follows_names_in(self, namespace: dict[str, Any]) -> bool:
        """Whether to go on to the globals and imports of code that has these globals."""
        return True

    def original(self, value: Any) -> Any:
        """What a place would hold if the scan had put nothing there."""
        return value

    # Growing

    def start(self, function: Any, roots: dict[str, Any]) -> None:
        self._given(function, getattr(function, "__name__", "self"))
        for position, (name, root) in enumerate(roots.items()):
            self._add(StatePlace(Load.ROOT, 0, position, name), root)
        self._drain()

    def ran(self, code: CodeType, namespace: dict[str, Any]) -> None:
        """This code of the user's is about to run, with these globals."""
        self._enter(code, namespace)
        self._drain()

    def imported(self) -> None:
        """An import has ended, so modules may have more attributes."""
        for index, namespace in self._modules:
            self._use_module(index, namespace, self._names)
        self._use_imports()
        self._drain()

    def _enter(self, code: CodeType, namespace: dict[str, Any]) -> None:
        self._ran[id(code)] = code
        uses = uses_of(code)
        self._use_globals(code, namespace)
        self.strings.update(uses.strings)
        self.uses_identity |= "id" in uses.globals
        stronger = {n: use for n, use in uses.attributes.items() if use > self._names.get(n, 0)}
        self._names.update(stronger)
        for name, use in stronger.items():
            self._use_attribute(name, use)
        for index, module in self._modules:
            self._use_module(index, module, stronger)
        if uses.reads_all_attributes or uses.computes_names:
            self._use_any_attribute(uses.reads_all_attributes)
        for index in self._uncalled.pop(id(code), ()):
            self._open_function(index)
        for name, level in uses.imports if self.follows_names_in(namespace) else ():
            package = namespace.get("__package__")
            full = resolve_name("." * level + name, package) if level and package else name
            self._imports += full, full.partition(".")[0]
        self._use_imports()

    def _use_imports(self) -> None:
        for name in self._imports:
            if name in sys.modules:
                self._given(sys.modules[name], name)
        self._imports = [name for name in self._imports if name not in sys.modules]

    def _use_globals(self, code: CodeType, namespace: dict[str, Any]) -> None:
        names = uses_of(code).globals if self.follows_names_in(namespace) else {}
        if "globals" in names:
            own = [name for name in namespace if not name.startswith("__")]
            names = {**dict.fromkeys(own, Use.READ), **names}
        builtins = namespace.get("__builtins__", {})
        builtins = getattr(builtins, "__dict__", builtins)
        for name, use in names.items():
            for table in (namespace,) if name in namespace else (namespace, builtins):
                self._use(
                    StatePlace(Load.ENTRY, self._given(table, "", False), name, name, table), use
                )

    def _use_attribute(self, name: str, use: Use) -> None:
        for place in self._unread.pop(name, ()) if use is Use.READ else self._unread.get(name, ()):
            self._use(place, use)

    def _use_any_attribute(self, even_counters: bool) -> None:
        self.computes_names, self._default_use = True, Use.READ
        if even_counters:
            self._names = dict.fromkeys(self._names, Use.READ)
        for name in list(self._unread):
            self._use_attribute(name, self._names.get(name, Use.READ))

    def _use_module(self, index: int, namespace: dict[str, Any], names: dict[str, Use]) -> None:
        for name in [name for name in names if name in namespace]:
            path = f"{namespace.get('__name__')}.{name}"
            self._use(StatePlace(Load.ENTRY, index, name, path, namespace), names[name])

    def _offer(self, name: str, place: StatePlace, is_read: bool) -> None:
        """An attribute, which counts once some code mentions its name."""
        use = Use.READ if is_read else self._names.get(name, self._default_use)
        if use is not None:
            self._use(place, use)
        if use is not Use.READ:
            self._unread.setdefault(name, []).append(place)

    def _use(self, place: StatePlace, use: Use) -> None:
        if (place.load, place.parent, place.key) in self._taken:
            return
        value = self.original(place.get())
        if not Sink.fits(value, use):
            self.read.add(place.identity())
            self._taken[place.load, place.parent, place.key] = self._add(place, value)
        elif place.identity() not in self.sinks:
            self.sinks[place.identity()] = Sink(place, value)

    def _add(self, place: StatePlace, value: Any, visits: bool = True) -> int:
        index = len(self.steps)
        in_library = place.load > Load.FIXED and self.steps[place.parent].in_library
        self.steps.append(GuardStep(place, value, in_library))
        self.found_values(1)
        if visits:
            self._queue.append(index)
        return index

    def _given(self, value: Any, path: str, visits: bool = True) -> int:
        key = id(value), visits
        if key not in self._taken:
            self._taken[key] = self._add(StatePlace(Load.FIXED, 0, value, path), value, visits)
        return self._taken[key]

    def _part(self, index: int, getter: Callable[[Any], Any], suffix: str) -> int:
        """A value that `getter` may make anew each time, so that its identity means nothing."""
        step = self.steps[index]
        place = StatePlace(Load.RESULT, index, getter, step.place.path + suffix, step.value)
        return self._add(place, self.original(place.get()))

    def require(self, index: int, check: Check, expected: Any) -> None:
        """Make a further check of a step's value."""
        step = self.steps[index]
        extra = self._add(StatePlace(Load.PARENT, index, None, step.place.path), step.value, False)
        self.steps[extra].check, self.steps[extra].expected = check, expected

    def pin(self, index: int) -> None:
        self.require(index, Check.IDENTICAL, self.steps[index].value)

    # Visiting

    def _drain(self) -> None:
        while self._queue:
            step = self.steps[self._queue[0]]
            step.check, step.expected = self._visit(self._queue[0], step.value)
            self._queue.popleft()

    def is_complete(self) -> bool:
        """False if a visit raised, so that some steps lack the checks that make loads safe."""
        return not self._queue

    def _visit(self, index: int, value: Any) -> tuple[Check, Any]:
        kind = type(value)
        if kind in CONSTANTS or value is MISSING or kind is tuple and not value:
            if kind is str:
                self.strings.add(value)
            return Check.EQUAL, value
        first = self.seen.setdefault(id(value), index)
        if first != index:
            if issubclass(kind, np.ndarray):
                self.found_ndarray(index, first)
            return Check.ALIAS, first
        if is_our_public_function(value):  # whose parts are only caches
            return Check.IDENTICAL, value
        if kind is FunctionType:
            self._visit_function(index, value)
            return Check.FUNCTION, (value.__code__, value.__globals__)
        if issubclass(kind, ModuleType):
            self._visit_module(index, value)
        elif issubclass(kind, type):
            self._visit_class(index, value)
        elif kind is BuiltinFunctionType:
            if not isinstance(value.__self__, (ModuleType, type(None))):
                self._part(index, operator.attrgetter("__name__"), ".__name__")
                self._part(index, operator.attrgetter("__self__"), ".__self__")
                return Check.INSTANCE, kind
        else:
            self._visit_instance(index, value)
            return Check.INSTANCE, kind
        return Check.IDENTICAL, value

    def _visit_function(self, index: int, function: FunctionType) -> None:
        if origin_of_globals(function.__globals__) != "user":
            # A wrapper's closure has the user's function. A public function's has only caches.
            module = sys.modules.get(function.__module__)
            if (
                origin_of(function) == "user"
                or getattr(module, "__dict__", {}).get(function.__name__) is not function
            ):
                self._open_function(index, Use.READ)
            return
        if vars(function):
            self._visit_attributes(index, function, False)
        if id(function.__code__) in self._ran:
            self._open_function(index)
        else:
            self._uncalled.setdefault(id(function.__code__), []).append(index)
            self.found_function(function)

    def _open_function(self, index: int, every_cell: Use | None = None) -> None:
        function, name = self.steps[index].value, self.steps[index].place.path
        code = function.__code__
        for position, cell in enumerate(function.__closure__ or ()):
            variable = code.co_freevars[position]
            if use := every_cell or uses_of(code).cells.get(variable):
                self._use(StatePlace(Load.CELL, index, position, variable, cell), use)
        for by_keyword, values in enumerate([function.__defaults__, function.__kwdefaults__]):
            if values is not None:
                self._add(
                    StatePlace(Load.DEFAULTS, index, by_keyword, f"{name}.__defaults__"), values
                )
        if every_cell is None:
            self._use_globals(code, function.__globals__)

    def _visit_module(self, index: int, module: ModuleType) -> None:
        namespace = vars(module)
        if origin_of_globals(namespace) == "user":
            self._visit_attributes(index, module, False)
        else:
            self._modules.append((self._given(namespace, "", False), namespace))
            self._use_module(*self._modules[-1], self._names)

    def _facts_of(self, cls: type) -> ClassFacts:
        if cls not in self._facts:
            self._facts[cls] = ClassFacts(cls)
        return self._facts[cls]

    def _visit_class(self, index: int, cls: type) -> None:
        if origin_of(cls) != "user":
            return
        facts = self._facts_of(cls)
        self._part(self._given(vars(cls), cls.__name__, False), len, "")
        members = {k: v for base in reversed(facts.user_bases) for k, v in vars(base).items()}
        for name, member in members.items():
            # Python and libraries call methods that the user's code never names.
            is_method = hasattr(type(member), "__get__") and not isinstance(member, _FIELDS)
            if (
                name == "__repr__"
                and origin_of_globals(getattr(member, "__globals__", {})) != "user"
            ):
                continue  # a dataclass's, whose closure has a set of the calls in progress
            if is_method or not name.startswith("__") or callable(member):
                place = StatePlace(Load.MEMBER, index, name, f"{cls.__name__}.{name}", cls)
                self._offer(name, place, is_method or name in facts.inherited_names)
        for base in facts.user_bases[1:]:
            self._given(base, base.__name__)

    def _visit_instance(self, index: int, value: Any) -> None:
        kind = type(value)
        facts = self._facts_of(kind)
        if facts.user_bases:
            self._given(kind, kind.__name__)
        if not self._visit_contents(index, value, facts.native):
            return
        is_plain = facts.user_bases or isinstance(value, (SimpleNamespace, argparse.Namespace))
        if not is_plain and "__wrapped__" in getattr(value, "__dict__", ()):
            if facts.native not in natives.PARTS:  # such as a compiled function, with its cache
                self._part(index, operator.attrgetter("__wrapped__"), "")
            return
        path = self.steps[index].place.path
        for name, slot in facts.slots.items():
            place = StatePlace(Load.RESULT, index, slot.__get__, f"{path}.{name}", value, slot)
            self._offer(name, place, not is_plain or name in facts.inherited_names)
        if kind.__dictoffset__ and (kind is not facts.native or is_plain or _has_vars(value)):
            self._visit_attributes(index, value, not is_plain, facts.inherited_names)

    def _visit_attributes(
        self, index: int, value: Any, reads_all: bool, inherited: Iterable[str] = ()
    ) -> None:
        path, table = self.steps[index].place.path, object.__getattribute__(value, "__dict__")
        own = self._add(StatePlace(Load.VARS, index, None, path), table, False)
        step = self.steps[own]
        step.check, step.expected = Check.ENTRIES, tuple(chain(*[(key, ANY) for key in table]))
        step.in_library |= reads_all
        self.found_values(len(table))
        always = {*inherited, *_MODULE_MEMBERS} if is_module(value) else inherited
        is_python_module = isinstance(value, ModuleType)
        for name in list(table):
            if not (is_python_module and name.startswith("__")):
                place = StatePlace(Load.ENTRY, own, name, f"{path}.{name}", table)
                self._offer(name, place, reads_all or name in always)

    def _visit_contents(self, index: int, value: Any, native: type) -> bool:
        """Guard what is not in attributes. Returns whether its attributes need guards too."""
        if (parts := natives.pandas_parts(value)) is not None:
            for suffix, getter in parts.items():
                self._part(index, getter, suffix)
            if not parts:
                self.pin(index)
            return False
        if (state := natives.generator_state(value)) is not None:
            self.found_generator(state)
            return False
        if isinstance(value, (Generator, logging.Logger)) or natives.is_output_stream(value):
            self.pin(index)
            return False
        if issubclass(native, Tensor):
            self.found_tensor(index)
        elif issubclass(native, Handle):
            self._part(index, open_handles, "")
            self._part(index, operator.attrgetter("_is_scalar"), "")
        elif issubclass(native, np.ndarray):
            self.found_ndarray(index, index)
            if value.dtype.hasobject and not CONSTANTS.issuperset(map(type, value.flat)):
                self._part(index, np.ndarray.tolist, "")
            return not isinstance(value, Watched)
        elif issubclass(native, (list, tuple)):
            self._visit_items(index, value, (list if isinstance(value, list) else tuple))
        elif issubclass(native, dict):
            self._visit_entries(index, value)
        elif native is not object and native not in natives.PARTS:
            return self._visit_opaque(index, value, native)
        for suffix, getter in natives.PARTS.get(native, {}).items():
            self._part(index, getter, suffix)
        is_unheard = native is partial and type(value.func) is BuiltinFunctionType
        if is_unheard and (reason := natives.hidden_input(value.func)):  # no hook hears C call C
            self.found_unguardable(reason)
        return True

    def _visit_opaque(self, index: int, value: Any, native: type) -> bool:
        path, origin = self.steps[index].place.path, origin_of(native)
        if isinstance(value, io.IOBase):
            self.found_unguardable(f"{natives.FILE}, `{path}`")
        elif hasattr(native, "__next__"):
            self.found_unguardable(f"it uses an iterator, `{path}`; pass in what that yields")
        elif isinstance(value, (operator.attrgetter, operator.methodcaller)):
            self._use_any_attribute(False)
        elif callable(value):
            is_ours = "ours" in (origin, origin_of(value))
            self.calls_extensions |= not (is_ours or isinstance(value, _TRANSPARENT_CALLABLES))
            if is_ours and hasattr(value, "__wrapped__"):
                self._part(index, operator.attrgetter("__wrapped__"), "")
        elif origin == "user" and not hasattr(native, "__get__"):
            self.found_unguardable(f"`{path}` is a {native.__name__}, whose state is hidden in C")
        elif (
            origin != "user" and native.__eq__ is not object.__eq__ and isinstance(value, Hashable)
        ):
            self.require(index, Check.ACCEPTED, partial(operator.eq, value))  # such as a date
            return type(value) is not native
        self.pin(index)
        return origin != "user" and bool(self._facts_of(type(value)).user_bases)

    def _visit_items(self, index: int, sequence: Any, base: Any) -> None:
        items = tuple(base.__iter__(sequence))
        self.found_values(len(items))
        self.require(index, Check.ITEMS, self._constants(items))
        path = self.steps[index].place.path
        for position, item in enumerate(items):
            if type(item) not in CONSTANTS:
                place = StatePlace(Load.ITEM, index, position, f"{path}[{position}]", sequence)
                self._add(place, self.original(item))

    def _visit_entries(self, index: int, table: dict[Any, Any]) -> None:
        keys, values = tuple(dict.keys(table)), tuple(dict.values(table))
        self.found_values(len(keys))
        entries = zip(keys, self._constants(values), strict=True)
        self.require(index, Check.ENTRIES, tuple(chain.from_iterable(entries)))
        path = self.steps[index].place.path
        for key, value in zip(keys, values, strict=True):
            if type(key) not in CONSTANTS:
                self._given(key, f"a key of {path}")
            if type(value) not in CONSTANTS:
                label = repr(key) if type(key) in CONSTANTS else "..."
                place = StatePlace(Load.ENTRY, index, key, f"{path}[{label}]", table)
                self._add(place, self.original(value))

    def _constants(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        self.strings.update([each for each in values if type(each) is str])
        return tuple([each if type(each) in CONSTANTS else ANY for each in values])


def _has_vars(value: Any) -> bool:
    return not isinstance(value, Tensor) or bool(vars(value))


class Reach(StateScan):
    """Everything that `roots` could get at if all their functions ran."""

    def __init__(self, roots: Iterable[Any]) -> None:
        super().__init__()
        self.tensors: list[Tensor] = []
        self.ndarrays: list[np.ndarray] = []
        self.start(tuple(roots), {})
        self.modules = list(filter(is_module, (self.steps[i].value for i in self.seen.values())))

    def follows_names_in(self, namespace: dict[str, Any]) -> bool:
        """Not for an installed package, whose code that never runs leads to the whole process."""
        return not is_installed(namespace)

    def found_tensor(self, index: int) -> None:
        self.tensors.append(self.steps[index].value)

    def found_ndarray(self, index: int, first: int) -> None:
        self.ndarrays.append(self.steps[index].value)

    def found_function(self, function: FunctionType) -> None:
        codes = [function.__code__]
        for code in codes:
            self._enter(code, function.__globals__)
            codes += [each for each in code.co_consts if isinstance(each, CodeType)]
