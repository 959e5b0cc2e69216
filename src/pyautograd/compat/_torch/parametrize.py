"""`nn.utils.parametrize`: a module's tensor as a function of others, which are the ones fitted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pyautograd import Tensor, nn, no_grad

_cache: ContextVar[dict[Any, Tensor] | None] = ContextVar("cache", default=None)


@contextmanager
def cached() -> Iterator[None]:
    """A block in which each parametrized tensor is computed once."""
    outer = _cache.get()
    token = _cache.set({} if outer is None else outer)
    try:
        yield
    finally:
        _cache.reset(token)


def _hold(module: nn.Module, name: str, tensor: Tensor, like: Tensor) -> None:
    """Register `tensor` as a parameter if `like` is one, and else as a buffer."""
    if not isinstance(like, nn.Parameter):
        module.register_buffer(name, tensor)
    elif isinstance(tensor, nn.Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_parameter(name, nn.Parameter(tensor.detach(), like.requires_grad))


class ParametrizationList(nn.ModuleList):
    """Functions applied in turn to `original`, or to `original0`, `original1` and so on."""

    def __init__(
        self, modules: Sequence[nn.Module], original: Tensor, unsafe: bool = False
    ) -> None:
        super().__init__(modules)
        self.unsafe, start = unsafe, original.detach().clone()
        sources = self._invert(start)
        self.is_tensor = isinstance(sources, Tensor)
        self.ntensors = 1 if self.is_tensor else len(sources)
        if self.is_tensor:
            _hold(self, "original", original, original)
            original.data = sources.detach()  # an optimiser may hold this very object
        else:
            for index, source in enumerate(sources):
                _hold(self, f"original{index}", source, original)
        if not unsafe:
            _check_kept(start, self())

    def _originals(self) -> list[Tensor]:
        suffixes = [""] if self.is_tensor else range(self.ntensors)
        return [getattr(self, f"original{suffix}") for suffix in suffixes]

    def _invert(self, value: Any, required: bool = False) -> Any:
        for function in reversed(list(self)):
            if hasattr(function, "right_inverse"):
                try:
                    with no_grad():
                        value = function.right_inverse(value)
                except NotImplementedError:
                    if required:
                        raise
            elif required:
                raise RuntimeError(f"Assigning needs a right_inverse in {type(function).__name__}.")
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that they give `value`."""
        sources = self._invert(value, required=True)
        sources = [sources] if self.is_tensor else sources
        for original, source in zip(self._originals(), sources, strict=True):
            if source.dtype != original.dtype:
                raise ValueError(f"right_inverse gave {source.dtype} in place of {original.dtype}.")
            original.data = source.detach()

    def forward(self) -> Tensor:
        values = self._originals()
        for function in self:
            values = [function(*values)]
        return values[0]


def _check_kept(before: Tensor, after: Tensor) -> None:
    if (before.shape, before.dtype) != (after.shape, after.dtype):
        raise ValueError(
            f"The parametrization turns {before.dtype} of shape {tuple(before.shape)} into "
            f"{after.dtype} of shape {tuple(after.shape)}. Pass unsafe=True if that is meant."
        )


def _computed(name: str) -> property:
    def get(module: nn.Module) -> Tensor:
        cache, functions = _cache.get(), module.parametrizations[name]
        if cache is None:
            return functions()
        if functions not in cache:
            cache[functions] = functions()
        return cache[functions]

    return property(get, lambda module, value: module.parametrizations[name].right_inverse(value))


def _set_class(module: nn.Module, base: type, names: Sequence[str]) -> None:
    """Each change makes a new class, since copies of the module share the old one."""
    members = {name: _computed(name) for name in names}
    module.__class__ = type(f"Parametrized{base.__name__}", (base,), members) if names else base


def is_parametrized(module: nn.Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module, or any, is parametrized."""
    table = getattr(module, "parametrizations", None)
    if not isinstance(table, nn.ModuleDict):
        return False
    return len(table) > 0 if tensor_name is None else tensor_name in table


def type_before_parametrizations(module: nn.Module) -> type:
    """The class that the module was made with."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: nn.Module, tensor_name: str, parametrization: nn.Module, *, unsafe: bool = False
) -> nn.Module:
    """Make `module.<tensor_name>` the result of `parametrization` on what it was."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            _check_kept(current := getattr(module, tensor_name), parametrization(current))
        module.parametrizations[tensor_name].append(parametrization)
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}.")
    functions = ParametrizationList([parametrization], original, unsafe)
    base = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = nn.ModuleDict()
    module.parametrizations[tensor_name] = functions
    _set_class(module, base, list(module.parametrizations))
    return module


def remove_parametrizations(
    module: nn.Module, tensor_name: str, leave_parametrized: bool = True
) -> nn.Module:
    """Make the tensor a plain one again, with its present value or else its original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization of {tensor_name!r}.")
    functions, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if not (functions.is_tensor or leave_parametrized):
        raise ValueError("A function of several tensors needs leave_parametrized=True.")
    tensor = original = functions._originals()[0]
    if leave_parametrized:
        tensor = functions().detach()
        if functions.is_tensor:
            original.data, tensor = tensor, original
    del module.parametrizations[tensor_name]
    _set_class(module, base, list(module.parametrizations))
    if not len(module.parametrizations):
        del module.parametrizations
    _hold(module, tensor_name, tensor, original)
    return module


_PUBLIC = """
    ParametrizationList cached is_parametrized register_parametrization remove_parametrizations
    type_before_parametrizations
""".split()
NAMES = {"nn.utils.parametrize": {name: globals()[name] for name in _PUBLIC}}
