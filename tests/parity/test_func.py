"""The transforms, gradcheck and autograd.functional give PyTorch's results and kinds of error."""

from collections import namedtuple
from functools import partial

import pytest

from tests.parity.scenarios import assert_same_outcome, values

Pair = namedtuple("Pair", "left right")


class Kit:
    """One library's transforms, and inputs for them."""

    def __init__(self, torch):
        self.torch, self.functional = torch, torch.autograd.functional
        self.s, self.x, self.y = values(torch), values(torch, 3), values(torch, 3, seed=1)
        self.m, self.cube = values(torch, 2, 3), values(torch, 2, 3, 4)
        self.w = values(torch, 3, seed=2).requires_grad_()

    def __getattr__(self, name):
        return getattr(self.torch.func, name)


def total(x):
    return (x.sin() * x).sum()


def product(a, b):
    return (a * a * b.exp()).sum()


def pair(a, b):
    return a * b.sum(), (a * b).sin().sum()


def within(mode, run):
    with mode:
        return run()


def scaled_without_grad(k, x):
    return (within(k.torch.no_grad(), lambda: x * x) * x * x).sum()


def filled(k, x):
    out = k.torch.zeros(3, dtype=x.dtype)
    for i in range(3):
        out[i] = x[i] * x[i - 1]
    return out


def inner_autograd(k, x):
    (slope,) = k.torch.autograd.grad(total(x), x, create_graph=True)
    return (slope * slope).sum()


def hooked(x):
    y = x * x
    y.register_hook(lambda grad: grad * 3)
    return y.sin().sum()


def dual_outside(k, transformed):
    ad = k.torch.autograd.forward_ad
    with ad.dual_level():
        return tuple(ad.unpack_dual(transformed(ad.make_dual(k.m, k.m.cos()))))


def backward_outside(k, result):
    result.square().sum().backward()
    return k.w.grad


def seeded(k, run):
    k.torch.manual_seed(0)
    result = run()
    return result.shape, bool((result[0] == result[1]).all())


def blocks(name, f, vectorize, strategy, k):
    # In forward mode, PyTorch returns lists, and Hessians with a history that nobody asked for.
    rows = getattr(k.functional, name)(f, (k.m, k.x), False, False, vectorize, strategy)
    return [[block.detach() for block in row] for row in rows]


