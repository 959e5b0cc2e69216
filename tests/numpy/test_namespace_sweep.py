"""The tables of calls, on arrays: NumPy's values, shapes, dtypes, views, and true derivatives."""

import ast
import re

import numpy
import pytest
from scipy import special

import pyautograd
import pyautograd.numpy as np
from pyautograd._C.api.ndarray import tensor_of, values_of
from tests.numpy.calls import CALLS, CONSTANTS, OPERANDS
from tests.numpy.edge_calls import EDGE_CALLS
from tests.numpy.namespace_calls import NAMESPACE_CALLS
from tests.numpy.test_edges import EXEMPT, SAMPLES, compare

pytestmark = [
    pytest.mark.skipif(
        numpy.lib.NumpyVersion(numpy.__version__) < "2.3.0", reason="the tables use NumPy 2.3"
    ),
    pytest.mark.filterwarnings("ignore"),
]


def flattened(result):
    if isinstance(result, (list, tuple)):
        return [leaf for item in result for leaf in flattened(item)]
    return [result]


def run(line, namespace, operands):
    def after(write, target, *args, **kwargs):
        target = namespace.copy(target)
        write(target, *args, **kwargs)
        return target

    names = {"np": namespace, "linalg": namespace.linalg, "special": special, "after": after}
    return flattened(eval(line, names | CONSTANTS | operands))


def differentiated(values):
    tensor = pyautograd.tensor(values, dtype=getattr(pyautograd, values.dtype.name))
    return np.array(tensor.requires_grad_(values.dtype.kind in "fc"))


def plain(value):
    return values_of(value) if type(value) is np.ndarray else numpy.asarray(value)


def operands_of(line):
    names = {node.id for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Name)}
    return {name: values for name, values in OPERANDS.items() if name in names}


def is_view(result, operands):
    return any(numpy.shares_memory(plain(result), plain(each)) for each in operands.values())


# NumPy gives a view for a diagonal or a transposition, and we give a copy.
COPIES = re.compile("einsum")


@pytest.mark.parametrize("make", [np.array, differentiated])
@pytest.mark.parametrize("line", CALLS + NAMESPACE_CALLS)
def test_results_are_numpys(line, make):
    given = operands_of(line)
    arrays = {name: make(values) for name, values in given.items()}
    results = zip(run(line, np, arrays), run(line, numpy, given), strict=True)
    for position, (ours, theirs) in enumerate(results):
        if isinstance(theirs, numpy.ndarray) and theirs.dtype.kind in "biufc":
            assert type(ours) is np.ndarray or any(ours is c for c in CONSTANTS.values()), position
            assert COPIES.search(line) or is_view(ours, arrays) == is_view(theirs, given), position
        if type(ours) is np.ndarray:
            assert np.isscalar(ours) == numpy.isscalar(theirs), position
        ours, theirs = plain(ours), numpy.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), position
        tolerance = 1e-6 if ours.dtype in ("float32", "complex64") else 1e-10
        numpy.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=str(position))


@pytest.mark.parametrize("line", CALLS + NAMESPACE_CALLS)
def test_derivatives_are_those_of_numpys_values(line):
    rng = numpy.random.default_rng(0)
    given = operands_of(line)

    def draw(like):
        twist = 1j * rng.normal(size=like.shape) if like.dtype.kind == "c" else 0
        return numpy.asarray(rng.normal(size=like.shape) + twist)

    directions = {name: draw(x) for name, x in given.items() if x.dtype.kind in "fc"}
    ahead, behind = (
        run(line, numpy, given | {k: numpy.array(given[k] + h * d) for k, d in directions.items()})
        for h in (1e-6, -1e-6)
    )
    step = pyautograd.zeros((), dtype=pyautograd.float64, requires_grad=True)
    forward_ad = pyautograd.autograd.forward_ad
    with forward_ad.dual_level():
        dual = np.asarray(forward_ad.make_dual(step, pyautograd.ones_like(step)))
        arrays = {
            k: np.array(x + dual * directions[k] if k in directions else x)
            for k, x in given.items()
        }
        for position, result in enumerate(run(line, np, arrays)):
            if plain(result).dtype.char not in "dD":
                continue
            is_number = ~numpy.isnan(ahead[position])
            expected = numpy.where(is_number, (ahead[position] - behind[position]) / 2e-6, 0)
            close = {"rtol": 1e-5, "atol": 1e-6, "err_msg": str(position)}
            result = tensor_of(np.asarray(result))
            tangent = forward_ad.unpack_dual(result).tangent
            tangent = 0 if tangent is None else tangent.detach().numpy()
            numpy.testing.assert_allclose(numpy.where(is_number, tangent, 0), expected, **close)
            weights, pulled = draw(expected) * is_number, 0
            if result.requires_grad:
                (grad,) = pyautograd.autograd.grad(
                    result, step, pyautograd.tensor(weights), True, materialize_grads=True
                )
                pulled = grad.detach().item()
            numpy.testing.assert_allclose(pulled, numpy.vdot(weights, expected).real, **close)


UNSIGNED = [
    (f"{dtype} plain (5,)", values | {k: values[k].astype(dtype) for k in "ab"})
    for dtype in ("uint16", "uint64")
    for label, values in SAMPLES
    if label == "uint8 plain (5,)"
]


def disagreements(call):
    code = compile(call, call, "eval")
    used = set(re.findall(r"\b[abmfk]\b", call))
    exempt = [samples for calls, samples in EXEMPT if re.search(calls, call)]
    for label, given in [*SAMPLES[::3], *UNSIGNED]:
        given = {name: given[name] for name in used}
        try:
            expected = run(code, numpy, given)
        except Exception:
            continue
        if any(re.search(samples, label) for samples in exempt):
            continue
        try:
            results = run(code, np, {name: differentiated(x) for name, x in given.items()})
            for ours, theirs in zip(map(plain, results), expected, strict=True):
                assert ours.dtype == numpy.asarray(theirs).dtype, ours.dtype
                compare(ours, theirs, given.get("a", numpy.zeros(0)).dtype)
        except Exception as error:
            yield f"{label}: {type(error).__name__}: {error}"


@pytest.mark.parametrize("call", EDGE_CALLS)
def test_every_dtype_and_special_value_gives_numpys_result(call):
    assert list(disagreements(call)) == []
