"""The modules that stand in for HIPS autograd's, and the import hook that makes them."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from pyautograd._C.api.ndarray import ndarray
from pyautograd.compat._hips import boxes, checks, misc, operators, primitives, spaces
from pyautograd.compat._hips.mirrors import is_namespace, make_diagonal, mirror, resolve

_FOLLOWED_RELEASE = "1.9.1"


def _names(module: ModuleType, names: str | list[str]) -> dict[str, Any]:
    return {n: getattr(module, n) for n in (names.split() if isinstance(names, str) else names)}


_OPERATORS = _names(operators, operators.__all__)
_BUILTINS = {"isinstance": boxes.is_instance, "type": boxes.type_of}
_BUILTINS |= {"dict": dict, "list": list, "tuple": tuple}  # type: ignore[dict-item]
_TRACER = {
    **_names(boxes, "getval isbox"),
    "Box": ndarray,
    "primitive": primitives.Primitive,
    "notrace_primitive": primitives.notrace_primitive,
}
_EXTEND = {
    **_TRACER,
    **_names(primitives, "defvjp defvjp_argnum defvjp_argnums def_linear"),
    **_names(primitives, "defjvp defjvp_argnum defjvp_argnums"),
    "vspace": spaces.vspace,
}
_CONTENTS: dict[str, dict[str, Any]] = {
    "autograd": {**_OPERATORS, **_BUILTINS, "primitive": primitives.Primitive},
    "autograd.builtins": {**_BUILTINS, "DictBox": dict, "SequenceBox": list},
    "autograd.core": {**_EXTEND, "make_vjp": operators.unary_vjp, "make_jvp": operators.unary_jvp},
    "autograd.differential_operators": _OPERATORS,
    "autograd.extend": _EXTEND,
    "autograd.misc": {},
    "autograd.misc.fixed_points": _names(misc, "fixed_point"),
    "autograd.misc.flatten": _names(misc, "flatten flatten_func"),
    "autograd.misc.optimizers": _names(misc, "adam rmsprop sgd unflatten_optimizer"),
    "autograd.numpy.numpy_boxes": {"ArrayBox": ndarray},
    "autograd.numpy.numpy_vjps": _names(spaces, "unbroadcast unbroadcast_f"),
    "autograd.test_util": _names(checks, checks.__all__),
    "autograd.tracer": _TRACER,
    "autograd.util": _names(operators, "subvals"),
    "autograd.wrap_util": _names(operators, "unary_to_nary"),
}


def _lacks(name: str) -> str:
    return (
        f"pyautograd lacks {name}. It stands in for HIPS autograd here, since "
        "install_as_autograd()."
    )


class StandIn(ModuleType):
    """One of HIPS autograd's modules."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(_lacks(f"{self.__name__}.{name}"))


class _Mirror(StandIn):
    """`autograd.numpy`, `autograd.scipy` or a module in them. It fills in as names are used."""

    def __init__(self, name: str, real: Any) -> None:
        super().__init__(name, real.__doc__)
        self._real = real

    def __dir__(self) -> list[str]:
        return dir(self._real)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return getattr(self._real, name, [n for n in dir(self._real) if n[0] != "_"])
        if name.startswith("_") and not (name == "__version__" or name in self.__all__):
            return super().__getattr__(name)
        real, fullname = getattr(self._real, name), f"{self.__name__}.{name}"
        path = fullname.removeprefix("autograd.")
        value = import_module(fullname) if is_namespace(real) else mirror(path, real)
        setattr(self, name, value)
        return value


class _Importer:
    """Finds and loads every `autograd` module, ahead of any real one that is installed."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, _, rest = fullname.partition(".")
        if top != "autograd":
            return None
        is_mirrored = rest.partition(".")[0] in ("numpy", "scipy")
        if not (fullname in _CONTENTS or (is_mirrored and is_namespace(resolve(rest)))):
            # Given `name`, `from autograd import x` would swap this message for a general one.
            raise ModuleNotFoundError(_lacks(fullname))
        return ModuleSpec(fullname, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        if spec.name in _CONTENTS:
            return StandIn(spec.name)
        return _Mirror(spec.name, resolve(spec.name.removeprefix("autograd.")))

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_CONTENTS.get(module.__name__, {}))


def install() -> None:
    sys.meta_path.insert(0, _Importer())
    for name in _CONTENTS:
        import_module(name)
    vars(sys.modules["autograd"])["__version__"] = _FOLLOWED_RELEASE
    vars(sys.modules["autograd.misc"])["flatten"] = misc.flatten  # the function, not its module
    vars(sys.modules["autograd.numpy"]).update(
        metadata=spaces.metadata, make_diagonal=make_diagonal
    )
    boxes.give_arrays_box_members()
