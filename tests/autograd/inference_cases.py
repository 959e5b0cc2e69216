"""The rules of inference mode: a statement, whether it runs inside the mode, and its outcome.

`frozen` and `frozen_leaf` were made in the mode, and `normal`, `leaf` and `result` outside it; only
the leaves and `result` require grad. `view` and `result_view` were taken in the mode from `normal`
and `result`. An outcome is the error's words, or what describes the value.
"""

ALLOWED = "Inplace update to inference tensor outside InferenceMode"
SAVED = "Inference tensors cannot be saved for backward"
VIEW = "A view was created in inference mode"

CASES = [
    ("lib.ones(2)", True, {"inference"}),
    ("lib.rand(2)", True, {"inference"}),
    ("lib.arange(2)", True, {"inference"}),
    ("lib.tensor([1.0])", True, {"inference"}),
    ("lib.ones_like(normal)", True, {"inference"}),
    ("lib.ones(2, requires_grad=True)", True, {"inference", "requires_grad"}),
    ("frozen_leaf * frozen_leaf", True, {"inference"}),
    ("frozen_leaf.mul_(2)", True, {"inference", "requires_grad"}),
    ("frozen.view(2)", True, {"inference"}),
    ("frozen_leaf.view(2)", True, {"inference"}),
    ("frozen.requires_grad_()", True, {"inference", "requires_grad"}),
    ("frozen.detach()", True, {"inference"}),
    ("leaf * 2", True, {"inference"}),
    ("leaf.clone()", True, {"inference"}),
    ("leaf[[0]]", True, {"inference"}),
    ("leaf.sum()", True, {"inference"}),
    ("leaf.detach()", True, set()),
    ("normal.view(2)", True, {"view"}),
    ("normal.split(1)[0]", True, {"view"}),
    ("normal.add_(frozen)", True, set()),
    ("leaf.add_(2)", True, {"requires_grad"}),
    ("result.add_(2)", True, {"requires_grad", "history"}),
    ("normal.add_(1)._version", True, 1),
    ("Square.apply(leaf)", True, {"inference"}),
    ("lib.enable_grad()(lambda: leaf * 2)()", True, {"inference"}),
    ("lib.inference_mode(False)(lambda: leaf * 2)()", True, {"requires_grad", "history"}),
    ("(lib.is_grad_enabled(), lib.is_inference_mode_enabled())", True, (False, True)),
    ("lib.autograd.grad(result, leaf, normal)[0].tolist()", True, [2.0, 2.0]),
    ("frozen._version", True, "do not track version counter"),
    ("frozen._version", False, "do not track version counter"),
    ("frozen + 1", False, set()),
    ("frozen.clone()", False, set()),
    ("frozen.view(2)", False, {"inference"}),
    ("frozen[0]", False, {"inference"}),
    ("frozen.detach()", False, {"inference"}),
    ("frozen.data", False, {"inference"}),
    ("frozen_leaf.view(2)", False, {"inference"}),
    ("frozen_leaf + 1", False, {"requires_grad", "history"}),
    ("frozen_leaf * frozen_leaf", False, set()),
    ("frozen + leaf", False, {"requires_grad", "history"}),
    ("frozen * leaf", False, SAVED),
    ("frozen.view_as(leaf) * leaf", False, SAVED),
    ("leaf[frozen_index]", False, SAVED),
    ("Scale.apply(leaf, frozen)", False, SAVED),
    ("Scale.apply(normal, frozen)", False, set()),
    ("frozen.add_(1)", False, ALLOWED),
    ("frozen.add_(leaf)", False, ALLOWED),
    ("frozen[0].zero_()", False, ALLOWED),
    ("frozen.__setitem__(0, 1)", False, ALLOWED),
    ("frozen.copy_(normal)", False, ALLOWED),
    ("frozen.unsqueeze_(0)", False, ALLOWED),
    ("lib.add(normal, normal, out=frozen)", False, ALLOWED),
    ("lib.no_grad()(lambda: frozen.add_(1))()", False, ALLOWED),
    ("normal.add_(frozen)", False, set()),
    ("frozen.requires_grad_()", False, "Setting requires_grad=True on inference tensor"),
    ("frozen_leaf.requires_grad_()", False, "Setting requires_grad=True on inference tensor"),
    ("frozen_leaf.requires_grad_(False)", False, {"inference"}),
    ("frozen.clone().requires_grad_()", False, {"requires_grad"}),
    ("view.add_(1)", False, {"view"}),
    ("view.add_(leaf)", False, VIEW),
    ("view.view(2).add_(leaf)", False, VIEW),
    ("result_view.add_(1)", False, VIEW),
    ("(result.add_(1), result_view.grad_fn)", False, VIEW),
]


def outcome(lib, statement, inside):
    class Square(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

    class Scale(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor):
            ctx.save_for_backward(factor)
            return x * factor

    names = {"lib": lib, "Square": Square, "Scale": Scale, "normal": lib.ones(2)}
    names["leaf"] = lib.ones(2, requires_grad=True)
    names["result"] = names["leaf"] * 2
    with lib.inference_mode():
        names.update(frozen=lib.ones(2), frozen_leaf=lib.ones(2, requires_grad=True))
        names.update(view=names["normal"].view(2), result_view=names["result"].view(2))
        names.update(frozen_index=lib.tensor([0]))
    try:
        with lib.inference_mode(inside):
            value = eval(statement, names)
    except RuntimeError as error:
        return str(error)
    if not lib.is_tensor(value):
        return value
    traits = {
        "inference": value.is_inference(),
        "requires_grad": value.requires_grad,
        "history": value.grad_fn is not None,
        "view": value._is_view(),
    }
    return {name for name, holds in traits.items() if holds}


def check(lib, statement, inside, expected):
    found = outcome(lib, statement, inside)
    assert expected in found if isinstance(expected, str) else found == expected, found
