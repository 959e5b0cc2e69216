"""A tree of named parameters and buffers with a `forward` method."""

from __future__ import annotations

import functools
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pyautograd
from pyautograd import Tensor, no_grad
from pyautograd._C.graph.hooks import RemovableHandle
from pyautograd.nn.modules import _hooks
from pyautograd.nn.modules._hooks import Hook, add_hook
from pyautograd.nn.parameter import Parameter
from pyautograd.optim._support import clear_gradients

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Module"]

# The attributes that hold a module's members, under the names that PyTorch code expects.
_TABLES = ("_parameters", "_buffers", "_modules")
_M = TypeVar("_M", bound="Module")


class IncompatibleKeys(NamedTuple):
    """The names that only the module has, and those that only the loaded state has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """Base class of models.

    Call `super().__init__()`, assign parameters and other modules to attributes, and define
    `forward`. Calling the module calls `forward`.
    """

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _non_persistent_buffers_set: set[str]
    # A module has tables of hooks of its own only once one is registered.
    _forward_pre_hooks = _forward_hooks = MappingProxyType[int, Hook]({})
    _backward_pre_hooks = _backward_hooks = _forward_hooks

    def __init__(self) -> None:
        vars(self).update({table: {} for table in _TABLES})
        self._non_persistent_buffers_set = set()
        self.training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the module's result. Every module that is called overrides this."""
        raise NotImplementedError(f"{type(self).__name__} was called, but defines no forward.")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (
            self._forward_pre_hooks
            or self._forward_hooks
            or self._backward_pre_hooks
            or self._backward_hooks
        ):
            return _hooks.call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    # Hooks. Each may return a replacement for what it is shown, or None.

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`, or `hook(module, args, kwargs)`."""
        return add_hook(self, "_forward_pre_hooks", Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, [kwargs,] output)` after `forward`.

        With `always_call`, it runs even if `forward` raises.
        """
        return add_hook(self, "_forward_hooks", Hook(hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_output)` when the outputs' gradients are known."""
        return add_hook(self, "_backward_pre_hooks", Hook(hook), prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` when the positional arguments' are known."""
        return add_hook(self, "_backward_hooks", Hook(hook), prepend)

    # Members

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name for an optional one."""
        _register(self, "_parameters", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is converted and, if `persistent`, saved, but is not a parameter."""
        _register(self, "_buffers", name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule."""
        _register(self, "_modules", name, module)

    register_module = add_module

    def __getattr__(self, name: str) -> Any:
        attributes = self.__dict__
        for table in _TABLES:
            members = attributes.get(table, ())
            if name in members:
                return members[name]
        # Repeating the lookup raises the real cause when a property failed on another name.
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        table = "_parameters" if isinstance(value, Parameter) else _table_of(self, name)
        if isinstance(value, Module) and table != "_parameters":
            table = "_modules"
        if table is None:
            super().__setattr__(name, value)
        else:
            _register(self, table, name, value, replace=True)

    def __delattr__(self, name: str) -> None:
        table = _table_of(self, name)
        if table is None:
            super().__delattr__(name)
        else:
            del vars(self)[table][name]
            self._non_persistent_buffers_set.discard(name)

    def __dir__(self) -> list[str]:
        members = (name for table in _TABLES for name in vars(self).get(table, ()))
        return sorted({*super().__dir__(), *filter(str.isidentifier, members)})

    # Walking the tree

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yield each direct submodule once, with its name."""
        return self._named_members(lambda module: module._modules.items(), recurse=False)

    def children(self) -> Iterator[Module]:
        """Yield each direct submodule once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yield this module and all below it with their dotted names, except those in `memo`."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """Yield this module and all below it."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        seen = set()
        for path, owner in owners:
            for name, member in get_members_fn(owner):
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen.add(id(member))
                    yield _join(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield the parameters with their dotted names; a shared one comes once."""
        return self._named_members(
            lambda module: module._parameters.items(), prefix, recurse, remove_duplicate
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield the parameters, as an optimiser takes them."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield the buffers with their dotted names; a shared one comes once."""
        return self._named_members(
            lambda module: module._buffers.items(), prefix, recurse, remove_duplicate
        )

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield the buffers."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """Return the module with this dotted name; the empty name is this module."""
        module = self
        for name in target.split(".") if target else ():
            module = getattr(module, name)
            if not isinstance(module, Module):
                raise AttributeError(f"{name!r} in {target!r} is not a module.")
        return module

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter with this dotted name."""
        return _member(self, "_parameters", target)

    def get_buffer(self, target: str) -> Tensor:
        """Return the buffer with this dotted name."""
        return _member(self, "_buffers", target)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module of the tree, children before their parent."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Saving and loading

    def state_dict(
        self,
        *,
        destination: dict[str, Tensor] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Tensor]:
        """Return the parameters and persistent buffers by name, sharing their memory.

        They are detached unless `keep_vars`.
        """
        state = OrderedDict() if destination is None else destination
        for name, tensor in _persistent_tensors(self):
            state[prefix + name] = tensor if keep_vars else tensor.detach()
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Tensor], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy values in from `state_dict`, or with `assign` adopt its tensors.

        With `strict`, the names must be exactly this module's. An error leaves it unchanged.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"state_dict must be a mapping, not {type(state_dict).__name__}.")
        own = dict(_persistent_tensors(self))
        keys = IncompatibleKeys(
            [name for name in own if name not in state_dict],
            [name for name in state_dict if name not in own],
        )
        shared = [name for name in own if name in state_dict]
        faults = []
        if strict:
            faults += [f"{name!r} is missing" for name in keys.missing_keys]
            faults += [f"{name!r} is unexpected" for name in keys.unexpected_keys]
        for name in shared:
            value = state_dict[name]
            if not isinstance(value, Tensor):
                faults.append(f"{name!r} is a {type(value).__name__}, not a tensor")
            elif value.shape != own[name].shape:
                faults.append(
                    f"{name!r} has shape {tuple(value.shape)}, not {tuple(own[name].shape)}"
                )
        if faults:
            raise RuntimeError(
                f"The state does not fit {type(self).__name__}: {'; '.join(faults)}."
            )

        if assign:
            adopted = {name: _in_the_role_of(own[name], state_dict[name]) for name in shared}
            for name, value in adopted.items():
                path, _, member = name.rpartition(".")
                setattr(self.get_submodule(path), member, value)
        else:
            with no_grad():
                for name in shared:
                    own[name].copy_(state_dict[name])
        return keys

    # Changing the whole tree

    def train(self, mode: bool = True) -> Self:
        """Set `training` on every module of the tree."""
        if not isinstance(mode, bool):
            raise ValueError(f"The training mode must be a bool, not {type(mode).__name__}.")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Clear `training` on every module of the tree."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze all the parameters."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or fill them with zeros."""
        clear_gradients(self.parameters(), set_to_none)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert the floating and complex members in place. Takes what `Tensor.to` takes."""
        # Two probes tell a request for float32 from a request for no dtype at all.
        dtype, other = (
            pyautograd.empty(0, dtype=probe).to(*args, **kwargs).dtype
            for probe in (pyautograd.float32, pyautograd.float64)
        )
        if dtype != other:
            return self
        if not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"A module converts to a floating or complex dtype, not {dtype}.")
        return _convert(self, dtype, lambda t: t.is_floating_point() or t.is_complex())

    def cpu(self) -> Self:
        """Return this module, which is always on the CPU."""
        return self

    def half(self) -> Self:
        """Convert the floating members to float16 in place."""
        return _convert(self, pyautograd.float16, Tensor.is_floating_point)

    def float(self) -> Self:
        """Convert the floating members to float32 in place."""
        return _convert(self, pyautograd.float32, Tensor.is_floating_point)

    def double(self) -> Self:
        """Convert the floating members to float64 in place."""
        return _convert(self, pyautograd.float64, Tensor.is_floating_point)

    # Printing

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows inside the parentheses."""
        return ""

    def __repr__(self) -> str:
        settings, children = self.extra_repr().splitlines(), child_lines(self)
        body = "\n".join(settings + children)
        if children or len(settings) > 1:
            body = f"\n{textwrap.indent(body, '  ')}\n"
        return f"{type(self).__name__}({body})"


# Helpers are functions, so that a subclass may use any name that PyTorch leaves free.


def _register(module: Module, table: str, name: str, value: Any, replace: bool = False) -> None:
    owner = type(module).__name__
    if table not in vars(module):
        raise AttributeError(f"{owner} must call super().__init__() before it sets {name!r}.")
    if not isinstance(name, str):
        raise TypeError(f"A member's name must be a str, not {type(name).__name__}.")
    if not name or "." in name:
        raise KeyError(f"A member's name cannot be empty or hold a dot, as {name!r} does.")
    kind = {"_parameters": Parameter, "_buffers": Tensor, "_modules": Module}[table]
    if value is not None and not isinstance(value, kind):
        raise TypeError(
            f"{owner}.{name} takes a {kind.__name__} or None, but got {type(value).__name__}."
        )
    if name not in vars(module)[table]:
        # A property that raises AttributeError gives way to the member.
        if (hasattr(type(module), name) or not replace) and hasattr(module, name):
            raise KeyError(f"{owner} already has an attribute {name!r}.")
        if name in vars(module) or _table_of(module, name):
            delattr(module, name)
    vars(module)[table][name] = value


def _member(root: Module, table: str, target: str) -> Any:
    path, _, name = target.rpartition(".")
    members = vars(root.get_submodule(path))[table]
    if name not in members:
        raise AttributeError(f"{type(root).__name__} has no {table[1:-1]} {target!r}.")
    return members[name]


def _table_of(module: Module, name: str) -> str | None:
    return next((table for table in _TABLES if name in vars(module).get(table, ())), None)


def _persistent_tensors(root: Module) -> Iterator[tuple[str, Tensor]]:
    def own(module: Module) -> Iterator[tuple[str, Tensor | None]]:
        for name, tensor in (module._parameters | module._buffers).items():
            if name not in module._non_persistent_buffers_set:
                yield name, tensor

    return root._named_members(own, remove_duplicate=False)


def _convert(root: _M, dtype: pyautograd.dtype, applies: Callable[[Tensor], bool]) -> _M:
    # Parameters keep their identity, because optimisers refer to them.
    for parameter in root.parameters():
        if applies(parameter) and parameter.dtype != dtype:
            grad, parameter.grad = parameter.grad, None
            parameter.data = parameter.detach().to(dtype)
            parameter.grad = None if grad is None else grad.detach().to(dtype)
    converted = {buffer: buffer.to(dtype) for buffer in root.buffers() if applies(buffer)}
    for module in root.modules():
        for name, buffer in module._buffers.items():
            if buffer is not None:
                module._buffers[name] = converted.get(buffer, buffer)
    return root


@functools.singledispatch
def child_lines(root: Module) -> list[str]:
    """The lines of `repr` that show what the module holds."""
    return [f"({name}): {child!r}" for name, child in root._modules.items()]


def _in_the_role_of(old: Tensor, new: Tensor) -> Tensor:
    """Return `new` as a parameter, frozen or not, if that is what `old` is."""
    if not isinstance(old, Parameter):
        return new
    if isinstance(new, Parameter):
        return new.requires_grad_(old.requires_grad)
    return Parameter(new, old.requires_grad)
