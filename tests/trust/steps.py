"""The statements that random programs are made of.

Each is source text over the operands `a` and `b`, with `torch` for the library under test. Beside
it is its meaning in NumPy, where that reads differently.
"""

from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    NEW = auto()  # gives a tensor with memory of its own
    VIEW = auto()
    DETACH = auto()
    WRITE = auto()  # changes `a`
    WATCH = auto()  # changes no value
    BACKWARD = auto()  # accumulates into some of the inputs


@dataclass(frozen=True, eq=False)
class Step:
    kind: Kind
    source: str
    numpy: str | None = None
    saves: str = ""  # the most that backward may keep, of a, b and the result r
    recorded: bool = True  # False where only forward mode sees it
    sealed: bool = False  # a view that cannot be written, or used once its base has been
    overlapping: bool = False  # a view with several elements at one address
    needs_contiguous: bool = False
    inputs: tuple[int, ...] = ()  # the inputs that a BACKWARD step accumulates into
    oracles: tuple[str, ...] = ("numpy", "torch")  # who knows the right answer


def steps(kind, *rows, **options):
    return [Step(kind, *([row] if isinstance(row, str) else row), **options) for row in rows]


NUMPY_ONLY = {"oracles": ("numpy",)}

COPIES = [
    *steps(
        Kind.NEW,
        ("a.clone()", "a"),
        "a + b",
        "a - b",
        "a + 0",
        "a * 0.5",
        "1 - a",
        "-a",
        "a.sum()",
        "a.sum(0)",
        "a.mean(-1, keepdims=True)",
        ("a.reshape(-1).clone()", "a.reshape(-1)"),
        ("a.flip(0)", "a[::-1]"),
        "a[[1, 0, 1]]",
        "a[..., [0, -1]]",
        "a[mask(a)]",
        ("torch.cat([a, b, a])", "np.concatenate([a, b, a])"),
        ("torch.stack([a, b], -1)", "np.stack([a, b], -1)"),
        ("torch.where(mask(a), a, b)", "np.where(mask(a), a, b)"),
        ("torch.zeros_like(a)", "0 * a"),
        ("a.new_ones(3, 3)", "np.ones((3, 3))"),
        ("TwoScales.apply(a)[1]", "3 * a"),
        ("a.clone() * b.clone()", "a * b"),
        ("a.clone().sin()", "np.sin(a)"),
    ),
    *steps(Kind.NEW, "a * b", "a @ b", "a / (2 + b * b)", saves="ab"),
    *steps(Kind.NEW, "a**2", ("a.cos()", "np.cos(a)"), ("Square.apply(a)", "a * a"), saves="a"),
    Step(Kind.NEW, "a.tanh()", "np.tanh(a)", saves="ar"),  # its tangent's history saves that of a
    Step(Kind.NEW, "Exp.apply(a / 4)", "np.exp(a / 4)", saves="r"),
    Step(Kind.NEW, "torch.no_grad()(torch.add)(a, b)", "a + b", recorded=False),
    Step(Kind.NEW, "slope(a)", "np.ones((2, 3))", oracles=("torch",)),
]
VIEWS = [
    *steps(
        Kind.VIEW,
        ("a[0]", "a[0, ...]"),
        ("a[-1]", "a[-1, ...]"),
        "a[..., 1]",
        ("a[1, 0]", "a[1, 0, ...]"),
        "a[1:]",
        "a[..., :2]",
        "a[..., ::2]",
        "a[None]",
        "a[..., None]",
        ("a.view_as(a)", "a[...]"),
        ("a.squeeze()", "a.squeeze()[...]"),
        ("a.transpose(0, -1)", "a.swapaxes(0, -1)"),
        ("a.permute(2, 0, 1)", "a.transpose(2, 0, 1)"),
        ("a.diagonal()", "diagonal(a)"),
        ("a.unfold(0, 2, 2)", "windows(a)[::2]"),
    ),
    *steps(Kind.VIEW, "a[::-1]", "a[..., ::-2]", **NUMPY_ONLY),
    *steps(
        Kind.VIEW,
        ("a.view(-1)", "a.reshape(-1)"),
        ("a.view(3, -1)", "a.reshape(3, -1)"),
        ("a.as_strided((2,), (2,))", "a.reshape(-1)[:3].reshape(3)[::2]"),
        needs_contiguous=True,
    ),
    *steps(
        Kind.VIEW,
        ("a.expand(2, *a.shape)", "np.broadcast_to(a, (2, *a.shape))"),
        ("a.unfold(0, 2, 1)", "windows(a)"),
        overlapping=True,
    ),
    *steps(
        Kind.VIEW,
        ("Identity.apply(a)", "a[...]"),
        ("Tail.apply(a)", "a[1:]"),
        ("a.unbind()[-1]", "a[-1, ...]"),
        ("a.split(2)[0]", "a[:2]"),
        sealed=True,
    ),
    Step(Kind.DETACH, "a.detach()"),
]
WRITES = [
    *steps(
        Kind.WRITE,
        "a += b",
        ("a.sub_(b, alpha=2)", "a -= 2 * b"),
        "a *= 0.5",
        "a += 1",
        ("a.neg_()", "a *= -1"),
        ("a.zero_()", "a[...] = 0"),
        ("a.copy_(b)", "a[...] = np.broadcast_to(b, a.shape)"),
        ("a.fill_(b.sum())", "a[...] = b.sum()"),
        ("a *= b.clone()", "a *= b"),
        ("a.sin_()", "np.sin(a, out=a)"),
        "a[0] = b",
        "a[..., -1] = b",
        "a[1:] = b",
        "a[-1] = 0.25",
        "a[0] += b",
        "a[[1, 0]] = b",
        "a[..., [0]] -= b",
        "a[mask(a)] = b.sum()",
        ("a.index_put_((torch.tensor([0, 0]),), b.sum(), accumulate=True)", "a[0] += 2 * b.sum()"),
        ("DoubleInPlace.apply(a)", "a *= 2"),
        ("AddInPlace.apply(a, b)", "a += b"),
    ),
    Step(Kind.WRITE, "a[[0, 1, 0]] = b", **NUMPY_ONLY),
    Step(Kind.WRITE, "a *= b", saves="b"),
    Step(Kind.WRITE, "a.tanh_()", "np.tanh(a, out=a)", saves="r"),
    Step(Kind.WRITE, "with torch.no_grad(): a *= 0.5", "a *= 0.5", recorded=False),
    Step(Kind.WRITE, "with torch.no_grad(): a[0] = b", "a[0] = b", recorded=False),
]
PASSES = [
    *steps(Kind.WATCH, "add_hook(a)", "add_node_hooks(a)", "retain(a)"),
    Step(Kind.BACKWARD, "accumulate(a)", inputs=(0, 1, 2)),
    Step(Kind.BACKWARD, "accumulate(a, inputs=[v0])", inputs=(0,)),
    Step(Kind.BACKWARD, "accumulate(a, inputs=[v1, v2])", inputs=(1, 2)),
]
# Listing a family twice makes it twice as likely.
FAMILIES = [COPIES, COPIES, VIEWS, VIEWS, WRITES, WRITES, WRITES, PASSES]
