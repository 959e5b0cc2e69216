"""What a random program means, in NumPy alone, and its derivatives by finite differences.

A variable is a value and a shift: how far it moves when the inputs are nudged. Views share both.
A detached alias shares the value but has a shift of its own, and an unrecorded write leaves the
shift alone. The nudge has a tiny imaginary part, whose image is a first derivative free of
cancellation; a central difference of that in a real direction is a second derivative.
"""

import functools
from dataclasses import dataclass

import numpy as np

from tests.trust.steps import Kind

INPUTS = (np.array([[0.3, -0.7, 1.1], [0.9, 0.5, -0.2]]), np.array([0.8, -0.4, 0.6]), np.array(0.7))
REAL_STEP = 1e-6
IMAGINARY_STEP = 1e-30


@functools.cache
def pattern(shape, phase=0.0):
    """Fixed, distinct weights for the elements of an array."""
    return np.array(np.cos(phase + 1.7 * np.arange(np.prod(shape, dtype=int))).reshape(shape))


def direction(index, phase):
    return pattern(INPUTS[index].shape, phase + index)


def mask(a):
    return np.array(pattern(tuple(a.shape)) > 0)


def diagonal(a):
    view = a.diagonal()
    view.flags.writeable = a.flags.writeable
    return view


def windows(a):
    return np.lib.stride_tricks.sliding_window_view(a, 2, 0, writeable=a.flags.writeable)


NAMES = {"np": np, "mask": mask, "diagonal": diagonal, "windows": windows}


@functools.lru_cache(maxsize=256)
def compiled(text, gives_result):
    return compile(text, text, "eval" if gives_result else "exec")


def evaluate(step, a, b):
    """The step's result or, for a write, what `a` would become."""
    text = step.numpy or step.source
    if step.kind is Kind.WRITE:
        a = np.array(a)
        exec(compiled(text, False), NAMES, {"a": a, "b": b})
        return a
    return eval(compiled(text, True), NAMES, {"a": a, "b": b})


@dataclass
class Shadow:
    value: np.ndarray
    shift: np.ndarray

    @classmethod
    def fixed(cls, value):
        return cls(value, np.zeros(value.shape, complex))

    def moved(self):
        return self.value + self.shift

    def score(self):
        """The scalar that a program differentiates for this variable."""
        return np.sin(self.moved() * pattern(self.value.shape)).sum()


def apply(step, a, b):
    """Run one step. Returns the new variable, if the step makes one."""
    if step.kind is Kind.VIEW:
        return Shadow(evaluate(step, a.value, None), evaluate(step, a.shift, None))
    if step.kind is Kind.DETACH:
        return Shadow.fixed(a.value)
    if step.kind not in (Kind.NEW, Kind.WRITE):
        return None
    value = np.array(evaluate(step, a.value, b.value), order="C")
    result = Shadow.fixed(value)
    if step.recorded:
        result.shift[...] = evaluate(step, a.moved(), b.moved()) - value
    if step.kind is Kind.NEW:
        return result
    a.value[...] = value
    if step.recorded:
        a.shift[...] = result.shift
    return None


def run(program, index, real_step):
    """Differentiate along input `index`, with every input moved by real_step."""
    variables = [Shadow.fixed(value.copy()) for value in INPUTS]
    for i, variable in enumerate(variables):
        variable.shift += real_step * direction(i, phase=2.0)
    variables[index].shift += 1j * IMAGINARY_STEP * direction(index, phase=1.0)
    accumulated = 0
    for step, a, b in program.lines:
        if index in step.inputs:
            accumulated += variables[a].score()
        if (result := apply(step, variables[a], variables[b])) is not None:
            variables.append(result)
    loss = sum(variables[i].score() for i in program.scored)
    slopes = np.imag([loss, accumulated + loss]) / IMAGINARY_STEP
    return [variables[i].value for i in program.usable], slopes


def predict(program):
    """Values, then per input: the loss's slope, the slope in `.grad`, and the curvature."""
    predictions = []
    for index in range(len(INPUTS)):
        (values, above), (_, below) = (run(program, index, s) for s in (REAL_STEP, -REAL_STEP))
        predictions.append([*(above + below) / 2, (above[0] - below[0]) / (2 * REAL_STEP)])
    return values, *np.transpose(predictions)
