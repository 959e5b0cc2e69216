"""Check derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import pyautograd
from pyautograd._C.graph.tensor import open_handles
from pyautograd._handles import on_copies
from pyautograd._lazy import bind_namesake
from pyautograd._public import publish
from pyautograd.autograd._backward_audit import unaudited
from pyautograd.autograd.gradcheck import _jacobians, _properties
from pyautograd.autograd.gradcheck._problem import (
    GradcheckError,
    Problem,
    Settings,
    as_tuple,
    checked_arguments,
    from_vector,
    is_tracked,
    real_size,
)

if TYPE_CHECKING:
    from pyautograd import Tensor

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]
publish(__name__)


def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Compare the derivatives of ``func(*inputs)`` with central differences.

    Every input that requires grad is checked against every output that does. If no output does,
    the floating ones must be constant. A complex number counts as two real ones. The inputs are
    moved in place and put back, so ``func`` may also reach them through a closure. The defaults
    suit float64 and complex128.

    Args:
        eps: The step of the differences.
        atol, rtol: Each element of each Jacobian must be within ``atol + rtol * |numerical|``.
        raise_exception: Whether a failure raises ``GradcheckError`` or returns False.
        nondet_tol: How far two backward passes from the same gradient may differ.
        check_undefined_grad: Check that a missing gradient or tangent acts as zeros.
        check_grad_dtypes: Check that each gradient has its input's dtype.
        check_batched_grad: Check that backward under ``vmap`` agrees with a loop.
        check_batched_forward_grad: Check the same of forward mode.
        check_forward_ad: Check forward mode.
        check_backward_ad: Check reverse mode.
        fast_mode: Check along one random direction per tensor instead of element by element.
        masked: Concerns sparse tensors only, so it makes no difference here.

    Returns:
        Whether every check passed.
    """
    if not (check_forward_ad or check_backward_ad):
        raise AssertionError("gradcheck needs check_forward_ad or check_backward_ad to be true.")
    if check_batched_grad and not check_backward_ad:
        raise AssertionError("check_batched_grad checks reverse mode: set check_backward_ad too.")
    if check_batched_forward_grad and not check_forward_ad:
        raise AssertionError(
            "check_batched_forward_grad checks forward mode: set check_forward_ad too."
        )
    settings = Settings(
        eps=eps,
        atol=atol,
        rtol=rtol,
        nondet_tol=nondet_tol,
        fast=fast_mode,
        reverse=check_backward_ad,
        forward=check_forward_ad,
        undefined=check_undefined_grad,
        dtypes=check_grad_dtypes,
        batched_reverse=check_batched_grad,
        batched_forward=check_batched_forward_grad,
    )
    func, inputs = on_copies(func, inputs)
    return _run(func, checked_arguments(inputs), settings, raise_exception)


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """Run ``gradcheck`` on the backward pass of ``func``, which checks second derivatives.

    The gradients are checked as a function of ``inputs`` and of ``grad_outputs``. One that has no
    history must be constant. Arguments that are not listed here are those of ``gradcheck``.

    Args:
        grad_outputs: One gradient per output that requires grad. Random by default.
        gen_non_contig_grad_outputs: Make the random ones strided.
        check_fwd_over_rev: Differentiate the backward pass in forward mode.
        check_rev_over_rev: Differentiate it in reverse mode.
    """
    if not (check_fwd_over_rev or check_rev_over_rev):
        raise AssertionError(
            "gradgradcheck needs check_fwd_over_rev or check_rev_over_rev to be true."
        )
    if check_batched_grad and not check_rev_over_rev:
        raise AssertionError("check_batched_grad checks reverse mode: set check_rev_over_rev too.")
    func, inputs = on_copies(func, inputs)
    grad_outputs = open_handles(grad_outputs)
    arguments = checked_arguments(inputs)
    count = len(arguments)
    positions = [position for position, value in enumerate(arguments) if is_tracked(value)]
    if grad_outputs is None:
        with pyautograd.enable_grad():
            outputs = filter(is_tracked, as_tuple(func(*arguments)))
        grad_outputs = _random_gradients(list(outputs), gen_non_contig_grad_outputs)

    def backward_pass(*values: Any) -> tuple[Tensor | None, ...]:
        # Forward mode passes in detached tensors.
        sources = [values[position].requires_grad_() for position in positions]
        outputs = tuple(filter(is_tracked, as_tuple(func(*values[:count]))))
        if len(outputs) != len(values) - count:
            raise RuntimeError(
                f"gradgradcheck got {len(values) - count} grad_outputs, but func has "
                f"{len(outputs)} outputs that require grad. Give one for each."
            )
        if not outputs:
            return ()
        found = pyautograd.autograd.grad(
            outputs, sources, values[count:], create_graph=True, allow_unused=True
        )
        by_position = dict(zip(positions, found, strict=True))
        return tuple(by_position.get(position) for position in range(count))

    settings = Settings(
        eps=eps,
        atol=atol,
        rtol=rtol,
        nondet_tol=nondet_tol,
        fast=fast_mode,
        reverse=check_rev_over_rev,
        forward=check_fwd_over_rev,
        undefined=check_undefined_grad,
        dtypes=check_grad_dtypes,
        batched_reverse=check_batched_grad,
        first_order_inputs=count,
    )
    with unaudited():  # The differences say which derivative is wrong, and by how much.
        return _run(backward_pass, arguments + as_tuple(grad_outputs), settings, raise_exception)


def _random_gradients(outputs: list[Tensor], strided: bool) -> list[Tensor]:
    generator = np.random.default_rng(0)
    gradients = []
    for output in outputs:
        gradient = from_vector(generator.uniform(-1, 1, real_size(output)), output)
        if strided:
            gradient = pyautograd.stack([gradient, gradient], -1)[..., 0].detach()
        gradients.append(gradient.requires_grad_())
    return gradients


def _run(
    func: Callable[..., Any], arguments: tuple[Any, ...], settings: Settings, raise_exception: bool
) -> bool:
    try:
        with pyautograd.enable_grad(), np.errstate(invalid="ignore", over="ignore"):
            problem = Problem(func, arguments, settings)
            _properties.check_repeatable(problem)
            _jacobians.check_jacobians(problem)
            _properties.check_zero_gradients(problem)
            _properties.check_missing_tangents(problem)
            _properties.check_batching(problem)
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


bind_namesake(__name__)
