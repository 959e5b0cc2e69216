"""Random NumPy programs, as source text. Each line is tried on real NumPy as it is drawn."""

import random
import warnings
from dataclasses import dataclass

import numpy as np

X = np.array([0.31, -0.74, 1.13, 0.52, -1.37, 0.89])
DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64 complex128".split()
SHAPES = [(), (1,), (2,), (3,), (6,), (0,), (2, 3), (3, 2), (3, 3), (1, 3), (2, 1, 3), (2, 3, 2)]
LARGE_SHAPES = [(24, 3), (4, 6, 3)]  # a backward pass changes the gradients of these in place
LARGEST_VALUE, MOST_ELEMENTS = 200, 150

# The fields are the methods of `Writer`. Every {a} is one variable, and {b} broadcasts with it.
CONSTRUCTORS = """
    np.zeros({shape}) ; np.ones({shape}, {dtype}) ; np.full({shape}, {scalar}) ; {constant}
    {constant} ; np.zeros_like({a}) ; np.ones_like({a}, {dtype}) ; np.eye(3, 2) ; np.arange(1, 4)
    np.array([[{scalar}, 0], [1, {scalar}]]) ; np.array([{a}, {a} * 2]) ; np.array({a})
    np.linspace({scalar}, 2, 3) ; np.r_[{scalar}, {a}.ravel(), 1] ; np.diag({a})
    np.stack([{a}, {b}], {axis}) ; np.concatenate([{a}, {b}], {axis}) ; np.hstack([{a}, {b}])
    np.vstack([{a}, {b}]) ; np.append({a}, {b}) ; np.zeros({shape}) + {scalar}
"""
# A complex magnitude has no second derivative at zero, so those here are shifted.
ARITHMETIC = """
    {a} + {b} ; {b} - {a} ; {a} * {b} ; {b} * {a} ; {b} / (2 + abs({a}.real)) ; ({a} * 1) ** 2
    -{a} ; {a} / 3 ; abs({a}.real) ; abs({a} + 0.37j) ; np.sin({a}) ; np.cos({a}) * {b}
    np.exp({a} / 4) ; np.tanh({a}.real) ; np.sqrt(1 + abs({a} / 2 - 0.317)) ; 1.5 ** {a}
    np.log(2 + abs({a}.real / 2)) ; {a} * (0.5 - 1j) ; {a} @ {a}.T ; {a} @ {any} ; {a} ** 3
    np.dot({any}, {a}) ; np.outer({a}, {any}) ; {a}.conj() * {b} ; np.where({mask}, {a}, {b})
    np.maximum({a}.real, 0.4321) ; {a}.real.clip(-0.61, 0.93) ; {mask} ; ~{mask} ; np.square({a})
    {mask} & ({a}.real < 0.9876) ; {a}.real % 0.7391 ; {a}.real // 0.7391 ; np.kron({a}, {any})
    np.einsum("...i,...i", {a}, {a}) ; np.sum([{scalar}, {scalar}]) ; np.polyval([2, {scalar}], {a})
    np.linalg.norm({a} + 0.317) ; np.linalg.solve({a} @ {a}.conj().T + np.eye(len({a})), {a})
"""
METHODS = """
    {a}.sum() ; {a}.sum({axis}) ; {a}.mean({axis}, keepdims=True) ; np.mean({a}) ; {a}.prod({axis})
    {a}.real.max({axis}) ; {a}.real.min() ; {a}.var({axis}) ; {a}.cumsum({axis}) ; {a}.cumprod()
    np.append({a}, [0.77, 3]).std(ddof=1) ; {a}.repeat(2) ; {a}.repeat(2, {axis}) ; {a}.copy()
    {a}.flatten() ; np.sort({a}.real, {axis}) ; {mask}.argmax() ; {mask}.any({axis}) ; {a}.trace()
    {a}.take([0, -1], {axis}) ; np.roll({a}, 1, {axis}) ; np.tile({a}, 2) ; np.diff({a})
    np.triu({a}) ; np.pad({a}, 1) ; {a}.astype(complex) ; {a} * {a}.size ; {a}[{key}] ; {a}[{key}]
    {a}[{key}] ; {a}[{key}] ; {a}[{key}]
"""
VIEWS = """
    {a}[{basic}] ; {a}[{basic}] ; {a}[{basic}] ; {a}.T ; {a}.reshape(-1) ; {a}.reshape(2, -1)
    {a}.ravel() ; {a}.swapaxes(0, -1) ; {a}.squeeze() ; {a}.real ; {a}.imag ; np.flip({a}, {axis})
    np.expand_dims({a}, 0) ; np.moveaxis({a}, 0, -1) ; np.asarray({a}) ; np.atleast_2d({a})
    np.array_split({a}, 2)[1] ; {a}.diagonal() ; {a}.transpose() ; {a}.view() ; np.rot90({a})
    np.broadcast_to({a}, (2, *{a}.shape)) ; {a}.astype({a}.dtype, copy=False) ; list({a})[-1]
"""
WRITES = """
    {a}[{key}] = {value} ; {a}[{key}] = {value} ; {a}[{basic}] = {value} ; {a}[{key}] += {value}
    {a}[{basic}] *= {value} ; {a}[{basic}] -= np.sin({value}) ; {a} += {b} ; {a} *= {b}
    {a} /= 2 + abs(np.real({b})) ; {a} **= 2 ; {a}[0], {a}[-1] = {a}[-1], {a}[0] * {scalar}
    {a}.fill({scalar}) ; {a}.real.sort() ; np.multiply({a}, {b}, out={a})
    np.add.at({a}, [0, 0], {scalar}) ; np.fill_diagonal({a}, {scalar}) ; {a}.flat[::2] = {scalar}
    np.copyto({a}, {b}, where={mask}) ; np.put({a}, [0, -1], {scalar}) ; {a}.real = np.real({b})
    for i in range(min(len({a}), 4) - 1): {a}[i + 1] = {a}[i] + np.sin({a}[i + 1] * {scalar}) / 2
"""
# Finite differences cannot see through these, so only some programs have them.
# The factor moves whole numbers off a jump, and `round` clears the noise on a computed zero.
ROUNDINGS = """
    {a}.real.astype('float32') ; ({a}.real * 1.0137).astype(int)
    ({a} * 1.0137).round(3).astype(bool)
"""


