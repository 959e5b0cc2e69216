"""Runs a random program on pyautograd or on PyTorch, and measures it."""

import numpy as np

from tests._C.functions import define_functions
from tests.trust import model
from tests.trust.steps import Kind

CHANGED = "modified by an inplace operation"


def to_array(tensor):
    return None if tensor is None else np.array(tensor.tolist())


class Execution:
    """One run of a program. Its hooks multiply gradients by `hook_scale`."""

    def __init__(self, torch, program, *, hook_scale=1, dual=False):
        self.torch, self.program, self.hook_scale = torch, program, hook_scale
        self.inputs = [torch.tensor(value, requires_grad=True) for value in model.INPUTS]
        self.retained = []
        self.kept = []  # gradients that hooks held on to, with their values at the time
        variables = self.variables = list(self.inputs)
        if dual:
            make_dual = torch.autograd.forward_ad.make_dual
            variables[:] = [
                make_dual(x, d) for x, d in zip(variables, self.directions(), strict=True)
            ]
        helpers = self.add_hook, self.add_node_hooks, self.retain, self.accumulate, self.slope
        names = {
            "torch": torch,
            "mask": lambda a: torch.tensor(model.mask(a)),
            **{helper.__name__: helper for helper in helpers},
            **{f"v{i}": x for i, x in enumerate(self.inputs)},
            **define_functions(torch),
        }
        for step, a, b in program.lines:
            gives_result = step.kind in (Kind.NEW, Kind.VIEW, Kind.DETACH)
            operands = {"a": variables[a], "b": variables[b]}
            if torch.__name__ == "torch":  # or it takes a view whose base has changed for a leaf
                variables[a].grad_fn
            result = eval(model.compiled(step.source, gives_result), names, operands)
            if gives_result:
                variables.append(result)
        self.results = [variables[i] for i in program.usable]
        self.loss = sum(self.score(variables[i]) for i in program.scored)

    def directions(self, phase=2.0):
        return [self.torch.tensor(model.direction(i, phase)) for i in range(len(self.inputs))]

    def score(self, a):
        return (a * self.torch.tensor(model.pattern(tuple(a.shape)))).sin().sum()

    def keep(self, *gradients):
        self.kept += [(g, g.tolist()) for g in gradients if g is not None]

    def is_overwritten_view(self, a):
        number = [variable is a for variable in self.variables].index(True)
        return number in self.program.views & self.program.overwritten

    def add_hook(self, a):
        # After a write to its memory, PyTorch leads some of a view's gradient around its hooks.
        scale = 1 if self.is_overwritten_view(a) else self.hook_scale

        def hook(gradient):
            self.keep(gradient)
            return None if gradient is None else gradient * scale

        # Reading grad_fn first spares PyTorch from losing the hook of a view whose base changed.
        if a.grad_fn is not None or a.requires_grad:
            a.register_hook(hook)

    def add_node_hooks(self, a):
        if a.grad_fn is not None:
            a.grad_fn.register_prehook(lambda gradients: self.keep(*gradients))
            a.grad_fn.register_hook(lambda results, _: self.keep(*results) or results)

    def retain(self, a):
        # PyTorch crashes if such a tensor is a later output and changes, or is marked dirty.
        fragile = a.output_nr or any("InPlace" in step.source for step, _, _ in self.program.lines)
        if a.grad_fn is not None and not (fragile and self.program.oracle == "torch"):
            a.retain_grad()
            self.retained.append(a)

    def accumulate(self, a, inputs=None):
        if a.requires_grad:
            self.score(a).backward(inputs=inputs, retain_graph=True)

    def slope(self, a):
        # The builder cannot predict this value, so it is bounded: a huge one amplifies rounding.
        return self.gradients(self.score(a), create_graph=True)[0].sin()

    def gradients(self, output, create_graph=False):
        """One for each input, zeros where there is none. The graph is retained."""
        found = [None] * len(self.inputs)
        if output is not None and output.requires_grad:
            found = self.torch.autograd.grad(
                output, self.inputs, retain_graph=True, create_graph=create_graph, allow_unused=True
            )
        pairs = zip(self.inputs, found, strict=True)
        return [self.torch.zeros_like(x) if g is None else g for x, g in pairs]

    def hessian_product(self):
        pairs = zip(self.gradients(self.loss, create_graph=True), self.directions(), strict=True)
        return self.gradients(sum((g * d).sum() for g, d in pairs))

    def finish(self):
        """Run the last backward pass, which frees the graph, and return each input's grad."""
        if self.loss.requires_grad:
            self.loss.backward()
        return [x.grad for x in self.inputs]
