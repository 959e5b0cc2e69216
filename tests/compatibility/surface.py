"""The public names of the installed pyautograd, and the parameters of those that can be called."""

import importlib
import inspect
import pkgutil
import types

import pyautograd


def public_modules(package=pyautograd):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def is_ours(value):
    """False for what a module imports from elsewhere for its own use."""
    if isinstance(value, types.ModuleType):
        return False
    return (getattr(value, "__module__", None) or "pyautograd").startswith("pyautograd")


def exported_names(module):
    # The top level's `__all__` leaves out what needs an import of its own.
    if hasattr(module, "__all__") and module.__name__ != "pyautograd":
        return module.__all__
    names = [name for name in dir(module) if name[0] != "_" and is_ours(getattr(module, name))]
    if hasattr(module, "__path__"):
        return names
    return [n for n in names if getattr(getattr(module, n), "__module__", "") == module.__name__]


def public_objects():
    """Each public name as `module:attribute` or `module:Class.member`, with its object."""
    found, classes = {}, set()
    for module in public_modules():
        for name in exported_names(module):
            value = found[f"{module.__name__}:{name}"] = getattr(module, name)
            if isinstance(value, type) and value not in classes:
                classes.add(value)
                for member in dir(value):
                    if member[0] != "_" and hasattr(value, member):
                        found[f"{module.__name__}:{name}.{member}"] = getattr(value, member)
    return found


def lookup(path):
    module, _, attributes = path.partition(":")
    value = importlib.import_module(module)
    for name in attributes.split("."):
        value = getattr(value, name)
    return value


def parameters(value):
    """Words such as `input`, `dim=0`, `/`, `*` and `**options`; None if there is no signature."""
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):
        return None
    words, previous = [], None
    for each in signature.parameters.values():
        if previous is each.POSITIONAL_ONLY and each.kind is not previous:
            words.append("/")
        if each.kind is each.KEYWORD_ONLY and previous not in (each.kind, each.VAR_POSITIONAL):
            words.append("*")
        word = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "") + each.name
        if each.default is not each.empty:
            plain = each.default is None or type(each.default) in (bool, int, float, str, tuple)
            word += "=" + (repr(each.default).replace(" ", "") if plain else "...")
        words.append(word)
        previous = each.kind
    return [*words, "/"] if previous is inspect.Parameter.POSITIONAL_ONLY else words