CASES = {
    "grad": lambda k: k.grad(total)(k.x),
    "grad-argnums": lambda k: [k.grad(product, n)(k.x, k.y) for n in (1, -1, (1,), (1, 0))],
    "grad-containers": lambda k: k.grad(lambda p: product(p["a"][0], p["b"].left))(
        {"a": [k.x], "b": Pair(k.y, k.m)}
    ),
    "grad-aux": lambda k: k.grad(lambda x: (total(x), {"a": x * 2}), has_aux=True)(k.x),
    "grad-keywords": lambda k: k.grad(product)(k.x, b=k.y),
    "grad-and-value": lambda k: k.grad_and_value(lambda x: (total(x), x), has_aux=True)(k.x),
    "grad-of-constant": lambda k: k.grad(lambda x: k.y.sum())(k.x),
    "grad-of-integer-result": lambda k: k.grad(lambda x: x.argmax())(k.x),
    "grad-of-identity": lambda k: k.grad(lambda x: x)(k.s),
    "grad-same-tensor-twice": lambda k: k.grad(product, (0, 1))(k.x, k.x),
    "grad-complex": lambda k: k.grad(lambda z: (z * z).abs().sum())(k.x + 1j * k.y),
    "grad-complex-result": lambda k: k.grad(lambda z: (z * 1j).sum())(k.x),
    "grad-keeps-history": lambda k: backward_outside(k, k.grad(total)(k.w)),
    "grad-closure": lambda k: backward_outside(k, k.grad(lambda x: product(x, k.w))(k.x)),
    "grad-in-no-grad": lambda k: within(k.torch.no_grad(), lambda: k.grad_and_value(total)(k.w)),
    "grad-in-inference": lambda k: within(k.torch.inference_mode(), lambda: k.grad(total)(k.x)),
    "no-grad-in-grad": lambda k: k.grad(lambda x: scaled_without_grad(k, x))(k.x),
    "no-grad-in-hessian": lambda k: k.hessian(lambda x: scaled_without_grad(k, x))(k.x),
    "no-grad-in-second-grad": lambda k: k.jacrev(k.grad(lambda x: scaled_without_grad(k, x)))(k.x),
    "no-grad-between-grads": lambda k: k.grad(
        lambda x: (within(k.torch.no_grad(), lambda: k.grad(total)(x)) * x).sum()
    )(k.x),
    "detach-in-second-grad": lambda k: k.hessian(lambda x: product(x, x.detach()))(k.x),
    "grad-fills-new-tensor": lambda k: k.jacrev(lambda x: filled(k, x))(k.x),
    "grad-changes-its-input": lambda k: k.grad(lambda x: x.mul_(2).sum())(k.x),
    "grad-changes-other-argument": lambda k: k.grad(lambda x, y: y.mul_(x).sum())(k.x, k.y),
    "grad-writes-to-closure": lambda k: k.grad(lambda x: k.y.add_(x).sum())(k.x),
    "grad-reshapes-in-place": lambda k: k.grad(lambda x: total((x * 2).t_().unsqueeze_(0)[0, 1]))(
        k.m
    ),
    "grad-around-autograd": lambda k: k.grad(lambda x: inner_autograd(k, x))(k.x),
    "grad-with-hook": lambda k: k.grad(hooked)(k.x),
    "grad-branches": lambda k: k.grad(lambda x: total(x) * x[0].item() if x[0] > 0 else x)(k.x),
    "grad-mask": lambda k: k.grad(lambda x: total(x[x > 1]))(k.m),
    "grad-non-scalar": lambda k: k.grad(k.torch.sin)(k.x),
    "grad-one-element": lambda k: k.grad(k.torch.sin)(k.x[:1]),
    "grad-tuple-result": lambda k: k.grad(lambda x: (total(x), x))(k.x),
    "grad-number-result": lambda k: k.grad(lambda x: 1.0)(k.x),
    "grad-number-argument": lambda k: k.grad(total)(1.0),
    "grad-integer-argument": lambda k: k.grad(total)(k.x.long()),
    "grad-missing-aux": lambda k: k.grad(total, has_aux=True)(k.x),
    "grad-argnums-range": lambda k: k.grad(total, 1)(k.x),
    "grad-argnums-twice": lambda k: k.grad(product, (0, -2))(k.x, k.y),
    "grad-argnums-empty": lambda k: k.grad(total, ())(k.x),
    "grad-argnums-list": lambda k: k.grad(total, [0])(k.x),
    "vjp": lambda k: k.vjp(pair, k.x, k.y)[1]((k.y, k.s)),
    "vjp-aux": lambda k: k.vjp(pair, k.x, k.y, has_aux=True)[::2],
    "vjp-keeps-history": lambda k: backward_outside(k, k.vjp(k.torch.sin, k.w)[1](k.w)[0]),
    "vjp-in-no-grad": lambda k: within(k.torch.no_grad(), lambda: k.vjp(total, k.w)[1](k.s)),
    "vjp-constant-output": lambda k: k.vjp(lambda x: (x, k.y), k.x)[1]((k.x, k.y)),
    "vjp-structure": lambda k: k.vjp(pair, k.x, k.y)[1](k.x),
    "vjp-shape": lambda k: k.vjp(k.torch.sin, k.x)[1](k.m),
    "vjp-integer-output": lambda k: k.vjp(lambda x: x.long(), k.x),
    "jvp": lambda k: k.jvp(pair, (k.x, k.y), (k.y, k.x)),
    "jvp-containers": lambda k: k.jvp(lambda p: {"y": pair(*p)}, ([k.x, k.y],), ([k.y, k.x],)),
    "jvp-aux": lambda k: k.jvp(pair, (k.x, k.y), (k.y, k.x), has_aux=True),
    "jvp-constant-output": lambda k: k.jvp(lambda x: (k.y, x.long()), (k.x,), (k.y,)),
    "jvp-strict": lambda k: k.jvp(lambda x: k.y, (k.x,), (k.y,), strict=True),
    "jvp-keeps-history": lambda k: backward_outside(k, k.jvp(total, (k.w,), (k.w,))[1]),
    "jvp-in-no-grad": lambda k: within(k.torch.no_grad(), lambda: k.jvp(total, (k.w,), (k.y,))),
    "jvp-in-inference": lambda k: within(
        k.torch.inference_mode(), lambda: k.jvp(total, (k.x,), (k.y,))
    ),
    "no-grad-in-jvp": lambda k: k.jvp(lambda x: scaled_without_grad(k, x), (k.x,), (k.y,)),
    "jvp-fills-new-tensor": lambda k: k.jvp(lambda x: filled(k, x), (k.x,), (k.y,)),
    "jvp-changes-its-input": lambda k: k.jvp(lambda x: x.mul_(2).sin(), (k.x,), (k.y,)),
    "jvp-bare-primal": lambda k: k.jvp(total, k.x, k.y),
    "jvp-structure": lambda k: k.jvp(pair, (k.x, k.y), (k.x,)),
    "jvp-shape": lambda k: k.jvp(total, (k.x,), (k.m,)),
    "jvp-no-primals": lambda k: k.jvp(lambda: k.x, (), ()),
    "jvp-number-primal": lambda k: k.jvp(total, (1.0,), (1.0,)),
    "jvp-integer-primal": lambda k: k.jvp(total, (k.x.long(),), (k.x,)),
    "jvp-number-result": lambda k: k.jvp(lambda x: 1.0, (k.x,), (k.x,)),
    "linearize": lambda k: k.linearize(pair, k.x, k.y)[1](k.y, k.x),
    "linearize-dtype": lambda k: k.linearize(total, k.x)[1](k.x.float()),
    "jacrev": lambda k: k.jacrev(pair, (0, 1))(k.m, k.x),
    "jacrev-chunks": lambda k: [k.jacrev(pair, 1, chunk_size=n)(k.m, k.x) for n in (1, 4, 9)],
    "jacrev-aux": lambda k: k.jacrev(pair, has_aux=True)(k.m, k.x),
    "jacrev-empty": lambda k: k.jacrev(lambda x: (x.sum(), x * 2))(k.m[:0]),
    "jacrev-complex": lambda k: k.jacrev(k.torch.sin)(k.x * 1j),
    "jacrev-chunk-size": lambda k: k.jacrev(total, chunk_size=0)(k.x),
    "jacrev-keeps-history": lambda k: backward_outside(k, k.jacrev(k.torch.sin)(k.w)),
    "jacfwd": lambda k: k.jacfwd(pair, (0, 1))(k.m, k.x),
    "jacfwd-aux": lambda k: k.jacfwd(pair, has_aux=True)(k.m, k.x),
    "jacfwd-mixed-dtypes": lambda k: k.jacfwd(pair, (0, 1))(k.x.float().round(), k.y),
    "jacfwd-empty": lambda k: k.jacfwd(lambda x: (x.sum(), x * 2))(k.m[:0]),
    "jacfwd-complex": lambda k: k.jacfwd(lambda x: x * 1j)(k.x),
    "jacfwd-fills-new-tensor": lambda k: k.jacfwd(lambda x: filled(k, x))(k.x),
    "jacfwd-random": lambda k: k.jacfwd(lambda x: x * k.torch.rand(3))(k.x),
    "jacfwd-keeps-history": lambda k: backward_outside(k, k.jacfwd(k.torch.sin)(k.w)),
    "hessian": lambda k: k.hessian(product, (0, 1))(k.m, k.x),
    "hessian-of-vector": lambda k: k.hessian(lambda x: x.sin() * x[0])(k.x),
    "hessian-of-linear": lambda k: k.hessian(k.torch.sum)(k.x),
    "vmap-dims": lambda k: k.vmap(pair, (1, None), (-1, 0))(k.m, k.y[:2]),
    "vmap-containers": lambda k: k.vmap(lambda p: {"y": p["a"] * p["b"]}, ({"a": 0, "b": None},))(
        {"a": k.m, "b": k.x}
    ),
    "vmap-number-argument": lambda k: k.vmap(lambda x, n: x * n, (0, None))(k.m, 2),
    "vmap-keywords": lambda k: k.vmap(product)(k.m, b=k.x),
    "vmap-unmapped-result": lambda k: k.vmap(lambda x: (k.y, k.y), out_dims=(0, None))(k.m),
    "vmap-chunks": lambda k: k.vmap(pair, 2, chunk_size=3)(k.cube, k.cube),
    "vmap-nested": lambda k: k.vmap(lambda a: k.vmap(lambda b: a * b)(k.x))(k.m),
    "vmap-empty-batch": lambda k: k.vmap(k.torch.sin)(k.m[:0]),
    "vmap-promotion": lambda k: k.vmap(lambda s: (s.float() * 2.0, s.long() + 1))(k.x.round()),
    "vmap-properties": lambda k: k.vmap(lambda x: x * x.dim() * x.shape[0] * len(x), 1)(k.cube),
    "vmap-changes-its-input": lambda k: (k.vmap(lambda x: x.mul_(k.x))(k.m), k.m),
    "vmap-reshapes-in-place": lambda k: k.vmap(lambda x: (x * 2).t_().unsqueeze_(0))(k.cube),
    "vmap-batched-index": lambda k: k.vmap(lambda x: (x[x.argmax()], k.y[x.argmin()]))(k.m),
    "vmap-new-zeros": lambda k: k.vmap(lambda x: x.new_zeros(3).add_(x))(k.m),
    "vmap-zeros-like": lambda k: k.vmap(lambda x: k.torch.zeros_like(x).add_(x))(k.m),
    "vmap-keeps-history": lambda k: backward_outside(k, k.vmap(lambda x: product(x, k.w))(k.m)),
    "vmap-in-inference": lambda k: within(k.torch.inference_mode(), lambda: k.vmap(total)(k.m)),
    "vmap-of-autograd": lambda k: k.vmap(
        lambda v: k.torch.autograd.grad(k.w.sin(), k.w, v, retain_graph=True)
    )(k.m),
    "vmap-sizes": lambda k: k.vmap(product)(k.m, k.x),
    "vmap-no-tensor": lambda k: k.vmap(total)(),
    "vmap-nothing-mapped": lambda k: k.vmap(total, (None,))(k.x),
    "vmap-scalar": lambda k: k.vmap(total)(k.s),
    "vmap-number-mapped": lambda k: k.vmap(product)(k.x, 1.0),
    "vmap-in-dims-range": lambda k: k.vmap(total, 2)(k.m),
    "vmap-in-dims-structure": lambda k: k.vmap(total, (0, 0))(k.m),
    "vmap-in-dims-list": lambda k: k.vmap(total, [0])(k.m),
    "vmap-out-dims-range": lambda k: k.vmap(total, 0, 1)(k.m),
    "vmap-out-dims-structure": lambda k: k.vmap(total, 0, (0, 0))(k.m),
    "vmap-out-dims-none": lambda k: k.vmap(total, 0, None)(k.m),
    "vmap-number-result": lambda k: k.vmap(lambda x: 1.0)(k.m),
    "vmap-branch": lambda k: k.vmap(lambda x: x if x > 1 else -x)(k.x),
    "vmap-item": lambda k: k.vmap(lambda x: x * x.item())(k.x),
    "vmap-mask": lambda k: k.vmap(lambda x: x[x > 1])(k.m),
    "vmap-writes-to-unbatched": lambda k: k.vmap(lambda x: k.y.add_(x))(k.m),
    "vmap-backward-inside": lambda k: k.vmap(lambda x: product(x, k.w).backward())(k.m),
    "vmap-random": lambda k: k.vmap(lambda x: x + k.torch.rand(3))(k.m),
    "vmap-randomness-name": lambda k: k.vmap(total, randomness="some")(k.m),
    **{
        f"vmap-{name}-{randomness}-{chunk}": lambda k, draw=draw, r=randomness, chunk=chunk: seeded(
            k,
            lambda: k.vmap(lambda x: draw(k.torch, x), 0, 0, r, chunk_size=chunk)(
                k.torch.ones(2, 40)
            ),
        )
        for randomness in ("same", "different", "error")
        for chunk in (None, 1)
        for name, draw in {
            "randn": lambda torch, x: torch.randn(40),
            "randint": lambda torch, x: torch.randint(9, (40,)),
            "randperm": lambda torch, x: torch.randperm(40),
            "rand-like": lambda torch, x: torch.rand_like(x),
            "uniform": lambda torch, x: x.clone().uniform_(),
            "dropout": lambda torch, x: torch.nn.functional.dropout(x),
            "multinomial": lambda torch, x: torch.multinomial(torch.ones(40), 20),
        }.items()
    },
    "dual-around-vmap": lambda k: dual_outside(k, k.vmap(total)),
    "dual-around-grad": lambda k: dual_outside(k, k.grad(total)),
    "dual-around-jacrev": lambda k: dual_outside(k, k.jacrev(k.torch.sin)),
    "functional-vjp": lambda k: k.functional.vjp(pair, (k.x, k.w), (k.y, k.s)),
    "functional-jvp": lambda k: k.functional.jvp(pair, (k.x, k.w), (k.y, k.x), create_graph=True),
    "functional-hvp": lambda k: k.functional.hvp(product, (k.x, k.w), (k.y, k.x)),
    "functional-vhp": lambda k: k.functional.vhp(total, k.w, k.y, create_graph=True),
    "functional-strict": lambda k: k.functional.jacobian(lambda a, b: a, (k.x, k.y), strict=True),
    "functional-missing-v": lambda k: k.functional.vjp(k.torch.sin, k.x),
    "functional-list-input": lambda k: k.functional.jacobian(pair, [k.x, k.y]),
    "functional-hessian-of-vector": lambda k: k.functional.hessian(k.torch.sin, k.x),
    **{
        f"functional-{name}-{vectorize}-{strategy}": partial(blocks, name, f, vectorize, strategy)
        for name, f in (("jacobian", pair), ("hessian", product))
        for vectorize in (False, True)
        for strategy in ("reverse-mode", "forward-mode", "other")
    },
    "gradcheck": lambda k: k.torch.autograd.gradcheck(pair, (k.w, k.x), check_forward_ad=True),
    "gradcheck-fails": lambda k: k.torch.autograd.gradcheck(lambda x: x * x.detach(), k.w),
    "gradcheck-detached": lambda k: k.torch.autograd.gradcheck(lambda x: x.detach(), k.w),
    "gradcheck-integer-output": lambda k: k.torch.autograd.gradcheck(lambda x: x.long(), k.w),
    "gradcheck-nothing": lambda k: k.torch.autograd.gradcheck(total, k.x),
    "gradgradcheck": lambda k: k.torch.autograd.gradgradcheck(pair, (k.w, k.x)),
    "assert-close-values": lambda k: k.torch.testing.assert_close(k.x, k.y),
    "assert-close-dtypes": lambda k: k.torch.testing.assert_close(k.x, k.x.float()),
    "assert-close-types": lambda k: k.torch.testing.assert_close(k.s, k.s.item()),
    "assert-close-ndarray": lambda k: k.torch.testing.assert_close(k.x, k.x.numpy()),
    "assert-close-int-and-float": lambda k: k.torch.testing.assert_close(1, 1.0),
    "assert-close-one-tolerance": lambda k: k.torch.testing.assert_close(k.x, k.x, rtol=0.1),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_same_outcome(case):
    assert_same_outcome(lambda torch: case(Kit(torch)))
