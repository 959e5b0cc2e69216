"""Programs that use other projects' PyTorch libraries, unmodified, on pyautograd or on PyTorch.

A file here imports `torch` and its library as a user would, so only a worker imports it. A program
is a function of a size that gives a step, and the step gives tensors. The `libraries` suite times
each step, and `make parity` compares its results at `quick_size`. The default dtype is float64.
A seed gives each contender other draws, so programs draw through `_data`.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
from dataclasses import replace
from functools import partial

from benchmarks.contenders import TORCH_API, Library, Step
from benchmarks.workloads import Workload


def _build(name: str, lib: Library, size: int) -> Step:
    if lib.name == "pyautograd":
        lib.ops.compat.install_as_torch()
    lib.ops.set_default_dtype(lib.ops.float64)
    lib.ops.manual_seed(0)
    package, function = name.split(".")
    return getattr(importlib.import_module(f"{__name__}.with_{package}"), function)(size)


def _program(name: str, description: str, size: int, quick_size: int = 3) -> Workload:
    """`name` is the library's package, a dot, and a function of `with_<package>.py`."""
    build = partial(_build, name)
    return Workload(name, description, build, size, TORCH_API, quick_size)


def installed() -> list[Workload]:
    """The programs whose library is there, with its version in their descriptions."""
    found = []
    for program in PROGRAMS:
        package = program.name.partition(".")[0]
        if importlib.util.find_spec(package):
            version = importlib.metadata.version(_PROJECTS.get(package, package))
            description = program.description.replace(":", f" {version}:", 1)
            found.append(replace(program, description=description))
    return found


_PROJECTS = {"ot": "pot", "pyro": "pyro-ppl", "torchmin": "pytorch-minimize"}


PROGRAMS = [
    _program(
        "pyro.nuts", "Pyro: NUTS on eight schools, {size} draws after as many to adapt", 30, 8
    ),
    _program("pyro.svi", "Pyro: {size} steps of SVI for a robust regression", 50),
    _program("pyro.enumeration", "Pyro: {size} steps of SVI for an enumerated mixture", 30),
    _program("pyro.autoencoder", "Pyro: {size} steps of SVI for a variational autoencoder", 50),
    _program("zuko.spline", "zuko: {size} Adam steps of a spline flow, and its inverse", 10),
    _program("zuko.affine", "zuko: {size} Adam steps of an affine flow, and its inverse", 10),
    _program("torchdiffeq.adjoint", "torchdiffeq: adjoint of `dopri5`, {size} output times", 10),
    _program("gpytorch.exact", "GPyTorch: 10 Adam steps of an exact GP, {size} points", 50, 20),
    _program("gpytorch.interpolated", "GPyTorch: 10 Adam steps of KISS-GP, {size} points", 50, 20),
    _program("geoopt.descent", "geoopt: {size} Riemannian Adam steps on three manifolds", 20),
    _program("torchsde.milstein", "torchsde: gradient of {size} Milstein steps", 64, 8),
    _program(
        "torchode.batch", "torchode: gradient of three ODEs by `Tsit5`, {size} output times", 10
    ),
    _program("torchcde.spline", "torchcde: adjoint of a neural CDE, {size} knots", 10),
    _program("torchquad.rules", "torchquad: three rules on {size}×{size} points", 21, 9),
    _program("xitorch.implicit", "xitorch: a root, eigenvalues and an ODE in {size} unknowns", 8),
    _program("torchopt.unrolled", "TorchOpt: gradient through {size} Adam steps", 20),
    _program("torchmin.minimize", "pytorch-minimize: four methods, {size} iterations", 20, 5),
    _program("nflows.spline", "nflows: {size} steps of fitting a spline flow", 10),
    _program("normflows.coupling", "normflows: {size} steps of fitting Real NVP", 10),
    _program(
        "botorch.improvement", "BoTorch: 5 Adam steps and an acquisition, {size} points", 20, 8
    ),
    _program("tensorly.decompositions", "TensorLy: {size} sweeps of CP and of Tucker", 20),
    _program("ot.transport", "POT: Sinkhorn and exact transport, {size} points", 20, 5),
    _program("roma.rotations", "RoMa: Procrustes and slerp of {size} rotations", 16),
    _program(
        "pytorch_optimizer.optimisers", "pytorch_optimizer: {size} steps of four optimisers", 10
    ),
    _program(
        "torchkbnufft.transform", "torchkbnufft: gradient of a {size}×{size} transform", 16, 8
    ),
    _program("torchmetrics.scores", "TorchMetrics: five scores over {size} batches", 20),
    _program("e3nn.harmonics", "e3nn: spherical harmonics of {size} points", 16),
]