def _templates(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(" ; ")]


FAMILIES = [CONSTRUCTORS, ARITHMETIC, ARITHMETIC, METHODS, METHODS, VIEWS, WRITES, WRITES, WRITES]
TEMPLATES = {family: _templates(family) for family in [*FAMILIES, ROUNDINGS]}


@dataclass
class Program:
    source: str
    is_smooth: bool  # no differentiated value is rounded to a narrower dtype

    def __post_init__(self):
        self.code = compile(self.source, "<program>", "exec")

    def run(self, namespace, x):
        """The variables that the program leaves, by name."""
        scope = {"np": namespace, "real": np, "v0": x}
        exec(self.code, scope)
        return {name: value for name, value in scope.items() if name[0] == "v"}


class Writer:
    """Fills the fields of templates, for the variables that there are so far."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.scope = {"np": np, "real": np, "v0": X.copy()}
        self.names, self.lines = ["v0"], []
        self.is_smooth = self.random.random() < 0.8

    def __getitem__(self, field):
        return getattr(self, field)()

    def a(self):
        return self.subject

    def any(self):
        return self.pick(self.names)

    def b(self):
        return self.operand(self.scope[self.subject].shape)

    def value(self):
        return self.operand(self.selected)

    def operand(self, shape):
        """Something that broadcasts to `shape`."""
        tails = [shape[i:] for i in range(len(shape) + 1)]
        names = [name for name in self.names if self.scope[name].shape in tails]
        chance = self.random.random()
        if names and chance < 0.5:
            return self.pick(names)
        if chance < 0.7:
            return self.scalar()
        constant = self.constant(self.pick(tails), self.pick(["np", "real"]))
        if chance < 0.85:
            return f"({constant} * {self.scalar()})"
        return constant + self.pick(["", "", ".tolist()"])

    def scalar(self):
        name = self.any()
        if self.random.random() < 0.25 or not self.scope[name].size:
            return self.pick(["2", "0.5", "True", "(-1)", "real.float32(1.5)", "real.int8(3)"])
        return f"{name}[{tuple(self.random.randrange(-n, n) for n in self.scope[name].shape)}]"

    def constant(self, shape=None, module="np"):
        shape = self.shape() if shape is None else shape
        dtype = self.dtype()
        steps = f"{module}.arange({int(np.prod(shape))}) % 3 + {self.random.randrange(2)}"
        return f"({steps}).astype({dtype}).reshape({shape})"

    def shape(self):
        return self.pick(LARGE_SHAPES if self.random.random() < 0.2 else SHAPES)

    def dtype(self):
        return repr(self.pick(DTYPES))

    def axis(self):
        ndim = self.scope[self.subject].ndim
        return self.random.randrange(-ndim, ndim) if ndim else None

    def mask(self):
        return f"({self.subject}.real > {self.pick([0.1234, 0.6789])})"

    def basic(self):
        return self.key(advanced=0)

    def key(self, advanced=0.5):
        shape, count = self.scope[self.subject].shape, self.pick([1, 2, 2, 3])
        items = [self.index(size, count, advanced) for size in shape]
        start = self.random.randint(0, len(items))
        chance = self.random.random()
        if chance < 0.3:
            items[start : self.random.randint(start, len(items))] = ["..."]
        elif chance < 0.5:
            del items[max(start, 1) :]
        elif chance < 0.6 and advanced:
            items = [self.mask()]
        if self.random.random() < 0.15:
            extra = self.pick(["None", "None", "True"]) if advanced else "None"
            items.insert(self.random.randint(0, len(items)), extra)
        key = ", ".join(items) or "()"
        self.selected = np.shape(eval(f"{self.subject}[{key}]", self.scope))
        return key

    def index(self, size, count, advanced):
        if not size:
            return ":"
        places = [self.random.randrange(-size, size) for _ in range(count)]
        if self.random.random() >= advanced:
            start, stop = self.pick(["", 0, 1, -2]), self.pick(["", "", 2, -1])
            step = self.pick([1, 2, -1])
            return self.pick([f"{places[0]}", ":", f"{start}:{stop}:{step}", f"::{step}"])
        module = self.pick(["np", "real"])
        flags = [self.random.random() < 0.5 for _ in range(size)]
        forms = [
            f"{places}",
            f"{module}.array({places})",
            f"{module}.array({places})[:, None]",
            f"{module}.array({[place % size for place in places]}, 'uint8')",
            f"{module}.array({places[0]})",
            f"{module}.array({places}, 'int32')[0]",
            f"{module}.array({flags})",
        ]
        return self.pick(forms)

    def add_line(self):
        """Try one more line. Returns False if it has spoilt the variables, and must be left out."""
        rounds = not self.is_smooth and self.random.random() < 0.15
        family = ROUNDINGS if rounds else self.pick(FAMILIES)
        self.subject = self.pick(self.names[-3:] if self.random.random() < 0.5 else self.names)
        target = self.scope[self.subject]
        if family is WRITES and (
            not (isinstance(target, np.ndarray) and target.flags.writeable)
            or target.dtype.char not in ("dD" if self.is_smooth else "fdFDil")
        ):
            return True
        template = self.pick(TEMPLATES[family])
        try:
            line = template.format_map(self)
            result = (exec if family is WRITES else eval)(line, self.scope)
        except (ValueError, TypeError, IndexError, ArithmeticError, np.exceptions.ComplexWarning):
            return family is not WRITES or not template.startswith(("for", "{a}[0],"))
        if family is WRITES:
            if not is_tame(self.scope[self.subject]):
                return False
            self.lines.append(line)
        elif isinstance(result, (np.ndarray, np.generic)) and is_tame(result):
            # Our results are in C order and NumPy's may not be, which decides if a reshape copies.
            if not (result.flags.c_contiguous or np.may_share_memory(result, target)):
                line, result = f"({line}).copy()", result.copy()
            self.names.append(f"v{len(self.names)}")
            self.scope[self.names[-1]] = result
            self.lines.append(f"{self.names[-1]} = {line}")
        return True


def is_tame(values):
    """Whether finite differences, and a comparison of rounded values, can be trusted."""
    return (
        values.size <= MOST_ELEMENTS
        and values.dtype != np.float16
        and abs(values.astype(complex)).max(initial=0) < LARGEST_VALUE
    )


def draw_program(seed):
    writer = Writer(seed)
    length = writer.random.randint(3, 10)
    with warnings.catch_warnings():
        warnings.simplefilter("error", np.exceptions.ComplexWarning)
        while len(writer.lines) < length and writer.add_line():
            pass
    return Program("\n".join(writer.lines), writer.is_smooth)
