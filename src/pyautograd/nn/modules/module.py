"""A tree of named parameters and buffers with a `forward` method."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import pyautograd
from pyautograd import Tensor, no_grad
from pyautograd._C.api.internals import read_members_directly
from pyautograd._C.api.tensor import move_data
from pyautograd._C.graph.hooks import RemovableHandle
from pyautograd.nn.modules import _hooks, _state
from pyautograd.nn.modules._hooks import Hook, add_hook
from pyautograd.nn.modules._state import IncompatibleKeys, State
from pyautograd.nn.parameter import Buffer, Parameter
from pyautograd.optim._support import clear_gradients

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Module"]

# The attributes that hold a module's members, under the names that PyTorch code expects.
_TABLES = ("_parameters", "_buffers", "_modules")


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
    _state_dict_pre_hooks = _state_dict_hooks = _forward_hooks
    _load_state_dict_pre_hooks = _load_state_dict_post_hooks = _forward_hooks
    _version = 1  # of the layout of a subclass's state, which its `_load_from_state_dict` is told
    call_super_init = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self).update(
            training=True,
            _parameters={},
            _buffers={},
            _modules={},
            _non_persistent_buffers_set=set(),
        )
        if self.call_super_init:
            super().__init__(*args, **kwargs)
        elif args or kwargs:
            raise TypeError(f"{type(self).__name__} passed arguments to Module, which takes none.")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        lookups = cls.__getattribute__, cls.__getattr__
        if lookups == (object.__getattribute__, _GETATTR):
            read_members_directly(cls, _TABLES)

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
        _set_persistent(self, name, persistent)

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
        if table in (None, "_buffers") and isinstance(value, Buffer):
            is_held = table is not None and self._buffers[name] is value  # as after `+=`
            _register(self, "_buffers", name, value, replace=True)
            if not is_held:
                _set_persistent(self, name, value.persistent)
        elif table is None:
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

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put `module` at this dotted name. With `strict`, it must replace one."""
        path, _, name = target.rpartition(".")
        if strict:
            self.get_submodule(target)
        _register(self.get_submodule(path), "_modules", name, module)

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
        self, destination: State | None = None, prefix: str = "", keep_vars: bool = False
    ) -> State:
        """Return the parameters and persistent buffers by name, sharing their memory.

        They are detached unless `keep_vars`.
        """
        return _state.save_tree(self, destination, prefix, keep_vars)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy values in from `state_dict`, or with `assign` adopt its tensors.

        With `strict`, the names must be exactly this module's. A state that does not fit changes
        nothing, unless the tree has a post-hook or its own `_load_from_state_dict`.
        """
        return _state.load_tree(self, state_dict, strict, assign)

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to save something that is no tensor."""
        raise RuntimeError(f"{type(self).__name__} defines no get_extra_state.")

    def set_extra_state(self, state: Any) -> None:
        """Take back what `get_extra_state` gave."""
        raise RuntimeError(f"{type(self).__name__} defines no set_extra_state.")

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before this module's state is gathered."""
        return add_hook(self, "_state_dict_pre_hooks", Hook(hook))

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)`, which may edit the state."""
        return add_hook(self, "_state_dict_hooks", Hook(hook))

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook` with the module and the arguments of `_load_from_state_dict`, before that."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` once the module and its children are loaded."""
        return add_hook(self, "_load_state_dict_post_hooks", Hook(hook))

    # Libraries call or override these private steps.

    _register_state_dict_hook = register_state_dict_post_hook
    _save_to_state_dict = _state.save_own
    _load_from_state_dict = _state.load_own

    def _register_load_state_dict_pre_hook(
        self, hook: Callable[..., Any], with_module: bool = False
    ) -> RemovableHandle:
        return add_hook(self, "_load_state_dict_pre_hooks", Hook(hook, with_module=with_module))

    def __setstate__(self, state: Any) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update(attributes or {})
        for name, value in slots.items():
            object.__setattr__(self, name, value)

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
        """Move the members in place, and convert the floating and complex ones, as `Tensor.to`."""
        # Two probes tell a request for float32 from a request for no dtype at all.
        dtype, other = (
            pyautograd.empty(0, dtype=probe, device="cpu").to(*args, **kwargs).dtype
            for probe in (pyautograd.float32, pyautograd.float64)
        )
        if dtype != other:
            return self._apply(lambda t: t.to(*args, **kwargs))
        if not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"A module converts to a floating or complex dtype, not {dtype}.")

        def convert(member: Tensor) -> Tensor:
            if member.is_floating_point() or member.is_complex():
                return member.to(*args, **kwargs)
            return member.to(member.new_empty(0).to(*args, **kwargs).device)

        return self._apply(convert)

    def to_empty(self, *, device: pyautograd.device | str | None, recurse: bool = True) -> Self:
        """Give the members uninitialised memory on `device`: the way off the meta device."""
        return self._apply(lambda t: pyautograd.empty_like(t, device=device), recurse)

    def type(self, dst_type: Any) -> Self:
        """Convert all the members in place, the integer ones too."""
        return self._apply(lambda t: t.type(dst_type))

    def cpu(self) -> Self:
        """Return this module, which must be on the CPU: a meta tensor has no values to move."""
        return self._apply(Tensor.cpu)

    def cuda(self, device: Any = None) -> Self:
        """Raises: pyautograd runs on the CPU only."""
        return self.to("cuda")

    def half(self) -> Self:
        """Convert the floating members to float16 in place."""
        return self._apply(lambda t: t.half() if t.is_floating_point() else t)

    def float(self) -> Self:
        """Convert the floating members to float32 in place."""
        return self._apply(lambda t: t.float() if t.is_floating_point() else t)

    def double(self) -> Self:
        """Convert the floating members to float64 in place."""
        return self._apply(lambda t: t.double() if t.is_floating_point() else t)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Replace each member's values by `fn` of them. Every conversion comes through here."""
        convert = fn if isinstance(fn, _Conversion) else _Conversion(fn)
        for child in self.children() if recurse else ():
            child._apply(convert)
        for parameter in self._parameters.values():
            if parameter is not None:
                convert.in_place(parameter)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = convert.once(buffer)
        return self

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows inside the parentheses."""
        return ""

    def __repr__(self) -> str:
        settings, children = self.extra_repr().splitlines(), child_lines(self)
        body = "\n".join(settings + children)
        if children or len(settings) > 1:
            body = f"\n{textwrap.indent(body, '  ')}\n"
        return f"{self._get_name()}({body})"


_GETATTR = Module.__getattr__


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


def _set_persistent(module: Module, name: str, persistent: bool) -> None:
    if persistent:
        module._non_persistent_buffers_set.discard(name)
    else:
        module._non_persistent_buffers_set.add(name)


def _member(root: Module, table: str, target: str) -> Any:
    path, _, name = target.rpartition(".")
    members = vars(root.get_submodule(path))[table]
    if name not in members:
        raise AttributeError(f"{type(root).__name__} has no {table[1:-1]} {target!r}.")
    return members[name]


def _table_of(module: Module, name: str) -> str | None:
    attributes = module.__dict__
    for table in _TABLES:
        if name in attributes.get(table, ()):
            return table
    return None


class _Conversion:
    """A function of tensors that remembers its results, so that shared members stay shared."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self._function = function
        self._results: dict[Tensor, Tensor] = {}

    def __call__(self, tensor: Tensor) -> Tensor:
        return self._function(tensor)

    def once(self, tensor: Tensor) -> Tensor:
        if tensor not in self._results:
            self._results[tensor] = self(tensor)
        return self._results[tensor]

    @no_grad()
    def in_place(self, parameter: Tensor) -> None:
        """A parameter keeps its identity, because optimisers refer to it."""
        if parameter not in self._results and (values := self.once(parameter)) is not parameter:
            grad = None if parameter.grad is None else self(parameter.grad.detach())
            move_data(parameter, values)
            parameter.grad = grad


@functools.singledispatch
def child_lines(root: Module) -> list[str]:
    """The lines of `repr` that show what the module holds."""
    return [f"({name}): {child!r}" for name, child in root._modules.items()]
