"""Calls every public function with ill-typed, huge and out-of-range arguments.

A call may succeed or raise. It may not crash, hang, fail with an error that explains nothing, or
change an operand and then fail. Run as a module, this prints one line for each call that does;
its arguments, if any, are the names to try.
"""

import contextlib
import faulthandler
import functools
import inspect
import mmap
import os
import random
import resource
import signal
import sys
import warnings

import numpy as np

import pyautograd as pa
from tests.ops.cases import CASES
from tests.ops.harness import Call, dtypes_of, leaves, resolve
from tests.ops.rows import T

CLEAR_ERRORS = (
    TypeError,
    ValueError,
    IndexError,
    RuntimeError,
    OverflowError,
    MemoryError,
    BufferError,
    AssertionError,  # as PyTorch raises for a few arguments
)
RANDOM_CALLS = int(os.environ.get("PYAUTOGRAD_RANDOM_CALLS", 40))
HANG_SECONDS = 5  # of processor time
SPARE_MEMORY = 1 << 30
NAMESPACES = "linalg fft func nn.functional autograd autograd.functional autograd.forward_ad"
NAMESPACES += " autograd.graph utils.checkpoint"
# Two that touch files, and one that only NumPy calls.
LEFT_OUT = {"save", "load", "Tensor.__array_ufunc__"}

VALUES = """
    None; True; 0; 1; 2; -1; -3; 33; 2**32+1; 2**62; -2**63; 2**64; 0.5; np.nan; np.inf; 1j
    'text'; ...; (); (0, 0); (1, 0); (2, -3); (2**31, 2**31); (1,)*40; [None]; [[]]; [0.5]; {}
    object(); pa.sin; pa.float16; pa.bool; slice(2**70); np.array(['a']); np.ones((2, 3))[:, ::-1]
    x(); x(3); x(2, 3); x(3, 3); x(0); x(2, 0); x(0, 2**40); x(*[1]*32); x(2, 3, 2).permute(2, 0, 1)
    x(2, 3).requires_grad_(); x(1).expand(2, 3); x(3)*1j; x(3).half(); x(3)*np.nan; x(2, 3) > 0
    [x(3), x(2, 3)]; pa.tensor(2**62); pa.tensor([0, 1]); pa.tensor([-2**63, 2**63-1, 5])
    pa.tensor([[-4, 3, 2**32]]*2); pa.tensor([1, 200]).byte(); pa.zeros(0).long(); unaligned()
"""
SOURCES = [source.strip() for line in VALUES.strip().splitlines() for source in line.split(";")]
TENSOR_SOURCES = [source for source in SOURCES if source.startswith(("x(", "pa.tensor"))]


def unaligned():
    return pa.from_numpy(np.frombuffer(bytearray(49), np.float64, 6, 1).reshape(2, 3))


NAMES = {
    "np": np,
    "pa": pa,
    "unaligned": unaligned,
    "x": lambda *shape: pa.ones(shape, dtype=pa.float64),
}
compiled = functools.cache(lambda source: compile(source, source, "eval"))


def make(source):
    return eval(compiled(source), NAMES)


def assign(descriptor, tensor, value):
    with contextlib.suppress(AttributeError):  # It is read-only.
        descriptor.__set__(tensor, value)


def public_callables():
    found = {}
    for path in ["", *NAMESPACES.split()]:
        module = resolve(pa, path) if path else pa
        for name in vars(module).get("__all__") or dir(module):
            member = None if name[0] == "_" else getattr(module, name)
            if callable(member) and str(getattr(member, "__module__", "")).startswith("pyautograd"):
                found[f"{path}.{name}".lstrip(".")] = member
    for name, member in vars(pa.Tensor).items():
        if inspect.isdatadescriptor(member):
            found[f"Tensor.{name}"] = functools.partial(assign, member)
        elif callable(member):
            found[f"Tensor.{name}"] = member
    return {name: member for name, member in found.items() if name not in LEFT_OUT}


