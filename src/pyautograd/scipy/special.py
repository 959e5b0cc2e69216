"""`scipy.special`, differentiable."""

from __future__ import annotations

from typing import Any

from pyautograd import Tensor, _special
from pyautograd.scipy import _frame
from pyautograd.scipy._mirror import StandIn, original
from pyautograd.scipy._mirror import mirror as _mirror
from pyautograd.scipy._special_functions import FUNCTIONS as _FUNCTIONS

_ALIASES = ["digamma", "jn"]  # of psi and jv


class _Ufunc(StandIn):
    """One of SciPy's ufuncs, which gives an array where SciPy's would give an ndarray."""

    def __init__(self, name: str) -> None:
        self.__name__, self._path = name, f"scipy.special.{name}"

    def _original(self) -> Any:
        return original(self._path)

    def _on_tensors(self, *args: Any, **kwargs: Any) -> Any:
        ufunc = self._original()
        inputs = [x if type(x) in (int, float) else _frame.as_tensor(x) for x in args[: ufunc.nin]]
        if inputs and not any(isinstance(x, Tensor) for x in inputs):
            inputs[-1] = _frame.as_tensor(inputs[-1])
        result = ufunc(*inputs, *args[ufunc.nin :], **kwargs)
        return result if "out" in kwargs or args[ufunc.nin :] else _frame.as_tensors(result)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return _frame.in_dialect(_frame.holds_tensor(args), self._on_tensors, args, kwargs)
        except _frame.NotCovered:
            return self._original()(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._original(), name)

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"


globals().update({name: _Ufunc(name) for name in [*_special.OPERATORS, *_ALIASES]}, **_FUNCTIONS)
__all__ = [*_special.OPERATORS, *_ALIASES, *_FUNCTIONS]
__getattr__, __dir__ = _mirror(__name__)
