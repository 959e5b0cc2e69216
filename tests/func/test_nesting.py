"""Random programs under random nestings of transforms agree with loops and finite differences.

Each transform is compared with its definition in terms of the function one level down, so a whole
nesting is right by induction.
"""

import random

import numpy as np
import pytest

import pyautograd
from pyautograd import func
from pyautograd.autograd import forward_ad
from pyautograd.testing import assert_close
from tests.func.helpers import Cube, NumpyExp, ScaleInPlace, numerical_jacobian, sample

SHAPE = (2, 2)
CONSTANT = sample(*SHAPE, seed=9)
INDEX = pyautograd.tensor([1, 1])


def write_through_view(a, b):
    total = a + b
    row = total[0]
    total.t()[1].mul_(b[0])
    return total * row


def fill_new_tensor(a, b):
    out = (a + b).new_zeros(SHAPE)
    out[0] = a[1] * b[0]
    out[:, 1] += b[1].sin()
    return out


def write_by_index(a, b):
    total = a * b
    total[INDEX, pyautograd.tensor([0, 1])] = b[0].cos()
    return total.index_put_((INDEX,), a, accumulate=True)


def update_base_under_view(a, b):
    base = a - b
    view = base.t()
    base.sin_().add_(a)
    return view * b


def overwrite_with_constant(a, b):
    total = a * b
    total.diagonal().fill_(0.5)
    total[1, :1].zero_()
    return total + b


def dirty_function(a, b):
    base = a * b
    ScaleInPlace.apply(base[0], 3.0)
    return ScaleInPlace.apply(base, 0.5)


STEPS = [
    lambda a, b: a * b,
    lambda a, b: a - 2 * b + CONSTANT,
    lambda a, b: a / (1 + b * b),
    lambda a, b: (a.exp() + 1) ** b,
    lambda a, b: a @ b.t(),
    lambda a, b: (a @ b[0]) * (b[1] @ CONSTANT) + a,
    lambda a, b: a.sum(0, keepdim=True) * b.mean(),
    lambda a, b: pyautograd.where(CONSTANT > 1, a, b.cos()),
    lambda a, b: pyautograd.cat([a[:1], b[1:] * a[:1]]),
    lambda a, b: pyautograd.stack([a.unbind(1)[0], b.flatten()[1:3]]).flip(0),
    lambda a, b: a[INDEX] * b.t().reshape(-1).view(SHAPE),
    lambda a, b: a.softmax(1) * b.logsumexp(0),
    lambda a, b: a.cumsum(0) * b.cumprod(1),
    lambda a, b: pyautograd.linalg.solve(a + 4 * pyautograd.eye(2), b) * b.det(),
    lambda a, b: ((a + 1j * b).exp() * (b - 1j)).conj().imag,
    lambda a, b: Cube.apply(a) * b,
    lambda a, b: NumpyExp.apply(a * b),
    write_through_view,
    fill_new_tensor,
    write_by_index,
    update_base_under_view,
    overwrite_with_constant,
    dirty_function,
]


def random_program(rng):
    steps = [
        (rng.choice(STEPS), rng.randrange(count), rng.randrange(count)) for count in range(2, 6)
    ]

    def program(x, y):
        values = [x, y]
        for step, first, second in steps:
            values.append(step(values[first], values[second]).expand(SHAPE).tanh())
        return sum(values[2:])

    return program


def weights(tensor):
    return sample(*tensor.shape, seed=5)


def by_grad(f, x):
    return func.grad(lambda x: (lambda y: (y * weights(y)).sum())(f(x)))(x)


def by_vjp(f, x):
    y, pull = func.vjp(f, x)
    return pull(y.cos())[0]


def by_duals(f, x):
    with forward_ad.dual_level():
        primal, tangent = forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos())))
    return pyautograd.zeros_like(primal) if tangent is None else tangent


def by_backward(f, x):
    x = x.clone().requires_grad_()
    y = f(x) + 0 * x.sum()
    y.backward(weights(y))
    return x.grad


def contract_left(vector, jacobian):
    return pyautograd.tensordot(vector, jacobian, vector.ndim)


def contract_right(jacobian, vector):
    return pyautograd.tensordot(jacobian, vector, vector.ndim)


# Each way of differentiating f at x, and its result in terms of the Jacobian J and y = f(x).
DERIVATIVES = {
    "grad": (by_grad, lambda J, x, y: contract_left(weights(y), J)),
    "vjp": (by_vjp, lambda J, x, y: contract_left(y.cos(), J)),
    "jvp": (
        lambda f, x: func.jvp(f, (x,), (x.cos(),))[1],
        lambda J, x, y: contract_right(J, x.cos()),
    ),
    "linearize": (
        lambda f, x: func.linearize(f, x)[1](x.cos()),
        lambda J, x, y: contract_right(J, x.cos()),
    ),
    "jacrev": (lambda f, x: func.jacrev(f)(x), lambda J, x, y: J),
    "jacfwd": (lambda f, x: func.jacfwd(f)(x), lambda J, x, y: J),
}
EAGER = {
    "duals": (by_duals, DERIVATIVES["jvp"][1]),
    "backward": (by_backward, DERIVATIVES["grad"][1]),
}


def differentiated(rng, inner, shapes, ways):
    """Differentiate by one argument. The other reaches the function through a closure."""
    transform, definition = ways
    which = rng.randrange(2)

    def partial(args):
        return lambda x: inner(*[x if i == which else arg for i, arg in enumerate(args)])

    def reference(*args):
        f, x = partial(args), args[which]
        return definition(numerical_jacobian(f, x), x, f(x))

    return lambda *args: transform(partial(args), args[which]), reference, shapes


def mapped(rng, inner, shapes):
    batched = rng.choice([(True, True), (True, False), (False, True)])
    dims = tuple(
        rng.randint(0, len(s)) if b else None for s, b in zip(shapes, batched, strict=True)
    )
    out_dim = rng.choice([0, 1, -1])

    def reference(*args):
        rows = [
            inner(
                *[
                    x if dim is None else x.select(dim, row)
                    for x, dim in zip(args, dims, strict=True)
                ]
            )
            for row in range(2)
        ]
        return pyautograd.stack(rows, out_dim)

    shapes = [s if d is None else (*s[:d], 2, *s[d:]) for s, d in zip(shapes, dims, strict=True)]
    return func.vmap(inner, dims, out_dim), reference, shapes


def check_nesting(seed):
    rng = random.Random(seed)
    function, shapes = random_program(rng), [SHAPE, SHAPE]
    names = rng.choices([*DERIVATIVES, "vmap", "vmap"], k=3)
    if seed % 3 == 0:
        names[2] = rng.choice(list(EAGER))
    for depth, name in enumerate(names, 1):
        if name == "vmap":
            function, reference, shapes = mapped(rng, function, shapes)
        else:
            ways = {**DERIVATIVES, **EAGER}[name]
            function, reference, shapes = differentiated(rng, function, shapes, ways)
        args = [sample(*shape, seed=seed + i) - 1 for i, shape in enumerate(shapes)]
        originals = [arg.clone() for arg in args]
        result, expected = function(*args), reference(*args)
        scale = max(1, np.abs(expected.numpy()).max())
        assert_close(
            result, expected, rtol=0, atol=1e-6 * scale, msg=f"{names[:depth]}: {{}}".format
        )
        assert_close(args, originals, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(200))
def test_nested_transforms_match_their_definitions(seed):
    check_nesting(seed)