def random_calls(name, function):
    rng = random.Random(name)
    for _ in range(RANDOM_CALLS):
        sources = [rng.choice(TENSOR_SOURCES if rng.random() < 0.8 else SOURCES)]
        sources += rng.choices(SOURCES, k=rng.choice([0, 1, 1, 1, 2, 2, 3]))
        yield ", ".join(sources), function, [make(source) for source in sources], {}


def spoiled_calls(case):
    """A good call from the table of operators, with each argument replaced in turn."""
    call = Call(pa, case, dtypes_of(case, ["float64"])[0])
    uses_methods = call.function() is not resolve(pa, case.name)
    for key in [*range(len(case.args)), *case.kwargs]:
        is_self = uses_methods and isinstance(key, int) and isinstance(case.args[key], T)
        for source in TENSOR_SOURCES if is_self and (key == 0 or case.options.call) else SOURCES:
            args, kwargs = call.arguments(call.operands(requires_grad=True))
            args = list(args)
            (args if isinstance(key, int) else kwargs)[key] = make(source)
            yield f"{case}: argument {key} = {source}", call.function(), args, kwargs


def fault_of(function, args, kwargs):
    tensors = [each for each in leaves((args, kwargs)) if pa.is_tensor(each)]
    before = [(each._version, each.shape) for each in tensors]
    try:
        result = function(*args, **kwargs)
    except CLEAR_ERRORS:
        unchanged = before == [(each._version, each.shape) for each in tensors]
        return None if unchanged else "changed an operand, then failed"
    except Exception as error:
        return repr(error)
    try:
        for output in leaves(result):
            if pa.is_tensor(output) and output.numel() < 10_000:
                output.clone()  # reads every element
                if output.requires_grad:
                    output.backward(pa.ones_like(output), retain_graph=True)
    except (NotImplementedError, MemoryError):
        pass
    except Exception as error:
        return None if "at most 32 dim" in str(error) else f"accepted, but then {error!r}"
    return None


def limit_memory():
    """So that a huge request fails here as it would anywhere."""
    if "ASAN_OPTIONS" not in os.environ and sys.platform == "linux":
        with open("/proc/self/statm") as sizes:
            limit = int(sizes.read().split()[0]) * mmap.PAGESIZE + SPARE_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def limit_asan():
    """ASan cannot run under `limit_memory`, and reads its own limit at the start: so restart."""
    options, limit = os.environ.get("ASAN_OPTIONS"), f":max_allocation_size_mb={SPARE_MEMORY >> 20}"
    if options is not None and not options.endswith(limit):
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "ASAN_OPTIONS": options + limit})


def try_all(name, sweeps, progress):
    limit_memory()
    warnings.simplefilter("ignore")
    reported = set()
    for description, *call in (call for sweep in sweeps for call in sweep):
        progress[:] = description.encode().ljust(len(progress))[: len(progress)]
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        fault = fault_of(*call)
        if fault is not None and fault.partition("(")[0] not in reported:
            reported.add(fault.partition("(")[0])
            print(f"{name}({description}): {fault}", flush=True)
    return 0


def try_in_child(name, sweeps):
    """A process for each name, since a call may crash or change a setting."""
    progress = mmap.mmap(-1, 300)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            status = try_all(name, sweeps, progress)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status:
        ending = "hung" if status == -signal.SIGPROF else f"ended the process with status {status}"
        print(f"{name}({progress[:].decode().strip()}): {ending}", flush=True)


def main(wanted):
    faulthandler.enable()
    sweeps = {name: [random_calls(name, each)] for name, each in public_callables().items()}
    forms = {(case.name, len(case.args), *case.kwargs): case for case in reversed(CASES)}
    for case in forms.values():
        sweeps.setdefault(case.name, []).append(spoiled_calls(case))
    for name in wanted or sweeps:
        try_in_child(name, sweeps[name])
    print(f"tried {len(wanted or sweeps)} names")


if __name__ == "__main__":
    limit_asan()
    main(sys.argv[1:])
