"""A Hypothesis strategy for whole programs of views, writes, hooks, Functions and backward passes.

Hypothesis draws four bytes a line, which is cheap and shrinks well. The builder turns them into a
step and operands that are legal at that point, by running the program in NumPy as it grows.
"""

import copy
import os
import re
import warnings
from dataclasses import dataclass, field

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.trust import model
from tests.trust.steps import FAMILIES, Kind

EXAMPLES = os.environ.get("PYAUTOGRAD_FUZZ_EXAMPLES")
FUZZ = settings(
    max_examples=int(EXAMPLES or 300),
    derandomize=EXAMPLES is None,
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
LARGEST_VALUE = 30  # Beyond it, finite differences lose too many digits.
MOST_ELEMENTS = 40


@dataclass
class Program:
    oracle: str
    lines: list = field(default_factory=list)  # (step, number of a, number of b)
    usable: list = field(default_factory=list)  # the variables that can be read at the end
    scored: list = field(default_factory=list)  # those that the loss is made of
    views: set = field(default_factory=set)  # the variables that are views in some library
    overwritten: set = field(default_factory=set)  # those whose memory changed after their making
    overwrites_saved: bool = False  # whether backward may fairly find a saved tensor changed

    def __repr__(self):
        count, text = len(model.INPUTS), []
        for step, a, b in self.lines:
            line = re.sub(r"\bb\b", f"v{b}", re.sub(r"\ba\b", f"v{a}", step.source))
            if step.kind in (Kind.NEW, Kind.VIEW, Kind.DETACH):
                line, count = f"v{count} = {line}", count + 1
            text.append(line)
        return "\n".join(["", *text, f"loss = {' + '.join(f'score(v{i})' for i in self.scored)}"])

    def _repr_pretty_(self, printer, cycle):
        printer.text(repr(self))


@dataclass
class Memory:
    row_major: bool  # whether every library must lay it out as the model does
    saved: bool = False
    writes: int = 0


@dataclass
class Variable:
    shadow: model.Shadow
    memory: Memory
    of_input: bool = False
    is_view: bool = False
    overlapping: bool = False
    sealed_at: int | None = None  # the memory's write count when it was sealed

    def usable(self):
        return self.sealed_at in (None, self.memory.writes)

    def contiguous(self):
        return self.memory.row_major and self.shadow.value.flags.c_contiguous

    def accepts(self, step, risky):
        if step.kind is Kind.WRITE:
            forbidden = self.overlapping or self.sealed_at is not None
            leaf = self.of_input and step.recorded
            return not forbidden and not leaf and (risky or not self.memory.saved)
        if step.kind is Kind.DETACH:
            return not self.overlapping and not self.of_input
        return self.contiguous() or not step.needs_contiguous


class Builder:
    def __init__(self, oracle):
        self.oracle = oracle
        self.program = Program(oracle)
        self.variables = [
            Variable(model.Shadow.fixed(value.copy()), Memory(row_major=True), of_input=True)
            for value in model.INPUTS
        ]

    def usable(self, choice=0):
        """Variables' numbers, rotated by `choice`, which leans to the newest."""
        numbers = [i for i, v in enumerate(self.variables) if v.usable()][::-1]
        start = choice % min(len(numbers), 3 if choice < 128 else 128)
        return numbers[start:] + numbers[:start]

    def add(self, family, row, first, second):
        choices = FAMILIES[family % len(FAMILIES)]
        step = choices[row % len(choices)]
        if self.oracle not in step.oracles:
            return
        targets = [i for i in self.usable(first) if self.variables[i].accepts(step, family >= 232)]
        binary = re.search(r"\bb\b", step.source)
        for a in targets[:3]:
            for b in self.usable(second) if binary else [a]:
                if self.fits(step, self.variables[a], self.variables[b]):
                    self.program.lines.append((step, a, b))
                    self.apply(step, self.variables[a], self.variables[b])
                    return

    def fits(self, step, a, b):
        if step.kind in (Kind.DETACH, Kind.WATCH, Kind.BACKWARD):
            return True
        overlap = step.kind is Kind.WRITE and a is not b and a.memory is b.memory
        if self.oracle == "torch" and (overlap or (a is b and "] " in step.source)):
            return False  # PyTorch refuses some overlapping operands and misreads others.
        if self.oracle == "torch" and step.kind is Kind.WRITE and a.is_view and "r" in step.saves:
            return False  # Only PyTorch leads a second derivative from here past the view's hooks.
        try:
            with warnings.catch_warnings():
                # Older NumPy only warns when a sequence is assigned to an element.
                warnings.simplefilter("error", DeprecationWarning)
                result = model.evaluate(step, a.shadow.value, b.shadow.value)
        except (DeprecationWarning, IndexError, ValueError):
            return False
        return 0 < result.size <= MOST_ELEMENTS and np.abs(result).max() <= LARGEST_VALUE

    def apply(self, step, a, b):
        shadow = model.apply(step, a.shadow, b.shadow)
        result = a
        if step.kind is Kind.NEW:
            shapes = a.shadow.value.shape, b.shadow.value.shape
            # When it broadcasts, PyTorch orders a result by the strides of unit dimensions too.
            reordered = self.oracle == "torch" and shapes[0] != shapes[1] and 1 in sum(shapes, ())
            modelled = "numpy" in step.oracles and not reordered
            result = Variable(shadow, Memory(modelled and a.contiguous() and b.contiguous()))
        elif shadow is not None:
            result = copy.copy(a)
            result.shadow = shadow
            result.overlapping |= step.overlapping
            if step.sealed:
                result.sealed_at = a.memory.writes
        if result is not a:
            result.is_view = step.kind is Kind.VIEW or "@" in step.source  # PyTorch reshapes it
            if result.is_view:
                self.program.views.add(len(self.variables))
            self.variables.append(result)
        for name, variable in (("a", a), ("b", b)):
            variable.memory.saved |= name in step.saves
        if step.kind is Kind.WRITE:
            a.memory.writes += 1
            aliases = (i for i, v in enumerate(self.variables) if v.memory is a.memory)
            self.program.overwritten.update(aliases)
            self.program.overwrites_saved |= a.memory.saved
        result.memory.saved |= "r" in step.saves


def build(lines, selection, oracle):
    builder = Builder(oracle)
    for line in lines:
        builder.add(*line)
    program = builder.program
    program.usable = builder.usable()
    program.scored = [n for i, n in enumerate(program.usable) if i == 0 or selection[i % 8] & 1]
    return program


def programs(oracle):
    """Programs whose right answer `oracle` ("numpy" or "torch") knows."""
    lines = st.lists(st.binary(min_size=4, max_size=4), min_size=9, max_size=40)
    selection = st.binary(min_size=8, max_size=8)
    return st.tuples(lines, selection).map(lambda drawn: build(*drawn, oracle))
