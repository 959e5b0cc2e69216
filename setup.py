"""Build the Cython core in src/_C as the package pyautograd._C."""

import os
import shutil
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCES = Path("src/_C")
MIRROR = Path("src/pyautograd/_C")
# Cython generates this module: the helpers that it would otherwise copy into every other.
SHARED_UTILITY = SOURCES / "_cyutility.c"
MIRRORED = {".py", ".pyi", ".pxd", ".h"}
SANITIZE = os.environ.get("PYAUTOGRAD_SANITIZE") == "1"
JOBS = os.cpu_count() or 1

DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    # Bound Cython functions do not check the type of `self`; CPython's method descriptors do.
    "binding": False,
    "cdivision": True,
    "emit_code_comments": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
}


def mirror_declarations() -> None:
    """Copy declarations to where `cimport pyautograd._C...` and type checkers look for them."""
    wanted = {p.relative_to(SOURCES) for p in SOURCES.rglob("*") if p.suffix in MIRRORED}
    for path in list(MIRROR.rglob("*")):
        if path.suffix in MIRRORED and path.relative_to(MIRROR) not in wanted:
            path.unlink()
    for name in wanted:
        (MIRROR / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(SOURCES / name, MIRROR / name)


def compiler_flags() -> tuple[list[str], list[str]]:
    """The flags for compiling and for linking."""
    if sys.platform == "win32":
        return ["/std:c11"], []
    # Without contraction, a result does not depend on whether the CPU has fused multiply-add.
    common = ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fwrapv"]
    # False alarms about Cython's helpers, fused types and shared headers would bury real warnings.
    common += ["-Wno-array-bounds", "-Wno-tautological-compare", "-Wno-unused-function"]
    if sys.platform == "linux":
        common.append("-fno-plt")  # small operators are mostly calls into the interpreter
    if SANITIZE:
        checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=undefined"]
        return [*common, *checks, "-O1", "-g1", "-DPYAUTOGRAD_SANITIZE"], checks
    return [*common, "-O2", "-g0", "-ftree-vectorize"], []


def extension(source: Path) -> Extension:
    compile_flags, link_flags = compiler_flags()
    name = ".".join(source.relative_to(SOURCES).with_suffix("").parts)
    return Extension(
        f"pyautograd._C.{name}",
        [str(source)],
        include_dirs=[numpy.get_include(), "src"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=compile_flags,
        extra_link_args=link_flags,
        depends=[str(header) for header in sorted(SOURCES.rglob("*.h"))],
    )


if __name__ == "__main__":
    mirror_declarations()
    build_base = "build/sanitize" if SANITIZE else "build"
    setup(
        ext_modules=cythonize(
            [extension(source) for source in [SHARED_UTILITY, *sorted(SOURCES.rglob("*.pyx"))]],
            shared_utility_qualified_name=extension(SHARED_UTILITY).name,
            include_path=["src"],
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
            nthreads=JOBS,
        ),
        options={"build": {"build_base": build_base}, "build_ext": {"parallel": JOBS}},
    )
